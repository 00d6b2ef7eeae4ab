import asyncio

from kit import saying
from langgraph.checkpoint.memory import InMemorySaver
from langgraph.graph import START, MessagesState, StateGraph

from .helper import GREETING

asyncio.run(asyncio.sleep(0))

builder = StateGraph(MessagesState).add_node("greet", lambda state: saying(f"{GREETING} {len(state['messages'])}"))
builder.add_edge(START, "greet")
graph = builder.compile(checkpointer=InMemorySaver())
