import { setMaxListeners } from "node:events";
import type { Logger } from "pino";
import { StoreUnavailable } from "../store/store.ts";

/** Work that nobody waits for. It is logged if it fails, and finished before the pod closes. */
export class Background {
  readonly #log: Logger;
  readonly #closing = new AbortController();
  readonly #pending = new Set<Promise<unknown>>();

  constructor(log: Logger) {
    this.#log = log;
    setMaxListeners(0, this.#closing.signal);
  }

  add(what: string, thread_id: string | undefined, work: Promise<unknown>): void {
    const watched = work
      .catch((err: unknown) =>
        this.#log[err instanceof StoreUnavailable ? "debug" : "error"]({ err, thread_id }, `could not ${what}`),
      )
      .finally(() => this.#pending.delete(watched));
    this.#pending.add(watched);
  }

  /** Aborts when the pod closes. Work that could wait for long gives up then. */
  get closing(): AbortSignal {
    return this.#closing.signal;
  }

  close(): Promise<void> {
    this.#closing.abort();
    return this.done();
  }

  async done(): Promise<void> {
    while (this.#pending.size > 0) await Promise.all(this.#pending);
  }
}
