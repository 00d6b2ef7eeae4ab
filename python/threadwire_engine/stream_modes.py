"""LangGraph's own chunks, for a run's watched fields and for the stream modes that an open graph's client asks for."""

from typing import Any

from .hearing.hearing import Hearing
from .internals import INTERRUPTS, StreamProtocol
from .pipe import Fields, encode, given
from .plain import plain
from .shape import Compiled
from .untracked import Untracked
from .values import Known

#: What is larger is read from its checkpoint, and not stored a second time in the log.
GROWTH_CHARS = 16 * 1024


class StreamModes:
    """Gets each chunk as it is made, not from `astream`'s queue, so that it keeps its place among the run's facts."""

    def __init__(self, hearing: Hearing, request: Fields) -> None:
        asked = request.get("stream", {})
        self.modes: set[str] = set(asked.get("modes", ()))
        self._hearing = hearing
        self._watched: list[str] = request["watch"]
        self._subgraphs: bool = asked.get("subgraphs", False)
        #: The root's state, from a step that changed it until that step's checkpoint is known.
        self._changed: Fields | None = None
        #: The checkpoint that was recorded last, or else the one that the run starts from, with its messages.
        self._last: tuple[str, list[Known | None]] | None = None
        #: The checkpoint that the run starts from. It is empty if there is none.
        self._start: str | None = None
        #: The last state's very list of messages. A step that writes to the messages makes a new list.
        self._list: object = None
        #: The root's state is reported as the id of its checkpoint, which the gateway must have been sent by then.
        self._sent: set[str | None] = {None}
        self._waiting: list[Fields] = []
        self._untracked: Untracked

    def protocol(self, graph: Compiled) -> StreamProtocol:
        self._untracked = Untracked(graph)
        self._hearing.on_graph = self._untracked.add
        modes: set[Any] = self.modes & {"updates", "tasks"}
        if self.modes & {"values", "checkpoints"}:
            modes |= {"values", "checkpoints"}
        return StreamProtocol(self._hear, modes | {"values"} if self._watched else modes)

    def checkpoint_sent(self, checkpoint: str) -> None:
        self._sent.add(checkpoint)
        self._release()

    def state_read(self, checkpoint: str, state: Fields) -> None:
        if "values" not in self.modes or self._start is not None:
            return
        self._start, self._list = checkpoint, state.get("messages")
        if isinstance(self._list, list):
            self._last = checkpoint, self._hearing.values.imprints(self._list)

    def event(self, event: Any) -> None:
        if "langsmith:hidden" not in event.get("tags", ()):
            self._record("events", data=plain(event | {"data": self._untracked.out_of("events", event["data"])}))

    def _hear(self, chunk: tuple[tuple[str, ...], str, Any]) -> None:
        namespace, mode, data = chunk
        if not isinstance(data, dict):
            return
        if (
            mode == "values"
            and not namespace
            and (values := {name: data[name] for name in self._watched if name in data})
        ):
            self._hearing.report(lambda: {"t": "values", "values": plain(values)})
        # An interrupt reaches clients as an approval, under another id.
        if (mode != "tasks" and INTERRUPTS in data) or (namespace and not self._subgraphs):
            return
        data = self._untracked.out_of(mode, data, is_root=not namespace)
        if namespace:
            kept = {name: data[name] for name in ("values", "metadata", "next")} if mode == "checkpoints" else data
            self._record(mode, namespace=namespace, data=plain(kept) if mode in self.modes else None)
        elif mode == "values":
            self._changed = data
        elif mode != "checkpoints":
            self._record(mode, data=plain(data))
        else:
            checkpoint = data["config"]["configurable"]["checkpoint_id"]
            if self._changed is not None and "values" in self.modes:
                self._record("values", checkpoint_id=checkpoint, data=self._growth(self._changed, checkpoint))
            self._changed = None
            self._record(mode, checkpoint_id=checkpoint)

    def _growth(self, state: Fields, checkpoint: str) -> Fields | None:
        """If the step has only added messages: those, and the state's other fields. Readers then need not load it."""
        messages = state.get("messages")
        last, written = self._last, messages is not self._list
        self._last, self._list = None, messages
        # A command's update is in the state before any checkpoint has it.
        if not isinstance(messages, list) or checkpoint == self._start:
            return None
        after, kept = last or (None, [])
        pairs = zip(kept, messages, strict=False)
        if len(messages) < len(kept) or not all(was and was.message is it and was.is_unchanged() for was, it in pairs):
            after, kept = None, []
        added = messages[len(kept) :]
        # A change in place reaches a checkpoint only with the next write to the messages.
        if not written and (after is None or added):
            return None
        self._last = checkpoint, kept + self._hearing.values.imprints(added)
        if after is None:
            return None
        fields = {name: value for name, value in state.items() if name != "messages"}
        growth = {"after": after, "added": plain(added), "fields": plain(fields)}
        return growth if len(encode(growth)) <= GROWTH_CHARS else None

    def _record(self, mode: str, **fields: object) -> None:
        if mode in self.modes:
            self._waiting.append(given(t="stream", mode=mode, **fields))
            self._release()

    def _release(self) -> None:
        while self._waiting and self._waiting[0].get("checkpoint_id") in self._sent:
            self._hearing.report(self._waiting.pop(0).copy)
