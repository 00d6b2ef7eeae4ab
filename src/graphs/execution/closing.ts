import { AIMessage, HumanMessage, ToolMessage, type BaseMessage, type MessageContent } from "@langchain/core/messages";
import type { Fields } from "../../protocol/view.ts";
import { filenameOf } from "../input/blocks.ts";
import type { Job, RunPort } from "../port.ts";
import { malformedCalls, saysNothing } from "./flaws.ts";
import type { Journal } from "./journal.ts";
import { withResults } from "./model-history.ts";

export const NO_ANSWER = "[The turn ended here, with no answer.]";
const HALF_A_PAIR = /\p{Surrogate}/gu;
const FILE_TYPES = ["image", "image_url", "audio", "input_audio", "video", "file", "document", "text-plain"];

/** Whether a run that completed may still have left a history that a provider would refuse. */
export function needsClosing(journal: Journal, isShown: (message: string) => boolean): boolean {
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
  history: BaseMessage[],
  { job, journal, port }: { job: Job; journal: Journal; port: Pick<RunPort, "emit"> },
): BaseMessage[] {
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
  return unanswered ? [...whole, new AIMessage({ id: `${job.runId}:end`, content: NO_ANSWER })] : whole;
}

/**
 * The messages whose files a provider has refused. It does not say which, so they are those that no model has answered
 * yet. Only where there are none, and it blames a file, are they all: a link has expired, or the model has changed.
 */
function refusedIn(history: BaseMessage[], { refusals }: Journal): BaseMessage[] {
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

function hasFiles({ type, content }: BaseMessage): boolean {
  return (type === "human" || type === "tool") && Array.isArray(content) && content.some(isFile);
}

function isFile(block: Fields | null): boolean {
  return FILE_TYPES.includes(block?.type as string);
}

function withoutFiles(message: BaseMessage): BaseMessage {
  const blocks = (message.content as Fields[]).map((block) => {
    if (!isFile(block)) return block;
    const name = filenameOf(block);
    const file = name === undefined ? "A file" : `The file ${JSON.stringify(name)}`;
    return { type: "text", text: `[${file} was left out here, as the model could not take it.]` };
  });
  // Ollama's client takes a tool's result only as a string.
  const plain = message.type === "tool" || blocks.every(({ type }) => type === "text");
  const texts = blocks.map((block) => (block.type === "text" ? block.text : JSON.stringify(block)));
  return withContent(message, plain ? texts.join("\n") : (blocks as MessageContent));
}

function mend(message: BaseMessage): BaseMessage {
  if (!AIMessage.isInstance(message)) return message;
  const { id, name, usage_metadata } = message;
  if (saysNothing(message)) return new AIMessage({ id, name, usage_metadata, content: NO_ANSWER });
  const malformed = malformedCalls(message);
  if (malformed.length === 0) return message;
  // The provider's own copy of the calls has the broken arguments, which servers that apply a chat template parse.
  const { tool_calls: _, ...additional_kwargs } = message.additional_kwargs;
  const mended = malformed.map((call, index) => ({ id: call.id || `call${index}`, name: call.name!, args: {} }));
  const { content, response_metadata, tool_calls = [] } = message;
  const fields = { id, name, usage_metadata, content, response_metadata, additional_kwargs };
  return new AIMessage({ ...fields, tool_calls: [...tool_calls, ...mended] });
}

/** Text that was cut in the middle of an emoji is not valid JSON to a provider. */
function wellFormed(message: BaseMessage): BaseMessage {
  const { content } = message;
  const blocks = typeof content === "string" ? [{ text: content }] : (content as Fields[]);
  const isCut = (block: Fields | null) => typeof block?.text === "string" && block.text.search(HALF_A_PAIR) >= 0;
  if (!blocks.some(isCut)) return message;
  const whole = (text: unknown) => (text as string).replace(HALF_A_PAIR, "\ufffd");
  if (typeof content === "string") return withContent(message, whole(content));
  const mended = blocks.map((block) => (isCut(block) ? { ...block, text: whole(block.text) } : block));
  return withContent(message, mended as MessageContent);
}

function withContent(message: BaseMessage, content: MessageContent): BaseMessage {
  const { id, name, additional_kwargs } = message;
  const fields = { id, name, additional_kwargs, content };
  if (AIMessage.isInstance(message)) return new AIMessage({ ...fields, tool_calls: message.tool_calls });
  if (!ToolMessage.isInstance(message)) return message.type === "human" ? new HumanMessage(fields) : message;
  const { tool_call_id, status, artifact } = message as ToolMessage & { artifact: unknown };
  return new ToolMessage({ ...fields, tool_call_id, status, artifact });
}
