import { setTimeout as sleep } from "node:timers/promises";

/** Longer than a failover takes with Redis's default `cluster-node-timeout`. */
const KEEP_MS = 60_000;
const KEEP_ENTRIES = 50_000;
const BATCH = 500;
const RETRY_MS = 500;

export interface IndexEntry {
  key: string;
  member: string;
  at: number;
  /** Which of two times the index keeps. */
  keep: "LT" | "GT";
}

/**
 * The index entries that this pod wrote or removed in the last minute or two. In a cluster, a thread and its indexes are on
 * different shards, and a failover takes only one of them back in time: either the index loses an entry, or the thread
 * returns to a revision whose hint is gone. Entries are only hints, so writing them all again mends both.
 */
export class RecentEntries {
  readonly #write: (entry: IndexEntry) => Promise<unknown>;
  #newer = new Map<string, IndexEntry>();
  #older = new Map<string, IndexEntry>();
  #turnedAt = performance.now();
  #state: "idle" | "restoring" | "again" | "closed" = "idle";

  constructor(write: (entry: IndexEntry) => Promise<unknown>) {
    this.#write = write;
  }

  remember(entry: IndexEntry): void {
    if (this.#newer.size >= KEEP_ENTRIES || performance.now() - this.#turnedAt > KEEP_MS) {
      this.#older = this.#newer;
      this.#newer = new Map();
      this.#turnedAt = performance.now();
    }
    this.#newer.set(`${entry.key} ${entry.member}`, entry);
  }

  restore(): void {
    if (this.#state === "restoring") this.#state = "again";
    if (this.#state === "idle") void this.#restore();
  }

  close(): void {
    this.#state = "closed";
  }

  async #restore(): Promise<void> {
    do {
      this.#state = "restoring";
      await this.#writeAll([...this.#older.values(), ...this.#newer.values()]).catch(async () => {
        await sleep(RETRY_MS, undefined, { ref: false });
        this.restore();
      });
    } while (this.#is("again"));
    if (this.#is("restoring")) this.#state = "idle";
  }

  async #writeAll(entries: IndexEntry[]): Promise<void> {
    for (let from = 0; from < entries.length; from += BATCH)
      await Promise.all(entries.slice(from, from + BATCH).map(this.#write));
  }

  /** The state changes across awaits, which narrowing would not allow for. */
  #is(state: "restoring" | "again"): boolean {
    return this.#state === state;
  }
}
