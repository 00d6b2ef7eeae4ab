import { setTimeout as sleep } from "node:timers/promises";
import type { Params } from "../../protocol/commands.ts";
import { ProtocolError } from "../../protocol/errors.ts";
import type { Snapshot, Unsubscribed } from "../../protocol/frames.ts";
import type { ThreadView } from "../../protocol/view.ts";
import { StoreUnavailable, type Batch, type Entry, type LogName, type Page } from "../../store/store.ts";
import { framesOf, type Frame } from "./codec.ts";
import type { Follower } from "./fan-out.ts";
import type { Watches } from "./watches.ts";
import type { Pod } from "../pod.ts";
import { Delivery, type Sink } from "./sink.ts";
import type { InTurn, Snapshots } from "./snapshots.ts";

const FIRST_PAGE_EVENTS = 8;
const PAGE_EVENTS = 1000;
const RETRY_MS = 500;

export interface Subscriber {
  sink: Sink;
  snapshots: Snapshots;
  inTurn: InTurn;
  /** Rejects with `not_found` or `forbidden` when the subscriber may no longer see the thread. */
  permit(): Promise<unknown>;
  /** The server has ended the subscription. */
  ended(): void;
}

/**
 * A cursor in one log. It sends a live event only if that is exactly the next one and the sink has room; otherwise it
 * pages from the log until it has caught up. That covers replay, lost notifications and slow readers, with no queue.
 */
export class Subscription implements Follower {
  /** The head of the log when the subscription opened. */
  head = 0;
  readonly #pod: Pod;
  readonly #thread: string;
  readonly #log: LogName;
  readonly #subscriber: Subscriber;
  #seq: number;
  /** When the event at `#seq` occurred, if that is known. */
  #at: number | undefined;
  #snapshot: Snapshot["reason"] | undefined;
  /** "behind" is "paging" with news that came in after the page was asked for. */
  #state: "paging" | "behind" | "live" | "closed" = "behind";
  /** How many reasons to check access have come up since the last check began. */
  #doubts = 0;
  /** How many events to ask for. A store reads them all before it cuts the page by bytes, so this follows the last page's length. */
  #limit = FIRST_PAGE_EVENTS;
  /** The first page, which was read together with the head. */
  #first: Page | undefined;
  #leave = () => {};

  /** Nothing is sent before `start`, so that the reply can go first. */
  static async open(
    pod: Pod,
    watches: Watches,
    params: Params<"subscribe">,
    subscriber: Subscriber,
  ): Promise<Subscription> {
    const subscription = new Subscription(pod, params, subscriber);
    subscription.#leave = await watches.follow(params.thread_id, subscription.#log, subscription);
    try {
      await subscription.#findHead();
    } catch (error) {
      subscription.close();
      throw error;
    }
    // A cursor beyond the head means that the log lost its tail. By the first page the log may have grown past it again.
    if (subscription.#seq > subscription.head) subscription.#snapshot = "diverged";
    return subscription;
  }

  private constructor(
    pod: Pod,
    { thread_id, view = "user", after_seq, after_at }: Params<"subscribe">,
    subscriber: Subscriber,
  ) {
    this.#pod = pod;
    this.#thread = thread_id;
    this.#log = view;
    this.#subscriber = subscriber;
    this.#seq = after_seq ?? 0;
    this.#at = after_at === undefined || !after_seq ? undefined : Date.parse(after_at);
    this.#snapshot = after_seq === undefined ? "initial" : undefined;
  }

  /** A subscription that goes on from a cursor reads its first page in the same call. */
  async #findHead(): Promise<void> {
    const withPage = !this.#snapshot && !this.#subscriber.sink.full;
    this.#state = "paging";
    const page = await this.#pod.store.range(this.#thread, this.#log, this.#seq, withPage ? this.#limit : 0);
    this.head = page.head;
    if (withPage) this.#first = page;
  }

  start(): void {
    void this.#catchUp();
  }

  close(): void {
    this.#state = "closed";
    this.#leave();
  }

  /** Asks again whether the subscriber may see the thread, before anything more is sent. */
  reauthorize(): void {
    this.#doubts++;
    this.check();
  }

