import { setTimeout as sleep } from "node:timers/promises";
import { ProtocolError } from "../../protocol/errors.ts";
import type { ListFrame, ThreadSummary } from "../../protocol/list.ts";
import type { Visible } from "../access/access.ts";
import { Delivery, type Sink } from "../delivery/sink.ts";

/** A reader that falls this many threads behind is told to read the list again, and nothing more is kept for it. */
const BACKLOG_THREADS = 200;
const RETRY_MS = 500;

export interface ListSubscriber {
  sink: Sink;
  /** Resolves with the test of which threads the subscriber may list, by their metadata. */
  permit(): Promise<Visible>;
  /** The server has ended the subscription. */
  ended(): void;
}

/** Sends one client the changes to its list. While the client is slow, only the latest row of each thread is kept. */
export class ListSubscription {
  /** Called when it closes. */
  leave = () => {};
  readonly #subscriber: ListSubscriber;
  readonly #unsent = new Map<string, ThreadSummary | undefined>();
  #incomplete = false;
  #state: "new" | "idle" | "sending" | "closed" = "new";

  constructor(subscriber: ListSubscriber) {
    this.#subscriber = subscriber;
  }

  /** Nothing is sent before this, so that the reply can go first. */
  start(): void {
    if (this.#state === "new") void this.#send();
  }

  close(): void {
    this.#state = "closed";
    this.leave();
  }

  /** `row` is undefined for a thread that is gone. */
  offer(thread: string, row: ThreadSummary | undefined): void {
    if (this.#unsent.set(thread, row).size > BACKLOG_THREADS) {
      this.#unsent.clear();
      this.#incomplete = true;
    }
    if (this.#state === "idle") void this.#send();
  }

  /** Changes may have been lost. */
  relist(): void {
    this.#incomplete = true;
    if (this.#state === "idle") void this.#send();
  }

  async #send(): Promise<void> {
    const { sink } = this.#subscriber;
    this.#state = "sending";
    while (this.#open && (this.#incomplete || this.#unsent.size > 0)) {
      if (sink.full) await sink.drained();
      try {
        this.#sendUnsent(await this.#subscriber.permit());
      } catch (error) {
        if (error instanceof ProtocolError && error.code === "forbidden") return this.#end();
        await sleep(RETRY_MS, undefined, { ref: false });
      }
    }
    if (this.#open) this.#state = "idle";
  }

  #sendUnsent(visible: Visible): void {
    if (this.#incomplete) this.#write({ type: "relist" });
    this.#incomplete = false;
    for (const [thread_id, thread] of this.#unsent) {
      if (this.#subscriber.sink.full) return;
      this.#unsent.delete(thread_id);
      this.#write(thread && visible(thread) ? { type: "listed", thread } : { type: "unlisted", thread_id });
    }
  }

  /** The client learns why when it reads the list again. */
  #end(): void {
    if (!this.#open) return;
    this.#write({ type: "relist" });
    this.close();
    this.#subscriber.ended();
  }

  #write(frame: ListFrame): void {
    if (this.#open) this.#subscriber.sink.send(Delivery.of(frame));
  }

  get #open(): boolean {
    return this.#state !== "closed";
  }
}
