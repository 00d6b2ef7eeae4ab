import { pastLimit } from "../../protocol/errors.ts";
import { fileNames, lengthInBase64 } from "../attachments/files.ts";
import type { Draft } from "../state/draft.ts";
import { documentNames, type ThreadRecord } from "../state/record.ts";

/** A command that stores no more than this, and queues no run, still works in a thread that is full: a rename, say. */
const SMALL_BYTES = 4096;
/** How far such commands may go past a limit. Those that stop a run or delete the thread are never refused. */
const SPARE_BYTES = 8 * 1024 * 1024;

type Waiting = { id: string; bytes?: number };

/**
 * Adds what the draft stores to the thread's count of bytes. Where the limits on bytes may refuse the draft, it
 * returns how far past them it may go, and throws if those of the thread refuse it.
 */
export function countGrowth(draft: Draft): { spare: number } | undefined {
  const { record, before, settings } = draft;
  const growth = growthOf(draft);
  for (const entry of waitingIn(record)) {
    const request = draft.documents.get(documentNames.request(entry.id));
    if (request) entry.bytes = Buffer.byteLength(request);
  }
  if (before && before.bytes === undefined) record.uncounted = true;
  record.bytes = Math.max(0, (record.bytes ?? 0) + growth);

  const asksForRun = [...draft.documents].some(([name, body]) => body && name.startsWith(documentNames.request("")));
  const small = before && !asksForRun && growth <= SMALL_BYTES;
  if (!draft.asker || (small && draft.events.some(isStop))) return undefined;
  // A thread from before these limits goes on taking text.
  if (record.uncounted && !addsFiles(before, record)) return undefined;

  const { thread_bytes, queue_bytes } = settings.limits;
  const spare = small ? SPARE_BYTES : 0;
  if (before && record.bytes > thread_bytes + spare)
    throw pastLimit("The thread is full", "thread_bytes", thread_bytes);
  // Every view holds the inputs of both of these lists.
  const overflows = (waiting: Waiting[] = []) =>
    waiting.length > 1 &&
    waiting.some(({ id }) => draft.documents.get(documentNames.request(id))) &&
    waiting.reduce((sum, { bytes = 0 }) => sum + bytes, 0) > queue_bytes;
  if (overflows(record.queue)) throw pastLimit("The queue is full", "queue_bytes", queue_bytes);
  if (overflows(record.schedules)) throw pastLimit("The thread's schedules are too large", "queue_bytes", queue_bytes);
  return { spare };
}

/** How many bytes of documents the thread gains. A removed document is not read, so its size comes from the record. */
function growthOf(draft: Draft): number {
  const { documents, before, appended } = draft;
  let growth = appended?.documentBytes ?? 0;
  for (const [name, body] of documents)
    if (body !== null) growth += Buffer.byteLength(body) - Buffer.byteLength(draft.asRead(name) ?? "");
  for (const { id, bytes = 0 } of waitingIn(before))
    if (documents.get(documentNames.request(id)) === null) growth -= bytes;
  for (const { id, bytes } of before?.uploads ?? [])
    if (documents.has(fileNames.unusedChunk(id, 0))) growth -= lengthInBase64(bytes);
  return growth;
}

/** The runs and schedules whose requests may be removed again. */
function waitingIn(record: ThreadRecord | undefined): Waiting[] {
  return [...(record?.queue ?? []), ...(record?.schedules ?? [])];
}

function addsFiles(before: ThreadRecord | undefined, after: ThreadRecord): boolean {
  return after.fileBytes !== before?.fileBytes || (after.uploads?.length ?? 0) > (before?.uploads?.length ?? 0);
}

/** Stopping and removing are how users make room, so even a full store must take such a draft. */
export function onlyStopsOrRemoves({ events, documents, lease, asker, before }: Draft): boolean {
  if (!asker && before?.active?.stop) return true;
  if (events.length === 0) return !lease && [...documents.values()].every((body) => body === null);
  return events.every(isStop);
}

function isStop(event: string): boolean {
  return /^(run\.stopping|run\.cancelled|schedule\.removed) /.test(event);
}
