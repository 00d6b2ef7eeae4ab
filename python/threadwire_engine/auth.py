"""Calls the handlers of the project's `Auth` object. The gateway decides with what they return."""

import asyncio
import inspect
import logging
import threading
from collections.abc import Awaitable, Callable
from typing import Any
from urllib.parse import parse_qsl, unquote, urlsplit

from langgraph_sdk import Auth

from .internals import newer
from .pipe import Fields
from .plain import plain


class User(dict[str, Any]):
    """As on LangGraph's own server, a user's fields can be read both as keys and as attributes."""

    def __getattr__(self, name: str) -> Any:
        try:
            return self[name]
        except KeyError:
            raise AttributeError(name) from None


class Handlers:
    def __init__(self, auth: Auth) -> None:
        self._authenticate = auth._authenticate_handler
        #: By the names that the gateway knows them by, such as "threads:create", "threads" and "*".
        self._handlers = {
            f"{resource}:{action}".removesuffix(":*"): each[-1] for (resource, action), each in auth._handlers.items()
        }
        if auth._global_handlers:
            self._handlers["*"] = auth._global_handlers[-1]
        if self._authenticate and {"body", "path_params"} & set(inspect.signature(self._authenticate).parameters):
            logging.getLogger("threadwire").warning(
                "authenticate runs before a request is read, so its `body` and `path_params` are empty. "
                "Decide by a thread's id or by an input in a handler of `auth.on`."
            )

    def described(self) -> Fields:
        return {"authenticates": self._authenticate is not None, "handlers": list(self._handlers)}

    async def authenticate(self, request: Fields) -> Fields:
        handler: Any = self._authenticate
        scope = scope_of(request)
        offered = {
            "path": scope["path"].removeprefix("/langgraph") or "/",
            "method": scope["method"],
            "path_params": {},
            "query_params": dict(parse_qsl(scope["query_string"].decode())),
            "headers": dict(scope["headers"]),
            "authorization": dict(request["headers"]).get("authorization"),
            "scope": scope,
            "body": {},
        }
        wanted = inspect.signature(handler).parameters
        if "request" in wanted:
            offered["request"] = newer("starlette.requests", "Request")({**scope, "path": offered["path"]})
        arguments = {name: value for name, value in offered.items() if name in wanted}

        async def identify() -> Fields:
            user = await asyncio.to_thread(handler, **arguments) if is_blocking(handler) else handler(**arguments)
            return {"user": plain(fields_of(await user if inspect.isawaitable(user) else user))}

        return await answered(identify)

    async def authorize(self, asked: Fields) -> Fields:
        value, user = asked["value"], User(asked["user"])
        if isinstance(value.get("namespace"), list):
            value["namespace"] = tuple(value["namespace"])
        context = Auth.types.AuthContext(user["permissions"], user, asked["resource"], asked["action"])

        async def rule() -> Fields:
            try:
                ruling = await self._handlers[asked["handler"]](ctx=context, value=value)
            except AssertionError:
                # LangGraph's own examples refuse with `assert`.
                ruling = False
            return {"ruling": plain(ruling), "value": plain(value)}

        return await answered(rule)


async def answered(work: Callable[[], Awaitable[Fields]]) -> Fields:
    """Only the text of an `HTTPException`, the SDK's or Starlette's, was written for the caller to read."""
    try:
        return await work()
    except Exception as error:
        if any(kind.__name__ == "HTTPException" for kind in type(error).__mro__):
            status, message = getattr(error, "status_code", 401), str(getattr(error, "detail", ""))
            return {"refusal": {"status": status, "message": message}}
        if threading.current_thread() is threading.main_thread():
            raise
        # On the spare loop, a handler fails if it uses a connection of the graphs' loop. The caller should try again.
        return {"refusal": {"status": 503, "message": ""}}


def is_blocking(handler: object) -> bool:
    return not inspect.iscoroutinefunction(handler)


def fields_of(user: Any) -> object:
    """A user may be a name, a dict, or any object that has an `identity`."""
    if not hasattr(user, "identity"):
        return user
    own = plain(user)
    known = ("identity", "display_name", "is_authenticated", "permissions")
    return (own if isinstance(own, dict) else {}) | {name: getattr(user, name) for name in known if hasattr(user, name)}


def scope_of(request: Fields) -> Fields:
    """A request of the gateway's in the form of ASGI."""
    url = urlsplit(request["url"])
    return {
        "type": "http",
        "asgi": {"version": "3.0"},
        "http_version": "1.1",
        "method": request["method"],
        "scheme": url.scheme,
        "path": unquote(url.path),
        "raw_path": url.path.encode(),
        "root_path": "",
        "query_string": url.query.encode(),
        "headers": [(name.encode("latin-1"), value.encode("latin-1")) for name, value in request["headers"]],
        "server": (url.hostname, url.port),
    }
