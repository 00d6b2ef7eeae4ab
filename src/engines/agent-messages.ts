import type { PlainMessage } from "./messages.ts";
import { isFields } from "../protocol/parse.ts";

// What `createAgent` and its middleware write into messages, and how it is recognised. It is the same in
// every language.

/** Whether a tool's result is an error. Older releases give no status to the one for arguments that do not fit. */
export function isErrorResult({ status, content }: Pick<PlainMessage, "status" | "content">): boolean {
  if (status) return status === "error";
  return typeof content === "string" && /^(\w*Error: )?Error invoking tool '/.test(content);
}

/** If `humanInTheLoopMiddleware` made this result because a person rejected the call: what they gave as a reason. */
export function rejectionIn(message: PlainMessage): { reason?: string } | undefined {
  const { lc_source, lc_data } = message.additional_kwargs ?? {};
  if (lc_source !== "hitl_interrupt_decision" || !isFields(lc_data) || lc_data.decision !== "reject") return undefined;
  return rejectionOf(typeof message.content === "string" ? message.content : "");
}

/** Whether context editing has replaced the result with a placeholder, to save room in the model's prompt. */
export function isClearedResult({ response_metadata }: PlainMessage): boolean {
  return isFields(response_metadata?.context_editing) && response_metadata.context_editing.cleared === true;
}

/** Whether it is the answer with which `modelRetryMiddleware` gives up, unless its author has worded one. */
export function tellsModelError({ type, content }: PlainMessage): boolean {
  return type === "ai" && typeof content === "string" && /^Model call failed after \d+ attempts? with /.test(content);
}

/** The middleware has words of its own for a person who gave no reason. In Python it puts those before a reason too. */
export function rejectionOf(text: string): { reason?: string } {
  const opening = /^User rejected the tool call for `[^`]*`( with reason: )?/.exec(text);
  if (!opening) return { reason: text };
  return opening[1] ? { reason: text.slice(opening[0].length) } : {};
}
