import { isOpen, type Fields, type Message, type MessageOf, type ThreadView } from "../../protocol/view.ts";
import { isFields } from "../../protocol/parse.ts";
import { attachmentBlock } from "../attachments.ts";
import { argsOf, failureOf, resultBlocks, resultText } from "../calls.ts";
import { contentOf, partsOf, type Content } from "./content.ts";

/** A message as AG-UI's clients hold it. */
export type UiMessage = Fields & { id: string; role: string };

type Part = MessageOf<"text" | "tool">;

/**
 * The id of the client's message that shows it. A model call's answer and calls are one message, and its thinking
 * another. A call's own id is that of its message here, as models reuse theirs.
 */
export function uiId(message: Message): string {
  if (message.kind === "user") return message.client_id ?? message.id;
  if (message.kind === "file") return `${message.id}.file`;
  if (message.kind === "text" && message.channel === "thinking") return `${message.id}.thinking`;
  return ("reply_id" in message && message.reply_id) || message.id;
}

/** A sub-agent is known by the call in which it runs. */
export function owner({ parent_id }: Message): { subagentRunId?: string } {
  return parent_id === undefined ? {} : { subagentRunId: parent_id };
}

/** The JSON of a call's arguments so far, which is empty for those that the graph's rules hide. */
export function argumentsOf(call: MessageOf<"tool">): string {
  return call.args_text ?? JSON.stringify(argsOf(call));
}

/** Undefined until the call has a result. */
export function resultOf(
  call: MessageOf<"tool">,
  attachments: string,
): { id: string; toolCallId: string; content: Content } | undefined {
  if (isOpen(call)) return undefined;
  const blocks = resultBlocks(call);
  const parts = blocks && partsOf(blocks, attachments);
  const content = parts && parts.length === blocks.length ? parts : resultText(call);
  return { id: `${call.id}.result`, toolCallId: call.id, content };
}

/** An assistant's message can hold only text, so a file that the model made is an activity too. */
export function activityOf(message: MessageOf<"custom" | "file">, attachments: string) {
  if (message.kind === "file") {
    const [content] = partsOf([attachmentBlock(message, attachments)], attachments);
    return { activityType: "file", content };
  }
  const { name, data } = message;
  return { activityType: name, content: isFields(data) ? data : { value: data } };
}

/** What the client keeps beside a message, such as its sources, that it failed, and how a run ended after it. */
export function metadataOf(message: Message, more?: Fields): { metadata?: Fields } {
  const fields: Fields = { endings: message.endings, ...more };
  if (message.kind === "user") fields.origin = message.origin;
  if (message.kind === "text")
    Object.assign(fields, { finish_reason: message.finish_reason, citations: message.citations });
  if (message.kind === "tool") {
    const { status, interrupted, artifact } = message;
    Object.assign(fields, { artifact }, failureOf(message) && { status, interrupted });
  }
  return Object.values(fields).some((value) => value !== undefined) ? { metadata: fields } : {};
}

/**
 * The transcript as a `MESSAGES_SNAPSHOT` has it: each result right behind the message that holds its call. A user's
 * message whose run has ended names that run as `answered_by`. A client sends the mark back, which tells a client
 * that wants another answer from one that lost its connection before the first.
 */
export function uiMessages({ messages, status, run }: ThreadView, attachments: string): UiMessage[] {
  const active = status === "idle" ? undefined : run?.run_id;
  const groups = new Map<string, [UiMessage, ...UiMessage[]]>();
  for (const message of messages) {
    if (message.kind === "approval") continue;
    const id = uiId(message);
    const group = groups.get(id) ?? [{ id, role: "assistant", ...owner(message) }];
    groups.set(id, group);
    if (message.kind === "tool") addCall(group, message, attachments);
    else {
      const answered_by = message.kind === "user" && message.run_id !== active ? message.run_id : undefined;
      Object.assign(group[0], fieldsOf(message, attachments), metadataOf(message, { answered_by }));
    }
  }
  return [...groups.values()].flat();
}

/** Whether a client's copy of a user's message shows that the client saw this run end. */
export function sawEnd({ metadata }: Fields, runId: string): boolean {
  return isFields(metadata) && metadata.answered_by === runId;
}

export function speaker({ agent }: Part): { name?: string } {
  return agent === undefined ? {} : { name: agent };
}

function fieldsOf(message: MessageOf<"user" | "text" | "custom" | "file">, attachments: string): Fields {
  if (message.kind === "user") return { role: "user", content: contentOf(message, attachments) };
  // That is how the transcript has a system message that an open graph was sent.
  if (message.kind === "custom" && message.name === "system" && typeof message.data === "string")
    return { role: "system", content: message.data };
  if (message.kind !== "text") return { role: "activity", ...activityOf(message, attachments) };
  return { content: message.text, ...(message.channel === "thinking" ? { role: "reasoning" } : speaker(message)) };
}

function addCall(group: [UiMessage, ...UiMessage[]], call: MessageOf<"tool">, attachments: string): void {
  const calls = (group[0].toolCalls ??= []) as Fields[];
  calls.push({ id: call.id, type: "function", function: { name: call.name, arguments: argumentsOf(call) } });
  const result = resultOf(call, attachments);
  if (result) group.push({ ...result, role: "tool", error: failureOf(call), ...owner(call), ...metadataOf(call) });
}
