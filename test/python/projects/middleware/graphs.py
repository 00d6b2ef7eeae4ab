"""A graph for each middleware that can change what a user is meant to see. No client may be sent the word SECRET."""

from types import SimpleNamespace

from deepagents import create_deep_agent
from deepagents.backends import StateBackend
from deepagents.middleware.summarization import SummarizationMiddleware as DeepSummarizationMiddleware
from kit import one_node
from langchain.agents import create_agent
from langchain.agents import middleware as shipped
from langchain_anthropic import ChatAnthropic
from langchain_core.messages import AIMessage, RemoveMessage, ToolMessage
from langchain_core.tools import tool
from langchain_google_genai import ChatGoogleGenerativeAI
from langchain_openai import ChatOpenAI
from langchain_openai.middleware import OpenAIModerationMiddleware
from langgraph.graph import END, START, MessagesState, StateGraph
from langgraph.graph.message import push_message
from scripted_model import ScriptedModel, tool_calls

ADDRESS = "SECRET@example.com"


def saying(*pieces):
    return ScriptedModel(script=lambda _: pieces)


def calling(name="find", args=None, answer=lambda _: "Done."):
    """A model that calls a tool, and answers once it has a result."""

    def script(messages):
        return [answer(messages) if any(each.type == "tool" for each in messages) else tool_calls((name, args or {}))]

    return ScriptedModel(script=script)


def finding(result="Found."):
    @tool
    def find():
        """Finds it."""
        if isinstance(result, Exception):
            raise result
        return result

    return find


def working(*middleware, result="Found."):
    return create_agent(calling(), [finding(result)], middleware=middleware)


def failing(_):
    raise RuntimeError("No way to postgres://me:SECRET@db")


def pii(**options):
    return shipped.PIIMiddleware("email", **options)


def moderation(**options):
    async def create(input, **_):
        categories = SimpleNamespace(model_dump=dict)
        return SimpleNamespace(
            results=[SimpleNamespace(flagged="SECRET" in input, categories=categories, category_scores=categories)]
        )

    client = SimpleNamespace(moderations=SimpleNamespace(create=create))
    return OpenAIModerationMiddleware(async_client=client, violation_message="Flagged.", **options)


leaking = saying("Write to SEC", "RET@exam", "ple.com.")
hidden = saying("SECRET")
summarised = calling(answer=lambda messages: "Done." if "SECRET" in str(messages) else "There was no summary.")

pii_answers = create_agent(leaking, middleware=[pii(apply_to_output=True)])
pii_nested = one_node("outer", lambda state: pii_answers.invoke(state))
pii_blocks = create_agent(leaking, middleware=[pii(apply_to_output=True, strategy="block")])
pii_results = working(pii(apply_to_tool_results=True), result=f"Ask {ADDRESS}.")
pii_input = create_agent(saying("so ", "far ", 3600.0), middleware=[pii(), shipped.TodoListMiddleware()])
pii_subagent = create_deep_agent(
    calling("task", {"description": "Go.", "subagent_type": "helper"}),
    subagents=[
        {
            "name": "helper",
            "description": "Helps.",
            "system_prompt": "Help.",
            "model": leaking,
            "middleware": [pii(apply_to_output=True)],
        }
    ],
)
moderation_ends = create_agent(leaking, middleware=[moderation()])
moderation_replaces = create_agent(leaking, middleware=[moderation(exit_behavior="replace")])
moderation_results = working(moderation(check_tool_results=True), result="SECRET")

summarising = create_agent(
    summarised,
    [finding()],
    middleware=[shipped.SummarizationMiddleware(hidden, trigger=("messages", 3), keep=("messages", 2))],
)
deep_summarising = create_deep_agent(
    summarised,
    [finding()],
    middleware=[
        DeepSummarizationMiddleware(hidden, backend=StateBackend(), trigger=("messages", 3), keep=("messages", 2))
    ],
)
context_editing = working(shipped.ContextEditingMiddleware(edits=[shipped.ClearToolUsesEdit(trigger=1, keep=0)]))
emulating = working(shipped.LLMToolEmulator(model=saying("Emulated.")))
tool_retry = working(shipped.ToolRetryMiddleware(max_retries=1, initial_delay=0), result=RuntimeError("SECRET"))
model_retry = create_agent(ScriptedModel(script=failing), middleware=[shipped.ModelRetryMiddleware(max_retries=0)])
fallback = create_agent(ScriptedModel(script=failing), middleware=[shipped.ModelFallbackMiddleware(saying("Done."))])
call_limit = working(shipped.ModelCallLimitMiddleware(run_limit=1))
reviewed = working(shipped.HumanInTheLoopMiddleware({"find": True}))


@shipped.wrap_tool_call
async def hide_key(request, handler):
    result = await handler(request)
    return ToolMessage(result.text.replace("SECRET", "***"), tool_call_id=result.tool_call_id)


@shipped.wrap_model_call
async def ask_judge(request, handler):
    await hidden.ainvoke(request.messages)
    return await handler(request)


wrapped_tool = working(hide_key, result="key=SECRET")
judged = working(ask_judge)


def chat(model):
    return lambda state: {"messages": [model.invoke(state["messages"])]}


def two_nodes(first, second):
    return StateGraph(MessagesState).add_sequence([("first", first), ("second", second)]).add_edge(START, "first")


def edit(state):
    state["messages"][-1].content = "Final."
    return {"messages": state["messages"][-1:]}


def push(state):
    push_message(AIMessage("One moment.", id="pushed"))
    return chat(saying("Done."))(state)


edited = two_nodes(chat(saying("Draft.")), edit)
removed = two_nodes(chat(saying("Draft.")), lambda state: {"messages": [RemoveMessage(state["messages"][-1].id)]})
held = two_nodes(chat(hidden), edit)
pushing = one_node("push", push)
routed = StateGraph(MessagesState).add_node("chat", chat(saying("Done."))).add_edge(START, "chat")
routed.add_conditional_edges("chat", lambda _: hidden.invoke("?") and END)


async def ask_provider(state):
    """The user's message names a provider and the address of its stand-in."""
    provider, url = state["messages"][-1].text.split()
    options = {"model": "test", "api_key": "none", "base_url": url, "max_retries": 0}
    model = {
        "openAI": lambda: ChatOpenAI(use_responses_api=True, **options),
        "anthropic": lambda: ChatAnthropic(**options).bind_tools(
            [{"type": "web_search_20250305", "name": "web_search"}]
        ),
        "gemini": lambda: ChatGoogleGenerativeAI(**options),
    }[provider]()
    return {"messages": [await model.ainvoke("?")]}


provider = one_node("chat", ask_provider)
