import { isRefusal } from "./faults.ts";

/** So that no statement holds its rows' locks for more than a few milliseconds. */
const BATCH = 256;

interface Waiter<Request, Reply> {
  request: Request;
  resolve(reply: Reply): void;
  reject(error: unknown): void;
}

/**
 * Sends the requests of one turn of the event loop as one statement, and has one such statement in flight. A statement
 * and its flush to disk cost far more than a request in it does, so batches grow with load and add no delay without it.
 */
export class Batcher<Request, Reply> {
  readonly #send: (requests: Request[]) => Promise<Reply[]>;
  readonly #waiters: Waiter<Request, Reply>[] = [];
  #busy = false;

  /** `send` answers in the order of the requests. */
  constructor(send: (requests: Request[]) => Promise<Reply[]>) {
    this.#send = send;
  }

  add(request: Request): Promise<Reply> {
    if (!this.#busy) setImmediate(() => void this.#pump());
    this.#busy = true;
    return new Promise((resolve, reject) => this.#waiters.push({ request, resolve, reject }));
  }

  async #pump(): Promise<void> {
    await this.#settle(this.#waiters.splice(0, BATCH));
    // The callers that were just answered get to add their next requests first.
    if (this.#waiters.length > 0) setImmediate(() => void this.#pump());
    else this.#busy = false;
  }

  async #settle(waiters: Waiter<Request, Reply>[]): Promise<void> {
    try {
      const replies = await this.#send(waiters.map(({ request }) => request));
      for (const [index, waiter] of waiters.entries()) waiter.resolve(replies[index]!);
    } catch (error) {
      // One thread's bad request must not fail the others.
      if (waiters.length > 1 && isRefusal((error as Error).cause)) for (const one of waiters) await this.#settle([one]);
      else for (const waiter of waiters) waiter.reject(error);
    }
  }
}
