"""Runs LangGraph's own suite for checkpointers on the engine's, and prints a line for each of its tests."""

import asyncio
import sys
import threading
from pathlib import Path

from langgraph.checkpoint.conformance.spec import test_get_tuple, test_list, test_put, test_put_writes

sys.path.append(str(Path(__file__).parents[2] / "python"))

from threadwire_engine.link import Link, Pace
from threadwire_engine.pipe import Pipe
from threadwire_engine.saver import Saver
from threadwire_engine.values import Values

pipe, pace = Pipe(), Pace(0)
threading.Thread(target=lambda: list(pipe.frames()), daemon=True).start()
savers = {}


class AllThreads:
    """The suite expects one saver for all threads, and the engine's serves one visit. This has a visit for each."""

    def __getattr__(self, name):
        def call(config, *args, **options):
            thread = config["configurable"]["thread_id"]
            if thread not in savers:
                link = Link(pipe, pace, len(savers) + 1)
                savers[thread] = Saver(link, Values(link, thread, None))
            return getattr(savers[thread], name)(config, *args, **options)

        return call


for module in (test_put, test_put_writes, test_get_tuple, test_list):
    for name, test in vars(module).items():
        if name.startswith("test_"):
            try:
                asyncio.run(test(AllThreads()))
                print("passed", name)
            except Exception as error:
                print("failed", name, repr(error))
