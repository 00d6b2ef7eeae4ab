"""A chat model that streams what its script says, so that the example needs no API key."""

import asyncio
import json
import time
import uuid
from collections.abc import AsyncIterator, Callable, Iterable, Iterator
from typing import Any, Self

from langchain_core.language_models.chat_models import BaseChatModel, generate_from_stream
from langchain_core.messages import AIMessageChunk, BaseMessage
from langchain_core.outputs import ChatGenerationChunk, ChatResult

#: A piece of text, a whole chunk, or a number of seconds to wait.
Piece = str | AIMessageChunk | float


class ScriptedModel(BaseChatModel):
    script: Callable[[list[BaseMessage]], Iterable[Piece]]

    @property
    def _llm_type(self) -> str:
        return "scripted"

    def bind_tools(self, *_: Any, **__: Any) -> Self:
        return self

    async def _astream(self, messages: list[BaseMessage], *_: Any, **__: Any) -> AsyncIterator[ChatGenerationChunk]:
        for piece in self.script(messages):
            if isinstance(piece, float):
                await asyncio.sleep(piece)
            else:
                yield chunk_of(piece)

    def _stream(self, messages: list[BaseMessage], *_: Any, **__: Any) -> Iterator[ChatGenerationChunk]:
        for piece in self.script(messages):
            if isinstance(piece, float):
                time.sleep(piece)
            else:
                yield chunk_of(piece)

    def _generate(self, messages: list[BaseMessage], *_: Any, **__: Any) -> ChatResult:
        return generate_from_stream(self._stream(messages))


def chunk_of(piece: str | AIMessageChunk) -> ChatGenerationChunk:
    return ChatGenerationChunk(message=AIMessageChunk(piece) if isinstance(piece, str) else piece)


def tool_calls(*calls: tuple[str, dict[str, Any]]) -> AIMessageChunk:
    """The chunk that asks for these tool calls, each a name and its arguments."""
    chunks: Any = [
        {"index": index, "id": f"call_{uuid.uuid4().hex[:8]}", "name": name, "args": json.dumps(args)}
        for index, (name, args) in enumerate(calls)
    ]
    return AIMessageChunk("", tool_call_chunks=chunks)
