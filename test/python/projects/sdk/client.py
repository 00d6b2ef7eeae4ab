"""Uses a gateway with Python's `langgraph-sdk`, and prints what it saw as JSON."""

import asyncio
import json
import sys

from langgraph_sdk import get_client, get_sync_client

url, graph = sys.argv[1:]


def saying(text):
    return {"messages": [{"role": "user", "content": text}]}


def lines(values):
    return [f"{message['type']}: {message['content']}" for message in values["messages"]]


async def main():
    client = get_client(url=url, api_key=None)
    thread = (await client.threads.create(metadata={"graph": graph}))["thread_id"]
    stream = client.runs.stream(thread, graph, input=saying("call:quick"), stream_mode=["messages-tuple", "values"])
    parts = [part async for part in stream]
    states = [lines(part.data) for part in parts if part.event == "values"]
    tokens = [part.data[0] for part in parts if part.event == "messages"]

    paused = await client.runs.wait(thread, graph, input=saying("call:ask"))
    status = (await client.threads.get(thread))["status"]
    answered = await client.runs.wait(thread, graph, command={"resume": "yes"})

    run = await client.runs.create(thread, graph, input=saying("hang"))
    async for part in client.runs.join_stream(thread, run["run_id"], stream_mode="messages-tuple"):
        if part.event == "messages":
            break
    await client.runs.cancel(thread, run["run_id"], wait=True)

    cron = await client.crons.create_for_thread(thread, graph, schedule="0 9 * * *", input=saying("news"))
    crons = [each["schedule"] for each in await client.crons.search(thread_id=thread)]
    await client.crons.delete(cron["cron_id"])

    assistant = await client.assistants.create(graph, name="First")
    await client.assistants.update(assistant["assistant_id"], name="Second")
    versions = await client.assistants.get_versions(assistant["assistant_id"])
    return {
        "text": "".join(token["content"] for token in tokens if token["type"] == "ai"),
        "states": [len(state) for state in states],
        "turn": states[-1],
        "paused": [status, [each["value"] for each in paused["__interrupt__"]]],
        "answered": lines(answered)[-2:],
        "runs": [each["status"] for each in await client.runs.list(thread)],
        "history": len(await client.threads.get_history(thread, limit=2)),
        "found": [each["thread_id"] == thread for each in await client.threads.search(metadata={"graph": graph})],
        "crons": crons,
        "versions": [each["name"] for each in versions],
    }


seen = asyncio.run(main())
seen["threadless"] = lines(get_sync_client(url=url, api_key=None).runs.wait(None, graph, input=saying("hi")))
sys.stdout.write(json.dumps(seen))
