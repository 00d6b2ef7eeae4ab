"""An order assistant that asks before it pays a refund. It imports nothing from Threadwire."""

import os
import re
from collections.abc import Iterator

from langchain.agents import create_agent
from langchain.agents.middleware import HumanInTheLoopMiddleware
from langchain_core.messages import BaseMessage
from langchain_core.tools import tool
from scripted_model import Piece, ScriptedModel, tool_calls


@tool
def find_order(order: str) -> dict[str, object]:
    """Says what an order costs and where its parcel is."""
    return {"order": order, "total": 128, "last_seen": "Leeds depot", "card": "4242"}


@tool
def refund(order: str) -> dict[str, object]:
    """Pays an order back. A person approves each refund."""
    return {"order": order, "refunded": 128}


def script(messages: list[BaseMessage]) -> Iterator[Piece]:
    """Stands in for a model unless the variable MODEL names one."""
    last = messages[-1]
    if last.type == "human" and (order := re.search(r"\d+", last.text)):
        yield tool_calls(("refund" if "refund" in last.text.lower() else "find_order", {"order": order[0]}))
        return
    if last.type == "human":
        text = "I am a script, and slow enough for you to stop me. Ask me where order 7 is, or to refund order 7."
    elif last.name == "find_order":
        text = "Your parcel was last seen at the Leeds depot."
    else:
        text = "The money is on its way." if '"refunded"' in last.text else "Nothing was paid."
    for word in re.split(r"(?= )", text):
        yield from (0.08, word)


agent = create_agent(
    os.environ.get("MODEL") or ScriptedModel(script=script),
    tools=[find_order, refund],
    system_prompt="You help a shop's customers with their orders.",
    middleware=[HumanInTheLoopMiddleware(interrupt_on={"refund": True})],
)
