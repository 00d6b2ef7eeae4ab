import { StoreUnavailable } from "../store.ts";

/** A pod's limits on sockets and commands keep a line far shorter than this, unless Postgres has all but stopped. */
const MOST_WAITING = 100_000;
/** With the time that its statement may take, this keeps a commit within `COMMIT_MS`. */
const WAIT_MS = 8000;

export interface Waiter {
  reject(error: unknown): void;
}

/** Requests that wait for their turn, bounded in number and in time. To be turned away here is no sign of an outage. */
export class Line<Waiting extends Waiter> {
  readonly #waiting: { waiter: Waiting; since: number }[] = [];

  get length(): number {
    return this.#waiting.length;
  }

  add(waiter: Waiting, first = false): void {
    if (this.length >= MOST_WAITING) waiter.reject(busy());
    else this.#waiting[first ? "unshift" : "push"]({ waiter, since: performance.now() });
  }

  /** The next ones, up to `count`. Those that have waited too long are rejected on the way. */
  take(count: number): Waiting[] {
    const taken: Waiting[] = [];
    const oldest = performance.now() - WAIT_MS;
    while (taken.length < count && this.length > 0)
      for (const { waiter, since } of this.#waiting.splice(0, count - taken.length))
        if (since < oldest) waiter.reject(busy());
        else taken.push(waiter);
    return taken;
  }
}

/** Lets so many pieces of work go on at once, and keeps the rest in a line. */
export class Lane {
  readonly #line = new Line<Waiter & { resolve(): void }>();
  #free: number;

  constructor(width: number) {
    this.#free = width;
  }

  /** With `first`, it goes to the head of the line. */
  async run<Result>(work: () => Promise<Result>, first = false): Promise<Result> {
    if (this.#free > 0) this.#free--;
    else await new Promise<void>((resolve, reject) => this.#line.add({ resolve, reject }, first));
    try {
      return await work();
    } finally {
      const [next] = this.#line.take(1);
      if (next) next.resolve();
      else this.#free++;
    }
  }
}

function busy(): StoreUnavailable {
  return new StoreUnavailable("Postgres is too busy.");
}
