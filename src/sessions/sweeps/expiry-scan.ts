import type { Background } from "../background.ts";
import type { Pod } from "../pod.ts";
import type { Committer } from "../commit/committer.ts";
import { scan } from "./scan.ts";

const DAY_MS = 86_400_000;
/** The directories that list threads by time. */
const BY_TIME = /^(open|archived|busy):/;

/**
 * Erases expired threads that no hint announces, as they went idle before the time to live was set or shortened. Each
 * has expired by the time this pod has run for that long, so the scans then end.
 */
export class ExpiryScan {
  readonly #pod: Pod;
  readonly #committer: Committer;
  readonly #background: Background;
  readonly #ttlMs: number;
  readonly #began = performance.now();
  #timer: NodeJS.Timeout | undefined;
  #stopped = false;

  constructor(pod: Pod, committer: Committer, background: Background, ttlMs: number) {
    this.#pod = pod;
    this.#committer = committer;
    this.#background = background;
    this.#ttlMs = ttlMs;
    this.#scanIn(0);
  }

  stop(): void {
    this.#stopped = true;
    clearTimeout(this.#timer);
  }

  #scanIn(ms: number): void {
    const look = async () => {
      let last = false;
      try {
        const late = performance.now() - this.#began > this.#ttlMs;
        await this.#scan();
        last = late;
      } finally {
        if (!last && !this.#stopped) this.#scanIn(Math.min(Math.max(this.#ttlMs / 10, 1000), DAY_MS));
      }
    };
    this.#timer = setTimeout(() => this.#background.add("look for expired threads", undefined, look()), ms);
  }

  async #scan(): Promise<void> {
    const { store } = this.#pod;
    // No thread can have this id. Reading it gives the store's clock.
    const cutoff = (await store.read("*")).now - this.#ttlMs;
    await scan(store, {
      directories: BY_TIME,
      before: cutoff + 1,
      stopped: () => this.#stopped,
      visit: async ({ thread, at }, directory) => {
        // A draft begins by ending what has run out of time.
        if (!(await this.#committer.change(thread, ({ live }) => live))) await store.unlist(directory, thread, at + 1);
      },
    });
  }
}
