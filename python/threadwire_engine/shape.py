"""What can be learned of a graph without running it, as `src/engines/shape.ts` describes."""

import dataclasses
from collections.abc import Callable, Iterator
from typing import Any

from langchain_core.tools import BaseTool
from langgraph.channels import LastValue, UntrackedValue
from langgraph.checkpoint.base import BaseCheckpointSaver
from langgraph.constants import START
from langgraph.pregel import Pregel
from pydantic import BaseModel, TypeAdapter, ValidationError

from .hearing.agents import AGENT_JUMP, AGENT_MODEL, is_agent
from .internals import DEFAULT_RECURSION_LIMIT
from .pipe import Fields, given
from .plain import plain

Compiled = Pregel[Any, Any, Any, Any]


def graphs_in(graph: Compiled) -> list[Compiled]:
    """The graph and all its subgraphs that run in this process."""
    return [graph, *(each for _, each in graph.get_subgraphs(recurse=True) if isinstance(each, Pregel))]


def shape_of(graph: Compiled) -> Fields:
    builder: Any = getattr(graph, "builder", None)
    graphs, agent, tools = graphs_in(graph), is_agent(graph), list(tools_in(graph))
    routed = builder and builder.branches.get(START)
    return given(
        functional=not builder,
        state=[name for name in (builder.channels if builder else []) if not is_private(name, agent)],
        untracked=untracked_in(graph),
        input=[
            name for name in (builder.schemas[builder.input_schema] if builder else []) if not is_private(name, agent)
        ],
        declaresInput=declares_input(graph),
        contextNeeds=context_problems(graph, {}),
        nodes=[node for each in graphs for node in each.nodes if not node.startswith("__")],
        rootNodes=list(graph.nodes),
        entry=None if routed else [end for start, end in (builder.edges if builder else []) if start == START],
        modelNode=AGENT_MODEL if agent else None,
        tools=[tool.name for tool in tools],
        directTools=[tool.name for tool in tools if tool.return_direct],
        staticInterrupts=any(each.interrupt_before_nodes or each.interrupt_after_nodes for each in graphs),
        recursionLimit=(graph.config or {}).get("recursion_limit", DEFAULT_RECURSION_LIMIT),
        bindsContext=False,
        ownCheckpointer=isinstance(graph.checkpointer, BaseCheckpointSaver),
    )


def untracked_in(graph: object) -> list[str]:
    """The fields that LangGraph keeps out of checkpoints. A remote graph has none."""
    return [name for name, channel in getattr(graph, "channels", {}).items() if isinstance(channel, UntrackedValue)]


def is_private(name: str, agent: bool) -> bool:
    return name.startswith("__") or (agent and name == AGENT_JUMP)


def declares_input(graph: Compiled) -> bool:
    """`create_agent` makes an input schema by itself. The author did not choose it, so it must not open its fields."""
    builder = getattr(graph, "builder", None)
    return builder is not None and builder.input_schema is not builder.state_schema and not is_agent(graph)


def tools_in(graph: Compiled) -> Iterator[BaseTool]:
    for node in (node for each in graphs_in(graph) for node in each.nodes.values()):
        holder: Any = node
        # This looks through what `with_config`, `with_retry` and `with_fallbacks` wrap around a `ToolNode`.
        while holder is not None and not hasattr(holder, "tools_by_name"):
            holder = getattr(holder, "bound", None) or getattr(holder, "runnable", None)
        yield from holder.tools_by_name.values() if holder else ()


def problems_of(schema: Any, value: object, counts: Callable[[Any], bool] = lambda _: True) -> list[Fields]:
    """Only a Pydantic model checks its values, here as in LangGraph."""
    try:
        if isinstance(schema, type) and issubclass(schema, BaseModel):
            schema.model_validate(value)
    except ValidationError as error:
        return [{"path": [*map(str, each["loc"])], "message": each["msg"]} for each in error.errors() if counts(each)]
    except Exception:
        # A validator that raises something else is the run's to report.
        return []
    return []


def input_problems(graph: Compiled, value: Fields) -> list[Fields]:
    def counts(error: Fields) -> bool:
        if error["type"] == "missing" and len(error["loc"]) == 1:
            return declares_input(graph)
        # A reducer may take something other than what its field holds.
        name = error["loc"][0] if error["loc"] else None
        return name != "messages" and isinstance(graph.channels.get(name or ""), LastValue)

    return problems_of(getattr(getattr(graph, "builder", None), "input_schema", None), value, counts)


def context_problems(graph: Compiled, value: Fields) -> list[Fields]:
    schema = graph.context_schema
    if not dataclasses.is_dataclass(schema):
        return problems_of(schema, value)
    fields = dataclasses.fields(schema)
    needed = [each.name for each in fields if each.init and each.default is each.default_factory is dataclasses.MISSING]
    return [{"path": [name], "message": "Field required"} for name in needed if name not in value]


def context_of(graph: Compiled, value: Fields | None) -> object:
    """The context as an instance of the graph's schema. A dataclass would refuse the keys that it does not name."""
    schema: Any = graph.context_schema
    if value is None or not isinstance(schema, type):
        return value
    if dataclasses.is_dataclass(schema):
        return schema(
            **{each.name: value[each.name] for each in dataclasses.fields(schema) if each.init and each.name in value}
        )
    return schema.model_validate(value) if issubclass(schema, BaseModel) else value


def argument_problems(graph: Compiled, name: str, values: list[object]) -> list[list[Fields | None]]:
    schemas = [tool.tool_call_schema for tool in tools_in(graph) if tool.name == name]
    return [[next(iter(problems_of(schema, args)), None) for args in values] for schema in schemas]


def schemas_of(graph: Compiled) -> Fields:
    """Pydantic raises for a type that JSON Schema cannot say. Such a schema then has the fields' names alone."""
    shape = shape_of(graph)
    builder: Any = getattr(graph, "builder", None)

    def tried(schema: Callable[[], object], names: list[str] | None) -> Any:
        try:
            return plain(schema())
        except Exception:
            return None if names is None else {"type": "object", "properties": {name: {} for name in names}}

    return given(
        input=tried(graph.get_input_jsonschema, shape["input"]),
        output=tried(graph.get_output_jsonschema, shape["state"]),
        state=tried(lambda: TypeAdapter(builder.state_schema).json_schema(), shape["state"]),
        config=tried(graph.get_context_jsonschema, None),
    )
