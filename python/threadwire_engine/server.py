"""Serves the engine on the pipe.

The main thread runs the graphs' event loop. One more thread reads the pipe. A spare loop answers for the project's
`Auth`, app and embedder while a graph is blocking the first, since that graph may itself be waiting for one of them.
"""

import asyncio
import atexit
import contextlib
import contextvars
import gc
import logging
import os
import sys
import threading
import time
from collections.abc import Callable, Coroutine
from concurrent.futures import ThreadPoolExecutor
from typing import Any

from .engine import Engine
from .hearing import wrappers
from .link import Caller, Link, Pace, current_caller
from .own_api import provide_own_api
from .pipe import Fields, Pipe, given, plain_error
from .project import LoadError
from .values import ParsedThreads
from .visit import Visit

#: Each node that is not async takes a thread for as long as it waits, and Python's own pool has at most 32.
THREADS = 2048
#: A loop that has not answered for this long is blocked, and not just busy.
BLOCKED_SECONDS = 0.7
#: How long a request waits for the graphs' loop, before the spare one takes it. The project's `Auth` and app may use
#: connections that belong to the graphs' loop, so they leave it only when it is blocked.
SPARE_AFTER = {**dict.fromkeys(["authenticate", "authorize", "http"], BLOCKED_SECONDS), "read": 0.02, "embed": 0.02}
#: How long the app's lifespan and the project's exit handlers get. The gateway kills the process after two seconds.
EXIT_SECONDS = 1.5


