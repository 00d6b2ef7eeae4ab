import { PAGE_BYTES, type Batch, type LogName, type Store } from "../store/store.ts";
import { framesOf } from "./codec.ts";
import type { Metrics } from "./metrics.ts";
import type { Pod } from "./pod.ts";
import { Delivery } from "./sink.ts";

const CHECK_MS = 1000;
/** So that an idle pod's work does not grow with what it watches. */
const FEEDS_PER_CHECK = 20;
/** Delivery lag is measured for one batch in so many. */
const LAG_SAMPLE = 16;

export interface Follower {
  /** New events, which may not be the follower's next. */
  offer(batch: Batch, delivery: Delivery): void;
  /** The log may have changed without notice; `head` is where it ends, if that is known. */
  check(head?: number): void;
  /** The thread may be gone. */
  reauthorize(): void;
}

interface Feed {
  followers: Set<Follower>;
  watching: Promise<() => void>;
}

/** One watch for each log that anyone on this pod follows. */
export class Feeds {
  readonly #store: Store;
  readonly #metrics: Metrics;
  #batches = 0;
  readonly #feeds = new Map<string, Feed>();
  readonly #timer: NodeJS.Timeout;

  constructor({ store, metrics }: Pod) {
    this.#metrics = metrics;
    this.#store = store;
    this.#timer = setInterval(() => this.#checkSome(), CHECK_MS);
    store.onGap(() => {
      for (const { followers } of this.#feeds.values()) for (const follower of followers) follower.check();
    });
    // The user log says so itself, with `thread.deleted`.
    store.onSignal((signal) => {
      const [kind, thread] = signal.split(" ");
      if (kind === "erased") this.#feeds.get(`debug ${thread}`)?.followers.forEach((each) => each.reauthorize());
    });
  }

  /** Resolves, once new events are heard, with the function that stops following. */
  async follow(thread: string, log: LogName, follower: Follower): Promise<() => void> {
    const key = `${log} ${thread}`;
    const feed = this.#feeds.get(key) ?? this.#open(thread, log);
    this.#feeds.set(key, feed);
    feed.followers.add(follower);
    this.#metrics.subscriptions.inc();
    const leave = () => {
      if (!feed.followers.delete(follower)) return;
      this.#metrics.subscriptions.dec();
      if (feed.followers.size > 0) return;
      this.#feeds.delete(key);
      feed.watching.then(
        (unwatch) => unwatch(),
        () => {},
      );
    };
    await feed.watching.catch((error: unknown) => {
      leave();
      throw error;
    });
    return leave;
  }

  close(): void {
    clearInterval(this.#timer);
  }

  #open(thread: string, log: LogName): Feed {
    const followers = new Set<Follower>();
    const watching = this.#store.watch(thread, log, (batch) => {
      for (const page of pagesOf(batch)) {
        const delivery = new Delivery(framesOf(thread, log, page.entries));
        for (const follower of followers) follower.offer(page, delivery);
      }
      if (this.#batches++ % LAG_SAMPLE === 0) {
        this.#metrics.deliveryLag.observe(Math.max(0, Date.now() - batch.entries[0]!.at) / 1000);
      }
    });
    return { followers, watching };
  }

  /** Takes the feeds in turn, by moving each one that it checks to the end of the map. */
  #checkSome(): void {
    let left = Math.min(FEEDS_PER_CHECK, this.#feeds.size);
    for (const [key, feed] of this.#feeds) {
      if (left-- === 0) return;
      this.#feeds.delete(key);
      this.#feeds.set(key, feed);
      const [log, thread] = key.split(" ") as [LogName, string];
      this.#store.range(thread, log, 0, 0).then(
        ({ head }) => feed.followers.forEach((follower) => follower.check(head)),
        // The store reports a gap when it is back.
        () => {},
      );
    }
  }
}

/** A batch has no limit, and a reader that has stopped holds on to the last delivery that it was sent. */
function pagesOf({ entries, previousAt }: Batch): Batch[] {
  const pages: Batch[] = [];
  let size = Infinity;
  for (const entry of entries) {
    if (size > PAGE_BYTES) {
      pages.push({ entries: [], previousAt: pages.length === 0 ? previousAt : entry.at });
      size = 0;
    }
    pages.at(-1)!.entries.push(entry);
    size += entry.event.length;
  }
  return pages;
}
