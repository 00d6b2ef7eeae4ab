import type { Store } from "../../store/store.ts";
import type { Pod } from "../pod.ts";
import { busyDirectory } from "../state/directories.ts";
import type { Draft } from "../state/draft.ts";
import { isBusy } from "../state/record.ts";
import { ActiveRuns } from "./active-runs.ts";
import { ScheduleCount } from "./schedule-count.ts";
import { StoredBytes } from "./stored-bytes.ts";
import { countGrowth } from "./thread-bytes.ts";

/** Holds commits to the limits on what a thread, and a principal, may have. */
export class Quotas {
  readonly #store: Store;
  readonly #activeRuns: ActiveRuns;
  readonly #schedules: ScheduleCount;
  readonly #storedBytes: StoredBytes | undefined;

  constructor(pod: Pod) {
    const { active_runs, schedules, stored_bytes } = pod.settings.limits;
    this.#store = pod.store;
    this.#activeRuns = new ActiveRuns(pod.store, active_runs);
    this.#schedules = new ScheduleCount(pod.store, schedules);
    if (stored_bytes !== undefined) this.#storedBytes = new StoredBytes(pod, stored_bytes);
  }

  /** Counts what a draft adds, in its record and in the directories, or rejects with `limit`. */
  async admit(draft: Draft): Promise<void> {
    const { thread, record, before, now } = draft;
    const limited = countGrowth(draft);
    if (limited) await this.#storedBytes?.admit(thread, record, limited.spare);
    if (record.schedules) await this.#schedules.admit(draft);

    // A thread counts against whoever made it busy, until it is idle again.
    if (!isBusy(record)) record.guest = undefined;
    const principal = isBusy(record) && !isBusy(before) ? draft.by : undefined;
    if (principal === undefined) return;
    if (principal !== record.owner) record.guest = principal;
    await this.#activeRuns.admit(principal, thread, now);
  }

  /** Stops counting what a committed draft has removed. */
  async release({ thread, before, live, now }: Draft): Promise<void> {
    if (!before) return;
    const freed = [!live && before.owner, !isBusy(live) && before.guest].filter((each) => typeof each === "string");
    await Promise.all([
      ...freed.map((principal) => this.#store.unlist(busyDirectory(principal), thread, now + 1)),
      this.#storedBytes?.count(thread, before, live),
    ]);
  }

  /** Counts so many more bytes of a principal's long-term memory, or rejects with `limit`. */
  async admitMemory(owner: string, bytes: number): Promise<void> {
    await this.#storedBytes?.admitMemory(owner, bytes);
  }
}
