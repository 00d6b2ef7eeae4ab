import { isOpen, type Fields, type Message, type MessageOf } from "../../protocol/view.ts";
import { isFields } from "../../protocol/parse.ts";
import { argsOf, failureOf, resultText } from "../calls.ts";
import { contentOf } from "./content.ts";

/** A message as AG-UI's clients hold it. */
export type UiMessage = Fields & { id: string; role: string };

type Part = MessageOf<"text" | "tool">;

/**
 * The id of the client's message that shows it. A model call's answer and calls are one message, and its thinking
 * another. A call's own id is that of its message here, as models reuse theirs.
 */
export function uiId(message: Message): string {
  if (message.kind === "user") return message.client_id ?? message.id;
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
export function resultOf(call: MessageOf<"tool">): { id: string; toolCallId: string; content: string } | undefined {
  return isOpen(call) ? undefined : { id: `${call.id}.result`, toolCallId: call.id, content: resultText(call) };
}

export function activityOf({ name, data }: MessageOf<"custom">): { activityType: string; content: Fields } {
  return { activityType: name, content: isFields(data) ? data : { value: data } };
}

/** What the client keeps beside a message: that it was cut off or failed, and how a run ended after it. */
export function metadataOf(message: Message): { metadata?: Fields } {
  const { endings } = message;
  const finish_reason = message.kind === "text" ? message.finish_reason : undefined;
  const { status, interrupted } = message.kind === "tool" && failureOf(message) ? message : ({} as Fields);
  return endings || finish_reason || status ? { metadata: { finish_reason, status, interrupted, endings } } : {};
}

/** The transcript as a `MESSAGES_SNAPSHOT` has it: each result right behind the message that holds its call. */
export function uiMessages(messages: Message[], attachments: string): UiMessage[] {
  const groups = new Map<string, [UiMessage, ...UiMessage[]]>();
  for (const message of messages) {
    if (message.kind === "approval") continue;
    const id = uiId(message);
    const group = groups.get(id) ?? [{ id, role: "assistant", ...owner(message) }];
    groups.set(id, group);
    if (message.kind === "tool") addCall(group, message);
    else if (message.kind === "user" || message.kind === "text" || message.kind === "custom")
      Object.assign(group[0], fieldsOf(message, attachments), metadataOf(message));
  }
  return [...groups.values()].flat();
}

export function speaker({ agent }: Part): { name?: string } {
  return agent === undefined ? {} : { name: agent };
}

function fieldsOf(message: MessageOf<"user" | "text" | "custom">, attachments: string): Fields {
  if (message.kind === "user") return { role: "user", content: contentOf(message, attachments) };
  // That is how the transcript has a system message that an open graph was sent.
  if (message.kind === "custom" && message.name === "system" && typeof message.data === "string")
    return { role: "system", content: message.data };
  if (message.kind === "custom") return { role: "activity", ...activityOf(message) };
  return { content: message.text, ...(message.channel === "thinking" ? { role: "reasoning" } : speaker(message)) };
}

function addCall(group: [UiMessage, ...UiMessage[]], call: MessageOf<"tool">): void {
  const calls = (group[0].toolCalls ??= []) as Fields[];
  calls.push({ id: call.id, type: "function", function: { name: call.name, arguments: argumentsOf(call) } });
  const result = resultOf(call);
  if (result) group.push({ ...result, role: "tool", ...owner(call), ...metadataOf(call) });
}
