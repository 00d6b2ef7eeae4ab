import type { MessageOf, ThreadView } from "../../../protocol/view.ts";
import { digest } from "../../../sessions/digest.ts";
import { argsOf, resultText } from "../../calls.ts";
import { toolMessage, valuesOf } from "../conversation.ts";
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
