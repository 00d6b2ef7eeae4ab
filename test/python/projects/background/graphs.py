"""The graphs that test/support/background.ts describes."""

from deepagents import create_deep_agent
from scripted_model import ScriptedModel, tool_calls


def leading(messages):
    asked = max(at for at, it in enumerate(messages) if it.type == "human" and "<task-notification>" not in it.text)
    if later := [it for it in messages[asked:] if it.type != "human"]:
        return [later[-1].text if later[-1].type == "tool" else "Noted."]
    verb, first, *rest = messages[asked].text.split(" ")
    starting = {"subagent_type": "researcher", "description": first}
    args = starting if verb == "start" else {"task_id": first, **({"message": " ".join(rest)} if rest else {})}
    return [tool_calls((f"{verb}_async_task", args))]


def researching(messages):
    text = messages[-1].text
    return ["Found: ", 3600.0 if text == "everything" else text]


helper = {"name": "researcher", "description": "Looks things up.", "graph_id": "researcher"}

lead = create_deep_agent(ScriptedModel(script=leading), subagents=[helper])
researcher = create_deep_agent(ScriptedModel(script=researching))
