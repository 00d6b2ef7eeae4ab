import { KeyedMutex } from "../../async/mutex.ts";
import { pastLimit } from "../../protocol/errors.ts";
import { COMMIT_MS, type Listing, type Store } from "../../store/store.ts";
import { scheduledDirectory } from "../state/directories.ts";
import type { Draft } from "../state/draft.ts";
import { liveRecord, type ThreadRecord } from "../state/record.ts";

/** Every command reads its thread's record, which holds the schedules of all who use the thread. */
const SCHEDULES_OF_A_THREAD = 100;

/** Holds each principal to `schedules` on all pods together, with a list of the threads in which it has some. */
export class ScheduleCount {
  readonly #store: Store;
  readonly #limit: number;
  readonly #mutex = new KeyedMutex();

  constructor(store: Store, limit: number) {
    this.#store = store;
    this.#limit = limit;
  }

  /** Rejects with `limit` if the draft adds a schedule for which there is no room. */
  async admit({ thread, record, before, asker }: Draft): Promise<void> {
    if (!asker || !record.schedules) return;
    const here = countIn(record, asker.id);
    if (here <= countIn(before, asker.id)) return;
    if (record.schedules.length > SCHEDULES_OF_A_THREAD)
      throw pastLimit("The thread has too many schedules", "schedules", SCHEDULES_OF_A_THREAD);
    const directory = scheduledDirectory(asker.id);
    await this.#mutex.take(asker.id, async () => {
      const listed = await this.#store.listings(directory, undefined, this.#limit + 1);
      const others = listed.filter((listing) => listing.thread !== thread);
      const surelyFits = here + others.length * SCHEDULES_OF_A_THREAD <= this.#limit;
      const counts = surelyFits ? [] : await Promise.all(others.map((other) => this.#count(asker.id, other)));
      if (counts.reduce((sum, count) => sum + count, here) > this.#limit)
        throw pastLimit("You have too many schedules", "schedules", this.#limit);
      await this.#store.enlist(directory, thread, record.activeAt);
    });
  }

  /** How many schedules the principal has in a listed thread, or is about to. If none, the thread is taken off the list. */
  async #count(principal: string, { thread, at }: Listing): Promise<number> {
    const stored = await this.#store.read(thread);
    const record = liveRecord(stored.record);
    const count = countIn(record, principal);
    if (count > 0) return count;
    // A thread is listed just before the commit that gives it the schedule.
    if ((record ? record.activeAt < at : stored.revision === 0) && stored.now - at < COMMIT_MS) return 1;
    await this.#store.unlist(scheduledDirectory(principal), thread, at + 1);
    return 0;
  }
}

function countIn(record: ThreadRecord | undefined, principal: string): number {
  return record?.schedules?.filter(({ by }) => by === principal).length ?? 0;
}
