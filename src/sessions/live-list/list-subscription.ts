import { setTimeout as sleep } from "node:timers/promises";
import { ProtocolError } from "../../protocol/errors.ts";
import type { ListFrame, ListScope } from "../../protocol/list.ts";
import type { Visible } from "../access/access.ts";
import { Delivery, type Sink } from "../delivery/sink.ts";
import type { HookedThread } from "../hooks.ts";
import type { Row } from "../queries/rows.ts";

/** A reader that falls this many changes behind is told to read the list again, and nothing more is kept for it. */
const BACKLOG_THREADS = 200;
const RETRY_MS = 500;

export interface ListSubscriber {
  sink: Sink;
  /** What its frames name their list by, unless that is the subscriber's own. */
  scope: ListScope | undefined;
  /** Resolves with the test of which threads the subscriber may list. */
  permit(): Promise<Visible>;
  /** The server has ended the subscription. */
  ended(): void;
}

interface Change {
  /** It is undefined for a thread that is gone, or has left the list. */
  row: Row | undefined;
  /** What the thread was before. The subscriber hears that it is gone only if it could see one of these. */
  formerly: HookedThread[];
}

/** Sends one client the changes to its list. While the client is slow, only the latest row of each thread is kept. */
export class ListSubscription {
  /** Called when it closes. */
  leave = () => {};
  readonly #subscriber: ListSubscriber;
  readonly #unsent = new Map<string, Change>();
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

  offer(thread: string, change: Change): void {
    const formerly = [...(this.#unsent.get(thread)?.formerly ?? []), ...change.formerly];
    if (this.#unsent.set(thread, { ...change, formerly }).size + formerly.length > BACKLOG_THREADS) {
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
        await this.#sendUnsent(await this.#subscriber.permit());
      } catch (error) {
        if (error instanceof ProtocolError && error.code === "forbidden") return this.#end();
        await sleep(RETRY_MS, undefined, { ref: false });
      }
    }
    if (this.#open) this.#state = "idle";
  }

  async #sendUnsent(visible: Visible): Promise<void> {
    if (this.#incomplete) this.#write({ type: "relist" });
    this.#incomplete = false;
    const changes = [...this.#unsent];
    const frames = await Promise.all(changes.map(([thread, change]) => frameFor(thread, change, visible)));
    for (const [index, [thread, change]] of changes.entries()) {
      if (this.#subscriber.sink.full) return;
      if (this.#unsent.get(thread) === change) this.#unsent.delete(thread);
      if (frames[index]) this.#write(frames[index]);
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
    const scoped: ListFrame = { ...frame, scope: this.#subscriber.scope };
    if (this.#open) this.#subscriber.sink.send(Delivery.of(scoped));
  }

  get #open(): boolean {
    return this.#state !== "closed";
  }
}

async function frameFor(
  thread_id: string,
  { row, formerly }: Change,
  visible: Visible,
): Promise<ListFrame | undefined> {
  if (row && (await visible(row))) return { type: "listed", thread: row };
  for (const former of formerly) if (await visible(former)) return { type: "unlisted", thread_id };
  return undefined;
}
