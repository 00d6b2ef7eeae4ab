import type { ThreadEvent } from "../../protocol/events.ts";
import { isFields } from "../../protocol/parse.ts";
import { isOpen, type Message, type MessageOf, type ThreadView } from "../../protocol/view.ts";
import type { GraphState } from "../../sessions/queries/states.ts";
import { isSaid, toolMessage, type ConversationEntry, type ReplyPart } from "./conversation.ts";

/**
 * What happened inside a tool call, as a thread of its own, so that whatever translates a thread also translates this.
 * Its namespace has a segment `tools:<call id>` for each call around it, which is where the hooks look first.
 */
export interface Subagent {
  /** The id of the call's message. */
  id: string;
  namespace: string[];
  view: ThreadView;
}

type Call = MessageOf<"tool">;

export function segmentOf(callId: string): string {
  return `tools:${callId}`;
}

/** The hooks know each call by its id alone, and sub-agents reuse those of other agents. */
function callIdOf({ id, parent_id, tool_call_id }: Call): string {
  return parent_id ? id : tool_call_id;
}

function isSaidInside(message: Message): message is ReplyPart & { parent_id: string } {
  return message.parent_id !== undefined && isSaid(message);
}

/** The sub-agent in the call with this message id. It runs for every token, so it looks back only as far as the call. */
export function subagentIn(view: ThreadView, id: string): Subagent | undefined {
  const { messages } = view;
  const index = messages.findLastIndex((message) => message.id === id);
  const call = messages[index];
  if (call?.kind !== "tool") return undefined;
  const namespace: string[] = [];
  for (let each: Message | undefined = call; each?.kind === "tool";) {
    namespace.unshift(segmentOf(callIdOf(each)));
    const parent: string | undefined = each.parent_id;
    each = parent ? messages.findLast((message) => message.id === parent) : undefined;
  }
  const said = messages
    .slice(index)
    .filter(isSaidInside)
    .filter(({ parent_id }) => parent_id === id)
    .map(({ parent_id: _, ...message }) =>
      message.kind === "tool" ? { ...message, tool_call_id: message.id } : message,
    );
  const own = { messages: [...taskOf(call), ...said], values: {}, queue: [], run: null };
  return {
    id,
    namespace,
    view: { ...view, ...own, status: isOpen(call) && view.status !== "paused" ? view.status : "idle" },
  };
}

/** A deep agent's sub-agent begins with its task's description as a user's message. */
function taskOf({ id, run_id, args }: Call): MessageOf<"user">[] {
  const text = isFields(args) && args.description;
  return typeof text === "string" ? [{ id: `${id}.task`, run_id, kind: "user", text }] : [];
}

/** The sub-agents that have said any of these messages. */
export function subagentsOf(view: ThreadView, messages = view.messages): Subagent[] {
  const calls = new Set(messages.filter(isSaidInside).map(({ parent_id }) => parent_id));
  return [...calls].flatMap((id) => subagentIn(view, id) ?? []);
}

/** The message id of the call in which a sub-agent did what the event says. Approvals and custom writes stay the root's. */
export function callAround({ type, payload }: ThreadEvent, { messages }: ThreadView): string | undefined {
  if (!/^(text\.|tool\.|node\.|file$)/.test(type)) return undefined;
  const { message_id, parent_id } = payload as { message_id?: string; parent_id?: string };
  return message_id ? messages.findLast(({ id }) => id === message_id)?.parent_id : parent_id;
}

/** The latest sub-agent with this `checkpoint_ns`. One of the hooks joins its segments with a null. */
export function subagentAt(view: ThreadView, checkpointNs: string): Subagent | undefined {
  const wanted = checkpointNs.replaceAll("\0", "|");
  return subagentsOf(view).findLast(({ namespace }) => namespace.join("|") === wanted);
}

/** The tasks that ran a reply's sub-agents, from which the older hook learns their namespaces after a reload. */
export function tasksAfter(
  { thread_id, messages }: ThreadView,
  entry: ConversationEntry | undefined,
): GraphState["tasks"] {
  const calls = entry?.kind === "reply" ? entry.parts.filter((part) => part.kind === "tool") : [];
  return calls.flatMap((call, index) => {
    if (!messages.some((message) => message.parent_id === call.id && isSaidInside(message))) return [];
    // A call that is still running is named all the same, as the hook matches tasks to calls by their results.
    const result = toolMessage({ thread_id }, call) ?? { type: "tool", tool_call_id: call.tool_call_id, content: "" };
    const task = { id: call.tool_call_id, name: "tools", path: ["__pregel_push", index] };
    return { ...task, error: null, interrupts: [], checkpoint: null, state: null, result: { messages: [result] } };
  });
}
