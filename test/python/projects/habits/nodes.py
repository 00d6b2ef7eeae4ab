"""What real nodes do. The user's message names the function that the graph runs."""

import asyncio
import contextlib
import logging
import os
import shutil
import subprocess
import sys
import time
from pathlib import Path

from kit import file, loop_of, model, one_node, quick, ran, saying
from langchain_core.messages import AIMessage, HumanMessage
from langgraph.cache.memory import InMemoryCache
from langgraph.config import get_store, get_stream_writer
from langgraph.graph import START, MessagesState, StateGraph
from langgraph.graph.message import push_message
from langgraph.types import CachePolicy

inner = one_node("inner", lambda state: {"messages": [model.invoke(state["messages"])]})


def prints(_):
    print("printed by the node")
    os.write(1, b"written to descriptor 1\n")
    subprocess.run([sys.executable, "-c", "print('printed by a program')"], check=True)
    logging.getLogger("shop").warning("logged by %s", "the node")
    return saying("done")


async def blocks(state):
    result = quick.invoke({"type": "tool_call", "id": "call_1", "name": "quick", "args": {"note": "now"}})
    get_store().put(("blocking",), "key", {"found": bool(shutil.which("sh"))})
    answer = inner.invoke({"messages": [HumanMessage("inside")]})["messages"][-1]
    return saying(f"{result.text}, {answer.text}, {get_store().get(('blocking',), 'key').value}")


def keeps(_):
    get_store().put(("kept",), "bytes", {"data": [b"\xff"]})
    try:
        get_store().put(("kept",), "object", {"data": object()})
    except TypeError as error:
        return saying(f"{get_store().get(('kept',), 'bytes').value} {error}")


def exits(_):
    sys.exit(3)


async def aexits(_):
    sys.exit(3)


def late(_):
    ran("node")
    while not file("go").exists():
        time.sleep(0.01)
    try:
        quick.invoke({"note": "late"})
    finally:
        ran("over")
    return saying("written late")


def meets(_):
    """Returns only when fifty runs are in this node at once."""
    folder = Path(os.environ["FOLDER"])
    file("met").touch()
    while len(list(folder.glob("*.met"))) < 50:
        time.sleep(0.05)
    return saying("met")


async def pushes(_):
    get_stream_writer()({"type": "progress", "done": 1})
    push_message(AIMessage("pushed", id="pushed"))
    return {"messages": [("ai", "as a pair"), {"role": "assistant", "content": "as a dict"}]}


async def quiet(_):
    silent = model.with_config(tags=["langsmith:nostream"])
    await silent.ainvoke([HumanMessage("a draft")])
    return {"messages": [await silent.ainvoke([HumanMessage("the report")])]}


async def hangs(state):
    return {"messages": [await model.ainvoke([HumanMessage("hang")])]}


async def recall(state):
    return {"messages": [await model.ainvoke(state["messages"])]}


def costly(_):
    ran("costly")
    return saying("worked out")


async def routed(state):
    """The model that this edge asks is not speaking to the user."""
    await model.ainvoke([HumanMessage("which way?")])
    return state["messages"][-1].text


NODES = [prints, blocks, keeps, exits, aexits, late, meets, pushes, quiet, hangs, recall]
builder = StateGraph(MessagesState).add_node(costly, cache_policy=CachePolicy(key_func=lambda _: "same"))
for node in NODES:
    builder.add_node(node)
graph = builder.add_conditional_edges(START, routed).compile(cache=InMemoryCache())


@contextlib.asynccontextmanager
async def with_session(config):
    """As an MCP session must be, this is left in the task that entered it."""
    notes = Path(os.environ["FOLDER"], f"{config['configurable'].get('thread_id')}.session")
    task = asyncio.current_task()
    notes.write_text("open")  # noqa: ASYNC240
    try:
        yield loop_of([quick])
    finally:
        notes.write_text("closed" if asyncio.current_task() is task else "closed in another task")  # noqa: ASYNC240
