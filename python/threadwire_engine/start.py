"""The start and the end of the process. It imports no LangGraph, so that it can say when that is missing."""

import contextlib
import ctypes
import re
import signal
import sys
import threading
from importlib import metadata

from .pipe import Pipe

PR_SET_PDEATHSIG = 1
WAY_OUT = "Install the project's packages, as with `uv sync`, or name the interpreter that has them with --python."


def start() -> None:
    # Unlike SIG_IGN, a handler is not passed on to the programs that a tool starts.
    for name in ("SIGINT", "SIGTERM", "SIGHUP"):
        if hasattr(signal, name):
            signal.signal(getattr(signal, name), lambda *_: None)
    if sys.platform == "linux":
        # A C extension that never lets another thread run would keep the process from seeing that its pipe has closed.
        with contextlib.suppress(OSError, AttributeError):
            ctypes.CDLL(None).prctl(PR_SET_PDEATHSIG, signal.SIGKILL)

    pipe = Pipe()
    load = pipe.first_frame()
    problem = problem_with_environment()
    if problem:
        pipe.send({"reply": load["id"], "error": {"message": problem}})
        return

    from .logs import log_to

    # LangGraph itself warns as it is imported.
    log_to(pipe, load["sent"]["logLevel"])
    from .server import Server

    server = Server(pipe)
    threading.Thread(target=server.listen, name="threadwire-pipe", daemon=True).start()
    server.serve(load)


def problem_with_environment() -> str | None:
    try:
        version = metadata.version("langgraph")
    except metadata.PackageNotFoundError:
        return f"LangGraph is not installed for {sys.executable}. {WAY_OUT}"
    if re.match(r"0\.", version):
        return f"{sys.executable} has LangGraph {version}, and Threadwire needs 1.0 or later. Upgrade `langgraph`."
    return None
