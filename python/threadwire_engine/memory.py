"""The gateway's long-term memory, in the form that graphs know."""

import base64
import datetime
import json
from collections.abc import Iterable
from typing import Any, ClassVar

from langchain_core.embeddings import Embeddings
from langgraph.store.base import BaseStore, GetOp, Item, Op, PutOp, Result, SearchItem, SearchOp
from langgraph.store.memory import InMemoryStore

from .link import Caller, current_caller
from .pipe import Fields, Pipe, Reply, given
from .plain import plain, simpler

#: Bytes are kept as an object with this one key, as they are for JavaScript graphs.
BYTES = "\0bytes"


class Memory(BaseStore):
    supports_ttl = True

    def __init__(self, pipe: Pipe, caller: Caller | None = None, index: Fields | None = None) -> None:
        """`caller` counts where the context names none, as in a thread that the graph has started by itself."""
        self._pipe = pipe
        self._caller = caller
        self._index = index

    def batch(self, ops: Iterable[Op]) -> list[Result]:
        ops = list(ops)
        return list(map(result_of, ops, self._ask(ops).result()))

    async def abatch(self, ops: Iterable[Op]) -> list[Result]:
        ops = list(ops)
        return list(map(result_of, ops, await self._ask(ops)))

    def _ask(self, ops: list[Op]) -> Reply:
        caller = current_caller.get() or self._caller
        if not caller:
            # An item with no owner would be there for every user to read.
            raise RuntimeError(
                "The store was used in a thread that belongs to no run, so it cannot tell whose memory is meant. "
                "Use `runtime.store` there, or start the thread with `asyncio.to_thread`."
            )
        sent = given(operations=[plain(operation_of(op)) for op in ops], owner=caller.owner, index=self._index)
        return self._pipe.request("memory", sent)


class Adopted(InMemoryStore):
    """What an empty `InMemoryStore` becomes. The object itself is changed, because the graph's tools may hold it."""

    __slots__ = ()
    supports_ttl = True
    pipe: ClassVar[Pipe]

    def batch(self, ops: Iterable[Op]) -> list[Result]:
        return Memory(self.pipe, None, self.index()).batch(ops)

    async def abatch(self, ops: Iterable[Op]) -> list[Result]:
        return await Memory(self.pipe, None, self.index()).abatch(ops)

    def index(self) -> Fields | None:
        config: Any = self.index_config
        return given(name=config["graph"], fields=config.get("fields")) if config else None


def adopt(store: BaseStore, graph: str, pipe: Pipe) -> Embeddings | None:
    """Makes an `InMemoryStore` that is empty pass its work on to the gateway, and gives its embedder."""
    if type(store) is InMemoryStore and not any(store._data.values()):
        store.__class__, Adopted.pipe = Adopted, pipe
        if config := store.index_config:
            config["graph"] = graph  # type: ignore[typeddict-unknown-key]
    return store.embeddings if isinstance(store, Adopted) else None


def operation_of(op: Op) -> Fields:
    if isinstance(op, GetOp):
        return {"namespace": op.namespace, "key": op.key, "refreshTtl": None if op.refresh_ttl else False}
    if isinstance(op, PutOp):
        return {
            "namespace": op.namespace,
            "key": op.key,
            "value": stored(op.value),
            **given(index=op.index, ttl=op.ttl),
        }
    window = {"limit": op.limit, "offset": op.offset}
    if isinstance(op, SearchOp):
        refresh = None if op.refresh_ttl else False
        return given(
            namespacePrefix=op.namespace_prefix, filter=op.filter, query=op.query, refreshTtl=refresh, **window
        )
    conditions = [{"matchType": each.match_type, "path": each.path} for each in op.match_conditions or ()]
    return given(matchConditions=conditions, maxDepth=op.max_depth, **window)


def stored(value: object) -> object:
    """Raises for a value that has no form in JSON, which `plain` would replace with a name."""

    def spell(item: object) -> object:
        return {BYTES: base64.b64encode(item).decode()} if isinstance(item, bytes) else simpler(item, strict=True)

    try:
        return json.loads(json.dumps(value, default=spell))
    except (TypeError, ValueError) as error:
        raise TypeError(f"Long-term memory holds JSON, and cannot hold this value: {error}") from error


def revived(value: Any) -> Any:
    if isinstance(value, dict):
        is_bytes = isinstance(value.get(BYTES), str)
        return base64.b64decode(value[BYTES]) if is_bytes else {name: revived(item) for name, item in value.items()}
    return [revived(item) for item in value] if isinstance(value, list) else value


def result_of(op: Op, result: Any) -> Result:
    if isinstance(op, SearchOp):
        return [SearchItem(**item_fields(item), score=item.get("score")) for item in result]
    if isinstance(result, list):
        return [tuple(namespace) for namespace in result]
    return Item(**item_fields(result)) if result else None


def item_fields(item: Fields) -> Fields:
    times = {f"{name}_at": datetime.datetime.fromisoformat(item[f"{name}At"]) for name in ("created", "updated")}
    return {"namespace": tuple(item["namespace"]), "key": item["key"], "value": revived(item["value"]), **times}
