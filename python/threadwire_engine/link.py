"""One visit's ordered stream of facts and questions to the gateway."""

import threading
import time
from contextvars import ContextVar
from dataclasses import dataclass, field

from .pipe import Fields, Pipe, Reply

#: Another frame nearly always follows these facts at once. So they wait for it, as text does, and spare the gateway a
#: turn of its loop.
FOLLOWED = {"task", "task.end", "model", "model.end", "writes", "put", "stream"}
#: A flood of text crosses the pipe in pieces of this length, since the gateway handles each piece without a pause.
HELD_CHARS = 16 * 1024


class Stopped(BaseException):
    """Ends a stopped run's code where it next needs the gateway. It is no `Exception`, so no retry catches it."""


@dataclass(frozen=True)
class Caller:
    """Whom the project's code is working for. Objects that many runs share, such as a store or a client, look here."""

    #: Whose long-term memory it uses.
    owner: str | None = None
    #: What its requests to the gateway's own API are sent with. Without this, they are refused.
    vouched_by: Fields | None = None
    visit: int | None = None
    log_fields: Fields = field(default_factory=dict)


current_caller: ContextVar[Caller | None] = ContextVar("threadwire_caller", default=None)


class Pace:
    """Lets the text that all visits are holding go at the same moment. It has a thread, as graphs may block."""

    def __init__(self, ms: float) -> None:
        self.seconds = ms / 1000
        self._holding: set[Link] = set()
        self._due = threading.Event()
        threading.Thread(target=self._release, name="threadwire-pace", daemon=True).start()

    def release_soon(self, link: "Link") -> None:
        self._holding.add(link)
        if not self._due.is_set():
            self._due.set()

    def _release(self) -> None:
        while self._due.wait():
            time.sleep(self.seconds)
            self._due.clear()
            for _ in range(len(self._holding)):
                self._holding.pop().flush()


class Link:
    def __init__(self, pipe: Pipe, pace: Pace, visit: int) -> None:
        self._pipe = pipe
        self._pace = pace
        self._visit = visit
        self._lock = threading.RLock()
        self._waiting: list[Fields] = []
        #: By model call, the token among those that are waiting.
        self._tokens: dict[str, Fields] = {}

    def fact(self, fact: Fields, *, paced: bool = False) -> None:
        with self._lock:
            # Text that comes later must not join a token that came before this fact.
            self._tokens.pop(fact.get("id", ""), None)
            self._waiting.append(fact)
            if (paced or fact["t"] in FOLLOWED) and self._pace.seconds:
                self._pace.release_soon(self)
            else:
                self.flush()

    def queue(self, fact: Fields) -> None:
        """Sends a fact with the next frame of the visit."""
        with self._lock:
            self._waiting.append(fact)

    def token(self, call: str, text: str, *, first: bool) -> None:
        with self._lock:
            if held := self._tokens.get(call):
                held["text"] += text
                if len(held["text"]) >= HELD_CHARS:
                    self.flush()
                return
            token = self._tokens[call] = {"t": "token", "id": call, "text": text}
            self._waiting.append(token)
            if first or not self._pace.seconds:
                self.flush()
            else:
                self._pace.release_soon(self)

    def ask(self, name: str, sent: object) -> Reply:
        return self._pipe.request(name, sent, self._visit, self.flush)

    def flush(self, *frames: Fields) -> None:
        """Sends what is waiting, and then these frames."""
        with self._lock:
            if self._waiting:
                frames = ({"visit": self._visit, "facts": self._waiting}, *frames)
                self._waiting, self._tokens = [], {}
            if frames:
                self._pipe.send(*frames)
