"""How the graph that `create_agent` builds is laid out."""

import re
import sys
from dataclasses import dataclass
from typing import Any

from ..pipe import Fields

AGENT_MODEL = "model"
AGENT_TOOLS = "tools"
#: The state field with which middleware chooses the next node.
AGENT_JUMP = "jump_to"
#: The state field to which the model's node writes the agent's structured output.
AGENT_OUTPUT = "structured_response"

HOOK = re.compile(r"\.((?:before|after)_(?:agent|model))$")
#: The middleware that LangChain ships to redact or moderate: for each of its hooks, the attribute that switches it on.
GUARDS = {
    "PIIMiddleware": {"after_model": "apply_to_output", "before_model": "apply_to_tool_results"},
    "OpenAIModerationMiddleware": {"after_model": "check_output", "before_model": "check_tool_results"},
}


@dataclass
class Agent:
    guards: list[Fields]
    wraps_tools: bool


def is_agent(graph: Any) -> bool:
    return AGENT_MODEL in graph.nodes and AGENT_JUMP in graph.channels


def hook_at(node: str) -> str | None:
    return match[1] if (match := HOOK.search(node)) else None


def agent_of(graph: Any) -> Agent | None:
    if not is_agent(graph):
        return None
    guards = [
        {"node": name, "checks": "answers" if hook == "after_model" else "results"}
        for name, node in graph.nodes.items()
        if (hook := hook_at(name)) and is_guard(name, hook, node.bound)
    ]
    tools = getattr(graph.nodes.get(AGENT_TOOLS), "bound", None)
    return Agent(guards, any(getattr(tools, name, None) for name in ("_wrap_tool_call", "_awrap_tool_call")))


def is_guard(node: str, hook: str, runnable: Any) -> bool:
    """A hook that is named like a guard, and whose middleware cannot be looked into, counts as switched on."""
    middleware = getattr(runnable.func or runnable.afunc, "__self__", None)
    names = [kind.__name__ for kind in type(middleware).__mro__] + re.findall(r"^\w+", node)
    switch = next((GUARDS[name].get(hook) for name in names if name in GUARDS), None)
    return switch is not None and bool(getattr(middleware, switch, True))


def role_fields(node: str, is_call: bool, agent: Agent | None) -> Fields:
    """The fields of a task's start that say what its node is for."""
    if is_call:
        return {"role": "call"}
    if node.startswith(("__error_handler__", "__default_error_handler__")):
        return {"role": "error_handler"}
    if agent and node == AGENT_MODEL:
        return {"role": "model", "guards": agent.guards}
    if agent and node == AGENT_TOOLS:
        return {"role": "tools", "guards": agent.guards, "wrapsTools": agent.wraps_tools}
    return {"role": hook, "modelNode": AGENT_MODEL} if agent and (hook := hook_at(node)) else {}


def tool_call_in(task_input: object) -> Fields | None:
    """The call that a task is for, if its input is that of a node which runs one tool."""
    call = task_input[0] if isinstance(task_input, list) and len(task_input) == 1 else None
    if isinstance(task_input, dict) and task_input.get("__type") == "tool_call_with_context":
        call = {**task_input["tool_call"], "type": "tool_call"}
    return call if isinstance(call, dict) and call.get("type") == "tool_call" else None


def is_called_by_agent() -> bool:
    """Whether the agent itself, and not its middleware, has called the model that is starting. The stack tells."""
    frame: Any = sys._getframe()
    while frame and not frame.f_code.co_name.endswith("wrap_model_call"):
        if frame.f_code.co_name.startswith("_execute_model"):
            return True
        frame = frame.f_back
    return False
