import type { RunnableConfig } from "@langchain/core/runnables";
import type { BaseCheckpointSaver, LangGraphRunnableConfig } from "@langchain/langgraph";
import { isDeepStrictEqual } from "node:util";
import type { Fields } from "../../protocol/view.ts";
import type { Compiled } from "./shape.ts";

// The keys of a run's config that LangGraph does not document.

/** The config that makes a graph, and each of its subgraphs, use this saver in place of its own. */
export function lending(threadId: string, saver: BaseCheckpointSaver): RunnableConfig {
  return { configurable: { thread_id: threadId, __pregel_checkpointer: saver } };
}

/**
 * A graph's state at the saver's head. Older releases of LangGraph rebuild a delta channel only from the graph's own
 * saver, and would give it as empty, so the state is read from a copy of the graph that owns this saver.
 */
export async function readState(graph: Compiled, threadId: string, saver: BaseCheckpointSaver): Promise<unknown> {
  return (await Object.assign(graph.withConfig({}), { checkpointer: saver }).getState(lending(threadId, saver))).values;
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

/** Whether LangGraph or its server gives this key of `configurable` a meaning, so that no client may set it. */
export function isPrivateKey(key: string): boolean {
  return /^(__|checkpoint_(id|ns|map)$|thread_ts$|langgraph_|writer$)/.test(key);
}

/** The same for `metadata`, from which callbacks learn what task, model and agent they are hearing. */
export function isPrivateMetadata(key: string): boolean {
  return isPrivateKey(key) || /^(ls|lc)_/.test(key);
}

/** Who asked for a run, under the keys of `configurable` that LangGraph's own server uses. */
export function userKeys(user: Fields): Fields {
  return {
    langgraph_auth_user: user,
    langgraph_auth_user_id: user.identity,
    langgraph_auth_permissions: user.permissions,
  };
}

/** The user whom LangGraph's own server noted in a checkpoint's metadata, which it takes from those keys. */
export function userIdIn(metadata: Fields | null | undefined): unknown {
  return metadata?.langgraph_auth_user_id;
}

/**
 * A graph that goes on without input tells its subgraphs to do the same. A subgraph whose checkpoint was made in an
 * earlier step of its parents has nothing to go on with, and would return at once without reading its input. This
 * takes the instruction out of the config with which the subgraph asks for that checkpoint.
 */
export function restartIfStale({ configurable = {} }: RunnableConfig, parents: Record<string, string>): void {
  if (!isDeepStrictEqual(parents, configurable.checkpoint_map)) delete configurable.__pregel_resuming;
}
