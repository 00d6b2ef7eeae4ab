"""The checkpointer that a graph is lent for one request of a visit. The gateway does all but the serialising."""

from collections.abc import AsyncIterator, Callable, Collection, Iterator, Mapping, Sequence
from typing import Any, Self, cast

from langchain_core.runnables import RunnableConfig
from langgraph.checkpoint.base import (
    BaseCheckpointSaver,
    ChannelVersions,
    Checkpoint,
    CheckpointMetadata,
    CheckpointTuple,
)

from .internals import INPUT_TASK, RESUMING, SENDS, TRIGGER, DeltaSnapshot, TranscriptWrite
from .link import Link, Stopped
from .pipe import Fields, Reply, given
from .plain import plain
from .values import Values, WireValue

Writes = Sequence[tuple[str, Any]]


class Saver(BaseCheckpointSaver[int]):
    """Each method has a twin that blocks, for a subgraph that is not async."""

    def __init__(self, link: Link, values: Values) -> None:
        super().__init__(serde=values.serde)
        self.values = values
        #: Once set, the graph can neither read nor write. A stopped node that is not async may still try to.
        self.closed = False
        #: Is true while the gateway need not answer a checkpoint, as `RunRequest.fresh` explains.
        self.fresh = False
        #: Hears each checkpoint of the root graph that is read, before the graph can change it. If none, the id is "".
        self.on_read: Callable[[str, Fields], None] = lambda *_: None
        self.on_writes: Callable[[str, str, str, Writes], None] = lambda *_: None
        #: Hears the id of each checkpoint that the gateway has given or has been sent.
        self.on_checkpoint: Callable[[str], None] = lambda _: None
        #: Hears that the graph must end before its next step, and whether it has one.
        self.on_drain: Callable[[bool], None] = lambda _: None
        self._link = link
        self._transcripts: dict[str | None, list[Any]] = {}

    def with_allowlist(self, extra_allowlist: Collection[tuple[str, ...]]) -> Self:
        """With LANGGRAPH_STRICT_MSGPACK, each graph names the classes that its checkpoints may hold."""
        self.serde = self.values.serde = cast("Any", self.values.serde).with_msgpack_allowlist(extra_allowlist)
        return self

    def get_tuple(self, config: RunnableConfig) -> CheckpointTuple | None:
        stored = self._ask("get", address_of(config)).result()
        return self._tuple(config, stored, self.values.read(values_in(stored)) if stored else [])

    async def aget_tuple(self, config: RunnableConfig) -> CheckpointTuple | None:
        stored = await self._ask("get", address_of(config))
        return self._tuple(config, stored, await self.values.aread(values_in(stored)) if stored else [])

    def put(
        self,
        config: RunnableConfig,
        checkpoint: Checkpoint,
        metadata: CheckpointMetadata,
        new_versions: ChannelVersions,
    ) -> RunnableConfig:
        reply = self._put(config, checkpoint, metadata, new_versions)
        return self._saved(config, checkpoint, reply.result() if reply else {})

    async def aput(
        self,
        config: RunnableConfig,
        checkpoint: Checkpoint,
        metadata: CheckpointMetadata,
        new_versions: ChannelVersions,
    ) -> RunnableConfig:
        reply = self._put(config, checkpoint, metadata, new_versions)
        return self._saved(config, checkpoint, await reply if reply else {})

    def put_writes(self, config: RunnableConfig, writes: Writes, task_id: str, task_path: str = "") -> None:
        if self.closed:
            return
        at = address_of(config)
        self.fresh = self.fresh and task_path == INPUT_TASK
        self.on_writes(at["ns"], task_id, task_path, writes)
        packed = [[channel, self.values.pack(value, f'The field "{channel}"')] for channel, value in writes]
        place = {"ns": at["ns"], "checkpoint": at["id"], "task": task_id, "path": task_path}
        self._link.fact({"t": "writes", **place, "writes": packed})

    async def aput_writes(self, config: RunnableConfig, writes: Writes, task_id: str, task_path: str = "") -> None:
        self.put_writes(config, writes, task_id, task_path)

    def get_delta_channel_history(self, *, config: RunnableConfig, channels: Sequence[str]) -> Mapping[str, Any]:
        stored = self._ask("deltas", {**address_of(config), "channels": channels}).result()
        return {name: history_of(name, each, self.values.read(deltas_in(each))) for name, each in stored.items()}

    async def aget_delta_channel_history(self, *, config: RunnableConfig, channels: Sequence[str]) -> Mapping[str, Any]:
        stored = await self._ask("deltas", {**address_of(config), "channels": channels})
        return {name: history_of(name, each, await self.values.aread(deltas_in(each))) for name, each in stored.items()}

    def delete_thread(self, thread_id: str) -> None:
        raise NotImplementedError("A graph cannot delete its thread. Send the gateway a delete command.")

    async def adelete_thread(self, thread_id: str) -> None:
        self.delete_thread(thread_id)

    def _ask(self, name: str, sent: Fields) -> Reply:
        if self.closed:
            raise Stopped
        return self._link.ask(name, sent)

    def _put(
        self, config: RunnableConfig, checkpoint: Checkpoint, metadata: object, changed: ChannelVersions
    ) -> Reply | None:
        header: Fields = dict(checkpoint)
        current = header.pop("channel_values")
        values = {
            name: self.values.pack(self._whole(value), f'The field "{name}"')
            if name in changed or isinstance(value, DeltaSnapshot)
            else None
            for name, value in current.items()
        }
        at = address_of(config)
        sent = given(ns=at["ns"], parent=at.get("id"), checkpoint=header, metadata=plain(metadata))
        sent |= {"values": values, "next": next_of(current)}
        reply = None
        if self.fresh and not self.closed:
            self._link.fact({"t": "put", **sent})
        else:
            reply = self._ask("put", sent)
        self.on_checkpoint(checkpoint["id"])
        return reply

    def _whole(self, value: Any) -> Any:
        """A transcript hands over only its new entries. It is stored as a list, whose messages are each stored once."""
        if not isinstance(value, TranscriptWrite):
            return value
        earlier = self._transcripts.get(value.transcript_id) or self._transcripts.get(value.parent_transcript_id, [])
        whole = self._transcripts[value.transcript_id] = earlier[: value.base] + [each.value for each in value.entries]
        return whole

    def _saved(self, config: RunnableConfig, checkpoint: Checkpoint, answer: Fields) -> RunnableConfig:
        if answer.get("drain"):
            self.on_drain(any(next_of(checkpoint["channel_values"]).values()))
        return config_at(config, address_of(config)["ns"], checkpoint["id"])

    def _tuple(self, config: RunnableConfig, stored: Fields | None, values: list[Any]) -> CheckpointTuple | None:
        ns = address_of(config)["ns"]
        if not stored:
            if not ns:
                self.on_read("", {"messages": []})
            return None
        header, count = stored["checkpoint"], len(stored["values"])
        # A graph that goes on without input tells its subgraphs to do the same. One whose checkpoint is from an earlier
        # step of its parents has nothing to go on with, and would return without reading its input.
        if ns and stored["metadata"].get("parents") != config["configurable"].get("checkpoint_map"):
            config["configurable"].pop(RESUMING, None)
        self.on_checkpoint(header["id"])
        state = dict(zip(stored["values"], values, strict=False))
        if not ns:
            self.on_read(header["id"], state)
        return CheckpointTuple(
            config_at(config, ns, header["id"]),
            cast("Checkpoint", {**header, "channel_values": state}),
            stored["metadata"],
            config_at(config, ns, stored["parent"]) if stored.get("parent") else None,
            [(task, name, value) for (task, name, _), value in zip(stored["writes"], values[count:], strict=True)],
        )

    async def alist(self, config: RunnableConfig | None, **options: Any) -> AsyncIterator[CheckpointTuple]:
        for found in await self._ask("list", filter_of(config, **options)):
            yield cast("CheckpointTuple", await self.aget_tuple(config_at(config or {}, found["ns"], found["id"])))

    def list(self, config: RunnableConfig | None, **options: Any) -> Iterator[CheckpointTuple]:
        for found in self._ask("list", filter_of(config, **options)).result():
            yield cast("CheckpointTuple", self.get_tuple(config_at(config or {}, found["ns"], found["id"])))


