import type { RunnableConfig } from "@langchain/core/runnables";
import type { BaseCheckpointSaver, LangGraphRunnableConfig } from "@langchain/langgraph";
import { isDeepStrictEqual } from "node:util";
import type { Compiled } from "./shape.ts";

// The keys of a run's config that LangGraph does not document.

/** The config that makes a graph, and each of its subgraphs, use this saver in place of its own. */
export function lending(threadId: string, saver: BaseCheckpointSaver): RunnableConfig {
  return { configurable: { thread_id: threadId, __pregel_checkpointer: saver } };
}

/**
 * A copy of the graph that owns the saver. Older releases of LangGraph rebuild a delta channel only from the graph's
 * own saver, and would give it as empty.
 */
export function withSaver(graph: Compiled, saver: BaseCheckpointSaver): Compiled {
  return Object.assign(graph.withConfig({}), { checkpointer: saver });
}

/** Makes a graph and its subgraphs wait for each step's checkpoint before they begin the next step. */
export function durable(config: LangGraphRunnableConfig): LangGraphRunnableConfig & { durability: "sync" } {
  return { ...config, durability: "sync", configurable: { ...config.configurable, __pregel_durability: "sync" } };
}

/** Sends a graph's custom writes to `writer`. Inside a tool, `getWriter()` finds it only in `configurable`. */
export function writingTo(writer: (data: unknown) => void, config: LangGraphRunnableConfig): LangGraphRunnableConfig {
  return { ...config, writer, configurable: { ...config.configurable, writer } };
}

/** Where LangGraph's server puts the logger that the SDK's `getLogger()` returns. */
export const SDK_LOGGER = Symbol.for("langgraph.api.sdk-logger");

/**
 * A graph that goes on without input tells its subgraphs to do the same. A subgraph whose checkpoint was made in an
 * earlier step of its parents has nothing to go on with, and would return at once without reading its input. This
 * takes the instruction out of the config with which the subgraph asks for that checkpoint.
 */
export function restartIfStale({ configurable = {} }: RunnableConfig, parents: Record<string, string>): void {
  if (!isDeepStrictEqual(parents, configurable.checkpoint_map)) delete configurable.__pregel_resuming;
}
