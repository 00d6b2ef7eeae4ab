import { isDeepStrictEqual } from "node:util";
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

/** The ids that an open graph's client has made up for the results of calls that it cancelled, by each call's message. */
export function chosenResultIds(messages: Message[]): Map<string, string> {
  const cancelled = messages.filter((each) => each.kind === "tool").filter(({ status }) => status === "cancelled");
  return new Map(cancelled.flatMap(({ id, result_id }) => (result_id === undefined ? [] : [[id, result_id]])));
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
 * or else a cancellation. Every message of `history` stays the same object. `resultIds` has the ids that a client has
 * chosen for such results, by the id of the transcript's message for each call.
 */
export function withResults(
  history: PlainMessage[],
  journal: CallNotes,
  resultIds = new Map<string, string>(),
): PlainMessage[] {
  const noted = [...journal.calls.values()].filter((call) => !call.nested);
  const reversed: PlainMessage[] = [];
  let results: PlainMessage[] = [];
  // From the end, so that where a model reuses an id the latest call takes the latest note.
  for (const message of history.toReversed()) {
    if (message.type === "tool") {
      results.unshift(message);
      continue;
    }
    if (message.type === "ai" && message.tool_calls?.length) results = resultsOf(message, results, noted, resultIds);
    reversed.push(...results.reverse(), message);
    results = [];
  }
  return [...results, ...reversed.reverse()];
}

/**
 * One result for each of the reply's calls. Some providers give several calls the same id, and then only the order of
 * the results says which is which. The notes that this reply's calls use are taken out of `noted`.
 */
function resultsOf(
  reply: PlainMessage,
  given: PlainMessage[],
  noted: NotedCall[],
  resultIds: Map<string, string>,
): PlainMessage[] {
  const calls = reply.tool_calls!.toReversed().map(({ id = "", name }) => {
    const index = noted.findLastIndex((call) => call.id === id);
    const note = index < 0 ? undefined : noted.splice(index, 1)[0];
    return {
      id,
      name,
      outcome: note?.result,
      chosenId: note && resultIds.get(note.message),
      result: undefined as PlainMessage | undefined,
    };
  });
  calls.reverse();

  // A given result belongs to a call that is known to have returned it, before any other call with that id.
  const unclaimed = new Set(given);
  const claims: ((outcome: NotedCall["result"], result: PlainMessage) => boolean)[] = [
    (outcome, result) => isDeepStrictEqual(outcome?.content, result.content),
    (outcome) => outcome !== undefined,
    () => true,
  ];
  for (const fits of claims) {
    for (const call of calls.filter(({ result }) => !result)) {
      call.result = [...unclaimed].find((result) => result.tool_call_id === call.id && fits(call.outcome, result));
      if (call.result) unclaimed.delete(call.result);
    }
  }

  const results = [...given];
  for (const [index, { id, name, outcome, chosenId, result }] of calls.entries()) {
    if (result) continue;
    const { content, status } = outcome ?? { content: CANCELLED, status: "error" as const };
    const repeated = calls.findIndex((call) => call.id === id) < index;
    const ids = { id: chosenId ?? `${reply.id}:${id}${repeated ? `:${index}` : ""}`, tool_call_id: id };
    const later = calls.slice(index).find((call) => call.id === id && call.result)?.result;
    const place = later ? results.indexOf(later) : results.length;
    results.splice(place, 0, { type: "tool", ...ids, name, status, content: content as PlainMessage["content"] });
  }
  return results;
}
