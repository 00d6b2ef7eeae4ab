"""Uses the graph "open" through Python's `langgraph-sdk`. It prints nothing unless an assertion fails."""

import sys

from langgraph_sdk import get_sync_client

client = get_sync_client(url=sys.argv[1], api_key=None)
thread = client.threads.create()["thread_id"]


def saying(text):
    return {"messages": [{"role": "user", "content": text}]}


modes = ["values", "updates", "messages-tuple", "checkpoints", "tasks", "events"]
parts = list(client.runs.stream(thread, "open", input=saying("call:quick"), stream_mode=modes, stream_subgraphs=True))


def data_of(event):
    return [part.data for part in parts if part.event.partition("|")[0] == event]


text = "".join(chunk["content"] for chunk, _ in data_of("messages") if chunk["type"] != "tool")
assert text == "re: call:quick", text
assert [list(update) for update in data_of("updates")] == [["model"], ["tools"], ["model"], ["inner"]], parts
states = [part.data for part in parts if part.event == "values"]
assert [len(state["messages"]) for state in states] == [1, 4], states
assert [part.data["next"] for part in parts if part.event == "checkpoints"] == [["__start__"], ["inner"], []], parts
assert {"inner", "model", "tools"} <= {task["name"] for task in data_of("tasks")}, parts
assert "on_tool_end" in {event["event"] for event in data_of("events")}, parts

paused = client.runs.wait(thread, "open", input=saying("call:ask"))
assert paused["__interrupt__"][0]["value"] == {"question": "May I?"}, paused
inner = client.threads.get_state(thread, subgraphs=True)["tasks"][0]["state"]
assert inner["next"] == ["tools"], inner
done = client.runs.wait(thread, "open", command={"resume": "yes"})
assert done["messages"][-2]["content"] == "answered yes", done

client.threads.update_state(thread, {"messages": [{"role": "assistant", "content": "added"}]})
assert client.threads.get_state(thread)["values"]["messages"][-1]["content"] == "added"
history = client.threads.get_history(thread, limit=100)
assert [state["metadata"]["step"] for state in history] == list(range(5, -2, -1)), history

assert "messages" in client.assistants.get_schemas("open")["state_schema"]["properties"]
assert "inner:tools" in {node["id"] for node in client.assistants.get_graph("open", xray=True)["nodes"]}
assert list(client.assistants.get_subgraphs("open")) == ["inner"]
