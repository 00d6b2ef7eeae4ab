"""A graph's values as JSON. Each of Python's types has one spelling, on every interface."""

import base64
import dataclasses
import datetime
import decimal
import enum
import math
import pathlib
import uuid
from collections import deque
from collections.abc import Collection, Mapping
from typing import Any

from langchain_core.messages import BaseMessage
from langgraph.types import Command, Send
from pydantic import BaseModel
from pydantic_core import to_jsonable_python

from .pipe import Fields, encode

#: JavaScript would round an integer that is larger.
LARGEST_EXACT = 2**53 - 1
#: What is left of a text that is too long, and in a brief value, of a list and of a dict.
KEPT_CHARACTERS, KEPT_ITEMS, KEPT_FIELDS = 1000, 10, 50
DEEPEST = 100

CHUNK_TYPES = {"AIMessageChunk": "ai", "HumanMessageChunk": "human", "ToolMessageChunk": "tool"}


def plain(value: object, longest: float = math.inf, *, brief: bool = False, without: Collection[str] = ()) -> Any:
    """Takes any value, and never raises. Of a text that is longer than `longest`, only the start is kept.

    Fields that are named in `without` are left out, apart from those inside a message.
    """
    around: list[int] = []

    def spell(item: Any) -> Any:
        kind = type(item)
        if kind is str:
            return item if len(item) <= longest else f"{item[:KEPT_CHARACTERS]}… ({len(item)} characters)"
        if item is None or kind is bool:
            return item
        if kind is int:
            return item if abs(item) <= LARGEST_EXACT else str(item)
        if kind is float:
            return item if math.isfinite(item) else str(decimal.Decimal(item))
        if id(item) in around or len(around) > DEEPEST:
            return "[Circular]"
        around.append(id(item))
        try:
            if kind is dict:
                fields = list(item.items())[:KEPT_FIELDS] if brief else item.items()
                return {
                    key if type(key) is str else spell_key(key): spell(each)
                    for key, each in fields
                    if key not in without
                }
            if without and isinstance(item, BaseMessage):
                return plain(item, longest, brief=brief)
            # A `Command` may hold its update as pairs of a name and a value.
            update = item.update if without and isinstance(item, Command) else None
            if isinstance(update, list | tuple) and isinstance(pairs := simpler(update), list):
                kept = [each for each in pairs if not any(is_pair_of(name, each) for name in without)]
                return spell(simpler(dataclasses.replace(item, update=kept)))
            if kind is not list:
                return spell(simpler(item))
            earlier = len(item) - KEPT_ITEMS if brief else 0
            return [
                spell(each) for each in ([f"… ({earlier} earlier items)", *item[earlier:]] if earlier > 0 else item)
            ]
        except Exception:
            return "[Unserialisable]"
        finally:
            around.pop()

    def spell_key(key: object) -> str:
        spelled = spell(key)
        return spelled if isinstance(spelled, str) else encode(spelled)

    return spell(value)


def is_pair_of(name: str, item: object) -> bool:
    return isinstance(item, tuple) and item[:1] == (name,)


def simpler(value: Any, *, strict: bool = False) -> object:
    """The value as one of Python's basic types, whose items may still be anything. `strict` refuses to lose it."""
    if isinstance(value, BaseMessage):
        return {**dict(value), "type": CHUNK_TYPES.get(value.type, value.type)}
    if isinstance(value, enum.Enum):
        return value.value
    if isinstance(value, BaseModel):
        return {name: item for name, item in value if not getattr(type(value).model_fields.get(name), "exclude", False)}
    if isinstance(value, Mapping):
        return dict(value)
    if isinstance(value, Send):
        return {"node": value.node, "args": value.arg}
    if dataclasses.is_dataclass(value):
        return {field.name: getattr(value, field.name) for field in dataclasses.fields(value)}
    if isinstance(value, set | frozenset):
        return sorted(value, key=lambda item: (0, item) if isinstance(item, int | float) else (1, str(item)))
    if isinstance(value, list | tuple | deque):
        return value._asdict() if hasattr(value, "_asdict") else list(value)
    if isinstance(value, bytes | bytearray):
        return base64.b64encode(value).decode()
    if isinstance(value, datetime.date | datetime.time):
        return value.isoformat()
    if isinstance(value, str | decimal.Decimal | pathlib.PurePath | uuid.UUID | BaseException):
        return "".join(str(value))
    if isinstance(value, int | float):
        return int(value) if isinstance(value, int) else float(value)
    if type(value).__module__ == "numpy":
        return value.tolist()
    if hasattr(value, "get_secret_value"):
        if strict:
            raise TypeError("A secret has no form in JSON.")
        return "**********"
    # The text of an unknown object, such as a client, may hold a secret.
    return to_jsonable_python(value, fallback=None if strict else lambda unknown: f"<{type(unknown).__name__}>")


def plain_message(message: BaseMessage) -> Fields:
    """A message as the gateway's rules read it: with no field that is null, and with no bare text among its blocks."""
    fields = {name: value for name, value in plain(message).items() if value is not None}
    if isinstance(fields["content"], list):
        fields["content"] = [{"type": "text", "text": it} if isinstance(it, str) else it for it in fields["content"]]
    return fields
