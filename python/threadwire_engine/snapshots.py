"""A thread's states as JSON."""

from langchain_core.runnables import RunnableConfig
from langgraph.pregel import Pregel
from langgraph.types import PregelTask, StateSnapshot

from .internals import CHECKPOINTER
from .pipe import Fields, encode, given
from .plain import plain
from .saver import Saver
from .shape import Compiled
from .update import Opened


async def snapshots_of(opened: Opened, request: Fields) -> list[Fields]:
    config, fields, history = (
        opened.at(request.get("ns", ""), request.get("id")),
        request.get("fields"),
        request.get("history"),
    )
    if not history:
        return [described(await opened.graph.aget_state(config, subgraphs=request.get("subgraphs", False)), fields)]
    before: RunnableConfig | None = (
        {"configurable": {"checkpoint_id": history["before"]}} if "before" in history else None
    )
    states: list[Fields] = []
    size = 0
    # LangGraph reads all checkpoints of a page before it gives the first, so a page that fills up is read in parts.
    while len(states) < history["limit"] and size <= history["chars"]:
        limit = min(history["limit"] - len(states), 10)
        part = opened.graph.aget_state_history(config, filter=history.get("metadata"), before=before, limit=limit)
        snapshots = [snapshot async for snapshot in part]
        for snapshot in snapshots:
            if size <= history["chars"]:
                states.append(described(snapshot, fields))
                size += len(encode(states[-1]))
        if len(snapshots) < limit:
            break
        before = snapshots[-1].config
    return states


def described(snapshot: StateSnapshot, fields: list[str] | None) -> Fields:
    values = snapshot.values
    if fields is not None:
        values = {name: values[name] for name in fields if name in values} if isinstance(values, dict) else {}
    return {
        "values": plain(values),
        "next": snapshot.next,
        "tasks": [described_task(task, fields) for task in snapshot.tasks],
        "metadata": plain(snapshot.metadata or {}),
        "created_at": snapshot.created_at,
        "checkpoint": address_of(snapshot.config),
        "parent_checkpoint": address_of(snapshot.parent_config),
    }


def described_task(task: PregelTask, fields: list[str] | None) -> Fields:
    state = task.state
    return {
        "id": task.id,
        "name": task.name,
        "path": plain(task.path),
        "error": None if task.error is None else str(task.error),
        "interrupts": [given(**each) | {"value": each["value"]} for each in plain(task.interrupts)],
        "result": plain(task.result) if fields is None else None,
        **given(
            ns=state["configurable"]["checkpoint_ns"] if isinstance(state, dict) else None,
            state=described(state, fields) if isinstance(state, StateSnapshot) else None,
        ),
    }


def address_of(config: RunnableConfig | None) -> Fields | None:
    at = (config or {}).get("configurable", {})
    if not at.get("checkpoint_id"):
        return None
    names = ("checkpoint_id", "checkpoint_map")
    return {"checkpoint_ns": at.get("checkpoint_ns", ""), **{name: at.get(name) for name in names}}


async def stops_of(opened: Opened) -> Fields | None:
    return await stops_in(opened.graph, await opened.graph.aget_state(opened.at()), opened.saver)


async def stops_in(graph: Compiled, state: StateSnapshot, saver: Saver) -> Fields | None:
    """It reads each subgraph's state by itself, as `subgraphs=True` would also ask the server of a `RemoteGraph`."""
    if not (at := address_of(state.config)):
        return None
    inside, subgraphs = [], dict(graph.get_subgraphs())
    for task in state.tasks:
        subgraph = subgraphs.get(task.name)
        if not isinstance(subgraph, Pregel) or not isinstance(task.state, dict):
            continue
        inner = await subgraph.aget_state({"configurable": {**task.state["configurable"], CHECKPOINTER: saver}})
        # Until a subgraph that keeps its state starts in this step, its state is that of an earlier call.
        started = at["checkpoint_id"] in (inner.metadata or {}).get("parents", {}).values()
        if started and (stops := await stops_in(subgraph, inner, saver)):
            inside.append({"task": task.id, "stops": stops})
    return given(
        ns=at["checkpoint_ns"],
        checkpoint=at["checkpoint_id"],
        parent=(address_of(state.parent_config) or {}).get("checkpoint_id"),
        next=state.next,
        before=graph.interrupt_before_nodes,
        after=graph.interrupt_after_nodes,
        inside=inside,
    )
