import { pastLimit } from "../../protocol/errors.ts";
import type { Listing, Store } from "../../store/store.ts";
import type { Draft } from "../state/draft.ts";
import { liveRecord, type ThreadRecord } from "../state/record.ts";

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
  const counted = await Promise.all(others.map((other) => counts(store, directory, other)));
  if (counted.filter(Boolean).length < limit) return;
  await store.unlist(directory, thread, now + 1);
  throw pastLimit("Too many of your threads are busy", "active_runs", limit);
}

/** Whether the thread is busy or about to be. If not, it is taken off the list. */
async function counts(store: Store, directory: string, { thread, at }: Listing): Promise<boolean> {
  const stored = await store.read(thread);
  const record = liveRecord(stored.record);
  if (isBusy(record) || (record && record.writtenAt <= at && stored.now - at < COMMIT_MS)) return true;
  await store.unlist(directory, thread, at + 1);
  return false;
}
