"""Turns a graph's values into the texts that the gateway stores, and back, as `src/engines/values.ts` describes."""

import binascii
import copy
import itertools
import threading
from collections import OrderedDict
from dataclasses import dataclass, field
from typing import Any

from langchain_core.messages import BaseMessage
from langgraph.checkpoint.serde.base import SerializerProtocol
from langgraph.checkpoint.serde.jsonplus import JsonPlusSerializer
from langgraph.types import Send

from .internals import DeltaSnapshot
from .link import Link

WireValue = list[Any]

FIRST_ENGINE_NUMBER = 2**40
SEARCH_DEPTH = 5
#: What a message costs in memory beside its text, and how much all parsed threads may cost together, in characters.
MESSAGE_CHARS = 2500
PARSED_CHARS = 32 * 2**20
IMMUTABLE = {str, int, float, bool, bytes, type(None)}


@dataclass(slots=True)
class Known:
    """A message as it was when it got its number. Graphs change messages in place, so identity alone proves nothing."""

    message: BaseMessage
    fields: object
    extra: object
    number: int
    chars: int

    def is_unchanged(self) -> bool:
        try:
            return bool(self.message.__dict__ == self.fields and self.message.__pydantic_extra__ == self.extra)
        except Exception:
            return False


@dataclass
class Parsed:
    """The messages that a thread's last visit has parsed, by their numbers."""

    numbering: str
    messages: dict[int, Known] = field(default_factory=dict)
    chars: int = 0


class ParsedThreads:
    """Keeps the threads that were visited last, so that a turn does not parse its whole conversation again."""

    def __init__(self) -> None:
        self._threads: OrderedDict[str, Parsed] = OrderedDict()
        self._chars = 0

    def take(self, thread: str) -> Parsed | None:
        parsed = self._threads.pop(thread, None)
        self._chars -= parsed.chars if parsed else 0
        return parsed

    def keep(self, thread: str, parsed: Parsed) -> None:
        self.take(thread)
        self._threads[thread] = parsed
        self._chars += parsed.chars
        while self._chars > PARSED_CHARS:
            self.take(next(iter(self._threads)))


