"""One graph, made once, at one thread."""

import asyncio
import contextvars
import copy
import importlib
import logging
import sys
from typing import Any, cast

from langchain_core.runnables import RunnableConfig

from .auth import User
from .graphs import Source
from .internals import DeltaSnapshot
from .link import Caller, Link, current_caller
from .messages import edited, history_in
from .pipe import Fields, given
from .plain import plain, plain_message
from .run import GraphRun
from .saver import Saver, next_of
from .shape import Compiled, context_of
from .snapshots import snapshots_of, stops_of
from .update import Opened, apply_update
from .values import ParsedThreads, Values


class Visit:
    def __init__(self, frame: Fields, source: Source, link: Link, parsed: ParsedThreads) -> None:
        request = self._request = frame["begin"]
        thread, told = request["thread"], request["config"]
        self.link = link
        self._source = source
        self._parsed = parsed
        # A look at the state must not use up what the thread's next run can start from.
        kept = parsed.take(thread) if request["purpose"] == "threads.create_run" else None
        self._values = Values(link, request["numbering"], kept)
        configurable = {**told["configurable"], "thread_id": thread}
        if user := configurable.get("langgraph_auth_user"):
            configurable["langgraph_auth_user"] = User(user)
        limit = told.get("recursionLimit")
        self._config = given(
            configurable=configurable, metadata=told.get("metadata"), tags=told.get("tags"), recursion_limit=limit
        )
        vouched_by = {"caller": request["caller"]} if "caller" in request else None
        log_fields = given(thread_id=thread, run_id=configurable.get("run_id"))
        self._caller = Caller(request.get("owner"), vouched_by, frame["visit"], log_fields)
        #: All of the visit's code runs in copies of this.
        self.context = contextvars.Context()
        self.context.run(current_caller.set, self._caller)
        self.context.run(join_trace, frame.get("traceparent"))
        self._made: asyncio.Future[tuple[Compiled, contextvars.Context]] | None = None
        self._holder: asyncio.Task[None] | None = None
        self._closed = asyncio.Event()
        self._run: GraphRun | None = None
        self._signal: str | None = None

    def fence(self) -> None:
        if run := self._run:
            run.fence()

    def signal(self, signal: str) -> None:
        self._signal = "stop" if self._signal == "stop" else signal
        if self._run:
            getattr(self._run, signal)()

    def close(self, keep: bool) -> None:
        self.signal("stop")
        self._closed.set()
        if self._holder and self._made and not self._made.done():
            self._holder.cancel()
        if keep:
            self._parsed.keep(self._request["thread"], self._values.release())

    async def answer(self, name: str, sent: Fields) -> object:
        match name:
            case "run":
                return await self._start(sent)
            case "open":
                return {"shape": self._source.shape((await self._make())[0])}
            case "update":
                return await apply_update(await self._open(), sent)  # type: ignore[func-returns-value]
            case "state":
                return await snapshots_of(await self._open(), sent)
            case "stops":
                return await stops_of(await self._open())
            case "next":
                return next_of(
                    dict(zip(sent["values"], await self._values.aread([*sent["values"].values()]), strict=True))
                )
            case "decode":
                values = await self._values.aread(sent["values"])
                return [plain(value.value if isinstance(value, DeltaSnapshot) else value) for value in values]
            case "messages":
                holder = (
                    (await self._values.aread([sent["value"]]))[0]
                    if "value" in sent
                    else await (await self._open()).state()
                )
                history = history_in(holder)
                return None if history is None else [plain_message(message) for message in history]
            case "rewrite":
                old = (await self._values.aread([sent["value"]]))[0] if "value" in sent else None
                messages = edited(old, sent["edits"])
                return self._values.pack({**old, "messages": messages} if isinstance(old, dict) else messages)
        raise NotImplementedError(name)

    async def _start(self, request: Fields) -> Fields:
        saver = Saver(self.link, self._values)
        run = self._run = GraphRun(request, self.link, saver)
        if self._signal:
            self.signal(self._signal)

        async def opening() -> tuple[Opened, contextvars.Context]:
            opened = await self._open(saver)
            opened.context = context_of(opened.graph, self._request["config"].get("context"))
            return opened, (await self._make())[1]

        try:
            return await run.start(opening())
        finally:
            self._run = None

    async def _open(self, saver: Saver | None = None) -> Opened:
        saver = saver or Saver(self.link, self._values)
        graph, told = copy.copy((await self._make())[0]), self._request["config"]
        graph.checkpointer, graph.store = saver, self._source.store_for(graph, self._caller)
        graph.interrupt_before_nodes = told.get("interruptBefore", graph.interrupt_before_nodes)
        graph.interrupt_after_nodes = told.get("interruptAfter", graph.interrupt_after_nodes)
        return Opened(graph, saver, cast("RunnableConfig", self._config))

    async def _make(self) -> tuple[Compiled, contextvars.Context]:
        if not self._made:
            self._made = asyncio.get_running_loop().create_future()
            self._holder = asyncio.create_task(self._hold(self._made))
        # A stopped run's graph is still needed to settle that run.
        return self._made.result() if self._made.done() else await asyncio.shield(self._made)

    async def _hold(self, made: asyncio.Future[Any]) -> None:
        """What a factory enters, such as an MCP session, must be left in the task that entered it."""
        request = self._request
        try:
            async with self._source.made(
                self._config, request["purpose"], request["config"].get("context"), self._caller
            ) as graph:
                made.set_result((graph, contextvars.copy_context()))
                await self._closed.wait()
        except BaseException as error:
            if made.done():
                logging.getLogger("threadwire").error(
                    "a graph's factory failed after its graph was made", exc_info=error
                )
            else:
                made.set_exception(
                    error if isinstance(error, Exception) else RuntimeError(f"The factory raised {error!r}.")
                )


def join_trace(traceparent: str | None) -> None:
    """Puts the spans of a project that uses OpenTelemetry under the gateway's."""
    if traceparent and "opentelemetry.trace" in sys.modules:
        context, propagate = (importlib.import_module(f"opentelemetry.{name}") for name in ("context", "propagate"))
        context.attach(propagate.extract({"traceparent": traceparent}))
