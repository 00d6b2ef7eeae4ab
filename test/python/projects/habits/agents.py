import os
import time
from typing import Annotated

from deepagents import create_deep_agent
from kit import file, loop_of, model, one_node, ran, saying, script, tools
from langchain.agents import create_agent
from langchain.agents.middleware import HumanInTheLoopMiddleware
from langchain_core.messages import ToolMessage
from langchain_core.tools import InjectedToolCallId, tool
from langgraph.func import entrypoint, task
from langgraph.graph import MessagesState
from langgraph.types import Command, interrupt
from pydantic import BaseModel, field_validator
from scripted_model import ScriptedModel, tool_calls

reviewed = create_agent(model, tools, middleware=[HumanInTheLoopMiddleware({"quick": True})])
with_breakpoint = loop_of(tools, interrupt_before=["tools"])
opened = one_node("inner", loop_of(tools))


def plan(messages):
    """For "delegate <task>", writes a file and then gives the task to a sub-agent."""
    asked = max(index for index, message in enumerate(messages) if message.type == "human")
    command, _, rest = messages[asked].text.partition(" ")
    steps = [
        tool_calls(("write_file", {"file_path": "/plan.md", "content": rest})),
        tool_calls(("task", {"description": rest, "subagent_type": "general-purpose"})),
        f"reported {messages[-1].text}",
    ]
    return [steps[(len(messages) - asked) // 2]] if command == "delegate" else script(messages)


deep = create_deep_agent(ScriptedModel(script=plan), tools)


@tool
def pay(note: str):
    """Pays, and then waits. It is not async, and it tells the test which process it is in."""
    file("pid").write_text(str(os.getpid()))
    ran("pay")
    while not file("go").exists():
        time.sleep(0.01)
    return "paid"


@tool
def book(note: str, call: Annotated[str, InjectedToolCallId]):
    """Returns a command with an artifact."""
    ran("book")
    return Command(
        update={"booked": 2**53 + 1, "messages": [ToolMessage("booked", tool_call_id=call, artifact={1, 2})]}
    )


@tool
async def first(note: str):
    """Asks at once."""
    ran("first")
    return f"first got {interrupt('first?')}"


@tool
async def second(note: str):
    """Asks twice."""
    return f"second got {interrupt('second?')} and {interrupt('second again?')}"


class Booking(MessagesState):
    booked: int


payments = loop_of([*tools, pay, book, first, second], Booking)


@task
async def reply(messages):
    return await model.ainvoke(messages)


@entrypoint()
async def functional(given, *, previous):
    messages = [*(previous or []), *given["messages"]]
    answer = await reply(messages)
    return entrypoint.final(value={"messages": [answer]}, save=[*messages, answer])


class Counted(MessagesState):
    calls: int


counting = one_node("count", lambda state: {"calls": state.get("calls", 0) + 1}, Counted, checkpointer=True)
lasting = one_node("call", lambda _: saying(str(counting.invoke({"messages": []})["calls"])))


class Address(BaseModel):
    number: int

    @field_validator("number")
    @classmethod
    def is_lucky(cls, number):
        if number == 13:
            raise ValueError("that is unlucky")
        return number


form = one_node("ask", lambda _: saying(repr(interrupt("Where to?", response_schema=Address))))
