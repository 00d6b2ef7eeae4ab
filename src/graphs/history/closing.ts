import type { PlainMessage } from "../../engines/messages.ts";
import type { Fields } from "../../protocol/view.ts";
import type { RunPort } from "../port.ts";
import { FILE_TYPES, filenameOf } from "./blocks.ts";
import { malformedCalls, saysNothing, type FlawNotes } from "./flaws.ts";
import { withResults, type CallNotes, type ReplyNotes } from "./model-history.ts";

export const NO_ANSWER = "[The turn ended here, with no answer.]";
const HALF_A_PAIR = /\p{Surrogate}/gu;

/** Whether a run that completed may still have left a history that a provider would refuse. */
export function needsClosing(journal: ReplyNotes & FlawNotes, isShown: (message: string) => boolean): boolean {
  const calls = [...journal.calls.values()].filter((call) => !call.nested && isShown(call.message));
  if (journal.flawed || journal.refusals.size > 0 || calls.some((call) => !call.result)) return true;
  // A tool can have the last word, as with `returnDirect`, even where its reply has text after the call.
  if (calls.length === 0) return false;
  const last = [...journal.messages.values()].findLast(({ id, reply }) => reply && isShown(id));
  return calls.some((call) => journal.messages.get(call.message)?.reply === last?.reply);
}

/**
 * The history as the strictest provider takes it before a user's next message. A message that needs no change is the
 * same object.
 */
export function closed(
  history: PlainMessage[],
  { job, journal, port }: { job: { runId: string }; journal: CallNotes & FlawNotes; port: Pick<RunPort, "emit"> },
): PlainMessage[] {
  const refused = refusedIn(history, journal);
  if (refused.some(hasFiles)) {
    const message = "The model could not take a file, so the conversation goes on without it.";
    port.emit({ type: "error", payload: { code: "file_refused", message } });
  }
  const mended = history.map((message) =>
    wellFormed(refused.includes(message) ? withoutFiles(message) : mend(message)),
  );
  const whole = withResults(mended, journal);
  // Mistral refuses a user's message after a tool's, and many chat templates refuse one after another user's.
  const unanswered = ["human", "tool"].includes(whole.at(-1)?.type ?? "");
  return unanswered ? [...whole, { type: "ai", id: `${job.runId}:end`, content: NO_ANSWER }] : whole;
}

/**
 * The messages whose files a provider has refused. It does not say which, so they are those that no model has answered
 * yet. Only where there are none, and it blames a file, are they all: a link has expired, or the model has changed.
 */
function refusedIn(history: PlainMessage[], { refusals }: FlawNotes): PlainMessage[] {
  const kinds = new Set(refusals.values());
  if (kinds.size === 0) return [];
  if (kinds.has("result")) return history.filter(({ type, content }) => type === "tool" && Array.isArray(content));
  const asked = history.findLastIndex(({ type }) => type === "human");
  const answered = history.findLastIndex(
    ({ type, content }, index) => index < asked && type === "ai" && content !== NO_ANSWER,
  );
  const recent = history.slice(answered + 1).filter(hasFiles);
  return recent.length > 0 || !kinds.has("file") ? recent : history.filter(hasFiles);
}

function hasFiles({ type, content }: PlainMessage): boolean {
  return (type === "human" || type === "tool") && Array.isArray(content) && content.some(isFile);
}

function isFile(block: Fields | null): boolean {
  return FILE_TYPES.some((type) => type === block?.type);
}

function withoutFiles(message: PlainMessage): PlainMessage {
  const blocks = (message.content as Fields[]).map((block) => {
    if (!isFile(block)) return block;
    const name = filenameOf(block);
    const file = name === undefined ? "A file" : `The file ${JSON.stringify(name)}`;
    return { type: "text", text: `[${file} was left out here, as the model could not take it.]` };
  });
  // Ollama's client takes a tool's result only as a string.
  const plain = message.type === "tool" || blocks.every(({ type }) => type === "text");
  const texts = blocks.map((block) => (block.type === "text" ? block.text : JSON.stringify(block)));
  return withContent(message, plain ? texts.join("\n") : blocks);
}

function mend(message: PlainMessage): PlainMessage {
  if (message.type !== "ai") return message;
  const { id, name, usage_metadata } = message;
  if (saysNothing(message)) return { type: "ai", id, name, usage_metadata, content: NO_ANSWER };
  const malformed = malformedCalls(message);
  if (malformed.length === 0) return message;
  // The provider's own copy of the calls has the broken arguments, which servers that apply a chat template parse.
  const { tool_calls: _, ...additional_kwargs } = message.additional_kwargs ?? {};
  const mended = malformed.map((call, index) => ({ id: call.id || `call${index}`, name: call.name!, args: {} }));
  const { content, response_metadata, tool_calls = [] } = message;
  const fields = { id, name, usage_metadata, content, response_metadata, additional_kwargs };
  return { type: "ai", ...fields, tool_calls: [...tool_calls, ...mended] };
}

/** Text that was cut in the middle of an emoji is not valid JSON to a provider. */
function wellFormed(message: PlainMessage): PlainMessage {
  const { content } = message;
  const blocks = typeof content === "string" ? [{ text: content }] : content;
  const isCut = (block: Fields | null) => typeof block?.text === "string" && block.text.search(HALF_A_PAIR) >= 0;
  if (!blocks.some(isCut)) return message;
  const whole = (text: unknown) => (text as string).replace(HALF_A_PAIR, "\ufffd");
  if (typeof content === "string") return withContent(message, whole(content));
  const mended = blocks.map((block) => (isCut(block) ? { ...block, text: whole(block.text) } : block));
  return withContent(message, mended);
}

/** The message's metadata is left behind, as it may hold a copy of the old content, or say what form that content had. */
function withContent(message: PlainMessage, content: PlainMessage["content"]): PlainMessage {
  const { response_metadata: _, ...fields } = message;
  return { ...fields, content };
}
