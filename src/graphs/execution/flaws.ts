import { AIMessage, type BaseMessage } from "@langchain/core/messages";
import { isFields } from "../../protocol/parse.ts";
import type { Fields } from "../../protocol/view.ts";
import { answerOf, isThought } from "../events/content.ts";
import type { Journal, Refusal } from "./journal.ts";

// What a model call can leave in a history, or find in it, that would make a provider refuse every later turn.

const REFUSING_STATUSES: unknown[] = [400, 413, 415, 422];
/** The key, the model's name or the rate is wrong, whatever the error's words. */
const OTHER_STATUSES: unknown[] = [401, 403, 404, 429];
const NAMES_A_FILE = /(?<![a-z])(image|file|audio|video|document|pdf|mime|media.type|download)/i;

/** A call that succeeds after one that was refused is its retry or its fallback. */
export function noteAnswer(journal: Journal, task: string, message: AIMessage): void {
  if (journal.refusals.has(task)) journal.add({ t: "refused", task });
  if (!journal.flawed && (malformedCalls(message).length > 0 || saysNothing(message))) journal.add({ t: "flawed" });
}

export function noteError(journal: Journal, task: string, error: unknown): void {
  const refusal = refusalOf(error);
  if (refusal) journal.add({ t: "refused", task, refusal });
}

/** Clients throw their own errors for blocks that they cannot convert, and Ollama answers a bad picture with 500. */
function refusalOf(error: unknown): Refusal | undefined {
  for (let depth = 0; isFields(error) && depth < 5; depth++, error = error.cause) {
    const status = error.status ?? error.statusCode ?? error.status_code;
    if (OTHER_STATUSES.includes(status)) return undefined;
    if (NAMES_A_FILE.test(String(error.message))) return "file";
    if (REFUSING_STATUSES.includes(status)) return "request";
  }
  return undefined;
}

/** The calls whose arguments were not JSON. No tool answers them, yet clients send them back to the provider. */
export function malformedCalls(message: AIMessage): NonNullable<AIMessage["invalid_tool_calls"]> {
  return (message.invalid_tool_calls ?? []).filter(({ name }) => name);
}

/** Whether a model's message has nothing but thoughts and white space, which most providers refuse to be sent. */
export function saysNothing(message: BaseMessage): boolean {
  if (!AIMessage.isInstance(message) || message.tool_calls?.length || malformedCalls(message).length > 0) return false;
  const { audio, function_call, tool_outputs } = message.additional_kwargs;
  const blocks = Array.isArray(message.content) ? (message.content as Fields[]) : [];
  const other = blocks.some(
    (block) => block.type !== "text" && block.type !== "redacted_thinking" && !isThought(block),
  );
  return !other && !audio && !function_call && !tool_outputs && !/\S/.test(answerOf(message));
}
