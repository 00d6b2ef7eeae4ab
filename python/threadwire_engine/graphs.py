"""One of the project's graphs, which a factory may make anew for each visit."""

import contextlib
import inspect
from collections.abc import AsyncIterator
from types import SimpleNamespace
from typing import Any

from langchain_core.embeddings import Embeddings
from langgraph.graph import StateGraph
from langgraph.pregel import Pregel
from langgraph.store.base import BaseStore
from langgraph.store.memory import InMemoryStore

from .internals import Absent, ExecutionRuntime, ReadRuntime
from .link import Caller
from .memory import Adopted, Memory, adopt
from .pipe import Fields, Pipe, given
from .shape import Compiled, context_of, graphs_in, shape_of


class NotAGraph(Exception):
    pass


class Source:
    def __init__(self, name: str, value: object, pipe: Pipe) -> None:
        self.name = name
        #: The graph that was made last, which schemas are checked against.
        self.latest: Compiled | None = None
        #: The embedder of an `InMemoryStore` that the gateway's memory has taken the place of.
        self.embeddings: Embeddings | None = None
        self._pipe = pipe
        self._factory = value if callable(value) and not isinstance(value, Pregel) else None
        self._graph = None if self._factory else self._compiled(value)

    @contextlib.asynccontextmanager
    async def made(
        self, config: Fields, purpose: str, context: Fields | None, caller: Caller
    ) -> AsyncIterator[Compiled]:
        """A factory that is a context manager stays entered for as long as its graph is in use."""
        if self._graph:
            yield self._graph
            return
        async with contextlib.AsyncExitStack() as stack:
            made = self._call_factory(config, purpose, context, Memory(self._pipe, caller))
            if inspect.isawaitable(made):
                made = await made
            if isinstance(made, contextlib.AbstractAsyncContextManager):
                made = await stack.enter_async_context(made)
            elif isinstance(made, contextlib.AbstractContextManager):
                made = stack.enter_context(made)
            yield self._compiled(made)

    def described(self) -> contextlib.AbstractAsyncContextManager[Compiled]:
        """The graph for a request about the graph itself, which has no thread and no user."""
        return self.made({"configurable": {"graph_id": self.name}}, "assistants.read", None, Caller())

    def store_for(self, graph: Compiled, caller: Caller) -> BaseStore:
        store = graph.store
        if store is None or isinstance(store, Memory | Adopted):
            return Memory(self._pipe, caller, store.index() if isinstance(store, Adopted) else None)
        return store

    def shape(self, graph: Compiled) -> Fields:
        own = None if isinstance(graph.store, Memory | Adopted) else graph.store
        return shape_of(graph) | given(ownStore=own and ("in memory" if isinstance(own, InMemoryStore) else "other"))

    def _call_factory(self, config: Fields, purpose: str, context: Fields | None, store: BaseStore) -> Any:
        """As on LangGraph's own server, a factory takes the config, a `ServerRuntime`, both or neither."""
        assert self._factory
        known = {"access_context": purpose, "user": config["configurable"].get("langgraph_auth_user"), "store": store}
        if ExecutionRuntime is Absent:
            runtime: object = SimpleNamespace(**known)
        elif purpose == "threads.create_run":
            runtime = ExecutionRuntime(**known, context=context_of(self.latest, context) if self.latest else context)
        else:
            runtime = ReadRuntime(**known)
        args, named = [], {}
        for name, parameter in inspect.signature(self._factory).parameters.items():
            described = f"{name} {parameter.annotation}".lower()
            is_optional = parameter.default is not parameter.empty or parameter.kind.name.startswith("VAR")
            if is_optional and (
                parameter.kind.name.startswith("VAR") or not ("config" in described or "runtime" in described)
            ):
                continue
            value = runtime if "runtime" in described else config
            if parameter.kind is parameter.POSITIONAL_ONLY:
                args.append(value)
            else:
                named[name] = value
        return self._factory(*args, **named)

    def _compiled(self, value: object) -> Compiled:
        graph = value.compile() if isinstance(value, StateGraph) else value
        if not isinstance(graph, Pregel):
            raise NotAGraph(f'The graph "{self.name}" is not a compiled graph, a builder or a function that makes one.')
        if graph is not self.latest:
            for store in filter(None, (each.store for each in graphs_in(graph))):
                self.embeddings = adopt(store, self.name, self._pipe) or self.embeddings
        self.latest = graph
        return graph
