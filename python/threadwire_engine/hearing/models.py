"""What the gateway is told of a model's prompt and of its chunks."""

from typing import Any

from langchain_core.messages import BaseMessage

from ..pipe import Fields, given
from ..plain import plain

#: The extra fields of a chunk that the gateway reads.
READ = ("reasoning_content", "reasoning", "refusal")


def only_text(chunk: Any) -> str | None:
    """The text of a chunk that holds nothing else which the gateway reads."""
    content, extra = chunk.content, chunk.additional_kwargs
    if getattr(chunk, "tool_call_chunks", None) or (extra and any(map(extra.get, READ))):
        return None
    if not content or isinstance(content, str):
        return content or ""
    block = content[0] if len(content) == 1 else None
    if isinstance(block, dict) and block.get("type") == "text" and not block.get("thought"):
        block = block.get("text")
    return block if isinstance(block, str) else None


def plain_chunk(chunk: Any) -> Fields:
    content = chunk.content
    if isinstance(content, list):
        content = [{"type": "text", "text": block} if isinstance(block, str) else block for block in content]
    extra = given(**{name: chunk.additional_kwargs.get(name) for name in READ})
    calls = getattr(chunk, "tool_call_chunks", None)
    fields: Fields = plain(given(id=chunk.id, content=content, additional_kwargs=extra, tool_call_chunks=calls))
    return fields


def chars_in(prompt: list[BaseMessage]) -> int:
    """The length of the text in a prompt, with the arguments of its tool calls."""
    chars = 0
    for message in prompt:
        chars += len(message.content if isinstance(message.content, str) else message.text)
        for call in message.__dict__.get("tool_calls", ()):
            chars += sum(len(name) + (len(it) if isinstance(it, str) else 0) for name, it in call["args"].items())
    return chars


def has_blocks(message: BaseMessage) -> bool:
    """A graph may have turned a file into any block of its provider's, so each block that is not text counts."""
    blocks = message.content if message.type != "ai" and isinstance(message.content, list) else []
    return any(isinstance(block, dict) and block.get("type") != "text" for block in blocks)


def asks_for_structured_output(start: Fields) -> bool:
    """Whether `with_structured_output` made the call, from the keyword arguments of its start."""
    return any("ls_structured_output_format" in (start.get(name) or ()) for name in ("options", "invocation_params"))
