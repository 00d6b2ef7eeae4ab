import { chunksOf, nameOf } from "../../content/chunks.ts";
import type { RunPort } from "../../graphs/port.ts";
import type { Attachment } from "../../protocol/attachments.ts";
import type { EventBody } from "../../protocol/events.ts";
import type { Fields } from "../../protocol/view.ts";
import type { Append, Position, Store } from "../../store/store.ts";
import { attachmentId, fileNames, type StoredAttachment } from "../attachments/files.ts";
import { encodeEvent, joinDelta } from "../delivery/codec.ts";
import { debugWithinLimit, withinLimit } from "./event-size.ts";
import type { Lease } from "./lease.ts";

/** Deltas stop merging at this length, because a page of the log cannot be smaller than one event. */
const MERGED_LENGTH = 16 * 1024;
/** A loop of custom writes, or a flood of text, is stored, and delivered, in appends of so many, so that it holds nobody else up. */
const PILE_EVENTS = 250;
/** The same for the chunks of a long value. */
const PILE_CHARS = 1024 * 1024;

/** How long writes other than text wait for company. A step's events, notes and checkpoint come within moments of each other. */
const LINGER_MS = 10;

/** All that a run writes but its events. Most appends have none of it. */
class Extras {
  readonly debug: string[] = [];
  readonly notes: string[] = [];
  readonly documents = new Map<string, string>();
  contentChars = 0;
}

const NO_EXTRAS = new Extras();

interface Pile {
  events: EventBody[];
  extras: Extras | undefined;
  /** When it must be sent, by `performance.now()`. It is infinite while the pile has only paced text. */
  dueAt: number;
  /** It has a file whose chunks are still being cut. */
  filling?: Promise<void>;
}

interface Waiter {
  number: number;
  resolve(): void;
  reject(error: unknown): void;
}

/**
 * Stores what a run writes, in order, with one append in flight. What piles up behind it goes in the next one, where
 * deltas merge, so batching grows with load.
 *
 * Text is paced, as nobody reads more than about twenty updates a second and each costs an append and a write to every
 * socket. Other writes wait a moment for each other, and take the waiting text with them. A message's first token goes
 * at once, and so does everything that somebody waits for.
 */
export class Writer implements RunPort {
  /** The run has been stopped, so what it has left to write must be stored even in a full store. */
  stopping = false;
  /** Hears of each event as it is taken, which can be long before it is stored. */
  onEmitted: ((event: EventBody) => void) | undefined;
  /** Called when an append is stored. If the append had to be sent again, the log's end is not known. */
  onAppended: ((append: Append, end: Position | "repeated") => void) | undefined;
  readonly #store: Store;
  readonly #thread: string;
  readonly #runId: string;
  readonly #lease: Lease;
  readonly #onStored: (events: EventBody[], end: Position) => void;
  readonly #eventBytes: number;
  readonly #paceMs: number;
  /** The open messages whose first token has been written. */
  readonly #streaming = new Set<string>();
  /**
   * The documents named by their content that the run has read or written, and need not write again. Each has the
   * number of the append that stores it, so that a read can wait for that.
   */
  readonly #contents = new Map<string, number>();
  /** What waits for the append in flight. Only the last pile can still be open, and be added to. */
  readonly #piles: Pile[] = [];
  #open: Pile | undefined;
  #sent = 0;
  #pumping = false;
  /** Until then text waits. */
  #textDueAt = 0;
  /** Ends the wait of the open pile. */
  #timer: NodeJS.Timeout | undefined;
  #waiters: Waiter[] = [];

  constructor(
    store: Store,
    thread: string,
    runId: string,
    lease: Lease,
    onStored: (events: EventBody[], end: Position) => void,
    eventBytes = Infinity,
    paceMs = 0,
  ) {
    this.#paceMs = paceMs;
    this.#eventBytes = eventBytes;
    this.#store = store;
    this.#thread = thread;
    this.#runId = runId;
    this.#lease = lease;
    this.#onStored = onStored;
  }

