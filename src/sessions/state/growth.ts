import { pastLimit } from "../../protocol/errors.ts";
import type { Draft } from "./draft.ts";
import { documentNames, type ThreadRecord } from "./record.ts";

/** A command that stores no more than this, and queues no run, still works in a thread that is full: a rename, say. */
const SMALL_BYTES = 4096;
/** How far such commands may go past a limit. Those that stop a run or delete the thread are never refused. */
const SPARE_BYTES = 8 * 1024 * 1024;

/**
 * Adds what the draft stores to the thread's count of bytes. Where the limits on bytes may refuse the draft, it
 * returns how far past them it may go, and throws if those of the thread refuse it.
 */
export function countGrowth(draft: Draft, before: ThreadRecord | undefined): { spare: number } | undefined {
  const { record, settings } = draft;
  let growth = draft.otherBytes + draft.writtenBytes;
  for (const { id, bytes = 0 } of before?.queue ?? [])
    if (draft.documents.get(documentNames.request(id)) === null) growth -= bytes;
  for (const entry of record.queue) {
    const request = draft.documents.get(documentNames.request(entry.id));
    if (request) entry.bytes = Buffer.byteLength(request);
  }
  if (before && before.bytes === undefined) record.uncounted = true;
  record.bytes = Math.max(0, (record.bytes ?? 0) + growth);

  const asksForRun = [...draft.documents].some(([name, body]) => body && name.startsWith(documentNames.request("")));
  const addsFiles =
    record.fileBytes !== before?.fileBytes || (record.uploads?.length ?? 0) > (before?.uploads?.length ?? 0);
  const small = before && !asksForRun && growth <= SMALL_BYTES;
  if (!draft.asked || (small && draft.events.some(isStop))) return undefined;
  // A thread from before these limits goes on taking text.
  if (record.uncounted && !addsFiles) return undefined;

  const { thread_bytes, queue_bytes } = settings.limits;
  const spare = small ? SPARE_BYTES : 0;
  if (before && record.bytes > thread_bytes + spare)
    throw pastLimit("The thread is full", "thread_bytes", thread_bytes);
  const queued = record.queue.reduce((sum, { bytes = 0 }) => sum + bytes, 0);
  if (asksForRun && record.queue.length > 1 && queued > queue_bytes)
    throw pastLimit("The queue is full", "queue_bytes", queue_bytes);
  return { spare };
}

export function isStop(event: string): boolean {
  return /^run\.(stopping|cancelled) /.test(event);
}
