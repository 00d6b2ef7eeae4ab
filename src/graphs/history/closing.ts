import type { PlainMessage } from "../../engines/messages.ts";
import { isFields } from "../../protocol/parse.ts";
import type { Fields } from "../../protocol/view.ts";
import type { Message } from "../../protocol/view.ts";
import type { RunPort } from "../port.ts";
import { asPlainText, hasFiles, withContent } from "./blocks.ts";
import { malformedCalls, saysNothing, type FlawNotes } from "./flaws.ts";
import { chosenResultIds, withResults, type CallNotes, type ReplyNotes } from "./model-history.ts";
import { withoutOpenCalls } from "./provider-calls.ts";
import { NO_ANSWER, refusedIn } from "./refusals.ts";

export { NO_ANSWER };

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
 * same object, a mended message keeps its id and its place, and no message is removed.
 */
export function closed(
  history: PlainMessage[],
  {
    job,
    journal,
    port,
    graph,
    messages = [],
  }: {
    graph?: { rules: { open?: unknown } };
    messages?: Message[];
    job: { runId: string };
    journal: CallNotes & FlawNotes;
    port: Pick<RunPort, "emit">;
  },
): PlainMessage[] {
  const refused = refusedIn(history, [...journal.refusals.values()]);
  const losingFiles = [...refused].filter(hasFiles);
  if (losingFiles.length > 0) {
    const message = "The model could not take a file, so the conversation goes on without it.";
    const message_ids = losingFiles.flatMap(({ type, id }) => (type === "human" && id) || []);
    port.emit({ type: "error", payload: { code: "file_refused", message, message_ids } });
  }
  const readable = history.map(withValidCalls).map((message, index) => {
    return refused.has(history[index]!) || isGarbled(message) ? asPlainText(message) : message;
  });
  // An id that a client chose could name an older message, which only an open graph lets it replace.
  const resultIds = graph?.rules.open ? chosenResultIds(messages) : undefined;
  const whole = withResults(withoutOpenCalls(readable).map(withSomethingSaid).map(wellFormed), journal, resultIds);
  // Mistral refuses a user's message after a tool's, and many chat templates refuse one after another user's.
  const unanswered = ["human", "tool"].includes(whole.at(-1)?.type ?? "");
  return unanswered ? [...whole, { type: "ai", id: `${job.runId}:end`, content: NO_ANSWER }] : whole;
}

/** Whether a tool's result is a list of things that are no blocks. Clients crash on those, with errors that name nothing. */
function isGarbled({ type, content }: PlainMessage): boolean {
  const isBlock = (item: unknown) => isFields(item) && typeof item.type === "string";
  return type === "tool" && Array.isArray(content) && !content.every(isBlock);
}

function withValidCalls(message: PlainMessage): PlainMessage {
  const malformed = malformedCalls(message);
  if (malformed.length === 0) return message;
  // The provider's own copy of the calls has the broken arguments, which servers that apply a chat template parse.
  const { tool_calls: _, ...additional_kwargs } = message.additional_kwargs ?? {};
  const mended = malformed.map((call, index) => ({ id: call.id || `call${index}`, name: call.name!, args: {} }));
  const tool_calls = [...(message.tool_calls ?? []), ...mended];
  return { ...message, additional_kwargs, tool_calls, invalid_tool_calls: [] };
}

function withSomethingSaid(message: PlainMessage): PlainMessage {
  const { type, id, name, usage_metadata } = message;
  return saysNothing(message) ? { type, id, name, usage_metadata, content: NO_ANSWER } : message;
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
