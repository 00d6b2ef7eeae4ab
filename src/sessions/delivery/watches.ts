import type { LogName, Store } from "../../store/store.ts";
import { FanOut, type Follower } from "./fan-out.ts";
import type { Metrics } from "../../telemetry/metrics.ts";
import type { Pod } from "../pod.ts";

const CHECK_MS = 1000;
/** So that an idle pod's work does not grow with what it watches. */
const LOGS_PER_CHECK = 20;
/** Delivery lag is measured for one batch in so many. */
const LAG_SAMPLE = 16;

interface Watched {
  fanOut: FanOut;
  watching: Promise<() => void>;
}

/** One watch for each log that anyone on this pod follows. */
export class Watches {
  readonly #store: Store;
  readonly #metrics: Metrics;
  #batches = 0;
  readonly #watches = new Map<string, Watched>();
  readonly #timer: NodeJS.Timeout;

  constructor({ store, metrics }: Pod) {
    this.#metrics = metrics;
    this.#store = store;
    this.#timer = setInterval(() => this.#checkSome(), CHECK_MS);
    store.onGap(() => {
      for (const { fanOut } of this.#watches.values()) for (const follower of fanOut.followers) follower.check();
    });
    // Followers of the user log learn of a deletion from `thread.deleted`. The debug log has no such event.
    store.onSignal((signal) => {
      const [kind, thread] = signal.split(" ");
      if (kind === "erased")
        this.#watches.get(`debug ${thread}`)?.fanOut.followers.forEach((each) => each.reauthorize());
    });
  }

  /** Resolves, once new events are heard, with the function that stops following. */
  async follow(thread: string, log: LogName, follower: Follower): Promise<() => void> {
    const key = `${log} ${thread}`;
    if (!this.#watches.has(key)) this.#watches.set(key, this.#open(thread, log));
    const { fanOut, watching } = this.#watches.get(key)!;
    fanOut.followers.add(follower);
    this.#metrics.subscriptions.inc();
    const leave = () => {
      if (!fanOut.followers.delete(follower)) return;
      this.#metrics.subscriptions.dec();
      if (fanOut.followers.size > 0) return;
      this.#watches.delete(key);
      fanOut.close();
      watching.then(
        (unwatch) => unwatch(),
        () => {},
      );
    };
    await watching.catch((error: unknown) => {
      leave();
      throw error;
    });
    return leave;
  }

  close(): void {
    clearInterval(this.#timer);
  }

  #open(thread: string, log: LogName): Watched {
    const fanOut = new FanOut(thread, log, (storedAt) => {
      if (this.#batches++ % LAG_SAMPLE === 0)
        this.#metrics.deliveryLag.observe(Math.max(0, Date.now() - storedAt) / 1000);
    });
    return { fanOut, watching: this.#store.watch(thread, log, (batch) => fanOut.hear(batch)) };
  }

  /** Takes the logs in turn, by moving each one that it checks to the end of the map. */
  #checkSome(): void {
    let left = Math.min(LOGS_PER_CHECK, this.#watches.size);
    for (const [key, watched] of this.#watches) {
      if (left-- === 0) return;
      this.#watches.delete(key);
      this.#watches.set(key, watched);
      const [log, thread] = key.split(" ") as [LogName, string];
      const readHead = async () => (await this.#store.range(thread, log, 0, 0)).head;
      // A failure needs no retry: when the store is back it reports a gap, which has every follower check.
      watched.fanOut.checkIfSilent(readHead).catch(() => {});
    }
  }
}
