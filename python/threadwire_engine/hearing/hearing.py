"""Reports one call of a graph as facts. It hears LangChain's callbacks, which come in order, with their ancestry."""

import asyncio
import re
import uuid
from collections.abc import Callable
from contextvars import ContextVar
from dataclasses import dataclass, field, replace
from typing import Any
from uuid import UUID

from langchain_core.messages import BaseMessage
from langchain_core.runnables.config import var_child_runnable_config
from langgraph.constants import START
from langgraph.errors import GraphBubbleUp, ParentCommand

from ..internals import StreamMessagesHandler
from ..link import Link, Stopped
from ..pipe import Fields, Reply, given, plain_error
from ..plain import KEPT_CHARACTERS, plain, plain_message
from ..saver import Writes
from ..values import Values
from .agents import AGENT_OUTPUT, Agent, agent_of, is_called_by_agent, role_fields
from .changes import Given, Updates, updates_of
from .models import asks_for_structured_output, chars_in, has_blocks, only_text, plain_chunk

#: Every model call is given all of a conversation's files, which the debug log would otherwise store again each time.
LONGEST_DEBUG_TEXT = 64 * 1024


@dataclass(slots=True)
class Task:
    id: str
    ns: str
    given: Given


@dataclass(slots=True)
class Run:
    """One of LangChain's runs, with what it passes on to the runs inside it."""

    #: "task", "model", "tool" or "chain".
    kind: str = "chain"
    #: The nearest span, which is this run or one around it.
    span: str | None = None
    #: The innermost task. `role` is set only where no tool lies between.
    task: Task | None = None
    role: str | None = None
    in_tool: bool = False
    in_edge: bool = False


@dataclass(slots=True)
class Graph:
    """A graph whose run is about to start, or has started."""

    compiled: Any
    id: str | None = None
    name: str | None = None
    agent: Agent | None = None
    ran_tasks: bool = False
    #: Set if the graph runs inside a tool of one of the gateway's runs.
    heard_by: "Hearing | None" = None


@dataclass(slots=True)
class Model:
    id: str
    prompt: list[BaseMessage] = field(repr=False)
    #: A chunk has told the message's id, and a chunk has had text.
    named: bool = False
    begun: bool = False


#: A callback is not told which graph a chain is, so each graph is put here just before its chain starts.
starting_graph: ContextVar[Graph | None] = ContextVar("threadwire_starting_graph", default=None)


