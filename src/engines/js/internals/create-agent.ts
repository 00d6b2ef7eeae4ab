import type { Guard, HookRole } from "../../facts.ts";
import { isFields } from "../../../protocol/parse.ts";
import type { Fields } from "../../../protocol/view.ts";
import type { WatchedGraph } from "./watching.ts";

// How the graph that `createAgent` builds is laid out.

/** The node that calls the model. */
export const AGENT_MODEL = "model_request";

/** The node that runs the tools. */
export const AGENT_TOOLS = "tools";

/** The state field with which middleware chooses the next node. */
export const AGENT_JUMP = "jumpTo";

/** The state field to which the model's node writes the agent's structured output. */
export const AGENT_OUTPUT = "structuredResponse";

/** The middleware that `langchain` ships to redact or moderate. Each has a hook before and after the model. */
const GUARD = /^(PIIMiddleware\[.*\]|OpenAIModerationMiddleware)\.(before|after)_model$/;

export interface GuardHook extends Guard {
  run: (state: object, runtime: object) => unknown;
}

export function isAgent({ builder }: WatchedGraph): boolean {
  return builder !== undefined && AGENT_MODEL in builder.nodes;
}

/** When the node runs, if it runs one of a middleware's hooks. */
export function hookAt(node: string): HookRole | undefined {
  return /\.((?:before|after)_(?:agent|model))$/.exec(node)?.[1] as HookRole | undefined;
}

/** The hooks of an agent that may guard its answers or its tools' results, depending on their options. */
export function guardHooksIn({ builder }: WatchedGraph): GuardHook[] {
  return Object.entries(builder?.nodes ?? {}).flatMap(([node, { runnable }]) => {
    if (!GUARD.test(node)) return [];
    const run = (state: object, runtime: object) => (runnable as { runHook: GuardHook["run"] }).runHook(state, runtime);
    return { node, checks: hookAt(node) === "after_model" ? "answers" : "results", run };
  });
}

/** Both hooks of the guard that this node belongs to, unless they are among those that are known already. */
export function guardsAround(node: string, known: Guard[]): Guard[] {
  const middleware = GUARD.exec(node)?.[1];
  if (!middleware || known.some((guard) => guard.node === node)) return [];
  return [
    { node: `${middleware}.after_model`, checks: "answers" },
    { node: `${middleware}.before_model`, checks: "results" },
  ];
}

export function hasTools({ builder }: WatchedGraph): boolean {
  return builder?.nodes[AGENT_TOOLS] !== undefined;
}

/** Whether any of an agent's middleware has `wrapToolCall`. */
export function wrapsToolCalls({ builder }: WatchedGraph): boolean {
  return builder?.nodes[AGENT_TOOLS]?.runnable?.wrapToolCall !== undefined;
}

/** Whether a model was handed the node's own config, as the agent hands it, from the extra parameters of the call's start. */
export function hasNodeConfig(extra: Fields | undefined): boolean {
  return isFields(extra?.options) && "writer" in extra.options;
}

/** Whether the node is a hook that `createAgent` or `createReactAgent` runs before each call of its model. */
export function runsBeforeModel(node: string): boolean {
  return node.endsWith(".before_model") || node === "pre_model_hook";
}

/** The tool call in a task's input, if the task is of the node in which `createAgent` runs one tool. */
export function agentToolCall(input: unknown): Fields | undefined {
  return isFields(input) && isFields(input.lg_tool_call) ? input.lg_tool_call : undefined;
}
