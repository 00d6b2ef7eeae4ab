import type { PlainCall, PlainMessage } from "../../engines/messages.ts";
import { isFields } from "../../protocol/parse.ts";
import { isThought } from "./blocks.ts";

// What a model call can leave in a history, or find in it, that would make a provider refuse every later turn.

/** A provider would not take a request. With "file" it said that a file was why, and with "result" a tool's result in blocks. */
export type Refusal = "request" | "file" | "result";

/** The part of a run's journal that remembers flaws until the turn is closed. */
export interface FlawNotes {
  readonly flawed: boolean;
  /** By task: why the provider refused the task's last model call. */
  readonly refusals: ReadonlyMap<string, Refusal>;
  add(note: { t: "flawed" } | { t: "refused"; task: string; refusal?: Refusal }): void;
}

/** What an engine reports of a model call that failed. */
export interface ModelFailure {
  /** The error and then its causes, each with its HTTP status if it has one. */
  causes: { message: string; status?: number | undefined }[];
  /** Whether a message of the prompt, other than a model's own, held a block that is not text. */
  hadBlocks: boolean;
}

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
export function noteAnswer(journal: FlawNotes, task: string, message: PlainMessage): void {
  if (journal.refusals.has(task)) journal.add({ t: "refused", task });
  if (!journal.flawed && (malformedCalls(message).length > 0 || saysNothing(message))) journal.add({ t: "flawed" });
}

export function noteError(journal: FlawNotes, task: string, { causes, hadBlocks }: ModelFailure): void {
  const refusal = refusalOf(causes);
  if (!refusal) return;
  journal.add(refusal === "result" || hadBlocks ? { t: "refused", task, refusal } : { t: "flawed" });
}

/**
 * A refusal takes files out of the history for good, so an error that merely has such a word in it must not count.
 * Clients throw errors with no status for blocks that they cannot convert, and Ollama answers a bad picture with 500.
 */
function refusalOf(causes: ModelFailure["causes"]): Refusal | undefined {
  const status = causes.map((each) => each.status).find(Number.isInteger);
  // A signed link to a file has words such as "Credential" in it.
  const words = causes.map(({ message }) => message.replaceAll(/https?:\S+/g, "")).join("\n");
  if (status === 403 || status === 404) return NAMES_AN_UNFIT_FILE.test(words) ? "file" : undefined;
  if (NAMES_A_RESULT.test(words)) return "result";
  if (NAMES_ANOTHER_CAUSE.test(words)) return undefined;
  const namesFile = NAMES_A_FILE.test(words) && !WEB_PAGE.test(words);
  if (REFUSING_STATUSES.includes(status)) return namesFile ? "file" : "request";
  return namesFile && (status === undefined || status === 500) ? "file" : undefined;
}

/** The calls whose arguments were not JSON. No tool answers them, yet clients send them back to the provider. */
export function malformedCalls(message: PlainMessage): PlainCall[] {
  return (message.invalid_tool_calls ?? []).filter(({ name }) => name);
}

/** Whether a model's message has nothing but thoughts and white space, which most providers refuse to be sent. */
export function saysNothing(message: PlainMessage): boolean {
  if (message.type !== "ai" || message.tool_calls?.length || malformedCalls(message).length > 0) return false;
  const { audio, function_call, tool_outputs, refusal } = message.additional_kwargs ?? {};
  if (audio || function_call || tool_outputs || hasWords(refusal)) return false;
  const parts: unknown[] = Array.isArray(message.content) ? message.content : [message.content];
  return parts.every((part) => {
    if (!isFields(part)) return !hasWords(part);
    return isThought(part) || part.type === "redacted_thinking" || (part.type === "text" && !hasWords(part.text));
  });
}

function hasWords(text: unknown): boolean {
  return typeof text === "string" && /\S/.test(text);
}
