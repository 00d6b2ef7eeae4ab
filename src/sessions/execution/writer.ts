import type { RunPort } from "../../graphs/port.ts";
import type { EventBody } from "../../protocol/events.ts";
import type { Fields } from "../../protocol/view.ts";
import type { Position, Store } from "../../store/store.ts";
import { encodeEvent, joinDelta } from "../delivery/codec.ts";
import { withinLimit } from "./event-size.ts";
import type { Lease } from "./lease.ts";

/** Deltas stop merging at this length, because a page of the log cannot be smaller than one event. */
const MERGED_LENGTH = 16 * 1024;

/** All that a run writes but its events. Most appends have none of it. */
class Extras {
  readonly debug: string[] = [];
  readonly notes: string[] = [];
  readonly documents = new Map<string, string>();
}

const NO_EXTRAS = new Extras();

interface Pile {
  events: EventBody[];
  extras: Extras | undefined;
}

interface Waiter {
  number: number;
  resolve(): void;
  reject(error: unknown): void;
}

/**
 * Stores what a run writes, in order, with one append in flight. What piles up behind it goes in the next one, where
 * deltas merge, so batching costs no latency and grows with load.
 */
export class Writer implements RunPort {
  readonly #store: Store;
  readonly #thread: string;
  readonly #runId: string;
  readonly #lease: Lease;
  readonly #onStored: (events: EventBody[], end: Position) => void;
  readonly #eventBytes: number;
  /**
   * The documents named by their content that the run has read or written, and need not write again. Each has the
   * number of the append that stores it, so that a read can wait for that.
   */
  readonly #contents = new Map<string, number>();
  #pile: Pile | undefined;
  #sent = 0;
  #busy = false;
  #waiters: Waiter[] = [];

  constructor(
    store: Store,
    thread: string,
    runId: string,
    lease: Lease,
    onStored: (events: EventBody[], end: Position) => void,
    eventBytes = Infinity,
  ) {
    this.#eventBytes = eventBytes;
    this.#store = store;
    this.#thread = thread;
    this.#runId = runId;
    this.#lease = lease;
    this.#onStored = onStored;
  }

  emit(event: EventBody): void {
    const { events } = this.#open();
    if (event.type !== "text.delta") events.push(...withinLimit(event, this.#eventBytes));
    else if (!joinDelta(events.at(-1), event, MERGED_LENGTH)) events.push(event);
  }

  debug(type: string, payload: Fields): void {
    this.#extras().debug.push(encodeEvent(this.#runId, type, payload));
  }

  note(note: string): void {
    this.#extras().notes.push(note);
  }

  put(name: string, body: string): void {
    if (this.#contents.has(name)) return;
    if (name.startsWith("#")) this.#contents.set(name, this.#sent + 1);
    this.#extras().documents.set(name, body);
  }

  async stored(): Promise<void> {
    this.#lease.lost.throwIfAborted();
    if (!this.#busy) return;
    await new Promise<void>((resolve, reject) =>
      this.#waiters.push({ number: this.#sent + (this.#pile ? 1 : 0), resolve, reject }),
    );
  }

  async documents(names: readonly string[]): Promise<(string | null)[]> {
    if (names.some((name) => (this.#contents.get(name) ?? -1) >= this.#sent)) await this.stored();
    const bodies = await this.#lease.persist(() => this.#store.documents(this.#thread, names));
    for (const [index, name] of names.entries())
      if (name.startsWith("#") && bodies[index]) this.#contents.set(name, -1);
    return bodies;
  }

  documentNames(prefix: string): Promise<string[]> {
    return this.#lease.persist(() => this.#store.documentNames(this.#thread, prefix));
  }

  #open(): Pile {
    if (!this.#busy) process.nextTick(() => void this.#pump());
    this.#busy = true;
    return (this.#pile ??= { events: [], extras: undefined });
  }

  #extras(): Extras {
    return (this.#open().extras ??= new Extras());
  }

  async #pump(): Promise<void> {
    try {
      for (let pile = this.#pile; pile; pile = this.#pile) {
        this.#pile = undefined;
        const number = ++this.#sent;
        const events = pile.events.map(({ type, payload }) => encodeEvent(this.#runId, type, payload));
        const { debug, notes, documents } = pile.extras ?? NO_EXTRAS;
        const append = { lease: this.#lease.token, number, events, debug, notes, documents };
        const end = await this.#lease.persist(() => this.#store.append(this.#thread, append));
        if (end === "refused") throw new Error("the store refused an append");
        if (end !== "repeated" && events.length > 0) this.#onStored(pile.events, end);
        while (this.#waiters[0]?.number === number) this.#waiters.shift()!.resolve();
      }
    } catch (error) {
      this.#lease.lose((error as Error).message);
      this.#pile = undefined;
      for (const waiter of this.#waiters.splice(0)) waiter.reject(this.#lease.lost.reason);
    }
    this.#busy = false;
  }
}
