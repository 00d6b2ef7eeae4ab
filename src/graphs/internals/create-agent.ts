import type { ToolMessage } from "@langchain/core/messages";
import { isFields } from "../../protocol/parse.ts";
import type { Fields } from "../../protocol/view.ts";

// How the graph that `createAgent` builds is laid out.

/** The node that calls the model. */
export const AGENT_MODEL = "model_request";

/** The state field with which middleware chooses the next node. */
export const AGENT_JUMP = "jumpTo";

/** The state field to which the model's node writes the agent's structured output. */
export const AGENT_OUTPUT = "structuredResponse";

/** Whether the node runs one of a middleware's hooks. */
export function isMiddlewareHook(node: string): boolean {
  return /\.(before|after)_(agent|model)$/.test(node);
}

/** Whether a tool's result is an error. Older releases give no status to the one for arguments that do not fit. */
export function isErrorResult({ status, content }: ToolMessage): boolean {
  if (status !== undefined) return status === "error";
  return typeof content === "string" && /^(\w*Error: )?Error invoking tool '/.test(content);
}

/** If `humanInTheLoopMiddleware` made this result because a person rejected the call: what they gave as a reason. */
export function rejectionIn({ additional_kwargs, text }: ToolMessage): { reason?: string } | undefined {
  const { lc_source, lc_data } = additional_kwargs;
  if (lc_source !== "hitl_interrupt_decision" || !isFields(lc_data) || lc_data.decision !== "reject") return undefined;
  return text.startsWith("User rejected the tool call for `") ? {} : { reason: text };
}

/** Whether the node is a hook that `createAgent` or `createReactAgent` runs before each call of its model. */
export function runsBeforeModel(node: string): boolean {
  return node.endsWith(".before_model") || node === "pre_model_hook";
}

/** The call that a task is for, if its input is that of the node which runs a tool and the middleware around it. */
export function agentToolCall(input: unknown): Fields | undefined {
  return isFields(input) && isFields(input.lg_tool_call) ? input.lg_tool_call : undefined;
}
