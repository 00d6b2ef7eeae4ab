"""What a task's writes do to the messages that it was given."""

import contextlib
import uuid
from typing import Any

from langchain_core.messages import BaseMessage, convert_to_messages
from langgraph.func import entrypoint
from langgraph.graph.message import REMOVE_ALL_MESSAGES
from langgraph.types import Command

from ..internals import without_overwrite, writes_of
from ..messages import list_in
from ..pipe import Fields, given
from ..plain import plain_message
from .agents import tool_call_in

Updates = list[tuple[str, Any]]


class Given:
    """The messages that a task was given, and what its newest exchange said when the task started."""

    def __init__(self, task_input: object, outer: "Given | None") -> None:
        call = tool_call_in(task_input)
        own = None if call else list_in(task_input)
        # A field called "messages" may hold anything.
        self._messages: list[Any] = own if isinstance(own, list) else outer._messages if outer else []
        self._call = call and call.get("id")
        self._exchange: dict[str, list[object]] = {}
        self._user_message: str | None = None
        newest = self._last("ai", len(self._messages))
        if newest < 0:
            return
        self._exchange = {it.id: said_by(it) for it in self._messages[newest:] if isinstance(it, BaseMessage) and it.id}
        asked = self._last("human", newest)
        self._user_message = self._messages[asked].id if asked >= 0 else None

    def is_in(self, prompt: list[BaseMessage]) -> bool:
        return not set(map(identity, self._messages)).isdisjoint(map(identity, prompt))

    def changes_in(self, updates: Updates) -> Fields:
        returned, items = messages_in(updates), items_in(updates)
        added = self._added_by(returned)
        for message in added:
            # The reducer makes a message of its own from a dict, so an id given here would not be the one in the state.
            if not message.id and any(item is message for item in items):
                message.id = str(uuid.uuid4())
        overwrites = any(name == "messages" and without_overwrite(value) is not value for name, value in updates)
        return {"added": [plain_message(message) for message in added], **self._revised_by(returned, overwrites)}

    def _last(self, kind: str, before: int) -> int:
        return next((at for at in range(before - 1, -1, -1) if getattr(self._messages[at], "type", None) == kind), -1)

    def _added_by(self, returned: list[BaseMessage]) -> list[BaseMessage]:
        last = identity(self._messages[-1]) if self._messages else None
        after: list[BaseMessage] = []
        for message in reversed(returned):
            if message.type == "remove":
                continue
            asks = self._call and any(call["id"] == self._call for call in getattr(message, "tool_calls", []))
            if asks or identity(message) == last:
                break
            after.append(message)
        old = set(map(identity, self._messages)) if after else set()
        return [message for message in reversed(after) if identity(message) not in old]

    def _revised_by(self, returned: list[BaseMessage], overwrites: bool) -> Fields:
        """Follows the watched messages through the returned ones, as the reducer does. None stands for removed."""
        watched = [*self._exchange, *([self._user_message] if self._user_message else [])]
        outcome: dict[str, BaseMessage | None] = dict.fromkeys(watched if overwrites else [])
        for message in returned:
            if message.type == "remove" and message.id == REMOVE_ALL_MESSAGES:
                outcome = dict.fromkeys(watched)
            elif message.id in watched:
                outcome[message.id] = None if message.type == "remove" else message
        removed = [key for key in self._exchange if outcome.get(key, True) is None]
        replaced = [now for key, said in self._exchange.items() if (now := outcome.get(key)) and said_by(now) != said]
        if not removed and not replaced:
            return {}
        user = self._user_message and ("removed" if outcome.get(self._user_message, True) is None else "stays")
        return given(replaced=[plain_message(message) for message in replaced], removed=removed, userMessage=user)


def updates_of(output: Any) -> Updates:
    """The fields that a node's or a tool's return value writes."""
    if isinstance(output, list | tuple):
        has_commands = any(isinstance(item, Command) for item in output)
        return [update for item in output for update in updates_of(item)] if has_commands else []
    if isinstance(output, entrypoint.final):
        return updates_of(output.value)
    if isinstance(output, Command):
        return writes_of(output.update)
    return [] if output is None or isinstance(output, BaseMessage | str) else writes_of(output)


def messages_in(updates: Updates) -> list[BaseMessage]:
    """The messages that are written to `messages`. Those under another field are state, and stay private."""
    messages: list[BaseMessage] = []
    for item in items_in(updates):
        if isinstance(item, BaseMessage):
            messages.append(item)
        else:
            with contextlib.suppress(Exception):
                messages += convert_to_messages([item])
    return messages


def items_in(updates: Updates) -> list[Any]:
    values = [without_overwrite(value) for name, value in updates if name == "messages"]
    return [item for value in values for item in (value if isinstance(value, list) else [value])]


def identity(message: object) -> object:
    return getattr(message, "id", None) or id(message)


def said_by(message: BaseMessage) -> list[object]:
    """The parts of a message that clients may be shown, without copying any of them."""
    blocks = message.content if isinstance(message.content, list) else [message.content]
    parts = [block.get("text", block) if isinstance(block, dict) else block for block in blocks]
    calls = [call["id"] for call in getattr(message, "tool_calls", [])]
    # An artifact may be an array, which cannot be compared.
    return [*parts, *calls, getattr(message, "status", None), id(getattr(message, "artifact", None))]
