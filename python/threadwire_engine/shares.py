"""Keeps each visit to its share of the pipe, as `SHARE` in `src/engines/pipe.ts` describes."""

import re
import threading
import time
from collections import deque
from collections.abc import Callable, Iterable, Iterator

SHARE = 128 * 1024
FRAME_COST = 1024
SHARE_SECONDS = 0.1
#: A visit that has this much waiting is made to wait itself, so a graph that writes without end cannot fill the memory.
MOST_HELD = 64 * 1024 * 1024
PIECE = re.compile(rb"(\d+)([+.])")


class Shares:
    def __init__(self, write: Callable[[list[str]], None], when_caught_up: Callable[[Callable[[], None]], None]) -> None:
        self._write = write
        self._when_caught_up = when_caught_up
        self._released = threading.Condition()
        self._spent: dict[int, int] = {}
        self._held: dict[int, deque[str]] = {}
        #: By visit, what its held lines will cost.
        self._owed: dict[int, int] = {}
        self._renew_at = 0.0

    def send(self, visit: int, frames: list[str]) -> None:
        lines = [line for frame in frames for line in cut(visit, frame)]
        with self._released:
            self._released.wait_for(lambda: self._owed.get(visit, 0) < MOST_HELD)
            none_waits = not self._held
            if none_waits and time.monotonic() > self._renew_at:
                self._renew()
            self._held.setdefault(visit, deque()).extend(lines)
            self._owed[visit] = self._owed.get(visit, 0) + sum(map(cost, lines))
            self._spend(visit)
            if none_waits and self._held:
                self._when_caught_up(self._release)

    def _renew(self) -> None:
        self._spent.clear()
        self._renew_at = time.monotonic() + SHARE_SECONDS

    def _release(self) -> None:
        with self._released:
            self._renew()
            for visit in list(self._held):
                self._spend(visit)
            if self._held:
                self._when_caught_up(self._release)
            self._released.notify_all()

    def _spend(self, visit: int) -> None:
        held, spent, lines = self._held[visit], self._spent.get(visit, 0), []
        while held and spent < SHARE:
            lines.append(line := held.popleft())
            spent += cost(line)
            self._owed[visit] -= cost(line)
        self._spent[visit] = spent
        if not held:
            del self._held[visit], self._owed[visit]
        self._write(lines)


def cost(line: str) -> int:
    return len(line) + FRAME_COST


def cut(visit: int, frame: str) -> list[str]:
    if len(frame) <= SHARE:
        return [frame]
    starts = range(0, len(frame), SHARE)
    return [f"{visit}{'.' if start == starts[-1] else '+'}{frame[start : start + SHARE]}" for start in starts]


def joined(lines: Iterable[bytes]) -> Iterator[bytes]:
    """The frames of these lines, with those that the gateway has cut made whole."""
    begun: dict[bytes, list[bytes]] = {}
    for line in lines:
        if not (start := PIECE.match(line)):
            yield line
            continue
        visit, mark = start.groups()
        begun.setdefault(visit, []).append(line[start.end() : -1])
        if mark == b".":
            yield b"".join(begun.pop(visit))
