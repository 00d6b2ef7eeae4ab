import { AIMessage, type BaseMessage } from "@langchain/core/messages";
import { isFields } from "../../protocol/parse.ts";
import type { Fields } from "../../protocol/view.ts";
import { answerOf, isThought } from "../events/content.ts";
import type { Journal, Refusal } from "./journal.ts";

// What a model call can leave in a history, or find in it, that would make a provider refuse every later turn.

const REFUSING_STATUSES: unknown[] = [400, 413, 415, 422];
const NAMES_A_FILE =
  /(?<![a-z])(image|(?<!_)file|input_file|audio|video|document(?!ation)|pdf|text-plain|mime|media.type|download)/i;
/** Anthropic and Gemini answer 400 to a fault of the account too, and all do to one in a tool's schema. */
const NAMES_ANOTHER_CAUSE = /api.key|credential|credit balance|usage limits|schema for function|function_declarations/i;
/** OpenRouter's 404 for a model that takes no pictures, and Gemini's 403 for an upload that has expired. */
const NAMES_AN_UNFIT_FILE = /support \w+ input|access the file/i;
/** Ollama's client takes a tool's result only as a string. */
const NAMES_A_RESULT = /non string tool message/i;
const WEB_PAGE = /<html/i;

/** A call that succeeds after one that was refused is its retry or its fallback. */
export function noteAnswer(journal: Journal, task: string, message: AIMessage): void {
  if (journal.refusals.has(task)) journal.add({ t: "refused", task });
  if (!journal.flawed && (malformedCalls(message).length > 0 || saysNothing(message))) journal.add({ t: "flawed" });
}

export function noteError(journal: Journal, task: string, prompt: BaseMessage[], error: unknown): void {
  const refusal = refusalOf(error);
  if (!refusal) return;
  journal.add(refusal === "result" || prompt.some(mayHoldFile) ? { t: "refused", task, refusal } : { t: "flawed" });
}

/** A graph may have turned a file into any block of its provider's. */
function mayHoldFile({ type, content }: BaseMessage): boolean {
  return type !== "ai" && Array.isArray(content) && content.some((block: Fields | null) => block?.type !== "text");
}

/**
 * A refusal takes files out of the history for good, so an error that merely has such a word in it must not count.
 * Clients throw errors with no status for blocks that they cannot convert, and Ollama answers a bad picture with 500.
 */
function refusalOf(error: unknown): Refusal | undefined {
  const causes: Fields[] = [];
  for (; isFields(error) && causes.length < 5; error = error.cause) causes.push(error);
  const status = causes.map((each) => each.status ?? each.statusCode ?? each.status_code).find(Number.isInteger);
  // A signed link to a file has words such as "Credential" in it.
  const words = causes.map(({ message }) => String(message).replaceAll(/https?:\S+/g, "")).join("\n");
  if (status === 403 || status === 404) return NAMES_AN_UNFIT_FILE.test(words) ? "file" : undefined;
  if (NAMES_A_RESULT.test(words)) return "result";
  if (NAMES_ANOTHER_CAUSE.test(words)) return undefined;
  const namesFile = NAMES_A_FILE.test(words) && !WEB_PAGE.test(words);
  if (REFUSING_STATUSES.includes(status)) return namesFile ? "file" : "request";
  return namesFile && (status === undefined || status === 500) ? "file" : undefined;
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
