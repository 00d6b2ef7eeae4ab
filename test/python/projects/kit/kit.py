"""The model and the tools that the test projects share. They do what those of the JavaScript conformance suite do."""

import asyncio
import os
from pathlib import Path

from langchain_core.messages import AIMessage
from langchain_core.tools import tool
from langgraph.config import get_config
from langgraph.graph import START, MessagesState, StateGraph
from langgraph.prebuilt import ToolNode, tools_condition
from langgraph.types import interrupt
from scripted_model import ScriptedModel, tool_calls


def file(suffix):
    """A test sees what has run, and lets it go on, through files in FOLDER that are named after the thread."""
    return Path(os.environ["FOLDER"], f"{get_config()['configurable']['thread_id']}.{suffix}")


def ran(name):
    with file("ran").open("a") as lines:
        lines.write(f"{name}\n")


def script(messages):
    """Does what the user's last message says, a word for each call.

    "call:a+b" calls those tools, "hang" says "so far " and never finishes, "fail" says the same and raises, and
    "recall" answers with all that came before. Past those, it answers "re: <message>".
    """
    messages = [message for message in messages if message.type != "system"]
    asked = max(index for index, message in enumerate(messages) if message.type == "human")
    text = messages[asked].text
    word = [*text.split(" "), ""][sum(message.type == "ai" for message in messages[asked:])]
    if word.startswith("call:"):
        yield tool_calls(*((name, {"note": "né 🙂"}) for name in word[5:].split("+")))
    elif word == "recall":
        yield "\n".join(map(line_of, messages[:asked]))
    elif word not in ("hang", "fail"):
        yield from ["re", ": ", text]
    else:
        yield from ["so ", "far "]
        if word == "fail":
            raise RuntimeError("The provider is down.")
        yield 3600.0


def line_of(message):
    calls = [f"[{call['name']}]" for call in getattr(message, "tool_calls", [])]
    return f"{message.type}: {' '.join(filter(None, [message.text, *calls]))}"


model = ScriptedModel(script=script)


@tool
def quick(note: str):
    """Returns at once."""
    ran("quick")
    return f"quick {note}"


@tool
async def slow(note: str):
    """Returns when the test lets it."""
    ran("slow")
    while not file("go").exists():  # noqa: ASYNC110
        await asyncio.sleep(0.01)
    return "slow result"


@tool
def ask(note: str):
    """Asks the user."""
    ran("ask")
    return f"answered {interrupt({'question': 'May I?'})}"


tools = [quick, slow, ask]


def one_node(name, node, state=MessagesState, context=None, **options):
    return StateGraph(state, context).add_node(name, node).add_edge(START, name).compile(**options)


def saying(text):
    return {"messages": [AIMessage(text)]}


def loop_of(tools, state=MessagesState, **options):
    async def call_model(values):
        return {"messages": [await model.ainvoke(values["messages"])]}

    builder = StateGraph(state).add_node("model", call_model).add_node("tools", ToolNode(tools))
    builder.add_edge(START, "model").add_conditional_edges("model", tools_condition).add_edge("tools", "model")
    return builder.compile(**options)
