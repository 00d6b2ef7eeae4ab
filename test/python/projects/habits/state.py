from __future__ import annotations

import dataclasses
import datetime
import decimal
import enum
import math
import pathlib
from typing import Annotated, Any, TypedDict

import numpy
from kit import loop_of, one_node, saying, tools
from langgraph.channels.transcript import TranscriptChannel
from langgraph.graph import START, MessagesState, StateGraph, add_messages
from langgraph.types import interrupt
from pydantic import BaseModel


class Size(enum.Enum):
    LARGE = "large"


class Order(BaseModel):
    size: Size


@dataclasses.dataclass
class Parcel:
    orders: list[Order]


@dataclasses.dataclass
class Typed:
    messages: Annotated[list, add_messages]
    parcel: Parcel | None = None


def confirm(state: Typed):
    interrupt({"parcel": state.parcel})
    return saying(repr(state.parcel))


builder = StateGraph(Typed).add_node("pack", lambda _: {"parcel": Parcel([Order(size=Size.LARGE)])}).add_node(confirm)
typed = builder.add_edge(START, "pack").add_edge("pack", "confirm").compile()

VALUES = {
    "spelled": {
        "nan": math.nan,
        "decimal": decimal.Decimal("0.10"),
        "path": pathlib.Path("/a/b"),
        "duration": datetime.timedelta(seconds=90),
        "time": datetime.datetime(2026, 1, 2, tzinfo=datetime.UTC),
        "bytes": b"\xff\x00",
        "set": {10, 2},
        "large": 2**53 + 1,
        "pairs": {(1, 2): "a"},
        "array": numpy.array([1, 2]),
    },
    "huge": 2**70,
    "scalar": numpy.float32(1),
}


class Odd(MessagesState):
    kept: Any


def keep(state: Odd):
    asked = state["messages"][-1].text
    return (
        {"kept": VALUES[asked]} if asked in VALUES else saying(str(repr(state.get("kept")) == repr(VALUES["spelled"])))
    )


odd = one_node("keep", keep, Odd)


class Transcript(TypedDict):
    messages: Annotated[list, TranscriptChannel(list)]


transcript = loop_of(tools, Transcript)
