import { setTimeout as sleep } from "node:timers/promises";
import { PAGE_BYTES, type Batch, type Entry, type LogName } from "../../store/store.ts";
import { framesOf } from "./codec.ts";
import { Delivery } from "./sink.ts";

/** From this many followers on, writing to their sockets takes about a millisecond. */
const CROWD = 100;
const REST_FACTOR = 2;
/** Batches and the log's head come on different connections, so a batch counts as lost only after this long. */
const GRACE_MS = 100;

export interface Follower {
  /** New events, which may not be the follower's next. */
  offer(batch: Batch, delivery: Delivery): void;
  /** The log may have changed without notice; `head` is where it ends, if that is known. */
  check(head?: number): void;
  /** The thread may be gone. */
  reauthorize(): void;
}

/**
 * Hands one log's new events to its followers on this pod. After serving a crowd it rests for twice as long as that
 * took, and then sends what came meanwhile in one write each. So no thread takes more than a third of a pod, or falls
 * behind.
 */
export class FanOut {
  readonly followers = new Set<Follower>();
  readonly #thread: string;
  readonly #log: LogName;
  readonly #onSent: (storedAt: number) => void;
  #rest: NodeJS.Timeout | undefined;
  #held: Batch[] = [];
  #heard = 0;

  constructor(thread: string, log: LogName, onSent: (storedAt: number) => void) {
    this.#thread = thread;
    this.#log = log;
    this.#onSent = onSent;
  }

  hear(batch: Batch): void {
    this.#heard++;
    if (this.#rest) this.#held.push(batch);
    else if (this.followers.size >= CROWD) this.#serveCrowd([batch]);
    else this.#send([batch]);
  }

  /**
   * Finds a last batch that was lost. While batches keep coming, the next one shows any gap, and a check would only send every
   * follower to the store for what is already on its way.
   */
  async checkIfSilent(readHead: () => Promise<number>): Promise<void> {
    const heard = this.#heard;
    const head = await readHead();
    await sleep(GRACE_MS, undefined, { ref: false });
    if (this.#heard === heard) for (const follower of this.followers) follower.check(head);
  }

  close(): void {
    clearTimeout(this.#rest);
  }

  #serveCrowd(batches: Batch[]): void {
    const began = performance.now();
    this.#send(batches);
    this.#rest = setTimeout(
      () => {
        this.#rest = undefined;
        if (this.#held.length > 0) this.#serveCrowd(this.#held.splice(0));
      },
      REST_FACTOR * (performance.now() - began),
    );
  }

  #send(batches: Batch[]): void {
    for (const page of pagesOf(batches)) {
      const delivery = new Delivery(framesOf(this.#thread, this.#log, page.entries));
      for (const follower of this.followers) follower.offer(page, delivery);
    }
    this.#onSent(batches[0]!.entries[0]!.at);
  }
}

/**
 * Joins batches that follow each other, and cuts them by size: a batch has no limit, and a reader that has stopped
 * holds on to the last delivery that it was sent.
 */
function pagesOf(batches: Batch[]): Batch[] {
  const pages: Batch[] = [];
  let size = 0;
  let last: Entry | undefined;
  for (const batch of batches) {
    let { previousAt } = batch;
    for (const entry of batch.entries) {
      if (last?.seq !== entry.seq - 1 || last.at !== previousAt || size > PAGE_BYTES) {
        pages.push({ entries: [entry], previousAt });
        size = 0;
      } else pages.at(-1)!.entries.push(entry);
      size += entry.event.length;
      previousAt = entry.at;
      last = entry;
    }
  }
  return pages;
}
