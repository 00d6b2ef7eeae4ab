"""Streams the chat graph by itself, and prints the microseconds of CPU for each token in each of some rounds."""

import asyncio
import json
import sys
import time

from graphs import chat


async def run(script: str) -> None:
    async for _ in chat.astream({"messages": [("user", script)]}, stream_mode="messages"):
        pass


async def cost(runs: int, script: str) -> float:
    began = time.process_time()
    await asyncio.gather(*(run(script) for _ in range(runs)))
    return (time.process_time() - began) * 1e6 / (runs * json.loads(script)["tokens"])


print(json.dumps([asyncio.run(cost(int(sys.argv[2]), sys.argv[3])) for _ in range(int(sys.argv[1]))]))
