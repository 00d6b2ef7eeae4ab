import { START } from "@langchain/langgraph";
import type { Fields } from "../../../protocol/view.ts";

// How LangGraph tells callbacks and savers which task they hear of.

/** What `handleChainStart` is called with. LangChain declares another order of these parameters. */
export type ChainStart = [
  chain: unknown,
  input: unknown,
  runId: string,
  parentId?: string,
  tags?: string[],
  metadata?: Fields,
  runType?: string,
  name?: string,
];

export interface TaskStart {
  id: string;
  node: string;
  /** The task's own namespace. */
  taskNs: string;
  /** A `task()` of the functional API. */
  call: boolean;
  /** The name that `createAgent` was given. */
  agent?: string | undefined;
}

/** The namespace of the task that one of LangChain's runs lies in, from that run's metadata. */
export function taskNamespaceIn(metadata: Fields | undefined): string | undefined {
  const taskNs = metadata?.langgraph_checkpoint_ns;
  return typeof taskNs === "string" ? taskNs : undefined;
}

/** Whether a chain has the tag that LangGraph gives each task of a step. */
export function isTaggedAsStep(tags: string[] | undefined): boolean {
  return tags?.some((tag) => tag.startsWith("graph:step:")) ?? false;
}

/** The task that a chain with these tags and metadata runs as. Taking in the input does not count as one. */
export function taskStartIn(tags: string[] | undefined, metadata: Fields | undefined): TaskStart | undefined {
  const taskNs = taskNamespaceIn(metadata);
  const { langgraph_node: node, langgraph_path: path, lc_agent_name: name } = metadata ?? {};
  if (taskNs === undefined || node === START || !isTaggedAsStep(tags)) return undefined;
  const id = taskNs.slice(taskNs.lastIndexOf(":") + 1);
  const agent = typeof name === "string" ? name : undefined;
  return { id, node: node as string, taskNs, call: Array.isArray(path) && path.at(-1) === true, agent };
}

/** The name that a graph's author gave it, from the name of its chain. */
export function graphNameIn(chainName: string | undefined): string | undefined {
  return chainName === "LangGraph" ? undefined : chainName;
}

/** Whether LangGraph added the node to run another node's `errorHandler`. */
export function isErrorHandler(node: string): boolean {
  return /^__(default_)?error_handler__/.test(node);
}

/**
 * The node that an edge led to, from the path that a saver is given with a task's writes. A `Send`'s path names no
 * node, and the oldest supported releases of LangGraph give no path.
 */
export function nodeInPath(path: string): string | undefined {
  return /^~__pregel_pull, (.+)$/.exec(path)?.[1];
}

/** LangChain hands callbacks a returned list inside an object. This is that list, if `output` may be such an object. */
export function wrappedList(output: unknown): unknown[] | undefined {
  const list = (output as Fields | null | undefined)?.output;
  return Array.isArray(list) ? list : undefined;
}
