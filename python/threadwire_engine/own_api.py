"""Makes `get_client()` with no URL call the gateway, as the user of the run or the request whose code calls it."""

import base64
import sys
from collections.abc import AsyncGenerator, AsyncIterator
from types import ModuleType
from typing import Any

import httpx

from .link import current_caller
from .pipe import Fields, Pipe, given


async def pieces_of(pipe: Pipe, body: str | int | None) -> AsyncGenerator[bytes]:
    """Reads a body that the gateway has sent or has offered."""
    if not isinstance(body, int):
        yield base64.b64decode(body or "")
        return
    piece: str | None = ""
    try:
        while (piece := await pipe.request("read", {"body": body})) is not None:
            yield base64.b64decode(piece)
    finally:
        if piece is not None:
            pipe.send({"cancel": body})


def wire_body(content: bytes | bytearray) -> str | None:
    return base64.b64encode(content).decode() or None


class ResponseBody(httpx.AsyncByteStream):
    def __init__(self, pipe: Pipe, body: str | int | None) -> None:
        self._pipe = pipe
        self._body = body

    def __aiter__(self) -> AsyncIterator[bytes]:
        return pieces_of(self._pipe, self._body)

    async def aclose(self) -> None:
        if isinstance(self._body, int):
            self._pipe.send({"cancel": self._body})


def provide_own_api(pipe: Pipe) -> None:
    """The SDK looks for its transport in the package of LangGraph's own server, so this stands in for that package."""

    class Transport(httpx.AsyncBaseTransport):
        def __init__(self, *_: object, **__: object) -> None:
            pass

        async def handle_async_request(self, request: httpx.Request) -> httpx.Response:
            caller = current_caller.get()
            if not caller or not caller.vouched_by:
                message = (
                    "A client with no URL calls the gateway as the user of a run or a request, and here there is none."
                )
                return httpx.Response(401, json={"message": message})
            # The SDK adds the project's LangSmith key, which is not for the gateway.
            headers = [pair for pair in request.headers.multi_items() if pair[0] != "x-api-key"]
            url = f"/langgraph{request.url.raw_path.decode()}"
            sent = given(method=request.method, url=url, headers=headers, body=wire_body(await request.aread()))
            name = "fetch" if "caller" in caller.vouched_by else "fetchForApp"
            response: Fields = await pipe.request(name, {**caller.vouched_by, "request": sent})
            body = ResponseBody(pipe, response.get("body"))
            return httpx.Response(response["status"], headers=[*map(tuple, response["headers"])], stream=body)

    modules: dict[str, Any] = {name: ModuleType(f"langgraph_api.{name}") for name in ("server", "asgi_transport")}
    modules["server"].app = None
    modules["asgi_transport"].ASGITransport = Transport
    package = sys.modules["langgraph_api"] = ModuleType("langgraph_api")
    for name, module in modules.items():
        sys.modules[module.__name__] = module
        setattr(package, name, module)
