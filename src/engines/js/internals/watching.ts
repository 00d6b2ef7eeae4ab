import { createRequire } from "node:module";
import type { BaseMessage } from "@langchain/core/messages";
import type { CallbackManager } from "@langchain/core/callbacks/manager";
import { CompiledStateGraph, pushMessage } from "@langchain/langgraph";
import { v7 as uuid } from "uuid";
import type { Fields } from "../../../protocol/view.ts";

// Three things that LangGraph does not tell a callback handler: which graph object a run belongs to, that a conditional
// edge has begun, and that a message was pushed. The wrappers here do nothing in a run that has no watcher.

/** A graph, as far as its watcher looks into it. */
export interface WatchedGraph {
  config?: { context?: unknown };
  builder?: {
    nodes: Record<string, { runnable?: Fields }>;
    branches?: Record<string, Record<string, object>>;
  };
}

/** The callback handler that hears one of the gateway's runs. */
export interface Watcher {
  /** The next chain to start with this id is this graph. */
  graphStarts(runId: string, graph: WatchedGraph, context: unknown): void;
  /** The node's function has returned, and whatever starts in its chain from now on belongs to a conditional edge. */
  edgeStarts(runId: string): void;
  pushed(message: BaseMessage, metadata: Fields): void;
}

type Config = { callbacks?: CallbackManager | object[]; runId?: string; context?: unknown } | undefined;
type Method<This> = (this: This, input: unknown, config: Config, ...rest: unknown[]) => unknown;

/** `pushMessage` finds a handler by its name. Newer releases drop all but one handler of the older name, so it is avoided. */
export const WATCHER_NAME = String(pushMessage).includes("StreamProtocolMessagesHandler")
  ? "StreamProtocolMessagesHandler"
  : "StreamMessagesHandler";

const require = createRequire(import.meta.url);
const watchers = new WeakSet<object>();
const wrapped = new WeakSet<object>();
let commonJsPath: string | undefined;

/** Makes a handler of the name `WATCHER_NAME` a watcher of the runs that it is given to. */
export function watch(handler: Watcher): void {
  watchers.add(handler);
  const pushed = ([, metadata]: [unknown, Fields], message: BaseMessage) => handler.pushed(message, metadata);
  Object.assign(handler, { _emit: pushed, emitFinalMessage: pushed });
  wrapGraphs(CompiledStateGraph);
  const twin = require.cache[(commonJsPath ??= require.resolve("@langchain/langgraph"))];
  if (twin?.loaded) wrapGraphs((twin.exports as { CompiledStateGraph: typeof CompiledStateGraph }).CompiledStateGraph);
}

/** The watcher of the run that this config belongs to. */
export function watcherIn(config: Config): Watcher | undefined {
  const handlers = Array.isArray(config?.callbacks) ? config.callbacks : config?.callbacks?.handlers;
  return handlers?.find((handler) => watchers.has(handler)) as Watcher | undefined;
}

function wrapGraphs({ prototype }: { prototype: object }): void {
  if (wrapped.has(prototype)) return;
  wrapped.add(prototype);
  const graphs = prototype as { _streamIterator: Method<WatchedGraph> };
  const { _streamIterator: iterate } = graphs;
  graphs._streamIterator = function (input, config) {
    const watcher = watcherIn(config);
    if (!watcher) return iterate.call(this, input, config);
    const runId = config?.runId ?? uuid();
    watcher.graphStarts(runId, this, config?.context ?? this.config?.context);
    // The class of conditional edges is not exported, so it is reached through an edge.
    const [edge] = Object.values(Object.values(this.builder?.branches ?? {})[0] ?? {});
    if (edge) wrapEdges(Object.getPrototypeOf(edge) as object);
    return iterate.call(this, input, { ...config, runId });
  };
}

function wrapEdges(prototype: object): void {
  if (wrapped.has(prototype)) return;
  wrapped.add(prototype);
  const edges = prototype as { _route: Method<object> };
  const { _route: route } = edges;
  edges._route = function (input, config, ...rest) {
    const runId = Array.isArray(config?.callbacks) ? undefined : config?.callbacks?.getParentRunId();
    if (runId) watcherIn(config)?.edgeStarts(runId);
    return route.call(this, input, config, ...rest);
  };
}
