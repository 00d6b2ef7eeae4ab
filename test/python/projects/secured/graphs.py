import threading
import time

from kit import file, loop_of, one_node, ran, saying, tools
from langchain.agents import create_agent
from langchain_anthropic import ChatAnthropic
from langgraph.store.memory import InMemoryStore
from langgraph_sdk import get_client
from langgraph_sdk.runtime import ServerRuntime


async def embed(texts):
    return [[float("cat" in text or "purr" in text), 0.5] for text in texts]


async def remember(state, runtime):
    """Finds the user's nearest note. It blocks the loop while the gateway asks this process to embed the query."""
    text = state["messages"][-1].text
    found = runtime.store.search(("notes",), query=text, limit=1)
    await runtime.store.aput(("notes",), text, {"text": text})
    return saying(f"{[item.key for item in found]} {await runtime.store.alist_namespaces(prefix=('notes',))}")


memory = one_node("remember", remember)

store = InMemoryStore()


def swap(state):
    errors = []

    def in_a_thread():
        try:
            store.put(("held",), "last", {"text": "for everyone"})
        except RuntimeError as error:
            errors.append(str(error))

    if state["messages"][-1].text == "thread":
        thread = threading.Thread(target=in_a_thread)
        thread.start()
        thread.join()
        return saying(errors[0])
    before = store.get(("held",), "last")
    store.put(("held",), "last", {"text": state["messages"][-1].text})
    return saying(before.value["text"] if before else "nothing")


held = one_node("swap", swap, store=store)


def whoami(server: ServerRuntime, config):
    user = config["configurable"]["langgraph_auth_user"]
    assert server.execution_runtime
    assert server.ensure_user().identity == user.identity
    return one_node(
        "tell", lambda _, runtime: saying(f"{user.identity} {user['team']} {runtime.server_info.user.identity}")
    )


async def block(_):
    ran("block")
    while not file("go").exists():
        time.sleep(0.01)  # noqa: ASYNC251
    return saying("unblocked")


blocking = one_node("block", block)
worker = loop_of(tools)
client = get_client()


async def start(state):
    """Starts a run in another thread, as the background sub-agents of deepagents do."""
    thread = await client.threads.create()
    await client.runs.create(thread["thread_id"], "worker", input={"messages": [{"role": "user", "content": "work"}]})
    return saying(thread["thread_id"])


starter = one_node("start", start)


def claude(config):
    url = config["configurable"].get("provider", "http://127.0.0.1:1")
    return create_agent(ChatAnthropic(model="claude-test", api_key="none", base_url=url), tools)