  emit(event: EventBody): void {
    const isDelta = event.type === "text.delta";
    const isFirst = isDelta && !this.#streaming.has(event.payload.message_id);
    if (isFirst) this.#streaming.add(event.payload.message_id);
    if (event.type === "text.end") this.#streaming.delete(event.payload.message_id);
    const { events } = this.#pile(isDelta);
    if (isFirst) this.#hurry();
    const taken = isDelta ? [event] : withinLimit(event, this.#eventBytes);
    if (!isDelta || !joinDelta(events.at(-1), event, MERGED_LENGTH)) events.push(...taken);
    // These are complete with their event, so what follows need not be stored together with it.
    if ((isDelta || event.type === "custom") && events.length >= PILE_EVENTS) this.#closePile();
    if (taken[0]) this.onEmitted?.(taken[0]);
  }

  debug(type: string, payload: Fields): void {
    const event = encodeEvent(this.#runId, type, payload);
    const fits = event.length <= this.#eventBytes;
    this.#extras().debug.push(
      fits ? event : encodeEvent(this.#runId, type, debugWithinLimit(payload, this.#eventBytes)),
    );
  }

  note(note: string): void {
    this.#extras().notes.push(note);
  }

  put(name: string, body: string): void {
    if (this.#contents.has(name)) return;
    const extras = this.#extras();
    extras.documents.set(name, body);
    if (!name.startsWith("#")) return;
    this.#contents.set(name, this.#sent + this.#piles.length);
    // Nothing refers to content before it is stored, so it can go ahead of the rest.
    if ((extras.contentChars += body.length) >= PILE_CHARS) this.#closePile();
  }

  /** Stores a file of an answer as an attachment of the thread. What is written after this call is stored after the file. */
  attach({ base64, media_type, name }: { base64: string; media_type: string; name?: string | undefined }): Attachment {
    const attachment_id = attachmentId(nameOf(base64), media_type, name ?? null);
    const attachment = { attachment_id, media_type, bytes: Buffer.byteLength(base64, "base64"), name: name ?? null };
    const [pile, { documents }] = [this.#pile(), this.#extras()];
    const number = this.#sent + this.#piles.length;
    this.#closePile();
    pile.filling = chunksOf(base64).then((chunks) => {
      for (const [chunk, text] of chunks) {
        if ((this.#contents.get(chunk) ?? Infinity) <= number) continue;
        this.#contents.set(chunk, number);
        documents.set(chunk, text);
      }
      const stored: StoredAttachment = { ...attachment, chunks: chunks.map(([chunk]) => chunk) };
      documents.set(fileNames.attachment(attachment_id), JSON.stringify(stored));
    });
    return attachment;
  }

  async stored(): Promise<void> {
    this.#lease.lost.throwIfAborted();
    if (!this.#pumping && this.#piles.length === 0) return;
    this.#hurry();
    await new Promise<void>((resolve, reject) =>
      this.#waiters.push({ number: this.#sent + this.#piles.length, resolve, reject }),
    );
  }

  /** Resolves when all that was written so far is stored, and would outlast a power cut or the loss of Redis. */
  async durable(): Promise<void> {
    const number = this.#sent + this.#piles.length;
    await this.stored();
    const last = number > 0 ? { lease: this.#lease.token, number } : undefined;
    if (await this.#lease.persist(() => this.#store.makeDurable(this.#thread, last))) return;
    this.#lease.lose("the store has lost what the run last wrote");
    this.#lease.lost.throwIfAborted();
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

  #pile(forText = false): Pile {
    const isNew = !this.#open;
    if (!this.#open) this.#piles.push((this.#open = { events: [], extras: undefined, dueAt: Infinity }));
    const pile = this.#open;
    const isSooner = !forText && pile.dueAt === Infinity;
    if (isSooner) pile.dueAt = performance.now() + Math.min(this.#paceMs, LINGER_MS);
    if ((isNew || isSooner) && !this.#pumping && !this.#hold(pile)) this.#hurry();
    return pile;
  }

  #closePile(): void {
    this.#hurry();
    this.#open = undefined;
  }

  /** Has all that is written so far stored without waiting. */
  #hurry(): void {
    if (this.#open) this.#open.dueAt = 0;
    clearTimeout(this.#timer);
    if (!this.#pumping) process.nextTick(() => void this.#pump());
    this.#pumping = true;
  }

  /** Returns whether it is too early for the open pile, and if so sets the timer. */
  #hold({ dueAt }: Pile): boolean {
    const wait = (dueAt === Infinity ? this.#textDueAt : dueAt) - performance.now();
    clearTimeout(this.#timer);
    if (wait > 0) this.#timer = setTimeout(() => this.#hurry(), wait);
    return wait > 0;
  }

  #nextPile(): Pile | undefined {
    const [pile] = this.#piles;
    if (!pile || (pile === this.#open && this.#hold(pile))) return undefined;
    if (pile === this.#open) this.#open = undefined;
    // Text is due on a beat that all runs share, so that their appends come together and share a call to the store.
    const beat = this.#paceMs / 2;
    if (beat > 0 && pile.events.some(({ type }) => type === "text.delta"))
      this.#textDueAt = Math.round((performance.now() + this.#paceMs) / beat) * beat;
    return this.#piles.shift();
  }

  #extras(): Extras {
    return (this.#pile().extras ??= new Extras());
  }

  async #pump(): Promise<void> {
    try {
      for (let pile = this.#nextPile(); pile; pile = this.#nextPile()) {
        const number = ++this.#sent;
        if (pile.filling) await pile.filling;
        const events = pile.events.map(({ type, payload }) => encodeEvent(this.#runId, type, payload));
        const { debug, notes, documents } = pile.extras ?? NO_EXTRAS;
        const append = { lease: this.#lease.token, number, events, debug, notes, documents };
        const end = await this.#lease.persist(() =>
          this.#store.append(this.#thread, this.stopping ? { ...append, evenIfFull: true } : append),
        );
        if (end === "refused") throw new Error("the store refused an append");
        if (end !== "repeated" && events.length > 0) this.#onStored(pile.events, end);
        this.onAppended?.(append, end);
        while (this.#waiters[0]?.number === number) this.#waiters.shift()!.resolve();
      }
    } catch (error) {
      this.#lease.lose((error as Error).message);
      this.#piles.length = 0;
      this.#open = undefined;
      for (const waiter of this.#waiters.splice(0)) waiter.reject(this.#lease.lost.reason);
    }
    this.#pumping = false;
  }
}
