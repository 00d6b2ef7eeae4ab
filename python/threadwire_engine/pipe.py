"""This end of the pipe to the gateway, whose frames are described in `src/engines/pipe.ts`."""

import asyncio
import contextlib
import itertools
import json
import os
import re
import threading
import traceback
from collections.abc import Callable, Iterable, Iterator
from concurrent.futures import Future
from typing import Any

Fields = dict[str, Any]

PIPE = 3
SIDE_PIPE = 4
CAUSES_FOLLOWED = 8
PIECE = re.compile(rb"(\d+)([+.])")

encode = json.JSONEncoder(separators=(",", ":"), allow_nan=False, check_circular=False).encode


class GatewayError(Exception):
    """The gateway has refused a request, or could not carry it out."""


class Reply(Future[Any]):
    """The gateway's answer. A coroutine awaits it, and any other code waits for `result()`."""

    def __await__(self) -> Any:
        return asyncio.wrap_future(self).__await__()


class Pipe:
    """Any thread may write. One thread reads, so that a reply arrives even while the event loop is waiting for it."""

    def __init__(self) -> None:
        os.set_blocking(PIPE, True)
        for descriptor in (PIPE, SIDE_PIPE):
            os.set_inheritable(descriptor, False)
        self._lines = os.fdopen(PIPE, "rb", closefd=False)
        # The garbage collector can run code that logs, on a thread that is already writing.
        self._writing = threading.RLock()
        self._numbers = itertools.count(1)
        self._pending: dict[int, Reply] = {}

    def first_frame(self) -> Fields:
        frame: Fields = json.loads(self._lines.readline())
        return frame

    def frames(self) -> Iterator[Fields]:
        """The gateway's frames, until it closes the pipe. Replies go to whoever waits for them instead."""
        with contextlib.suppress(OSError):
            for line in joined(self._lines):
                frame = json.loads(line)
                if frame.get("name") == "caughtUp":
                    self.send({"reply": frame["id"]})
                elif "reply" not in frame:
                    yield frame
                elif (reply := self._pending.pop(frame["reply"])).set_running_or_notify_cancel():
                    if "error" in frame:
                        reply.set_exception(GatewayError(frame["error"]["message"]))
                    else:
                        reply.set_result(frame.get("result"))

    def send(self, *frames: Fields) -> None:
        data = memoryview("".join([encode(frame) + "\n" for frame in frames]).encode())
        # When the gateway has gone, the reading thread ends the process.
        with self._writing, contextlib.suppress(OSError):
            while data:
                data = data[os.write(PIPE, data) :]

    def request(
        self, name: str, sent: object, visit: int | None = None, send: Callable[[Fields], None] | None = None
    ) -> Reply:
        number = next(self._numbers)
        reply = self._pending[number] = Reply()
        (send or self.send)(given(id=number, name=name, sent=sent, visit=visit))
        return reply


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


def given(**fields: object) -> Fields:
    """The fields that are not None. To the gateway, a field that is missing is not the same as one that is null."""
    return {name: value for name, value in fields.items() if value is not None}


def plain_error(error: BaseException, depth: int = 0) -> Fields:
    cause = error.__cause__ or (error.exceptions[0] if isinstance(error, BaseExceptionGroup) else None)
    statuses = (getattr(error, name, None) for name in ("status_code", "status", "code"))
    exits = isinstance(error, SystemExit)
    return given(
        name=type(error).__name__,
        message=f"The graph's code called sys.exit({error})." if exits else str(error),
        stack="".join(traceback.format_exception(error, chain=False)),
        status=None if exits else next((each for each in statuses if isinstance(each, int)), None),
        cause=plain_error(cause, depth + 1) if cause and depth < CAUSES_FOLLOWED else None,
    )
