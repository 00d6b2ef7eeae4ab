import type { ThreadSummary } from "../../../protocol/list.ts";
import type { Fields, ThreadStatus, ThreadView } from "../../../protocol/view.ts";
import type { DialectChannel } from "../../dialect.ts";
import { reachBack } from "../../history.ts";
import { valuesOf } from "../conversation.ts";
import { graphStates, shownInterrupts, showsState } from "./graph-states.ts";

const STATUS: Record<ThreadStatus, string> = { idle: "idle", running: "busy", stopping: "busy", paused: "interrupted" };

/** Those fields of LangGraph's `Thread` that a row of the list has. */
export function summaryOf(thread: Pick<ThreadSummary, "thread_id" | "graph" | "status" | "failed" | "metadata">) {
  const { thread_id, graph, status, failed } = thread;
  const metadata: Fields = graph ? { assistant_id: graph, ...thread.metadata, graph_id: graph } : thread.metadata;
  return { thread_id, status: failed ? "error" : STATUS[status], metadata };
}

/** The same fields from a thread's view. */
export function rowOf(view: ThreadView) {
  const summary = summaryOf({ ...view, failed: view.run?.status === "failed" || undefined });
  return { ...summary, created_at: view.created_at, updated_at: view.occurred_at! };
}

/** LangGraph's `Thread`. */
export async function wireThread(channel: DialectChannel, view: ThreadView) {
  const open = channel.isOpen(view.graph);
  const configurable = open ? await channel.remembered(view.thread_id) : {};
  const row = { ...rowOf(view), state_updated_at: view.occurred_at, config: { configurable } };
  if (!showsState(channel, view)) {
    const interrupts = shownInterrupts(view, open);
    const values = valuesOf(await reachBack(channel, view));
    return { ...row, values, interrupts: view.run && interrupts.length > 0 ? { [view.run.run_id]: interrupts } : {} };
  }
  const { values, next, tasks } = (await graphStates(channel, view, { bare: true }))[0]!;
  const asking = view.status === "paused" ? tasks.filter(({ interrupts }) => interrupts.length > 0) : [];
  return {
    ...row,
    // A state that was set in the middle of a turn has a step left, although no run waits.
    status: row.status === "idle" && view.queue.length === 0 && next.length > 0 ? "interrupted" : row.status,
    values,
    interrupts: Object.fromEntries(asking.map(({ id, interrupts }) => [id, interrupts])),
  };
}
