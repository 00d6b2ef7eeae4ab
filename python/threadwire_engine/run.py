"""One call of a graph, from its heads until it returns, raises, is drained or is stopped."""

import asyncio
import uuid
from collections.abc import Awaitable
from typing import Any

from langchain_core.runnables import RunnableConfig
from langgraph.runtime import Runtime
from langgraph.types import Command, Send

from .hearing.hearing import Hearing
from .internals import RUNTIME, STREAM, Absent, GraphDrained, RunControl, is_invalid_resume
from .link import Link
from .pipe import Fields
from .saver import Saver
from .stream_modes import StreamModes
from .update import Opened, input_of


class GraphRun:
    def __init__(self, request: Fields, link: Link, saver: Saver) -> None:
        self._request = request
        self._saver = saver
        self._hearing = Hearing(
            link, saver.values, debug=bool(request.get("debug")), permits=bool(request.get("permits"))
        )
        self._modes = StreamModes(self._hearing, request)
        self._control = None if RunControl is Absent else RunControl()
        self._stopped: asyncio.Future[Any] = asyncio.get_running_loop().create_future()
        saver.fresh = bool(request.get("fresh"))
        saver.on_read = self._modes.state_read
        saver.on_writes = self._hearing.written
        saver.on_checkpoint = self._modes.checkpoint_sent
        saver.on_drain = self._drain_after_step

    def drain(self) -> None:
        if self._control:
            self._control.request_drain()

    def _drain_after_step(self, goes_on: bool) -> None:
        """An older LangGraph has no control, but it does not begin a step if storing the last one has raised."""
        self.drain()
        if goes_on and not self._control:
            raise GraphDrained

    def fence(self) -> None:
        """From now on nothing that the graph does counts. Any thread may call this, as the loop may be blocked."""
        self._hearing.stopped = self._hearing.closed = self._saver.closed = True

    def stop(self) -> None:
        self.fence()
        self._stopped.cancel()

    async def start(self, opening: Awaitable[tuple[Opened, Any]]) -> Fields:
        """`opening` gives the graph, and the context variables that its factory has set."""
        task = asyncio.ensure_future(self._run(opening))
        try:
            await asyncio.wait([task, self._stopped], return_when=asyncio.FIRST_COMPLETED)
            if not self._hearing.stopped:
                return task.result()
            # A graph may take its time to end, or never do so. Nobody waits for that, or for what it then raises.
            task.cancel()
            task.add_done_callback(lambda done: done.cancelled() or done.exception())
            return {"ended": "stopped"}
        finally:
            self._hearing.closed = self._saver.closed = True

    async def _run(self, opening: Awaitable[tuple[Opened, Any]]) -> Fields:
        opened, variables = await opening
        for variable, value in variables.items():
            variable.set(value)
        try:
            await self._stream(opened, await self._input(opened))
        except GraphDrained:
            return {"ended": "drained"}
        except Exception as error:
            refusal = refusal_in(error)
            if refusal is None:
                raise
            return {"ended": "returned", "refusal": refusal}
        return {"ended": "returned"}

    async def _stream(self, opened: Opened, graph_input: Any) -> None:
        graph, config = opened.graph, opened.at()
        # A graph that is given a stream takes its writer from the runtime that it is given, as a subgraph does.
        runtime = Runtime(context=opened.context, store=graph.store, stream_writer=self._hearing.write)
        config["configurable"] |= {STREAM: self._modes.protocol(graph), RUNTIME: runtime}
        config["callbacks"] = [self._hearing]
        trace: RunnableConfig = (
            {"run_id": uuid.UUID(self._request["traceId"])} if is_uuid(self._request.get("traceId")) else {}
        )
        options: Fields = {"context": opened.context, "stream_mode": [], "durability": "sync"}
        if self._control:
            options["control"] = self._control
        if "events" not in self._modes.modes:
            async for _ in graph.astream(graph_input, config | trace, **options):
                pass
            return
        async for event in graph.astream_events(graph_input, config | trace, version="v2", **options):
            self._modes.event(event)

    async def _input(self, opened: Opened) -> object:
        how = self._request["with"]
        match how["is"]:
            case "answers":
                return Command(resume=how["answers"])
            case "input":
                return await input_of(opened, how["update"])
            case "command":
                goto = [to if isinstance(to, str) else Send(to["node"], to.get("input")) for to in how["goto"]]
                return Command(update=await input_of(opened, how["update"]), goto=goto)
        return None


def is_uuid(text: str | None) -> bool:
    """A client may name a run as it likes, and LangChain takes only a UUID."""
    try:
        return bool(uuid.UUID(text or ""))
    except ValueError:
        return False


def refusal_in(error: Any) -> str | None:
    """Why a node's `response_schema` refused its answer, if that is what the error is."""
    for _ in range(10):
        if error is not None and is_invalid_resume(error):
            return " ".join(
                f"{'.'.join(map(str, each['loc']))}: {each['msg']}.".lstrip(": ") for each in error.errors()
            )
        error = getattr(error, "__cause__", None)
    return None
