import type { Shape } from "../../engines/shape.ts";
import type { Graph } from "./graph.ts";

// A steer joins a run in the middle of its loop, so it passes nothing that comes before that loop. Such a node may be
// what checks a user's message, so a graph that has one takes steers only if its rule says so.

/** The middleware of `langchain` and `deepagents` that has a hook before the agent, and checks no input there. */
const CHECKS_NO_INPUT = new Set(
  "Filesystem PatchToolCalls Memory AgentMemory Skills AsyncSubAgent ForkTaskTool ModelRouter ShellTool"
    .split(" ")
    .map((name) => `${name}Middleware.before_agent`.toLowerCase()),
);

/** The first of the hooks that an agent runs before each call of its model. */
export function firstHook({ rootNodes }: Shape): string | undefined {
  return rootNodes.find((node) => node.endsWith(".before_model") || node === "pre_model_hook");
}

/** Whether the graph takes a steer where `node` is the next to run. */
export function takesSteersBefore({ rules, shape }: Graph, node: string): boolean {
  if (rules.steering === false) return false;
  if (rules.steering !== undefined) return true;
  if (shape.modelNode === undefined) return shape.entry?.length === 1 && shape.entry[0] === node;
  return shape.rootNodes.every((each) => !each.endsWith(".before_agent") || CHECKS_NO_INPUT.has(each.toLowerCase()));
}

/** Whether a run of the graph may take a steer at all, as far as that can be told without running it. */
export function isSteerable(graph: Graph): boolean {
  const { functional, assumed, entry = [], state } = graph.shape;
  if (assumed) return graph.rules.steering !== false;
  return !functional && state.includes("messages") && takesSteersBefore(graph, entry[0] ?? "");
}
