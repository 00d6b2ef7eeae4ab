import type { PlainMessage } from "../../engines/messages.ts";
import { isFields } from "../../protocol/parse.ts";
import type { Message } from "../../protocol/view.ts";

const CANCELLED = "This call was cancelled before it returned a result. It may or may not have taken effect.";

/** A tool call as a run's journal has it. */
export interface NotedCall {
  /** The id of the transcript's message that shows the call. */
  message: string;
  id: string;
  name: string;
  /** Made by an agent inside another tool, so it is no part of the root graph's history. */
  nested?: boolean | undefined;
  args?: unknown;
  result?: { content: unknown; status: "success" | "error" } | undefined;
}

/** The part of a run's journal that remembers the run's tool calls, by the id of the message that shows each. */
export interface CallNotes {
  readonly calls: ReadonlyMap<string, NotedCall>;
}

/** The part of a run's journal that remembers which model reply, and which task, each shown message came from. */
export interface ReplyNotes extends CallNotes {
  readonly messages: ReadonlyMap<string, { id: string; reply?: string | undefined; steps: { task: string }[] }>;
}

/** Rebuilds AI messages from what the user saw. `has` says which root tasks' output is in the history, to leave out. */
export function shownReplies(messages: Message[], journal: ReplyNotes, has: (task: string) => boolean): PlainMessage[] {
  const replies = new Map<string, { id: string; content: string; calls: NotedCall[] }>();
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
      return { type: "ai", id, content: content.trim() && content, tool_calls };
    });
}

/**
 * Providers demand a result right after each tool call. A call that lacks one gets the result that the journal noted,
 * or else a cancellation. Every message of `history` stays the same object.
 */
export function withResults(history: PlainMessage[], journal: CallNotes): PlainMessage[] {
  const noted = [...journal.calls.values()].filter((call) => !call.nested);
  const reversed: PlainMessage[] = [];
  let results: PlainMessage[] = [];
  // From the end, so that where a model reuses an id the latest call takes the latest note.
  for (const message of history.toReversed()) {
    if (message.type === "tool") {
      results.unshift(message);
      continue;
    }
    for (const { id = "", name } of message.type === "ai" ? (message.tool_calls ?? []) : []) {
      const index = noted.findLastIndex((call) => call.id === id);
      const [call] = index < 0 ? [] : noted.splice(index, 1);
      if (results.some((result) => result.tool_call_id === id)) continue;
      const { content, status } = call?.result ?? { content: CANCELLED, status: "error" as const };
      const fields = { id: `${message.id}:${id}`, tool_call_id: id, name, status };
      results.push({ type: "tool", ...fields, content: content as PlainMessage["content"] });
    }
    reversed.push(...results.reverse(), message);
    results = [];
  }
  return [...results, ...reversed.reverse()];
}
