import type { LogName, Store } from "../store/store.ts";
import { Feed, type Follower } from "./feed.ts";
import type { Metrics } from "./metrics.ts";
import type { Pod } from "./pod.ts";

const CHECK_MS = 1000;
/** So that an idle pod's work does not grow with what it watches. */
const FEEDS_PER_CHECK = 20;
/** Delivery lag is measured for one batch in so many. */
const LAG_SAMPLE = 16;

interface Watched {
  feed: Feed;
  watching: Promise<() => void>;
}

/** One watch for each log that anyone on this pod follows. */
export class Feeds {
  readonly #store: Store;
  readonly #metrics: Metrics;
  #batches = 0;
  readonly #feeds = new Map<string, Watched>();
  readonly #timer: NodeJS.Timeout;

  constructor({ store, metrics }: Pod) {
    this.#metrics = metrics;
    this.#store = store;
    this.#timer = setInterval(() => this.#checkSome(), CHECK_MS);
    store.onGap(() => {
      for (const { feed } of this.#feeds.values()) for (const follower of feed.followers) follower.check();
    });
    // The user log says so itself, with `thread.deleted`.
    store.onSignal((signal) => {
      const [kind, thread] = signal.split(" ");
      if (kind === "erased") this.#feeds.get(`debug ${thread}`)?.feed.followers.forEach((each) => each.reauthorize());
    });
  }

  /** Resolves, once new events are heard, with the function that stops following. */
  async follow(thread: string, log: LogName, follower: Follower): Promise<() => void> {
    const key = `${log} ${thread}`;
    if (!this.#feeds.has(key)) this.#feeds.set(key, this.#open(thread, log));
    const { feed, watching } = this.#feeds.get(key)!;
    feed.followers.add(follower);
    this.#metrics.subscriptions.inc();
    const leave = () => {
      if (!feed.followers.delete(follower)) return;
      this.#metrics.subscriptions.dec();
      if (feed.followers.size > 0) return;
      this.#feeds.delete(key);
      feed.close();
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
    const feed = new Feed(thread, log, (storedAt) => {
      if (this.#batches++ % LAG_SAMPLE === 0)
        this.#metrics.deliveryLag.observe(Math.max(0, Date.now() - storedAt) / 1000);
    });
    return { feed, watching: this.#store.watch(thread, log, (batch) => feed.hear(batch)) };
  }

  /** Takes the feeds in turn, by moving each one that it checks to the end of the map. */
  #checkSome(): void {
    let left = Math.min(FEEDS_PER_CHECK, this.#feeds.size);
    for (const [key, watched] of this.#feeds) {
      if (left-- === 0) return;
      this.#feeds.delete(key);
      this.#feeds.set(key, watched);
      const [log, thread] = key.split(" ") as [LogName, string];
      const readHead = async () => (await this.#store.range(thread, log, 0, 0)).head;
      // The store reports a gap when it is back.
      watched.feed.checkIfSilent(readHead).catch(() => {});
    }
  }
}
