"""LangGraph's own chunks, for a run's watched fields and for the stream modes that an open graph's client asks for."""

from typing import Any

from .hearing.hearing import Hearing
from .internals import INTERRUPTS, StreamProtocol
from .pipe import Fields, given
from .plain import plain


class StreamModes:
    """Gets each chunk as it is made, not from `astream`'s queue, so that it keeps its place among the run's facts."""

    def __init__(self, hearing: Hearing, request: Fields) -> None:
        asked = request.get("stream", {})
        self.modes: set[str] = set(asked.get("modes", ()))
        self._hearing = hearing
        self._watched: list[str] = request["watch"]
        self._subgraphs: bool = asked.get("subgraphs", False)
        self._changed = False
        #: The root's state is reported as the id of its checkpoint, which the gateway must have been sent by then.
        self._sent: set[str | None] = {None}
        self._waiting: list[Fields] = []

    def protocol(self) -> StreamProtocol:
        modes: set[Any] = self.modes & {"updates", "tasks"}
        if self.modes & {"values", "checkpoints"}:
            modes |= {"values", "checkpoints"}
        return StreamProtocol(self._hear, modes | {"values"} if self._watched else modes)

    def checkpoint_sent(self, checkpoint: str) -> None:
        self._sent.add(checkpoint)
        self._release()

    def event(self, event: Any) -> None:
        if "langsmith:hidden" not in event.get("tags", ()):
            self._record("events", data=plain(event))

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
        if namespace:
            kept = {name: data[name] for name in ("values", "metadata", "next")} if mode == "checkpoints" else data
            self._record(mode, namespace=namespace, data=plain(kept) if mode in self.modes else None)
        elif mode == "values":
            self._changed = True
        elif mode != "checkpoints":
            self._record(mode, data=plain(data))
        else:
            for each in ("values", mode) if self._changed else (mode,):
                self._record(each, checkpoint_id=data["config"]["configurable"]["checkpoint_id"])
            self._changed = False

    def _record(self, mode: str, **fields: object) -> None:
        if mode in self.modes:
            self._waiting.append(given(t="stream", mode=mode, **fields))
            self._release()

    def _release(self) -> None:
        while self._waiting and self._waiting[0].get("checkpoint_id") in self._sent:
            self._hearing.report(self._waiting.pop(0).copy)