class Hearing(StreamMessagesHandler):
    """With this base class, models stream to it and `push_message` finds it. Callbacks may come from any thread."""

    run_inline = True

    def __init__(self, link: Link, values: Values, *, debug: bool, permits: bool) -> None:
        super().__init__(lambda _: None, True)
        self.values = values
        self.permits = permits
        self.runs: dict[UUID | None, Run] = {}
        #: Once the run has ended nothing is reported, and no tool can start. Once it is stopped, no model goes on.
        self.closed = self.stopped = False
        #: Hears of each graph or subgraph as it starts.
        self.on_graph: Callable[[object], None] = lambda _: None
        self._link = link
        self._debug = debug
        self._graphs: dict[UUID | None, Graph] = {}
        self._models: dict[UUID, Model] = {}
        #: The running tasks, by their own namespace.
        self._tasks: dict[str, Run] = {}
        self._started: set[str] = set()

    def ask(self, question: Fields) -> Reply:
        if self.closed:
            raise Stopped
        return self._link.ask("may", question)

    def report(self, make: Callable[[], Fields], *, paced: bool = False) -> bool:
        """A graph that works must not fail because something that it made cannot be reported. Says whether it was."""
        if self.closed:
            return True
        try:
            fact = make()
        except Exception as error:
            self.unheard(error)
            return False
        self._link.fact(fact, paced=paced)
        return True

    def unheard(self, error: BaseException) -> None:
        self.report(lambda: {"t": "unheard", "error": plain_error(error)})

    def for_debug(self, value: object) -> Any:
        return plain(value, LONGEST_DEBUG_TEXT) if self._debug else None

    def around(self, parent: UUID | None, metadata: Fields | None) -> Run:
        if run := self.runs.get(parent):
            return run
        in_task = self._tasks.get(task_ns_in(metadata) or "")
        return Run(span=str(parent), task=in_task.task if in_task else None) if parent else Run()

    def write(self, data: object) -> None:
        """The graph's stream writer."""
        self.report(lambda: {"t": "custom", **self._here(), "data": plain(data)})

    def _emit(self, meta: object, message: BaseMessage, *, dedupe: bool = False) -> None:
        self.report(lambda: {"t": "pushed", **self._here(), "message": plain_message(message)})

    def written(self, ns: str, task: str, path: str, writes: Writes) -> None:
        """Hears each task's writes. They are all that is heard of a node whose output comes from LangGraph's cache."""
        if task in self._started or not (match := re.fullmatch(r"~__pregel_pull, (.+)", path)) or match[1] == START:
            return
        updates = [write for write in writes if not write[0].startswith(("__", "branch:", "join:"))]
        outer = self._tasks.get(re.sub(r"\|\d+$", "", ns)) if ns else Run()
        if updates and outer:
            task_ns = f"{ns and ns + '|'}{match[1]}:{task}"
            metadata = {"langgraph_node": match[1], "langgraph_checkpoint_ns": task_ns}
            self._end_task(self._start_task(uuid.uuid4(), metadata, None, outer, None), updates, dict(updates))

    def on_chain_start(
        self,
        serialized: object,
        inputs: object,
        *,
        run_id: UUID,
        parent_run_id: UUID | None = None,
        tags: list[str] | None = None,
        metadata: Fields | None = None,
        **more: Any,
    ) -> None:
        if self.closed:
            return
        around, metadata = self.around(parent_run_id, metadata), metadata or {}
        task_ns = task_ns_in(metadata)
        # A chain inside a task can inherit that task's tags and metadata.
        is_new = task_ns and metadata.get("langgraph_node") != START and not (around.task and around.task.ns == task_ns)
        if is_new and any(tag.startswith("graph:step:") for tag in tags or ()):
            self.runs[run_id] = self._start_task(run_id, metadata, inputs, around, self._graphs.get(parent_run_id))
            return
        self.runs[run_id] = replace(around, kind="chain")
        if (graph := starting_graph.get()) and not graph.id:
            self._graphs[run_id] = graph
            self.on_graph(graph.compiled)
            graph.id, graph.agent = str(run_id), agent_of(graph.compiled)
            graph.name = None if more.get("name") == "LangGraph" else more.get("name")
            graph.heard_by = self if around.in_tool else None

    def on_chain_end(self, response: Any, *, run_id: UUID, **_: Any) -> None:  # type: ignore[override]
        self._graphs.pop(run_id, None)
        if (run := self.runs.pop(run_id, None)) and run.kind == "task":
            self._end_task(run, updates_of(response), response)

    def on_chain_error(self, error: BaseException, *, run_id: UUID, **_: Any) -> None:
        if isinstance(error, ParentCommand):
            self.on_chain_end(error.args[0], run_id=run_id)
            return
        self._graphs.pop(run_id, None)
        if (run := self.runs.pop(run_id, None)) and run.kind == "task":
            self.report(lambda: left_by(error, str(run_id)))

    def on_chat_model_start(
        self,
        serialized: Fields,
        messages: list[list[BaseMessage]],
        *,
        run_id: UUID,
        parent_run_id: UUID | None = None,
        tags: list[str] | None = None,
        metadata: Fields | None = None,
        **more: Any,
    ) -> None:
        if self.stopped:
            raise Stopped
        around, metadata = self.around(parent_run_id, metadata), metadata or {}
        model = self._models[run_id] = Model(str(run_id), messages[0])
        self.runs[run_id] = replace(around, kind="model", span=model.id)
        aside = "edge" if around.in_edge else "structured" if asks_for_structured_output(more) else None
        if not aside and any(tag in ("nostream", "langsmith:nostream") for tag in tags or ()):
            # In Python that tag only keeps back the tokens. LangGraph still sends the message if the node returns it.
            aside = "middleware"
        elif not aside and around.role == "model" and around.task:
            in_chain = str(parent_run_id) != around.span and "lc_source" not in metadata
            own = is_called_by_agent() or (in_chain and around.task.given.is_in(model.prompt))
            aside = None if own else "middleware"
        self.report(
            lambda: given(
                t="model",
                id=model.id,
                parent=around.span,
                taskNs=task_ns_in(metadata),
                name=metadata.get("ls_model_name") or (serialized or {}).get("name") or "model",
                aside=aside,
                promptChars=chars_in(model.prompt),
                messages=self.for_debug(model.prompt),
            )
        )

    def on_llm_new_token(self, token: Any, *, chunk: Any = None, run_id: UUID, **_: Any) -> None:
        model = self._models.get(run_id)
        if self.stopped:
            # A model that is not async cannot be cancelled, and would go on spending tokens.
            raise Stopped
        if not model or self.closed:
            return
        message = getattr(chunk, "message", None)
        text = token if message is None else only_text(message)
        if message is not None and (text is None or (message.id and not model.named)):
            # The first chunk with anything to read goes at once. A tool call's arguments are no such thing.
            is_first = not model.begun and bool(text or (text is None and not getattr(message, "tool_call_chunks", 0)))
            model.named = model.named or bool(message.id)
            model.begun = model.begun or bool(text)
            self.report(lambda: {"t": "chunk", "id": model.id, "chunk": plain_chunk(message)}, paced=not is_first)
        elif text and isinstance(text, str):
            self._link.token(model.id, text, first=not model.begun)
            model.begun = True

    def on_llm_end(self, response: Any, *, run_id: UUID, **_: Any) -> None:
        self.runs.pop(run_id, None)
        if not (model := self._models.pop(run_id, None)):
            return
        first = next((each for choices in response.generations for each in choices), None)
        message, info = getattr(first, "message", None), plain(getattr(first, "generation_info", None))
        self.report(lambda: given(t="model.end", id=model.id, message=message and plain_message(message), info=info))

    def on_llm_error(self, error: BaseException, *, run_id: UUID, **_: Any) -> None:
        self.runs.pop(run_id, None)
        if model := self._models.pop(run_id, None):
            self.report(lambda: left_by(error, model.id, promptHasBlocks=any(map(has_blocks, model.prompt))))

    def _start_task(self, run_id: UUID, metadata: Fields, inputs: object, around: Run, graph: Graph | None) -> Run:
        ns, node = metadata["langgraph_checkpoint_ns"], metadata["langgraph_node"]
        task = Task(ns.rpartition(":")[2], ns, Given(inputs, around.task.given if around.task else None))
        fields = role_fields(node, metadata.get("langgraph_path", [None])[-1] is True, graph.agent if graph else None)
        run = self._tasks[ns] = replace(around, kind="task", span=str(run_id), task=task, role=fields.get("role"))
        self._started.add(task.id)
        if graph:
            graph.ran_tasks = True
        self.report(
            lambda: given(
                t="task",
                id=run.span,
                parent=around.span,
                taskNs=ns,
                task=task.id,
                node=node,
                **fields,
                graph=graph and given(id=graph.id, name=graph.name),
                agent=metadata.get("lc_agent_name"),
                input=plain(inputs, KEPT_CHARACTERS, brief=True) if self._debug else None,
            )
        )
        return run

    def _end_task(self, run: Run, updates: Updates, output: object) -> None:
        task = run.task
        assert task
        fields = list(dict.fromkeys(str(name) for name, _ in updates))
        structured = run.role == "model" and dict(updates).get(AGENT_OUTPUT) is not None
        ended = {"t": "task.end", "id": run.span, "fields": fields, "structured": structured}
        if not self.report(lambda: given(**ended, **task.given.changes_in(updates), output=self.for_debug(output))):
            self.report(lambda: {**ended, "added": []})
        if self._tasks.get(task.ns) is run:
            del self._tasks[task.ns]

    def _here(self) -> Fields:
        """The place of the graph's code that is running now."""
        config = var_child_runnable_config.get() or {}
        run = self.runs.get(getattr(config.get("callbacks"), "parent_run_id", None))
        return given(parent=run and run.span, taskNs=task_ns_in(config.get("metadata")))


def hearing_in(callbacks: Any) -> Hearing | None:
    """The hearing of the run that a config's callbacks belong to."""
    handlers = getattr(callbacks, "handlers", callbacks) or ()
    return next((handler for handler in handlers if isinstance(handler, Hearing)), None)


def task_ns_in(metadata: Fields | None) -> str | None:
    return metadata.get("langgraph_checkpoint_ns") if metadata else None


def left_by(error: BaseException, span: str, **more: object) -> Fields:
    if isinstance(error, GraphBubbleUp):
        return {"t": "paused", "id": span}
    if isinstance(error, asyncio.CancelledError):
        # LangGraph cancels a node when it times out, and when a node beside it fails.
        return given(t="failed", id=span, error={"name": "CancelledError", "message": "It was cancelled."}, **more)
    return given(t="failed", id=span, error=plain_error(error), **more)
