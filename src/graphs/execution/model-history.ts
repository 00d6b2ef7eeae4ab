import { AIMessage, coerceMessageLikeToMessage, ToolMessage } from "@langchain/core/messages";
import type { BaseMessage, BaseMessageLike, MessageContent } from "@langchain/core/messages";
import { isFields } from "../../protocol/parse.ts";
import type { Message } from "../../protocol/view.ts";
import type { Journal, ToolCall } from "./journal.ts";

const CANCELLED = "This call was cancelled before it returned a result. It may or may not have taken effect.";

/** A state value as the messages that a model is given, or `undefined` if it is something else. */
export function asHistory(value: unknown): BaseMessage[] | undefined {
  if (!Array.isArray(value) || !value.every(isFields)) return undefined;
  try {
    return (value as BaseMessageLike[]).map(coerceMessageLikeToMessage);
  } catch {
    return undefined;
  }
}

/** Rebuilds AI messages from what the user saw. `has` says which root tasks' output is in the history, to leave out. */
export function shownReplies(messages: Message[], journal: Journal, has: (task: string) => boolean): AIMessage[] {
  const replies = new Map<string, { id: string; content: string; calls: ToolCall[] }>();
  for (const message of messages) {
    const note = journal.messages.get(message.id);
    if (!note?.reply || has(note.steps[0]!.task)) continue;
    const id = ("state_id" in message && message.state_id) || message.id;
    const reply = replies.get(note.reply) ?? { id, content: "", calls: [] };
    replies.set(note.reply, reply);
    if (message.kind === "text" && message.channel === "answer") reply.content += message.text;
    if (message.kind === "tool") reply.calls.push(journal.calls.get(message.id)!);
  }
  return [...replies.values()]
    .filter(({ content, calls }) => content.trim() !== "" || calls.length > 0)
    .map(({ id, content, calls }) => {
      const tool_calls = calls.map(({ id, name, args }) => ({ id, name, args: isFields(args) ? args : {} }));
      return new AIMessage({ id, content: content.trim() && content, tool_calls });
    });
}

/**
 * Providers demand a result right after each tool call. A call that lacks one gets the result that the journal noted,
 * or else a cancellation.
 */
export function withResults(history: BaseMessage[], journal: Journal): BaseMessage[] {
  const noted = [...journal.calls.values()].filter((call) => !call.nested);
  const reversed: BaseMessage[] = [];
  let results: ToolMessage[] = [];
  // From the end, so that where a model reuses an id the latest call takes the latest note.
  for (const message of history.toReversed()) {
    if (ToolMessage.isInstance(message)) {
      results.unshift(message);
      continue;
    }
    for (const { id = "", name } of AIMessage.isInstance(message) ? (message.tool_calls ?? []) : []) {
      const index = noted.findLastIndex((call) => call.id === id);
      const [call] = index < 0 ? [] : noted.splice(index, 1);
      if (results.some((result) => result.tool_call_id === id)) continue;
      const { content, status } = call?.result ?? { content: CANCELLED, status: "error" as const };
      const fields = { id: `${message.id}:${id}`, tool_call_id: id, name, status };
      results.push(new ToolMessage({ ...fields, content: content as MessageContent }));
    }
    reversed.push(...results.reverse(), message);
    results = [];
  }
  return [...results, ...reversed.reverse()];
}
