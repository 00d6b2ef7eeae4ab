import { setTimeout as sleep } from "node:timers/promises";
import { StoreUnavailable } from "../store.ts";

/** A commit that has waited this long for a pod to begin its copy can still be in Postgres within the promised 5 s. */
const BEHIND_MS = 1500;
/** A command waits this long for the copies to catch up, and is then refused. */
const HOLD_BACK_MS = 5000;

/** Holds new commands back while the copies to Postgres are falling behind. */
export class Backlog {
  #behind: { caughtUp: Promise<void>; resolve(): void } | undefined;

  /** Takes how long the oldest commit has waited whose copy no pod has begun. */
  measured(waitedMs: number): void {
    if (waitedMs <= BEHIND_MS) {
      this.#behind?.resolve();
      this.#behind = undefined;
    } else if (!this.#behind) {
      let resolve!: () => void;
      this.#behind = { caughtUp: new Promise((done) => (resolve = done)), resolve };
    }
  }

  /** Resolves with how long it waited. */
  async admit(): Promise<number> {
    if (!this.#behind) return 0;
    const began = performance.now();
    if (await Promise.race([this.#behind.caughtUp, sleep(HOLD_BACK_MS, "late", { ref: false })]))
      throw new StoreUnavailable("Postgres is too far behind.");
    return Math.round(performance.now() - began);
  }
}
