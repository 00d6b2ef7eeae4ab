"""Wraps LangChain's own classes, for what a callback cannot do. No wrapper does anything outside the gateway's runs.

A callback cannot give a tool's result in place of running the tool. It is not told which graph a chain is, or that a
conditional edge has begun. And one that hears both async code and threads cannot wait without blocking the loop.
"""

import contextlib
import functools
from collections.abc import AsyncIterator, Callable, Iterator
from typing import Any

from langchain_core.callbacks import AsyncCallbackManager, CallbackManager
from langchain_core.tools import BaseTool
from langgraph.errors import GraphBubbleUp, ParentCommand
from langgraph.pregel import Pregel

from ..internals import BranchSpec
from ..pipe import Reply
from .hearing import Graph, hearing_in, starting_graph
from .tools import Call, running_calls

Method = Callable[..., Any]


def install() -> None:
    """A graph binds its edges' methods when it is compiled, so this must run before the project is imported."""
    for owner, name, wrapper in [
        (BaseTool, "run", run_tool),
        (BaseTool, "arun", arun_tool),
        (Pregel, "stream", stream),
        (Pregel, "astream", astream),
        (BranchSpec, "_route", route),
        (BranchSpec, "_aroute", aroute),
        (CallbackManager, "on_chat_model_start", start_model),
        (AsyncCallbackManager, "on_chat_model_start", astart_model),
    ]:
        original = getattr(owner, name)
        setattr(owner, name, functools.wraps(original)(wrapper(original)))


@contextlib.contextmanager
def running(call: Call) -> Iterator[None]:
    token = running_calls.set((*running_calls.get(), call))
    try:
        yield
    finally:
        running_calls.reset(token)


def run_tool(original: Method) -> Method:
    def run(tool: BaseTool, tool_input: object, *args: object, **options: Any) -> object:
        if not (call := Call.of(tool, tool_input, options)):
            return original(tool, tool_input, *args, **options)
        hearing = call.hearing
        answer = hearing.ask(call.question).result()
        try:
            if call.runs(answer):
                with running(call):
                    output = original(tool, tool_input, *args, **options)
            else:
                output = call.substitute(answer, hearing.values.read([answer["kept"]] if "kept" in answer else []))
        except BaseException as error:
            if question := call.left(error):
                hearing.ask(question).result()
            raise
        hearing.ask(call.ended(output)).result()
        return output

    return run


def arun_tool(original: Method) -> Method:
    async def arun(tool: BaseTool, tool_input: object, *args: object, **options: Any) -> object:
        if not (call := Call.of(tool, tool_input, options)):
            return await original(tool, tool_input, *args, **options)
        hearing = call.hearing
        answer = await hearing.ask(call.question)
        try:
            if call.runs(answer):
                with running(call):
                    output = await original(tool, tool_input, *args, **options)
            else:
                output = call.substitute(
                    answer, await hearing.values.aread([answer["kept"]] if "kept" in answer else [])
                )
        except BaseException as error:
            if question := call.left(error):
                await hearing.ask(question)
            raise
        await hearing.ask(call.ended(output))
        return output

    return arun


def subgraph_end(graph: Graph, error: BaseException | None = None) -> Reply | None:
    """The function of a tool that runs a graph goes on only once the gateway has stored that the graph has ended."""
    is_pause = isinstance(error, GraphBubbleUp) and not isinstance(error, ParentCommand)
    if not graph.heard_by or not graph.ran_tasks or is_pause:
        return None
    return graph.heard_by.ask({"t": "subgraph.end", "id": graph.id})


def stream(original: Method) -> Method:
    def iterate(compiled: object, *args: object, **options: object) -> Iterator[object]:
        starting_graph.set(graph := Graph(compiled))
        try:
            yield from original(compiled, *args, **options)
        except Exception as error:
            if reply := subgraph_end(graph, error):
                reply.result()
            raise
        finally:
            starting_graph.set(None)
        if reply := subgraph_end(graph):
            reply.result()

    return iterate


def astream(original: Method) -> Method:
    async def iterate(compiled: object, *args: object, **options: object) -> AsyncIterator[object]:
        starting_graph.set(graph := Graph(compiled))
        try:
            async with contextlib.aclosing(original(compiled, *args, **options)) as chunks:
                async for chunk in chunks:
                    yield chunk
        except Exception as error:
            if reply := subgraph_end(graph, error):
                await reply
            raise
        finally:
            starting_graph.set(None)
        if reply := subgraph_end(graph):
            await reply

    return iterate


def edge_starts(config: Any) -> None:
    """The node's function has returned, and whatever starts in its chain from now on belongs to a conditional edge."""
    callbacks = config.get("callbacks")
    hearing = hearing_in(callbacks)
    run = hearing.runs.get(getattr(callbacks, "parent_run_id", None)) if hearing else None
    if run and run.kind == "task":
        run.in_edge = True


def route(original: Method) -> Method:
    def follow(branch: object, input: object, config: object, **options: object) -> object:
        edge_starts(config)
        return original(branch, input, config, **options)

    return follow


def aroute(original: Method) -> Method:
    async def follow(branch: object, input: object, config: object, **options: object) -> object:
        edge_starts(config)
        return await original(branch, input, config, **options)

    return follow


def permits_for(manager: object, started: list[Any]) -> list[Reply]:
    hearing = hearing_in(manager)
    if not hearing or not hearing.permits:
        return []
    return [hearing.ask({"t": "model.permit", "id": str(run.run_id)}) for run in started]


def start_model(original: Method) -> Method:
    def start(manager: object, *args: object, **options: object) -> object:
        started = original(manager, *args, **options)
        for permit in permits_for(manager, started):
            permit.result()
        return started

    return start


def astart_model(original: Method) -> Method:
    async def start(manager: object, *args: object, **options: object) -> object:
        started = await original(manager, *args, **options)
        for permit in permits_for(manager, started):
            await permit
        return started

    return start