  offer({ entries, previousAt }: Batch, delivery: Delivery): void {
    if (this.#state !== "live" || this.#subscriber.sink.full) return this.check();
    const next = entries[0]!.seq === this.#seq + 1 && previousAt === (this.#at ?? previousAt);
    const whole = delivery.frames.every((frame, index) => index === entries.length - 1 || !mayEndAccess(frame));
    if (next && whole) return this.#send(entries, delivery);
    // The last page that it read may have ended inside this batch. It sends the rest from here: a new page could end
    // inside the next batch, and so on, and it would never go live.
    const known = entries.findIndex(({ seq, at }) => seq === this.#seq && at === this.#at) + 1;
    if (known === 0) this.check();
    else if (known < entries.length) this.#sendPage(entries.slice(known));
  }

  check(head?: number): void {
    if (this.#state === "paging") this.#state = "behind";
    else if (this.#state === "live" && head !== this.#seq) void this.#catchUp();
  }

  #send(entries: readonly Entry[], delivery: Delivery): void {
    const last = entries.at(-1)!;
    this.#seq = last.seq;
    this.#at = last.at;
    this.#subscriber.sink.send(delivery);
    if (delivery.frames.some(mayEndAccess)) this.reauthorize();
  }

  /**
   * Cuts the page after an event that may end the subscriber's access, or later events would be sent before access is
   * checked again. Events from before the subscription opened need no cut, as access was checked at the opening.
   */
  #sendPage(entries: readonly Entry[]): void {
    const frames = framesOf(this.#thread, this.#log, entries);
    const end = frames.findIndex((frame, index) => mayEndAccess(frame) && entries[index]!.seq > this.head) + 1;
    this.#send(entries.slice(0, end || undefined), new Delivery(frames.slice(0, end || undefined)));
  }

  async #catchUp(): Promise<void> {
    while (!this.#is("closed")) {
      // News that came after the first page was asked for still counts.
      if (!this.#first) this.#state = "paging";
      try {
        if (this.#subscriber.sink.full) {
          this.#first = undefined;
          await this.#subscriber.sink.drained();
          this.#doubts++;
        } else if ((await this.#step()) && this.#is("paging")) return void (this.#state = "live");
      } catch (err) {
        const refusal = err instanceof ProtocolError ? err.code : undefined;
        if (refusal && refusal !== "unavailable") return this.#end(refusal === "not_found" ? refusal : "forbidden");
        if (!refusal && !(err instanceof StoreUnavailable))
          this.#pod.log.error({ err, thread_id: this.#thread }, "a subscription could not read");
        await sleep(RETRY_MS, undefined, { ref: false });
      }
    }
  }

  /** Returns whether the cursor is at the head. What is read while the sink fills up is dropped, and read again. */
  async #step(): Promise<boolean> {
    const first = this.#snapshot ? undefined : this.#first;
    this.#first = undefined;
    const doubts = this.#doubts;
    if (this.#snapshot || doubts > 0) await this.#subscriber.permit();
    this.#doubts -= doubts;
    if (this.#snapshot) await this.#restart(this.#snapshot);
    if (this.#snapshot) return false;

    const { entries, head } = first ?? (await this.#pod.store.range(this.#thread, this.#log, this.#seq, this.#limit));
    const cutByBytes = entries.length < this.#limit && (entries.at(-1)?.seq ?? head) < head;
    this.#limit = Math.min((cutByBytes ? 1 : 4) * (entries.length + 1), PAGE_EVENTS);
    if (!this.#maySend) return false;
    const known = entries[0]?.seq === this.#seq ? entries.shift() : undefined;
    if (head < this.#seq || (known && known.at !== (this.#at ?? known.at))) this.#snapshot = "diverged";
    else if (entries[0] && entries[0].seq > this.#seq + 1 && this.#log === "user") this.#snapshot = "expired";
    else if (entries[0]) this.#sendPage(entries);
    else this.#at = known?.at;
    return !this.#snapshot && this.#seq === head;
  }

  async #restart(reason: Snapshot["reason"]): Promise<void> {
    const { snapshots, inTurn } = this.#subscriber;
    // The debug log has no snapshot: it starts over from the oldest event that is left.
    if (this.#log === "debug") return void this.#startFrom(undefined);
    await inTurn(this.#thread, async () => {
      // While it waited for its turn, other snapshots may have used up what its principal may be sent.
      if (!this.#maySend) return;
      const view = await snapshots.read(this.#thread);
      if (!view) this.#end("not_found");
      else if (this.#startFrom(view)) this.#subscriber.sink.send(snapshots.delivery(view, reason));
    });
  }

  /** Moves the cursor to the view, or to the start without one. Returns false if nothing may be sent just now. */
  #startFrom(view: ThreadView | undefined): boolean {
    if (!this.#maySend) return false;
    this.#snapshot = undefined;
    this.#seq = view?.seq ?? 0;
    this.#at = view && Date.parse(view.occurred_at!);
    return true;
  }

  #end(code: Unsubscribed["code"]): void {
    if (this.#is("closed")) return;
    this.close();
    const frame: Unsubscribed = {
      type: "unsubscribed",
      thread_id: this.#thread,
      code,
      ...(this.#log === "debug" && { log: "debug" }),
    };
    this.#subscriber.sink.send(Delivery.of(frame));
    this.#subscriber.ended();
  }

  get #maySend(): boolean {
    return !this.#is("closed") && this.#doubts === 0 && !this.#subscriber.sink.full;
  }

  /** The state changes across awaits, which narrowing would not allow for. */
  #is(state: "paging" | "closed"): boolean {
    return this.#state === state;
  }
}

/** A change of the thread itself can take away access to it. */
function mayEndAccess({ type }: Frame): boolean {
  return type === "thread.deleted" || type === "thread.updated";
}
