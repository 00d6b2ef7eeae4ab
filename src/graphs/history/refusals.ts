import type { PlainMessage } from "../../engines/messages.ts";
import { blocksOf, foreignTypesOf, hasFiles, isText } from "./blocks.ts";

// A provider that refuses a history seldom says which message was at fault. Mending a message takes its files and its
// foreign blocks out for good, so these rules look for the fewest messages that explain the refusal.

export const NO_ANSWER = "[The turn ended here, with no answer.]";

/** What an engine reports of a model call that failed. */
export interface ModelFailure {
  /** The error and then its causes, each with its HTTP status if it has one. */
  causes: { message: string; status?: number | undefined }[];
  /** Whether a message of the prompt, other than a model's own, held a block that is not text. */
  hadBlocks: boolean;
}

/** A provider, or its client, would not take a request because of what the request held. */
export interface Refusal {
  /** The start of the error's text, without its links. */
  words: string;
  /** If false, the request held no file of a user or a tool, so no such file is to blame. */
  hadBlocks: boolean;
}

const KEPT_CHARACTERS = 2000;
const REFUSING_STATUSES: unknown[] = [400, 413, 415, 422];
const NAMES_A_FILE =
  /(?<![a-z])(image|(?<!_)file|input_file|audio|video|document(?!ation)|pdf|text-plain|mime|media.type|download)/i;
/** The ways in which providers and their clients speak of a part of a message. Gemini may only say "invalid argument". */
const NAMES_A_PART =
  /content.(type|block|part)|unknown content|invalid \w+ content|message (content|types)|\b(messages|contents|input)(\.|\[)\d|\b(item|part)\b|tool (output|call)|signature|approval|invalid argument/i;
/** Anthropic and Gemini answer 400 to a fault of the account too, and all do to one in a tool's schema. */
const NAMES_ANOTHER_CAUSE = /api.key|credential|credit balance|usage limits|schema for function|function_declarations/i;
/** OpenRouter's 404 for a model that takes no pictures, and Gemini's 403 for an upload that has expired. */
const NAMES_AN_UNFIT_FILE = /support \w+ input|access the file/i;
/** Ollama's client takes a tool's result only as a string. */
const NAMES_A_RESULT = /non string tool message/i;
const WEB_PAGE = /<html/i;

/**
 * The refusal that a failure stands for, if any. An outage whose text merely has a word such as "image" must not count.
 * Clients throw errors with no status for blocks that they cannot convert, and Ollama answers a bad picture with 500.
 */
export function refusalOf({ causes, hadBlocks }: ModelFailure): Refusal | undefined {
  const status = causes.map((each) => each.status).find(Number.isInteger);
  // A signed link to a file has words such as "Credential" in it.
  const said = causes.map(({ message }) => message.replaceAll(/https?:\S+/g, "")).join("\n");
  const words = WEB_PAGE.test(said) ? "" : said.slice(0, KEPT_CHARACTERS);
  return refuses(status, words) ? { words, hadBlocks } : undefined;
}

function refuses(status: number | undefined, words: string): boolean {
  if (status === 403 || status === 404) return NAMES_AN_UNFIT_FILE.test(words);
  if (NAMES_ANOTHER_CAUSE.test(words)) return false;
  if (status === undefined) return [NAMES_A_FILE, NAMES_A_PART, NAMES_A_RESULT].some((names) => names.test(words));
  return REFUSING_STATUSES.includes(status) || (status === 500 && NAMES_A_FILE.test(words));
}

/** The messages of the history that are to blame for a run's refusals. */
export function refusedIn(history: PlainMessage[], refusals: Refusal[]): Set<PlainMessage> {
  if (refusals.length === 0) return new Set();
  const words = refusals.map((refusal) => refusal.words).join("\n");
  const results = history.filter(({ type, content }) => type === "tool" && Array.isArray(content));
  if (NAMES_A_RESULT.test(words)) return new Set(results);

  const hadBlocks = refusals.some((refusal) => refusal.hadBlocks);
  const sent = history.filter((message) => message.type === "ai" || hadBlocks);
  const replies = sent.filter(({ type }) => type === "ai");
  const withBlocksAfter = (index: number) =>
    hadBlocks ? history.slice(index + 1).filter((each) => each.type !== "ai" && !blocksOf(each).every(isText)) : [];
  const namesFile = NAMES_A_FILE.test(words);
  const names = new Set(words.match(/[\w/-]+(\.[a-z]\w*)*/gi));

  // From the likeliest to the least likely. If the first that finds anything is wrong, the next refusal goes further.
  const suspects = [
    sent.filter((message) => foreignTypesOf(message).some((type) => names.has(type))),
    withBlocksAfter(Math.max(lastAnswerIn(history), history.findLastIndex(callsTools))),
    withBlocksAfter(lastAnswerIn(history)),
    namesFile ? replies.filter(hasFiles) : [],
    // A link has expired, or the graph now uses another model.
    namesFile ? sent.filter(hasFiles) : [],
    namesFile || NAMES_A_PART.test(words) ? sent.filter(isUnusual) : [],
  ];
  // A result that has no file says the same as one text, so it costs nothing to suspect it too.
  const harmless = results.filter((message) => !hasFiles(message));
  return new Set([...(suspects.find((messages) => messages.length > 0) ?? []), ...harmless]);
}

/** Where the last earlier turn was answered. An answer in this turn may be middleware's account of the error. */
function lastAnswerIn(history: PlainMessage[]): number {
  const asked = history.findLastIndex(({ type }) => type === "human");
  return history.findLastIndex(({ type, content }, index) => index < asked && type === "ai" && content !== NO_ANSWER);
}

function callsTools({ tool_calls }: PlainMessage): boolean {
  return Boolean(tool_calls?.length);
}

/** Whether the message has a foreign block, or is a reply with a file, which few providers take back. */
function isUnusual(message: PlainMessage): boolean {
  return foreignTypesOf(message).length > 0 || (message.type === "ai" && hasFiles(message));
}
