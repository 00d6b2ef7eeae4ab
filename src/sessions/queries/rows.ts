import type { ThreadSummary } from "../../protocol/list.ts";
import type { ThreadView } from "../../protocol/view.ts";
import type { Store } from "../../store/store.ts";
import { previewOf, statusOf, type ThreadRecord } from "../state/record.ts";

/** How much of the stored views one answer may read for previews. Past that, rows have none. */
const VIEW_BYTES = 8 * 1024 * 1024;

export type Row = ThreadSummary & { owner: string };

/** Makes the rows of one answer. Call it for one thread at a time, so that it can keep to its budget. */
export function rowMaker(store: Store): (thread: string, record: ThreadRecord) => Promise<Row> {
  let budget = VIEW_BYTES;
  return async (thread, record) => {
    // A thread of format 1 has no preview in its record, so the earliest user message of its view stands in.
    if (record.preview !== undefined || !record.tip || budget <= 0) return rowOf(thread, record);
    const view = (await store.getView(thread)) ?? "{}";
    budget -= view.length;
    return rowOf(thread, { ...record, preview: previewOf((JSON.parse(view) as Partial<ThreadView>).messages ?? []) });
  };
}

/** Whether a commit must be announced to those who follow a list with the thread in it. */
export function rowChanged(before: ThreadRecord | undefined, after: ThreadRecord | undefined): boolean {
  return JSON.stringify(before && rowOf("", before)) !== JSON.stringify(after && rowOf("", after));
}

function rowOf(thread_id: string, record: ThreadRecord): Row {
  const { graph, owner, title, preview = "", metadata, archived } = record;
  const times = {
    created_at: new Date(record.createdAt).toISOString(),
    updated_at: new Date(record.activeAt).toISOString(),
  };
  const failed = record.tip?.failed && !record.active && { failed: true as const };
  return { thread_id, graph, title, preview, owner, status: statusOf(record), ...failed, metadata, archived, ...times };
}
