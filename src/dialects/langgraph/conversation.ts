import { isFields } from "../../protocol/parse.ts";
import type { Citation, Fields, Message, MessageOf, ThreadView } from "../../protocol/view.ts";
import { attachmentBlock, attachmentsRoute, withUrls } from "../attachments.ts";
import { argsOf, resultBlocks, resultText } from "../calls.ts";

export type ReplyPart = MessageOf<"text" | "tool" | "file">;

/** All that one model call said: LangChain's AI message. Its id is that of its first part. */
export interface ModelTurn {
  kind: "reply";
  id: string;
  thread_id: string;
  run_id: string;
  parts: ReplyPart[];
}

/** The unit in which these clients see a conversation, and at which they can fork it. */
export type ConversationEntry = MessageOf<"user"> | ModelTurn;

/** A message as LangGraph's server sends it. */
export type WireMessage = Fields & { type: string; id: string; content: unknown };

/** Whether the root agent said it. What a sub-agent says is no part of the root's state. */
export function isPart(message: Message): message is ReplyPart {
  return isSaid(message) && message.parent_id === undefined;
}

/** Whether a model said it. */
export function isSaid(message: Message): message is ReplyPart {
  return message.kind === "text" || message.kind === "tool" || message.kind === "file";
}

function replyIdOf(part: ReplyPart): string {
  return part.reply_id ?? part.id;
}

/** An open graph's messages go by the ids that they have in its state. */
export function wireIdOf({ id, parts }: ModelTurn): string {
  return parts[0]?.state_id ?? id;
}

export function entriesOf({ thread_id }: Pick<ThreadView, "thread_id">, messages: Message[]): ConversationEntry[] {
  const entries = new Map<string, ConversationEntry>();
  for (const message of messages) {
    if (message.kind === "user") entries.set(message.id, message);
    if (!isPart(message)) continue;
    const id = replyIdOf(message);
    const known = entries.get(id);
    if (known?.kind === "reply") known.parts.push(message);
    else entries.set(id, { kind: "reply", id, thread_id, run_id: message.run_id, parts: [message] });
  }
  return [...entries.values()];
}

/** A part and its reply. It runs for every token, so it looks back only as far as the reply's start. */
export function locate(
  { thread_id, messages }: ThreadView,
  messageId: string,
): { part: ReplyPart; reply: ModelTurn } | undefined {
  const part = messages.findLast((message) => message.id === messageId);
  if (!part || !isPart(part)) return undefined;
  const id = replyIdOf(part);
  const first = messages.findLastIndex((message) => message.id === id);
  const parts = messages
    .slice(Math.max(0, first))
    .filter((each): each is ReplyPart => isPart(each) && replyIdOf(each) === id);
  return { part, reply: { kind: "reply", id, thread_id, run_id: part.run_id, parts } };
}

export function callsOf({ parts }: ModelTurn): MessageOf<"tool">[] {
  return parts.filter((part) => part.kind === "tool");
}

/** Whether the model may still be writing it. */
export function isWriting(part: ReplyPart): boolean {
  if (part.kind === "tool") return part.status === "pending" && argsOf(part) === undefined;
  return part.kind === "text" && part.status === "streaming";
}

/** A part as one of LangChain's standard content blocks. With `piece`, it has only that piece of the text, and the sources come with an empty one. */
export function blockOf({ thread_id }: ModelTurn, part: ReplyPart, piece?: string): Fields {
  if (part.kind === "file") return attachmentBlock(part, attachmentsRoute(thread_id));
  if (part.kind === "tool")
    return { type: "tool_call", id: part.tool_call_id, name: part.name, args: argsOf(part) ?? {} };
  const text = piece ?? part.text;
  if (part.channel === "thinking") return { type: "reasoning", reasoning: text };
  return {
    type: "text",
    text,
    ...(!piece && part.citations && { annotations: part.citations.map(annotationOf) }),
  };
}

function annotationOf({ url, title, quote, start, end }: Citation): Fields {
  return { type: "citation", url, title, citedText: quote, startIndex: start, endIndex: end };
}

/** Whether the reply's content is a list of blocks. That of a plain answer is a string. */
export function hasBlocks({ parts }: ModelTurn): boolean {
  return parts.some(
    (part) => part.kind === "file" || (part.kind === "text" && (part.channel === "thinking" || part.citations)),
  );
}

