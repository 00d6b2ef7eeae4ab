"""Changes a thread's state with no node running."""

import datetime
from dataclasses import dataclass
from typing import Any, cast

from langchain_core.messages import RemoveMessage
from langchain_core.runnables import RunnableConfig
from langgraph.channels import BinaryOperatorAggregate
from langgraph.checkpoint.base import CheckpointTuple
from langgraph.constants import END
from langgraph.errors import InvalidUpdateError
from langgraph.graph.message import REMOVE_ALL_MESSAGES

from .internals import MISSING, TRIGGER, Absent, DeltaChannel, DeltaSnapshot, Overwrite, TranscriptChannel, uuid6
from .messages import edited, graph_message
from .pipe import Fields, given
from .saver import Saver
from .shape import Compiled


@dataclass
class Opened:
    """A graph that stands at a thread. It is a copy that has the saver as its own."""

    graph: Compiled
    saver: Saver
    config: RunnableConfig
    context: Any = None

    def at(self, ns: str = "", checkpoint: str | None = None) -> RunnableConfig:
        address = given(checkpoint_ns=ns or None, checkpoint_id=checkpoint)
        return {**self.config, "configurable": {**self.config["configurable"], **address}}

    async def state(self, ns: str = "") -> Any:
        return (await self.graph.aget_state(self.at(ns))).values


async def values_of(opened: Opened, update: Fields) -> tuple[Fields, list[str]]:
    """The update's values, and the fields among them that pass no reducer."""
    values, overwritten = dict(update["values"]), update.get("overwrite", [])
    if isinstance(values.get("messages"), list):
        values["messages"] = [graph_message(message) for message in values["messages"]]
    if "edits" in update:
        values["messages"] = edited(await opened.state(), update["edits"])
        overwritten = [*overwritten, "messages"]
    return values, [name for name in overwritten if name in values]


async def input_of(opened: Opened, update: Fields) -> Fields:
    """The update as LangGraph takes it from outside."""
    values, overwritten = await values_of(opened, update)
    for name in overwritten:
        if not isinstance(opened.graph.channels.get(name), BinaryOperatorAggregate | DeltaChannel | TranscriptChannel):
            continue
        if Overwrite is not Absent:
            values[name] = Overwrite(values[name])
        elif name == "messages":
            values[name] = [RemoveMessage(REMOVE_ALL_MESSAGES), *values[name]]
        else:
            raise InvalidUpdateError(f'To replace the field "{name}" past its reducer, upgrade LangGraph.')
    return values


async def apply_update(opened: Opened, request: Fields) -> None:
    ns, node = request.get("ns", ""), request.get("node")
    if request["as"] == "node":
        try:
            await opened.graph.aupdate_state(opened.at(), await input_of(opened, request) or None, node)
            return
        except InvalidUpdateError as error:
            # Settling a run leaves no one node as the last.
            if node or not str(error).startswith("Ambiguous update"):
                raise
    values, overwritten = await values_of(opened, request)
    if request["as"] == "between":
        await write(opened, ns, {**values, TRIGGER + node: None} if node else values, overwritten)
        return
    await opened.graph.aupdate_state(opened.at(ns), None, END)
    if values:
        await write(opened, ns, values, overwritten)


async def write(opened: Opened, ns: str, values: Fields, overwritten: list[str]) -> None:
    """Stores the head once more with these values, which go through the reducers and past every edge."""
    path = "|".join(part.partition(":")[0] for part in ns.split("|") if not part.isdigit())
    graph = next(each for _, each in opened.graph.get_subgraphs(namespace=path, recurse=True)) if ns else opened.graph
    channels = cast("Compiled", graph).channels
    head = cast("CheckpointTuple", await opened.saver.aget_tuple(opened.at(ns)))
    checkpoint, step = head.checkpoint, head.metadata["step"] + 1
    stored, versions = checkpoint["channel_values"], checkpoint["channel_versions"]
    version = max(map(int, versions.values()), default=0) + 1
    changed = [name for name in values if name in channels]
    for name in changed:
        spec, value = cast("Any", channels[name]), values[name]
        is_delta = isinstance(spec, DeltaChannel)
        if name not in overwritten:
            old = (await opened.state(ns)).get(name, MISSING) if is_delta else stored.get(name, MISSING)
            channel = spec.from_checkpoint(old)
            channel.update([value])
            value = channel.get() if is_delta else channel.checkpoint()
        if value is not MISSING:
            stored[name], versions[name] = DeltaSnapshot(value) if is_delta else value, version
    checkpoint["id"], checkpoint["ts"] = str(uuid6(clock_seq=step)), datetime.datetime.now(datetime.UTC).isoformat()
    # Without this list, LangGraph looks at every channel for the next step.
    checkpoint["updated_channels"] = None
    metadata = head.metadata | {"source": "update", "step": step}
    await opened.saver.aput(head.config, checkpoint, metadata, dict.fromkeys(changed, version))
