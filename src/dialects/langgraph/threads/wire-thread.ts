import type { ThreadSummary } from "../../../protocol/list.ts";
import type { Fields, ThreadStatus, ThreadView } from "../../../protocol/view.ts";
import type { DialectChannel } from "../../dialect.ts";
import { currentValues, shownInterrupts } from "./graph-states.ts";

const STATUS: Record<ThreadStatus, string> = { idle: "idle", running: "busy", stopping: "busy", paused: "interrupted" };

/** Those fields of LangGraph's `Thread` that a row of the list has. */
export function summaryOf(thread: Pick<ThreadSummary, "thread_id" | "graph" | "status" | "failed" | "metadata">) {
  const { thread_id, graph, status, failed } = thread;
  const metadata: Fields = graph ? { assistant_id: graph, ...thread.metadata, graph_id: graph } : thread.metadata;
  return { thread_id, status: failed ? "error" : STATUS[status], metadata };
}

/** LangGraph's `Thread`. */
export async function wireThread(channel: DialectChannel, view: ThreadView) {
  const interrupts = shownInterrupts(view, channel.isOpen(view.graph));
  return {
    ...summaryOf({ ...view, failed: view.run?.status === "failed" || undefined }),
    created_at: view.created_at,
    updated_at: view.occurred_at,
    state_updated_at: view.occurred_at,
    values: await currentValues(channel, view),
    interrupts: view.run && interrupts.length > 0 ? { [view.run.run_id]: interrupts } : {},
  };
}
