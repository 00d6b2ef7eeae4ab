import { KeyedMutex } from "../../async/mutex.ts";
import { pastLimit } from "../../protocol/errors.ts";
import { COMMIT_MS, type Listing, type Store } from "../../store/store.ts";
import { busyDirectory } from "../state/directories.ts";
import { isBusy, liveRecord } from "../state/record.ts";

/**
 * Holds each principal to `active_runs` on all pods together, with a list of its busy threads. Nothing is done when a
 * run ends: the list is checked against the records only once it seems full.
 */
export class ActiveRuns {
  readonly #store: Store;
  readonly #limit: number;
  readonly #mutex = new KeyedMutex();

  constructor(store: Store, limit: number) {
    this.#store = store;
    this.#limit = limit;
  }

  /** Counts a thread that is about to get busy, or rejects with `limit`. */
  admit(principal: string, thread: string, now: number): Promise<void> {
    const store = this.#store;
    const directory = busyDirectory(principal);
    // Threads that were listed at the same moment would count each other, and could all be refused.
    return this.#mutex.take(principal, async () => {
      const size = await store.enlist(directory, thread, now);
      if (size <= this.#limit) return;

      const others = (await store.listings(directory, undefined, size)).filter((listing) => listing.thread !== thread);
      const counted = await Promise.all(others.map((other) => this.#counts(directory, other)));
      if (counted.filter(Boolean).length < this.#limit) return;
      await store.unlist(directory, thread, now + 1);
      throw pastLimit("Too many of your threads are busy", "active_runs", this.#limit);
    });
  }

  /** Whether the thread is busy or about to be. If not, it is taken off the list. */
  async #counts(directory: string, { thread, at }: Listing): Promise<boolean> {
    const stored = await this.#store.read(thread);
    const record = liveRecord(stored.record);
    // A thread is listed just before the commit that makes it busy.
    if (isBusy(record) || (record && record.writtenAt <= at && stored.now - at < COMMIT_MS)) return true;
    await this.#store.unlist(directory, thread, at + 1);
    return false;
  }
}
