import { setTimeout as sleep } from "node:timers/promises";
import type { Listing } from "../../store/store.ts";
import type { Background } from "../background.ts";
import type { Pod } from "../pod.ts";
import type { Committer } from "../commit/committer.ts";

const PAGE_THREADS = 32;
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
    const scan = async () => {
      let last = false;
      try {
        const late = performance.now() - this.#began > this.#ttlMs;
        await this.#scan();
        last = late;
      } finally {
        if (!last && !this.#stopped) this.#scanIn(Math.min(Math.max(this.#ttlMs / 10, 1000), DAY_MS));
      }
    };
    this.#timer = setTimeout(() => this.#background.add("look for expired threads", undefined, scan()), ms);
  }

  async #scan(): Promise<void> {
    const { store } = this.#pod;
    // No thread can have this id. Reading it gives the store's clock.
    const cutoff = (await store.read("*")).now - this.#ttlMs;
    for await (const directories of store.directories()) {
      if (this.#stopped) return;
      for (const directory of directories) if (BY_TIME.test(directory)) await this.#scanDirectory(directory, cutoff);
    }
  }

  async #scanDirectory(directory: string, cutoff: number): Promise<void> {
    const { store } = this.#pod;
    for (let after: Listing | undefined = { at: cutoff + 1, thread: "" }; after && !this.#stopped;) {
      const began = performance.now();
      const page: Listing[] = await store.listings(directory, after, PAGE_THREADS);
      await Promise.all(
        page.map(async ({ thread, at }) => {
          // A draft begins by ending what has run out of time.
          if (!(await this.#committer.change(thread, ({ live }) => live)))
            await store.unlist(directory, thread, at + 1);
        }),
      );
      after = page[PAGE_THREADS - 1];
      // Resting leaves the pod and the store to their users most of the time.
      await sleep(Math.min(3 * (performance.now() - began), 500));
    }
  }
}
