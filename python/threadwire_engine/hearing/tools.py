"""One call of a tool. The gateway says whether it runs, or what the graph gets in its place."""

import asyncio
import threading
import uuid
from collections.abc import Callable
from contextvars import ContextVar
from typing import Any

from langchain_core.messages import ToolMessage
from langchain_core.runnables.config import var_child_runnable_config
from langchain_core.tools import BaseTool
from langgraph.errors import GraphBubbleUp, GraphInterrupt, ParentCommand

from ..internals import SCRATCHPAD, new_run_id
from ..pipe import Fields, given
from ..plain import plain, plain_message
from .changes import messages_in, updates_of
from .hearing import Hearing, Run, hearing_in, left_by, task_ns_in

#: The tools of `langchain` and `deepagents` that are safe to run again.
SHIPPED = {
    *("ls", "read_file", "glob", "grep", "glob_search", "grep_search"),
    *("write_todos", "task", "check_async_task", "list_async_tasks"),
}
HINTS = ("readOnlyHint", "idempotentHint", "read_only_hint", "idempotent_hint")
INSTALLING = threading.Lock()

#: The calls whose tools are running around the current code, outermost first.
running_calls: ContextVar[tuple["Call", ...]] = ContextVar("threadwire_running_calls", default=())


class Call:
    @staticmethod
    def of(tool: BaseTool, tool_input: object, options: Fields) -> "Call | None":
        """`options` are the keyword arguments of `BaseTool.run`. It is None outside the gateway's runs."""
        # Code that calls `run` itself, or gives the tool callbacks of its own, passes none of the node's.
        ambient = var_child_runnable_config.get() or {}
        for config in (options, ambient):
            if hearing := hearing_in(config.get("callbacks")):
                return Call(hearing, tool, tool_input, options, dict(config))
        return None

    def __init__(self, hearing: Hearing, tool: BaseTool, tool_input: object, options: Fields, config: Fields) -> None:
        self.hearing = hearing
        self._name = tool.name
        self._call_id: str | None = options.get("tool_call_id")
        self._run_id = options["run_id"] = options.get("run_id") or new_run_id()
        self._id = str(self._run_id)
        self._runs = False
        #: The places among the task's `interrupt()` calls that this call has used, or has asked about.
        self.answers: list[int] = []
        self.places = Places.of((config.get("config") or config).get("configurable", {}).get(SCRATCHPAD))
        around = hearing.around(getattr(config["callbacks"], "parent_run_id", None), config.get("metadata"))
        hearing.runs[self._run_id] = Run("tool", self._id, around.task, in_tool=True)
        self.question = given(
            t="tool",
            id=self._id,
            parent=around.span,
            taskNs=task_ns_in(config.get("metadata")),
            name=tool.name,
            callId=self._call_id,
            args=plain(arguments_of(tool, tool_input)),
            harmless=is_harmless(tool),
        )

    def runs(self, answer: Fields) -> bool:
        if self.places:
            self.places.skipped.update(answer["skip"])
        self._runs = bool(answer["does"] == "run")
        return self._runs

    def substitute(self, answer: Fields, kept: list[Fields]) -> object:
        """What the graph gets from a tool that does not run. `kept` has an earlier try's result, if any."""
        if answer["does"] == "throw":
            raise type(answer["name"], (Exception,), {})(answer["message"])
        if answer["does"] == "tell" and not self._call_id:
            raise RuntimeError(answer["message"])
        if answer["does"] == "tell":
            return ToolMessage(answer["message"], tool_call_id=self._call_id, name=self._name, status=answer["status"])
        result = kept[0]["value"] if "value" in kept[0] else kept[0]["messages"][0]
        for message in [result, *messages_in(updates_of(result))]:
            if self._call_id and isinstance(message, ToolMessage) and message.tool_call_id == answer.get("callId"):
                message.tool_call_id = self._call_id
        return result

    def ended(self, output: object, *, hands_over: bool = False) -> Fields:
        """The question with which a tool returns."""
        self.hearing.runs.pop(self._run_id, None)
        results = [it for it in messages_in(updates_of(output)) if getattr(it, "tool_call_id", "") == self._call_id]
        message = output if isinstance(output, ToolMessage) else results[-1] if results else None
        if message:
            message.id = message.id or str(uuid.uuid4())
        kept = None
        if self._runs and not hands_over:
            whole = {
                "messages": [message] if message else [],
                **({} if message and output is message else {"value": output}),
            }
            try:
                kept = self.hearing.values.pack(whole, "A tool's result")
            except TypeError as error:
                self.hearing.unheard(error)
        result = {"message": plain_message(message)} if message else {"value": plain(output)}
        told = given(kept=kept, handsOver=hands_over, answers=self.answers, output=self.hearing.for_debug(output))
        return {"t": "tool.end", "id": self._id, **result, **told}

    def left(self, error: BaseException) -> Fields | None:
        """Reports what the tool has raised, or gives the question to ask before that goes on."""
        if isinstance(error, ParentCommand):
            return self.ended(error.args[0], hands_over=True)
        self.hearing.runs.pop(self._run_id, None)
        if isinstance(error, GraphBubbleUp):
            raised = [each.id for each in error.args[0]] if isinstance(error, GraphInterrupt) else None
            return given(t="tool.pause", id=self._id, interrupts=raised, answers=self.answers)
        # A cancelled tool may have taken effect already, or may still be running in a thread.
        abandoned = isinstance(error, asyncio.CancelledError)
        self.hearing.report(lambda: left_by(error, self._id, answers=self.answers, abandoned=abandoned))
        return None


class Places:
    """LangGraph matches a task's answers to its `interrupt()` calls by their order. This replaces its counter."""

    @staticmethod
    def of(scratchpad: Any) -> "Places | None":
        if scratchpad is None:
            return None
        # Tools that start together in threads must all find the same one.
        with INSTALLING:
            if not isinstance(scratchpad.interrupt_counter, Places):
                object.__setattr__(
                    scratchpad, "interrupt_counter", Places(scratchpad.interrupt_counter, scratchpad.resume)
                )
        places: Places = scratchpad.interrupt_counter
        return places

    def __init__(self, count: Callable[[], int], answers: list[object]) -> None:
        #: The places of calls that will not run again.
        self.skipped: set[int] = set()
        self._count = count
        self._answers = answers

    def __call__(self) -> int:
        while (place := self._count()) in self.skipped:
            pass
        for call in running_calls.get():
            if call.places is self and place <= len(self._answers):
                call.answers.append(place)
        return place


def arguments_of(tool: BaseTool, tool_input: object) -> object:
    """The input without the arguments that LangChain injects, such as the state."""
    if not isinstance(tool_input, dict):
        return tool_input
    if hasattr(tool, "_filter_injected_args"):
        return tool._filter_injected_args(tool_input)
    offered = getattr(tool.tool_call_schema, "model_fields", tool_input)
    return {name: value for name, value in tool_input.items() if name in offered}


def is_harmless(tool: BaseTool) -> bool:
    """The hints are read from the tool itself, because a run's metadata can come from a client."""
    own = tool.metadata or {}
    hints = own.get("mcp", {}).get("tool", {}).get("annotations", {}) if isinstance(own.get("mcp"), dict) else own
    if any(hints.get(hint) is True for hint in HINTS):
        return True
    module = getattr(getattr(tool, "func", None) or getattr(tool, "coroutine", None), "__module__", None) or ""
    return tool.name in SHIPPED and module.startswith(("deepagents.middleware.", "langchain.agents.middleware."))
