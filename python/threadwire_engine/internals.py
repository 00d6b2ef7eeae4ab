"""What the engine needs of LangGraph that is not public, or that only newer releases have."""

import importlib
import uuid
from collections.abc import Callable
from typing import Any

from langgraph._internal._config import DEFAULT_RECURSION_LIMIT
from langgraph._internal._typing import MISSING
from langgraph.checkpoint.base.id import uuid6
from langgraph.graph._branch import BranchSpec
from langgraph.pregel._messages import StreamMessagesHandler
from langgraph.pregel.protocol import StreamProtocol
from langgraph.types import Command

__all__ = ["DEFAULT_RECURSION_LIMIT", "MISSING", "BranchSpec", "StreamMessagesHandler", "StreamProtocol", "uuid6"]

# Channels.
SENDS = "__pregel_tasks"
INTERRUPTS = "__interrupt__"
TRIGGER = "branch:to:"

#: The path of the task that takes in a graph's input.
INPUT_TASK = "~__pregel_pull, __start__"

# Keys of a run's `configurable`.
CHECKPOINTER = "__pregel_checkpointer"
RESUMING = "__pregel_resuming"
RUNTIME = "__pregel_runtime"
SCRATCHPAD = "__pregel_scratchpad"
STREAM = "__pregel_stream"


class Absent(Exception):
    """Stands for a class that the installed release lacks. Nothing is an instance of it."""


def newer(module: str, name: str, otherwise: object = Absent) -> Any:
    try:
        return getattr(importlib.import_module(module), name, otherwise)
    except ImportError:
        return otherwise


RunControl = newer("langgraph.runtime", "RunControl")
GraphDrained = newer("langgraph.errors", "GraphDrained", type("GraphDrained", (Exception,), {}))
Overwrite = newer("langgraph.types", "Overwrite")
DeltaChannel = newer("langgraph.channels.delta", "DeltaChannel")
DeltaSnapshot = newer("langgraph.checkpoint.serde.types", "_DeltaSnapshot")
TranscriptChannel = newer("langgraph.channels.transcript", "TranscriptChannel")
TranscriptWrite = newer("langgraph.checkpoint.serde.types", "_TranscriptWrite")
ExecutionRuntime = newer("langgraph_sdk.runtime", "_ExecutionRuntime")
ReadRuntime = newer("langgraph_sdk.runtime", "_ReadRuntime")
is_invalid_resume: Callable[[BaseException], bool] = newer("langgraph.errors", "is_invalid_resume", lambda _: False)
new_run_id: Callable[[], uuid.UUID] = newer("langchain_core.utils.uuid", "uuid7", uuid.uuid4)


def writes_of(update: object) -> list[tuple[str, Any]]:
    """The fields that a dict, a dataclass or a Pydantic model writes when a node returns it."""
    return [write for write in Command(update=update)._update_as_tuples() if write[0] != "__root__"]


def without_overwrite(value: Any) -> Any:
    """The value inside an `Overwrite`, in any of its forms. Any other value is returned as it is."""
    if isinstance(value, Overwrite):
        return value.value
    if isinstance(value, dict) and value.get("type") == "__overwrite__":
        return value.get("value")
    return value.get("__overwrite__", value) if isinstance(value, dict) else value
