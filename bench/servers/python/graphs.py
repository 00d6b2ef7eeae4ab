"""The graphs of ../project, in Python. The user's message is the script, as JSON."""

import asyncio
import json
from collections.abc import AsyncIterator
from typing import Any

from langchain.agents import create_agent
from langchain_core.language_models import BaseChatModel
from langchain_core.language_models.chat_models import agenerate_from_stream
from langchain_core.messages import AIMessageChunk, BaseMessage
from langchain_core.outputs import ChatGenerationChunk, ChatResult
from langchain_core.tools import tool
from langgraph.graph import START, MessagesState, StateGraph

DIGITS = "0123456789abcdefghijklmnopqrstuvwxyz"


def token(index: int) -> str:
    """The same token as in tokens.js, which spells its own place."""
    return " " + "".join(DIGITS[index // 36**place % 36] for place in (3, 2, 1, 0))


class Scripted(BaseChatModel):
    """Streams so many tokens, or first calls the tool so many times."""

    @property
    def _llm_type(self) -> str:
        return "scripted"

    def bind_tools(self, *_: Any, **__: Any) -> "Scripted":
        return self

    def _generate(self, *_: Any, **__: Any) -> ChatResult:
        raise NotImplementedError("The benchmark's graphs are async.")

    async def _agenerate(self, messages: list[BaseMessage], *_: Any, **__: Any) -> ChatResult:
        return await agenerate_from_stream(self._astream(messages))

    async def _astream(self, messages: list[BaseMessage], *_: Any, **__: Any) -> AsyncIterator[ChatGenerationChunk]:
        script = json.loads(messages[-1 if messages[-1].type == "human" else 0].text)
        page = (len(messages) - 1) // 2
        if page < script.get("steps", 0):
            call = {"index": 0, "id": f"call_{page}", "name": "look_up", "args": json.dumps({"page": page})}
            yield ChatGenerationChunk(message=AIMessageChunk(content="", tool_call_chunks=[call]))
            return
        for index in range(script.get("tokens", 1)):
            if index > 0 and script.get("everyMs"):
                await asyncio.sleep(script["everyMs"] / 1000)
            yield ChatGenerationChunk(message=AIMessageChunk(content=token(index)))


model = Scripted()


async def answer(state: MessagesState) -> dict[str, list[BaseMessage]]:
    return {"messages": [await model.ainvoke(state["messages"])]}


@tool
async def look_up(page: int) -> str:
    """Reads a page."""
    return f"Page {page}. " + "A line of what was found. " * 20


chat = StateGraph(MessagesState).add_node("chat", answer).add_edge(START, "chat").compile()
loop = create_agent(model, tools=[look_up]).with_config({"recursion_limit": 1000})
