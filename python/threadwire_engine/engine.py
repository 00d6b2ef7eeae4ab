"""The project's graphs, its `Auth`, its app and its embedder, and the requests that belong to no visit."""

import asyncio
import contextlib
import inspect
from importlib import metadata
from typing import Any

from langchain_core.embeddings import Embeddings
from langgraph.store.base.embed import ensure_embeddings

from .app import App
from .auth import Handlers
from .graphs import NotAGraph, Source
from .pipe import Fields, Pipe, given, plain_error
from .plain import plain
from .project import LoadError, Project, fingerprint_of
from .shape import argument_problems, context_problems, input_problems, schemas_of

#: How long a factory may take to make its graph at the start. The gateway does without the shape of one that is slower.
DESCRIBE_SECONDS = 20


class Engine:
    def __init__(self, pipe: Pipe, told: Fields) -> None:
        """Imports the project. No event loop may be running, as a module may call `asyncio.run`."""
        project = self._project = Project(told["manifest"])
        try:
            self.graphs = {name: Source(name, project.load(place), pipe) for name, place in told["graphs"].items()}
            self.auth = Handlers(self._load(told["auth"], "an Auth object", "_handlers")) if "auth" in told else None
            self.app = (
                App(self._load(told["app"], "a Starlette or FastAPI app", "router"), pipe) if "app" in told else None
            )
            self._embeddings = self._embedder(told["embed"]) if "embed" in told else None
        except NotAGraph as error:
            raise LoadError(str(error)) from error
        except ValueError as error:
            raise LoadError(project.explain("Cannot compile a graph", error)) from error
        finally:
            files = project.files()
            pipe.send({"files": [str(file) for file in files]})
        self._fingerprint = fingerprint_of(files)

    async def start(self, stack: contextlib.AsyncExitStack) -> Fields:
        """Gives the result of the request "load". `stack` is closed when the process ends."""
        try:
            if self.app:
                await self.app.start(stack)
        except Exception as error:
            raise LoadError(self._project.explain("The lifespan of http.app failed", error)) from error
        described = await asyncio.gather(*map(self._describe, self.graphs.values()))
        return given(
            graphs=dict(zip(self.graphs, described, strict=True)),
            version=metadata.version("langgraph"),
            auth=self.auth and self.auth.described(),
        )

    async def answer(self, name: str, sent: Fields) -> object:
        if name == "embed":
            return await embed(self.graphs[sent["index"]].embeddings if "index" in sent else self._embeddings, sent)
        if self.auth and name in ("authenticate", "authorize"):
            return await getattr(self.auth, name)(sent)
        if self.app and name in ("http", "read"):
            return await (self.app.answer(sent) if name == "http" else self.app.read(sent["body"]))
        source = self.graphs[sent["graph"]]
        if name == "check":
            problems_of = input_problems if sent["what"] == "input" else context_problems
            return problems_of(source.latest, sent["value"]) if source.latest else []
        if name == "checkArguments":
            return argument_problems(source.latest, sent["tool"], sent["values"]) if source.latest else []
        async with source.described() as graph:
            if name == "schemas":
                return schemas_of(graph)
            if name == "drawing":
                return plain((await graph.aget_graph(xray=sent["xray"])).to_json())
            subgraphs: Any = graph.get_subgraphs(namespace=sent.get("namespace"), recurse=sent["recurse"])
            return {place: schemas_of(each) for place, each in subgraphs if hasattr(each, "channels")}

    async def _describe(self, source: Source) -> Fields:
        try:
            async with asyncio.timeout(DESCRIBE_SECONDS), source.described() as graph:
                return {"shape": source.shape(graph), "fingerprint": self._fingerprint}
        except NotAGraph as error:
            raise LoadError(str(error)) from error
        except Exception as error:
            # LangGraph's own server calls a factory only for a request, so it may count on a user or a context.
            return {"error": plain_error(error), "fingerprint": self._fingerprint}

    def _load(self, reference: str, kind: str, attribute: str) -> Any:
        value = self._project.load(reference)
        if not hasattr(value, attribute):
            raise LoadError(f'"{reference}" in langgraph.json is not {kind}.')
        return value

    def _embedder(self, embed: str) -> Embeddings:
        is_file = ".py:" in embed
        value = self._project.load(embed) if is_file else embed
        try:
            return ensure_embeddings(value)
        except Exception as error:
            raise LoadError(
                f'In langgraph.json, "store.index.embed" is "{embed}", which cannot be made: {error}'
            ) from error


async def embed(embeddings: Any, sent: Fields) -> list[list[float]]:
    """A provider's async client belongs to one event loop, and this may run on either, so its blocking one is used."""
    texts = sent["texts"]
    if inspect.iscoroutinefunction(getattr(embeddings, "afunc", None)):
        vectors = await embeddings.aembed_documents(texts)
    elif sent["query"]:
        vectors = [await asyncio.to_thread(embeddings.embed_query, text) for text in texts]
    else:
        vectors = await asyncio.to_thread(embeddings.embed_documents, texts)
    return [[float(number) for number in vector] for vector in vectors]
