import { pastLimit } from "../protocol/errors.ts";
import type { Listing, Store } from "../store/store.ts";
import type { Draft } from "./draft.ts";
import { liveRecord, type ThreadRecord } from "./record.ts";

/** A thread is listed just before its commit, which has landed or failed after this long. */
const COMMIT_MS = 15_000;

export function isBusy(record: ThreadRecord | undefined): boolean {
  return record !== undefined && (record.active !== null || record.queue.length > 0);
}

/**
 * Counts a thread that is about to get busy against the principal's `active_runs`, on all pods together. Nothing is
 * done when a run ends: the list is checked against the records only once it seems full.
 */
export async function admitRun({ pod, thread, now }: Draft, principal: string): Promise<void> {
  const { store } = pod;
  const limit = pod.settings.limits.active_runs;
  const directory = `busy:${principal}`;
  const size = await store.list(directory, thread, now);
  if (size <= limit) return;

  const others = (await store.listings(directory, undefined, size)).filter((listing) => listing.thread !== thread);
  const counted = await Promise.all(others.map((other) => counts(store, directory, other, { thread, at: now })));
  if (counted.filter(Boolean).length < limit) return;
  await store.unlist(directory, thread, now + 1);
  throw pastLimit("Too many of your threads are busy", "active_runs", limit);
}

/** Of threads that are getting busy at the same time, the earlier ones win. */
async function counts(store: Store, directory: string, { thread, at }: Listing, own: Listing): Promise<boolean> {
  const stored = await store.read(thread);
  const record = liveRecord(stored.record);
  if (isBusy(record)) return true;
  if (record && record.writtenAt <= at && stored.now - at < COMMIT_MS)
    return at < own.at || (at === own.at && thread < own.thread);
  await store.unlist(directory, thread, at + 1);
  return false;
}