class Values:
    """The values of one visit. A graph that is not async uses it from several threads."""

    def __init__(self, link: Link, numbering: str, parsed: Parsed | None) -> None:
        self.serde: SerializerProtocol = JsonPlusSerializer()
        self._link = link
        self._lock = threading.RLock()
        self._numbers = itertools.count(FIRST_ENGINE_NUMBER)
        #: Each is given out only once, as a change to one copy of a message must not change another.
        self._inherited = parsed.messages if parsed and parsed.numbering == numbering else {}
        self._parsed = Parsed(numbering)
        #: By the identity of the message.
        self._known: dict[int, Known] = {}

    def release(self) -> Parsed:
        parsed = self._parsed
        parsed.chars = sum(known.chars for known in parsed.messages.values()) + MESSAGE_CHARS * (
            len(parsed.messages) + 1
        )
        return parsed

    def pack(self, value: object, name: str = "A value") -> WireValue:
        """`name` says in an error which value could not be stored."""
        found: list[tuple[list[str], list[Any]]] = []
        try:
            rest = self._dump(without_lists(value, [], found))
            with self._lock:
                return [rest, *([path, self._pack_list(items)] for path, items in found)]
        except (TypeError, ValueError, OverflowError) as error:
            raise TypeError(f"{name} holds something that LangGraph cannot store: {error}") from error

    def imprints(self, messages: list[Any]) -> list[Known | None]:
        """For each message, what tells later whether it has changed. It is None for anything else."""
        known = (self._known.get(id(message)) for message in messages)
        return [
            each if each and each.is_unchanged() else known_as(message, -1, 0)
            for message, each in zip(messages, known, strict=True)
        ]

    def lacking(self, values: list[WireValue]) -> list[int]:
        """The numbers whose texts `unpack` needs for these values."""
        seen: set[int] = set()
        lacking: list[int] = []
        with self._lock:
            for item in (item for value in values for _, items in value[1:] for item in items):
                if isinstance(item, str) or not isinstance(item[-1], int):
                    continue
                for number in range(item[0], item[0] + item[1]):
                    known = self._inherited.get(number)
                    if not known or number in seen or not known.is_unchanged():
                        lacking.append(number)
                    seen.add(number)
        return list(dict.fromkeys(lacking))

    def unpack(self, value: WireValue, texts: dict[int, str]) -> Any:
        whole = self._load(value[0])
        for path, items in value[1:]:
            emptied = whole
            for key in path:
                emptied = part_of(emptied, key)
            with self._lock:
                emptied.extend(self._unpack_list(items, texts))
        return whole

    def read(self, values: list[WireValue]) -> list[Any]:
        """Unpacks the values, and blocks if it must ask for their texts."""
        numbers = self.lacking(values)
        texts: list[str] = []
        while len(texts) < len(numbers):
            texts += self._link.ask("texts", {"numbers": numbers[len(texts) :]}).result()
        return self._unpack_all(values, numbers, texts)

    async def aread(self, values: list[WireValue]) -> list[Any]:
        numbers = self.lacking(values)
        texts: list[str] = []
        while len(texts) < len(numbers):
            texts += await self._link.ask("texts", {"numbers": numbers[len(texts) :]})
        return self._unpack_all(values, numbers, texts)

    def _unpack_all(self, values: list[WireValue], numbers: list[int], texts: list[str]) -> list[Any]:
        by_number = dict(zip(numbers, texts, strict=True))
        return [self.unpack(value, by_number) for value in values]

    def _pack_list(self, items: list[Any]) -> list[Any]:
        packed: list[Any] = []
        run = None
        for item in items:
            known = self._known.get(id(item))
            if not known or not known.is_unchanged():
                text = self._dump(item)
                known = self._know(item, next(self._numbers), text)
                if not known:
                    packed.append(text)
                    run = None
                    continue
                self._link.queue({"t": "item", "number": known.number, "text": text})
            if run and run[0] + run[1] == known.number:
                run[1] += 1
            else:
                packed.append(run := [known.number, 1])
        return packed

    def _unpack_list(self, items: list[Any], texts: dict[int, str]) -> list[Any]:
        unpacked: list[Any] = []
        for item in items:
            if isinstance(item, str) or len(item) == 1:
                unpacked.append(self._load(item if isinstance(item, str) else item[0]))
            elif isinstance(item[1], str):
                unpacked.append(self._parse(item[0], item[1]))
            else:
                for number in range(item[0], item[0] + item[1]):
                    if number in texts:
                        unpacked.append(self._parse(number, texts[number]))
                    elif known := self._inherited.pop(number, None):
                        self._parsed.messages[number] = self._known[id(known.message)] = known
                        unpacked.append(known.message)
                    else:
                        # A task that runs beside this one has taken the message in the meantime.
                        unpacked.append(self._parse(number, self._link.ask("texts", {"numbers": [number]}).result()[0]))
        return unpacked

    def _parse(self, number: int, text: str) -> Any:
        item = self._load(text)
        if (known := self._know(item, number, text)) and number < FIRST_ENGINE_NUMBER:
            self._parsed.messages[number] = known
        return item

    def _know(self, item: object, number: int, text: str) -> Known | None:
        if known := known_as(item, number, len(text)):
            self._known[id(item)] = known
        return known

    def _dump(self, value: object) -> str:
        kind, data = self.serde.dumps_typed(value)
        return f"{kind}:{binascii.b2a_base64(data, newline=False).decode()}"

    def _load(self, text: str) -> Any:
        kind, _, data = text.partition(":")
        return self.serde.loads_typed((kind, binascii.a2b_base64(data)))


def known_as(item: object, number: int, chars: int) -> Known | None:
    if not isinstance(item, BaseMessage):
        return None
    try:
        return Known(item, imprint_of(item.__dict__), imprint_of(item.__pydantic_extra__), number, chars)
    except TypeError:
        return None


def imprint_of(value: Any) -> object:
    """A copy that shares the value's texts. It raises for an object whose changes a comparison might not show."""
    kind = type(value)
    if kind in IMMUTABLE:
        return value
    if kind is dict:
        return {key: imprint_of(item) for key, item in value.items()}
    if kind is list:
        return [imprint_of(item) for item in value]
    raise TypeError(kind)


def without_lists(value: Any, path: list[str], found: list[tuple[list[str], list[Any]]]) -> Any:
    """A copy of the containers in `value`, with each list of items emptied and added to `found`."""
    if len(path) > SEARCH_DEPTH:
        return value
    if type(value) is dict and all(type(key) is str for key in value):
        return {key: without_lists(item, [*path, key], found) for key, item in value.items()}
    if type(value) is DeltaSnapshot:
        return DeltaSnapshot(without_lists(value.value, [*path, "value"], found))
    if type(value) is Send:
        send = copy.copy(value)
        send.arg = without_lists(value.arg, [*path, "arg"], found)
        return send
    if type(value) is not list or not value or isinstance(value[0], int | float):
        return value
    if all(isinstance(item, Send) for item in value):
        return [without_lists(item, [*path, str(index)], found) for index, item in enumerate(value)]
    found.append((path, value))
    return []


def part_of(container: Any, key: str) -> Any:
    if isinstance(container, dict):
        return container[key]
    return container[int(key)] if isinstance(container, list) else getattr(container, key)
