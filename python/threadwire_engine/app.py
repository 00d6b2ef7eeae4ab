"""Serves the project's `http.app`, a Starlette or FastAPI app, by calling it as ASGI."""

import asyncio
import base64
import contextlib
import itertools
import logging
from types import SimpleNamespace
from typing import Any

from .auth import User, scope_of
from .link import Caller, current_caller
from .own_api import pieces_of, wire_body
from .pipe import Fields, Pipe, given

EXCHANGE = "threadwire.exchange"


class Exchange:
    """One request to the app, and its response."""

    def __init__(self, pipe: Pipe, sent: Fields) -> None:
        self.number: int = sent["exchange"]
        self.loop = asyncio.get_running_loop()
        #: The response's status and headers, or None if the request is the gateway's own to answer.
        self.head: asyncio.Future[Fields | None] = self.loop.create_future()
        #: The response's pieces, and then None. The app waits while the client is behind.
        self.pieces: asyncio.Queue[bytes | None] = asyncio.Queue(1)
        self.over = asyncio.Event()
        self._request: Any = pieces_of(pipe, sent["request"].get("body"))

    async def receive(self) -> Fields:
        if self._request is None:
            await self.over.wait()
            return {"type": "http.disconnect"}
        piece = await anext(self._request, None)
        if piece is None:
            self._request = None
        return {"type": "http.request", "body": piece or b"", "more_body": piece is not None}

    async def send(self, message: Fields) -> None:
        if message["type"] == "http.response.start":
            headers = [[name.decode("latin-1"), value.decode("latin-1")] for name, value in message.get("headers", ())]
            self.head.set_result({"status": message["status"], "headers": headers})
        elif message["type"] == "http.response.body":
            for piece in [message.get("body", b""), *([] if message.get("more_body") else [None])]:
                if piece != b"" and not self.over.is_set():
                    await self.pieces.put(piece)

    def end(self) -> None:
        self.over.set()
        with contextlib.suppress(asyncio.QueueEmpty):
            self.pieces.get_nowait()


class App:
    def __init__(self, app: Any, pipe: Pipe) -> None:
        self._app = app
        self._pipe = pipe
        self._state: Fields = {}
        self._bodies: dict[int, Exchange] = {}
        self._numbers = itertools.count(1)
        self._tasks: set[asyncio.Task[None]] = set()
        app.router.default = self._onward

    async def start(self, stack: contextlib.AsyncExitStack) -> None:
        self._state = dict(await stack.enter_async_context(self._app.router.lifespan_context(self._app)) or {})

    async def answer(self, sent: Fields) -> Fields | None:
        exchange, user = Exchange(self._pipe, sent), sent.get("user")
        scope = {**scope_of(sent["request"]), "state": dict(self._state), EXCHANGE: exchange}
        if user:
            scope |= {"user": User(user), "auth": SimpleNamespace(scopes=user["permissions"])}
        current_caller.set(Caller(user and user["identity"], {"exchange": exchange.number}))
        self._tasks.add(task := asyncio.create_task(self._serve(scope, exchange)))
        task.add_done_callback(self._tasks.discard)
        if not (head := await exchange.head):
            return None
        self._bodies[number := next(self._numbers)] = exchange
        return {**head, "body": number}

    async def read(self, body: int) -> str | None:
        """The next piece of a response. An exchange stays on the loop that it began on."""
        if not (exchange := self._bodies.get(body)):
            return None
        piece = await asyncio.wrap_future(asyncio.run_coroutine_threadsafe(exchange.pieces.get(), exchange.loop))
        if piece is None:
            self.cancel(body)
        return None if piece is None else base64.b64encode(piece).decode()

    def cancel(self, body: int) -> None:
        if exchange := self._bodies.pop(body, None):
            exchange.loop.call_soon_threadsafe(exchange.end)

    async def _serve(self, scope: Fields, exchange: Exchange) -> None:
        try:
            await self._app(scope, exchange.receive, exchange.send)
        except BaseException:
            logging.getLogger("threadwire").exception("http.app failed to answer a request")
        if not exchange.head.done():
            exchange.head.set_result({"status": 500, "headers": []})
        await exchange.send({"type": "http.response.body"})

    async def _onward(self, scope: Fields, receive: Any, send: Any) -> None:
        """Gets the requests that have passed the app's middleware and match none of its routes."""
        exchange: Exchange = scope[EXCHANGE]
        if not self._app.user_middleware:
            exchange.head.set_result(None)
            exchange.end()
            return
        # Middleware may have read the body, or may check it as it goes by.
        body, more = bytearray(), True
        while more:
            message = await receive()
            body += message.get("body", b"")
            more = message.get("more_body", False)
        response = await self._pipe.request("onward", given(exchange=exchange.number, body=wire_body(body)))
        headers = [(name.encode("latin-1"), value.encode("latin-1")) for name, value in response["headers"]]
        await send({"type": "http.response.start", "status": response["status"], "headers": headers})
        async with contextlib.aclosing(pieces_of(self._pipe, response.get("body"))) as pieces:
            async for piece in pieces:
                if exchange.over.is_set():
                    break
                await send({"type": "http.response.body", "body": piece, "more_body": True})
        await send({"type": "http.response.body"})
