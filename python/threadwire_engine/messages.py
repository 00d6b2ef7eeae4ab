"""LangChain's messages, from the gateway's JSON and from what a graph keeps in their place."""

from collections.abc import Mapping
from typing import Any

from langchain_core.messages import BaseMessage, convert_to_messages, messages_from_dict

from .pipe import Fields

TYPES = {"human", "ai", "tool", "system", "remove"}


def graph_message(message: Any) -> BaseMessage:
    if not isinstance(message, dict) or message.get("type") not in TYPES:
        return convert_to_messages([message])[0]
    # Unlike `convert_to_messages`, this keeps each field in its place, such as the usage and the invalid calls.
    data = {name: value for name, value in message.items() if value is not None}
    if message["type"] == "remove":
        data = {"id": data["id"]}
    return messages_from_dict([{"type": message["type"], "data": data}])[0]


def list_in(value: object) -> Any:
    """The value itself if it is a list, or else its `messages`."""
    if isinstance(value, list):
        return value
    return value.get("messages") if isinstance(value, Mapping) else getattr(value, "messages", None)


def history_in(value: object) -> list[BaseMessage] | None:
    """The value's messages as a model is given them. It is None if there is anything else in their place."""
    items = list_in(value)
    if not isinstance(items, list) or any(isinstance(item, str) for item in items):
        return None
    try:
        return convert_to_messages(items)
    except Exception:
        return None


def edited(value: object, edits: list[Fields | list[int]]) -> list[Any]:
    """The value's messages after the edits. What the author saved as plain dicts stays so."""
    old = list_in(value)
    parts = (old[edit[0] : edit[0] + edit[1]] if isinstance(edit, list) else [graph_message(edit)] for edit in edits)
    return [message for part in parts for message in part]