/** It runs for each answer of a conversation at each step, so it adds to one object and copies none. */
export function aiMessage(reply: ModelTurn): WireMessage {
  const texts = reply.parts.filter((part) => part.kind === "text");
  const content = hasBlocks(reply)
    ? reply.parts.filter((part) => part.kind !== "tool").map((part) => blockOf(reply, part))
    : texts.map(({ text }) => text).join("");
  const message = plain("ai", wireIdOf(reply), content);
  const finish_reason = texts.find((part) => part.finish_reason)?.finish_reason;
  if (finish_reason) message.response_metadata = { finish_reason };
  message.name = reply.parts[0]?.agent;
  message.tool_calls = callsOf(reply).map((call) => blockOf(reply, call));
  message.invalid_tool_calls = [];
  return message;
}

/** Undefined until the call has a result. */
export function toolMessage(
  { thread_id }: Pick<ThreadView, "thread_id">,
  call: MessageOf<"tool">,
): WireMessage | undefined {
  const { id, name, tool_call_id, status, interrupted, artifact } = call;
  if (status === "pending" || status === "running") return undefined;
  const blocks = resultBlocks(call);
  const content = blocks ? withUrls(blocks, attachmentsRoute(thread_id)) : resultText(call);
  const message = plain("tool", call.result_id ?? `${id}.result`, content);
  if (interrupted) message.response_metadata = { interrupted };
  return Object.assign(message, { name, tool_call_id, artifact, status: status === "ok" ? "success" : "error" });
}

export function wireMessagesOf(entry: ConversationEntry): WireMessage[] {
  if (entry.kind === "reply")
    return [aiMessage(entry), ...callsOf(entry).flatMap((call) => toolMessage(entry, call) ?? [])];
  const [sent] = entry.input ? sentMessages(entry.input) : [{ content: entry.text }];
  if (!sent) return [];
  const message = plain("human", entry.client_id ?? entry.id, sent.content);
  if (entry.origin) message.response_metadata = { origin: entry.origin };
  return [message];
}

/** The user messages of a run's input, in the gateway's form. */
export function sentMessages(input: Fields | null): Fields[] {
  return Array.isArray(input?.messages) ? input.messages.filter(isFields).filter(({ role }) => role === "user") : [];
}

function plain(type: string, id: string, content: unknown): WireMessage {
  return { type, id, content, additional_kwargs: {}, response_metadata: {} };
}

/** The graph's state as these clients know it: the fields that it shows, and the transcript as `messages`. */
export function valuesOf(view: ThreadView): Fields {
  return withMessages(fieldsOf(view), entriesOf(view, view.messages));
}

/** The fields that the graph shows, in which each card names its message as clients know it. */
export function fieldsOf(view: ThreadView): Fields {
  const about = new Map<unknown, string>();
  for (const each of view.messages)
    if (each.kind === "custom" && each.about_id) about.set((each.data as Fields | null)?.id, each.about_id);
  if (about.size === 0) return view.values;
  const placed = (item: unknown) => (isFields(item) ? cardOf({ data: item, about_id: about.get(item.id) }) : item);
  const fields = Object.entries(view.values);
  return Object.fromEntries(fields.map(([name, value]) => [name, Array.isArray(value) ? value.map(placed) : value]));
}

/** What a graph wrote. A card of `typedUi` is given the id by which clients know its message. */
export function cardOf({ data, about_id }: { data: unknown; about_id?: string | undefined }): unknown {
  if (!about_id || !isFields(data) || data.type !== "ui") return data;
  return { ...data, metadata: { ...(data.metadata as Fields), id: about_id } };
}

export function withMessages(values: Fields, entries: ConversationEntry[]): Fields {
  const all = entries.flatMap(wireMessagesOf);
  // A client of an open graph can send a message again, to replace it.
  const replaces = entries.some((entry) => entry.kind === "reply" && entry.parts[0]?.state_id);
  const messages = replaces ? [...new Map(all.map((message) => [message.id, message])).values()] : all;
  return messages.length > 0 ? { ...values, messages } : values;
}

export function interruptsOf({ status, messages }: ThreadView): { id: string; value: unknown }[] {
  if (status !== "paused") return [];
  return messages.flatMap((message) =>
    message.kind === "approval" && message.status === "pending" ? { id: message.id, value: message.value } : [],
  );
}
