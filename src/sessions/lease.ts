import { setTimeout as sleep } from "node:timers/promises";
import { StoreUnavailable, type Store } from "../store/store.ts";

const RETRY_MS = 100;

export class LeaseLost extends Error {
  override readonly name = "LeaseLost";
}

/** A pod's hold on a thread, renewed until it is released or lost. */
export class Lease {
  readonly token: string;
  readonly #lost = new AbortController();
  readonly #renewal: NodeJS.Timeout;
  readonly #deadline: NodeJS.Timeout;

  constructor(store: Store, thread: string, token: string, ms: number) {
    this.token = token;
    this.#deadline = setTimeout(() => this.lose("it could not be renewed in time"), ms);
    this.#renewal = setInterval(() => {
      store.renew(thread, token, ms).then(
        (held) => (held ? this.#deadline.refresh() : this.lose("another pod has taken it, or the thread is gone")),
        // The deadline decides when an unreachable store costs the lease.
        () => {},
      );
    }, ms / 4);
  }

  get lost(): AbortSignal {
    return this.#lost.signal;
  }

  lose(why: string): void {
    this.release();
    this.#lost.abort(new LeaseLost(why));
  }

  release(): void {
    clearInterval(this.#renewal);
    clearTimeout(this.#deadline);
  }

  /** Repeats a step that is safe to repeat while the store is out of reach, for as long as the lease holds. */
  async persist<Result>(step: () => Promise<Result>): Promise<Result> {
    for (;;) {
      this.lost.throwIfAborted();
      try {
        return await step();
      } catch (error) {
        if (!(error instanceof StoreUnavailable)) throw error;
      }
      await sleep(RETRY_MS);
    }
  }
}
