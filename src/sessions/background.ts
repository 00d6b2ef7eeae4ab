import type { Logger } from "pino";
import { StoreUnavailable } from "../store/store.ts";

/** Work that nobody waits for. It is logged if it fails, and finished before the pod closes. */
export class Background {
  readonly #log: Logger;
  readonly #pending = new Set<Promise<unknown>>();

  constructor(log: Logger) {
    this.#log = log;
  }

  add(what: string, thread_id: string | undefined, work: Promise<unknown>): void {
    const watched = work
      .catch((err: unknown) =>
        this.#log[err instanceof StoreUnavailable ? "debug" : "error"]({ err, thread_id }, `could not ${what}`),
      )
      .finally(() => this.#pending.delete(watched));
    this.#pending.add(watched);
  }

  async done(): Promise<void> {
    while (this.#pending.size > 0) await Promise.all(this.#pending);
  }
}
