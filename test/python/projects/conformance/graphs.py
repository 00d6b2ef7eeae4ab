"""The graphs of `test/engines/conformance/js/graphs.ts`, in Python."""

import operator
from typing import Annotated, NamedTuple

from kit import loop_of, model, one_node, saying, tools
from langchain.agents import create_agent
from langchain_core.messages import AIMessage
from langgraph.channels import UntrackedValue
from langgraph.graph import START, MessagesState, StateGraph
from langgraph.pregel.remote import RemoteGraph
from langgraph.types import Command, Send
from langgraph_sdk import get_client
from pydantic import BaseModel

agent = create_agent(model, tools)
loop = loop_of(tools)
nested = one_node("inner", loop)


class Edited(MessagesState):
    turns: int
    key: Annotated[str, UntrackedValue]


def mask(state):
    if state["messages"][-1].text == "mask":
        state["messages"][-1].content = "masked"
    return {"turns": state.get("turns", 0) + 1, "key": "sk-untracked"}


def edit(state):
    if state["messages"][-1].text == "edit":
        state["messages"][0].content = "edited"
    return saying("ok")


editor = StateGraph(Edited).add_sequence([mask, edit]).add_edge(START, "mask").compile()


class Carried(MessagesState):
    order: dict
    key: Annotated[str, UntrackedValue]


class Listed(Carried):
    pin: Annotated[str, UntrackedValue]


class Invoked(Carried):
    code: Annotated[str, UntrackedValue]


# LangGraph does not look for subgraphs in a dict.
unlisted = {"graph": one_node("inside", lambda _: {"code": "sk-untracked"}, Invoked)}


class Key(NamedTuple):
    key: str


class Pairs(list):
    pass


def sent(state):
    return Command(update=[("key", state["key"])], goto=Send("listed", {**state, "pin": state["key"]}))


async def invoking(state):
    await unlisted["graph"].ainvoke(state)
    return {"messages": [AIMessage("ok", additional_kwargs={"key": "in a message"})]}


courier = (
    StateGraph(Carried)
    .add_node("first", lambda _: {"key": "sk-untracked", "order": {"key": "A-1"}})
    .add_node(sent, destinations=("listed",))
    .add_node("listed", one_node("inside", lambda _: {"pin": "sk-untracked"}, Listed))
    .add_node(invoking)
    .add_edge(START, "first")
    .add_conditional_edges("first", lambda state: [Send("sent", {**state})], ["sent"])
    .add_node("named", lambda state: Command(update=Key(state["key"])))
    .add_edge("listed", "named")
    .add_node("paired", lambda state: Command(update=Pairs([("key", state["key"])])))
    .add_edge("named", "paired")
    .add_edge("paired", "invoking")
    .compile()
)


class Counted(MessagesState):
    count: Annotated[int, operator.add]
    secret: str


class Step(BaseModel):
    step: int = 1


def add(state, runtime):
    runtime.stream_writer({"type": "progress", "from": state["count"]})
    return {"count": runtime.context.step, "secret": "hidden", **saying(f"was {state['count']}")}


counter = one_node("add", add, Counted, Step)


async def swap(state, runtime):
    before = await runtime.store.aget(("notes",), "last")
    await runtime.store.aput(("notes",), "last", {"text": state["messages"][-1].text})
    return saying(before.value["text"] if before else "nothing")


memory = one_node("swap", swap)


def factory(config):
    return one_node("tell", lambda _: saying(f"made for {config['configurable'].get('thread_id')}"))


client = get_client()


async def call(state):
    thread = await client.threads.create()
    given = {"messages": [{"role": "user", "content": state["messages"][-1].text}]}
    parts = client.runs.stream(thread["thread_id"], "open", input=given, stream_mode="values")
    states = [part.data async for part in parts if part.event == "values"]
    return saying(f"heard {states[-1]['messages'][-1]['content']}")


caller = one_node("call", call)


def stopping_before(name, node):
    return StateGraph(MessagesState).add_node(name, node).add_edge(START, name).compile(interrupt_before=[name])


stopping = stopping_before("inner", stopping_before("far", RemoteGraph("open", client=client)))
