"""Puts what the project logs with `logging` into the gateway's log, with the ids of its run."""

import logging

from langchain_core.runnables.config import var_child_runnable_config

from .link import current_caller
from .pipe import Pipe, given, plain_error

LEVELS = {"fatal": logging.CRITICAL, "error": logging.ERROR, "warn": logging.WARNING, "info": logging.INFO, "debug": 0}


class PipeHandler(logging.Handler):
    def __init__(self, pipe: Pipe) -> None:
        super().__init__()
        self._pipe = pipe

    def emit(self, record: logging.LogRecord) -> None:
        # LangGraph warns of each class that a checkpoint names, in case others can write to its store. Only this engine
        # writes what it loads.
        if str(record.msg).startswith("Deserializing unregistered type"):
            return
        try:
            caller, error = current_caller.get(), record.exc_info and record.exc_info[1]
            node = (var_child_runnable_config.get() or {}).get("metadata", {}).get("langgraph_node")
            fields = given(**(caller.log_fields if caller else {}), node=node, logger=record.name)
            level = next(name for name, least in LEVELS.items() if record.levelno >= least)
            self._pipe.send(
                given(
                    log=level, message=record.getMessage(), fields=fields, error=plain_error(error) if error else None
                )
            )
        except Exception:
            self.handleError(record)


def log_to(pipe: Pipe, level: str) -> None:
    # At their lowest level, the clients of providers log whole requests. A project can still lower its own loggers.
    least = max(LEVELS.get(level, logging.INFO), logging.INFO)
    logging.basicConfig(level=least, handlers=[PipeHandler(pipe)], force=True)
    logging.getLogger("httpx").setLevel(max(least, logging.WARNING))
    logging.captureWarnings(True)
