import { setTimeout as sleep } from "node:timers/promises";
import { StoreUnavailable, type Store } from "../../store/store.ts";

const RETRY_MS = 100;
const RENEWALS_PER_LEASE = 4;

export class LeaseLost extends Error {
  override readonly name = "LeaseLost";
}

/** A pod's hold on a thread, renewed until it is released or lost. */
export class Lease {
  readonly token: string;
  readonly #lost = new AbortController();
  readonly #renewal: NodeJS.Timeout;

  constructor(store: Store, thread: string, token: string, ms: number) {
    this.token = token;
    // Time is counted in renewals, so a pod that was only blocked or asleep asks the store before it gives up.
    let unanswered = 0;
    this.#renewal = setInterval(() => {
      if (++unanswered === RENEWALS_PER_LEASE) return this.lose("it could not be renewed in time");
      store.renew(thread, token, ms).then(
        (held) => (held ? (unanswered = 0) : this.lose("another pod has taken it, or the thread is gone")),
        () => {},
      );
    }, ms / RENEWALS_PER_LEASE);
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
