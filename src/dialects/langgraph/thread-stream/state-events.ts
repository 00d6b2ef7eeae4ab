import type { ThreadEvent } from "../../../protocol/events.ts";
import { isOpen, type MessageOf, type ThreadView } from "../../../protocol/view.ts";
import { digest } from "../../../sessions/digest.ts";
import { argsOf, resultText } from "../../calls.ts";
import { locate, toolMessage, valuesOf, wireIdOf, type WireMessage } from "../conversation.ts";
import { segmentOf } from "../subagents.ts";
import type { StreamEvent } from "./stream-event.ts";

export function valuesEvent(view: ThreadView): StreamEvent {
  return {
    method: "values",
    id: `values:${view.seq}`,
    replaces: true,
    // It is as long as the thread, so it is only built for a client that listens.
    get data() {
      return valuesOf(view);
    },
  };
}

/**
 * The hooks keep their own copy of a message over the one in a state. A state without the message makes them drop that
 * copy, so one comes first wherever the graph may have replaced a text or a result.
 */
export function stateWithout(view: ThreadView, ids: unknown[]): StreamEvent {
  const { messages = [], ...fields } = valuesOf(view);
  const data = { ...fields, messages: (messages as WireMessage[]).filter(({ id }) => !ids.includes(id)) };
  return { method: "values", id: `values:${view.seq}:without`, replaces: true, data };
}

/** That state, if the event has replaced something. */
export function dropReplaced(event: ThreadEvent, before: ThreadView, view: ThreadView): StreamEvent[] {
  if (event.type !== "text.replaced" && event.type !== "tool.result") return [];
  const { message_id } = event.payload;
  const earlier = before.messages.findLast(({ id }) => id === message_id);
  const found = locate(view, message_id);
  if (!earlier || !found || (earlier.kind === "tool" && isOpen(earlier))) return [];
  return [stateWithout(view, [earlier.kind === "tool" ? toolMessage(view, earlier)?.id : wireIdOf(found.reply)])];
}

/** The client ignores the result of a call that it has not seen start, such as one that was rejected. */
export function toolEvents(view: ThreadView, call: MessageOf<"tool">): StreamEvent[] {
  const { id, tool_call_id, name: tool_name, status } = call;
  if (status === "pending") return [];
  const started = { event: "tool-started", tool_call_id, tool_name, input: argsOf(call) };
  // The SDK's `subagents` take the namespace of a task's call for the sub-agent's.
  const namespace = tool_name === "task" ? [segmentOf(tool_call_id)] : [];
  const events: StreamEvent[] = [{ method: "tools", namespace, id: `${id}:started`, data: started }];
  const output = toolMessage(view, call);
  if (!output) return events;
  const end = status === "ok" ? { event: "tool-finished", output } : { event: "tool-error", message: resultText(call) };
  // A graph can replace a result, and the client would drop a second event with the same id.
  return [
    ...events,
    { method: "tools", namespace, id: `${id}:ended:${digest([end])}`, data: { ...end, tool_call_id } },
  ];
}