class Server:
    def __init__(self, pipe: Pipe) -> None:
        self._pipe = pipe
        self._loop, self._spare = new_loop(), new_loop()
        self._engine: Engine
        self._pace: Pace
        self._visits: dict[int, Visit] = {}
        self._parsed = ParsedThreads()
        self._tasks: set[asyncio.Task[None]] = set()
        self._lifespan: asyncio.Task[None] | None = None
        self._pinged: object | None = None
        self._blocked = False
        self._last_pong = (time.monotonic(), time.process_time())

    def serve(self, load: Fields) -> None:
        told = load["sent"]
        wrappers.install()
        provide_own_api(self._pipe)
        self._pace = Pace(told["paceMs"])
        # Importing makes many objects and little garbage, and all of them live as long as the process.
        gc.disable()
        try:
            self._engine = Engine(self._pipe, told)
        except LoadError as error:
            self._pipe.send({"reply": load["id"], "error": {"message": str(error)}})
            os._exit(1)
        gc.freeze()
        gc.set_threshold(20_000, 10, 10)
        gc.enable()
        threading.Thread(target=run, args=[self._spare], name="threadwire-spare", daemon=True).start()
        self._lifespan = self._loop.create_task(self._live(load["id"]))
        run(self._loop)

    def listen(self) -> None:
        try:
            for frame in self._pipe.frames():
                self._route(frame)
        except Exception:
            logging.getLogger("threadwire").critical("an engine's process could not follow its gateway", exc_info=True)
        self._exit()

    async def _live(self, load: int) -> None:
        """The app's lifespan is entered and left in this one task."""
        current_caller.set(Caller())
        async with contextlib.AsyncExitStack() as stack:
            try:
                self._pipe.send({"reply": load, "result": await self._engine.start(stack)})
            except BaseException as error:
                self._pipe.send({"reply": load, "error": plain_error(error)})
            with contextlib.suppress(asyncio.CancelledError):
                await asyncio.Future()

    def _route(self, frame: Fields) -> None:
        """This runs in the thread that reads the pipe."""
        if frame.get("name") in SPARE_AFTER and "visit" not in frame:
            unclaimed = threading.Lock()

            def claim() -> None:
                if unclaimed.acquire(blocking=False):
                    self._hear(frame)

            self._loop.call_soon_threadsafe(claim)
            self._spare.call_soon_threadsafe(
                self._spare.call_later, 0 if self._blocked else SPARE_AFTER[frame["name"]], claim
            )
            return
        if "ping" in frame:
            self._pinged = ping = object()
            self._spare.call_soon_threadsafe(self._spare.call_later, BLOCKED_SECONDS, self._blame, ping)
        elif frame.get("signal") == "stop" and (visit := self._visits.get(frame["visit"])):
            visit.fence()
        self._loop.call_soon_threadsafe(self._hear, frame)

    def _hear(self, frame: Fields) -> None:
        number = frame.get("visit", 0)
        if "id" in frame and number:
            visit = self._visits[number]
            self._reply(frame, visit.answer(frame["name"], frame["sent"]), visit.context.copy(), visit.link.flush)
        elif "id" in frame:
            context = contextvars.Context()
            context.run(current_caller.set, Caller())
            self._reply(frame, self._engine.answer(frame["name"], frame["sent"]), context, self._pipe.send)
        elif "begin" in frame:
            source, link = self._engine.graphs[frame["begin"]["graph"]], Link(self._pipe, self._pace, number)
            self._visits[number] = Visit(frame, source, link, self._parsed)
        elif "signal" in frame and number in self._visits:
            self._visits[number].signal(frame["signal"])
        elif "close" in frame and number in self._visits:
            self._visits.pop(number).close(frame["close"]["keep"])
        elif "forget" in frame:
            self._parsed.take(frame["forget"])
        elif "cancel" in frame and self._engine.app:
            self._engine.app.cancel(frame["cancel"])
        elif "ping" in frame:
            self._pong()

    def _reply(
        self,
        request: Fields,
        work: Coroutine[Any, Any, object],
        context: contextvars.Context,
        send: Callable[[Fields], None],
    ) -> None:
        async def reply() -> None:
            try:
                send({"reply": request["id"], "result": await work})
            except BaseException as error:
                send({"reply": request["id"], "error": plain_error(error)})

        self._tasks.add(task := asyncio.create_task(reply(), context=context))
        task.add_done_callback(self._tasks.discard)

    def _pong(self) -> None:
        (then, used_then), now, used = self._last_pong, time.monotonic(), time.process_time()
        self._last_pong, self._pinged, self._blocked = (now, used), None, False
        busy = (used - used_then) / max(now - then, 1e-3)
        self._pipe.send(given(pong=True, busy=busy, cpuSeconds=used, residentBytes=resident_bytes()))

    def _blame(self, ping: object) -> None:
        """Says whose code is blocking the loop. The handle of the callback that is running has that code's context."""
        if self._pinged is not ping:
            return
        self._blocked = True
        frame = sys._current_frames().get(threading.main_thread().ident or 0)
        while frame and frame.f_code is not asyncio.Handle._run.__code__:
            frame = frame.f_back
        caller = frame and frame.f_locals["self"]._context.get(current_caller)
        if caller and caller.visit:
            self._pipe.send({"blame": caller.visit})

    def _exit(self) -> None:
        """Ends the process, whatever its other threads are doing."""
        threading.Timer(EXIT_SECONDS, os._exit, [0]).start()
        if lifespan := self._lifespan:
            self._loop.call_soon_threadsafe(lifespan.cancel)
            while not lifespan.done():
                time.sleep(0.01)
            # LangSmith and OpenTelemetry send their last spans in these.
            atexit._run_exitfuncs()
        os._exit(0)


def new_loop() -> asyncio.AbstractEventLoop:
    loop = asyncio.new_event_loop()
    loop.set_default_executor(ThreadPoolExecutor(THREADS))
    return loop


def run(loop: asyncio.AbstractEventLoop) -> None:
    asyncio.set_event_loop(loop)
    while True:
        # A node that calls `sys.exit` breaks out of the loop. Its task has the exception too, and so its run fails.
        with contextlib.suppress(SystemExit, KeyboardInterrupt):
            loop.run_forever()


def resident_bytes() -> int | None:
    try:
        with open("/proc/self/statm") as statm:
            return int(statm.read().split()[1]) * os.sysconf("SC_PAGE_SIZE")
    except OSError:
        return None