def next_of(values: Fields) -> Fields:
    """What the step after a checkpoint with these values runs."""
    nodes = [name.removeprefix(TRIGGER) for name in values if name.startswith(TRIGGER)]
    return {
        "nodes": [node for node in nodes if not node.startswith("__")],
        "sends": [send.node for send in values.get(SENDS) or []],
    }


def address_of(config: RunnableConfig) -> Fields:
    configurable = config["configurable"]
    return given(ns=configurable.get("checkpoint_ns") or "", id=configurable.get("checkpoint_id") or None)


def config_at(config: RunnableConfig, ns: str, checkpoint: str) -> RunnableConfig:
    thread = config.get("configurable", {}).get("thread_id")
    return {"configurable": {"thread_id": thread, "checkpoint_ns": ns, "checkpoint_id": checkpoint}}


def filter_of(
    config: RunnableConfig | None,
    filter: Fields | None = None,
    before: RunnableConfig | None = None,
    limit: int | None = None,
) -> Fields:
    at = (config or {}).get("configurable", {})
    latest = before and before["configurable"].get("checkpoint_id")
    return given(
        ns=at.get("checkpoint_ns"), id=at.get("checkpoint_id"), before=latest, metadata=plain(filter), limit=limit
    )


def values_in(stored: Fields) -> list[WireValue]:
    return [*stored["values"].values(), *(value for _, _, value in stored["writes"])]


def deltas_in(stored: Fields) -> list[WireValue]:
    return [*(value for _, value in stored["writes"]), *([stored["seed"]] if "seed" in stored else [])]


def history_of(channel: str, stored: Fields, values: list[Any]) -> Fields:
    writes = [(task, channel, value) for (task, _), value in zip(stored["writes"], values, strict=False)]
    return {"writes": writes, "seed": values[-1]} if "seed" in stored else {"writes": writes}
