import { isRefusal } from "./faults.ts";
import { Line } from "./line.ts";

/** So that no statement holds its rows' locks for more than a few milliseconds. */
const BATCH = 256;

interface Waiter<Request, Reply> {
  request: Request;
  resolve(reply: Reply): void;
  reject(error: unknown): void;
}

/**
 * Sends the requests of one turn of the event loop as one statement, and has one such statement in flight, or as many as
 * it is told. A statement, its round trip and its flush to disk cost far more than a request in it does, so batches grow
 * with load and add no delay without it.
 */
export class Batcher<Request, Reply> {
  readonly #send: (requests: Request[]) => Promise<Reply[]>;
  readonly #line = new Line<Waiter<Request, Reply>>();
  readonly #size: number;
  #free: number;
  #scheduled = false;

  /** `send` answers in the order of the requests. If it answers only the first few, it is called again for the rest. */
  constructor(send: (requests: Request[]) => Promise<Reply[]>, { inFlight = 1, size = BATCH } = {}) {
    this.#send = send;
    this.#free = inFlight;
    this.#size = size;
  }

  add(request: Request): Promise<Reply> {
    return new Promise((resolve, reject) => {
      this.#line.add({ request, resolve, reject });
      this.#schedule();
    });
  }

  /** It waits for the end of the turn, so that the callers which were just answered can add their next requests first. */
  #schedule(): void {
    if (this.#scheduled || this.#free === 0 || this.#line.length === 0) return;
    this.#scheduled = true;
    setImmediate(() => void this.#sendNext());
  }

  async #sendNext(): Promise<void> {
    const waiters = this.#line.take(this.#size);
    this.#scheduled = false;
    this.#free--;
    this.#schedule();
    await this.#settle(waiters);
    this.#free++;
    this.#schedule();
  }

  async #settle(waiters: Waiter<Request, Reply>[]): Promise<void> {
    try {
      while (waiters.length > 0) {
        const replies = await this.#send(waiters.map(({ request }) => request));
        for (const [index, waiter] of waiters.splice(0, replies.length).entries()) waiter.resolve(replies[index]!);
      }
    } catch (error) {
      // One thread's bad request must not fail the others.
      if (waiters.length > 1 && isRefusal((error as Error).cause)) for (const one of waiters) await this.#settle([one]);
      else for (const waiter of waiters) waiter.reject(error);
    }
  }
}

/** Transactions that all lock their threads in one order cannot deadlock. A thread's own writes keep their order. */
export function inLockOrder<Request extends { thread: string }, Reply>(
  send: (requests: Request[]) => Promise<Reply[]>,
) {
  return async (requests: Request[]): Promise<Reply[]> => {
    const sorted = requests.toSorted((a, b) => Number(a.thread > b.thread) - Number(a.thread < b.thread));
    const replies = await send(sorted);
    const byRequest = new Map(sorted.map((request, index) => [request, replies[index]!]));
    return requests.map((request) => byRequest.get(request)!);
  };
}
