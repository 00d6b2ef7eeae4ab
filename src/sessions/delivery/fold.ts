import { Mutex } from "../../async/mutex.ts";
import type { EventBody, ThreadEvent } from "../../protocol/events.ts";
import { reduce } from "../../protocol/reduce.ts";
import { isOpen, type Message, type ThreadView } from "../../protocol/view.ts";
import { entriesFrom, type Position, type Retention, type Store } from "../../store/store.ts";
import { PageSize } from "../page.ts";
import { enveloped, eventsOf, joinDelta } from "./codec.ts";

const PAGE_EVENTS = 1000;
/** With fewer events than this, indexing the messages would cost more than it saves. */
const MANY_EVENTS = 32;
/** Before this `seq`, it takes one read less to fold the log from its start than from a stored view. */
const YOUNG_LOG = 8;

/** The events from `first` to `seq`. One delta stands for all of them where they were joined. A commit's are encoded. */
type OwnBatch = Position & { first: number } & (
    { runId: string; events: EventBody[] } | { encoded: readonly string[] }
  );

/** A thread's view, folded from the stored view and the log after it. It holds every message of the active run. */
export class Fold {
  /** The characters of the view as it was last read or stored, and of the events since. `add` leaves counting to its caller. */
  size = 0;
  readonly #store: Store;
  readonly #thread: string;
  readonly #mutex = new Mutex();
  #view: ThreadView | null = null;
  #own: OwnBatch[] = [];
  #storedSeq = 0;
  #reading = 0;

  constructor(store: Store, thread: string) {
    this.#store = store;
    this.#thread = thread;
  }

  /**
   * Takes events that this pod has just stored, so that they need not be read back. Deltas are joined, as keeping an
   * object for each token would make every garbage collection a pause that readers notice.
   */
  add(runId: string, events: EventBody[], { seq, at }: Position): void {
    const last = this.#own.at(-1);
    const first = seq - events.length + 1;
    const follows = last && "events" in last && last.events.length === 1 && first === seq && last.seq === seq - 1;
    if (follows && joinDelta(last.events[0], events[0]!)) Object.assign(last, { seq, at });
    else this.#own.push({ runId, events, first, seq, at });
  }

  /** The same for the events of a commit. */
  addEncoded(encoded: readonly string[], end: Position): void {
    if (encoded.length > 0) this.#own.push({ ...end, encoded, first: end.seq - encoded.length + 1 });
    for (const event of encoded) this.size += event.length;
  }

  /** The view at the head of the log, or `null` if the thread is gone. A caller that knows the head spares a read. */
  current(knownHead = Infinity): Promise<ThreadView | null> {
    this.#reading++;
    return this.#mutex.take(() => this.#catchUp(knownHead).finally(() => this.#reading--));
  }

  /** The view with all that this pod has written, unless that takes a read or one is under way. */
  get asWritten(): ThreadView | undefined {
    if (this.#reading > 0) return undefined;
    this.#foldOwn();
    return (this.#own.length === 0 && this.#view) || undefined;
  }

  /** How many events it has folded that the stored view lacks. */
  get unsaved(): number {
    return (this.#view?.seq ?? Infinity) - this.#storedSeq;
  }

  /** Stores the view, which lets the log be trimmed. */
  async save(retention: Retention, knownHead?: number): Promise<void> {
    const view = await this.current(knownHead);
    if (!view) return;
    const active = view.status === "idle" ? undefined : view.run?.run_id;
    const kept = lastPage(view, (message) => message.run_id === active);
    if (this.#view === view) this.#view = kept;
    const text = JSON.stringify(kept);
    this.size = text.length;
    this.#storedSeq = view.seq;
    await this.#store.putView(this.#thread, view.seq, text, retention);
  }

  async #catchUp(knownHead: number): Promise<ThreadView | null> {
    if ((this.#own[0]?.first ?? Infinity) >= YOUNG_LOG) this.#view ??= await this.#stored();
    for (;;) {
      this.#foldOwn();
      const next = (this.#view?.seq ?? 0) + 1;
      if (next > knownHead) return this.#view;
      const limit = Math.min((this.#own[0]?.first ?? knownHead + 1) - next, PAGE_EVENTS);
      const { entries, head } = await this.#store.range(this.#thread, "user", next, limit);
      if (head < next) return head === next - 1 ? this.#view : null;
      if (entries[0]?.seq === next) {
        this.#view = reduceAll(this.#view, eventsOf(this.#thread, entries));
        for (const { event } of entries) this.size += event.length;
        this.#foldOwn();
        if (this.#view!.seq === head) return this.#view;
      } else {
        // The log was trimmed under a newer view, or erased.
        this.#view = await this.#stored();
        if (!this.#view || this.#view.seq < next) return null;
      }
    }
  }

  #foldOwn(): void {
    const next: ThreadEvent[] = [];
    let head = this.#view?.seq ?? 0;
    let used = 0;
    for (const batch of this.#own) {
      const { first, seq, at } = batch;
      if (first > head + 1) break;
      used++;
      // Part of this batch was already read from the log. Joined deltas cannot be split, so the rest is read there too.
      if (first <= head) continue;
      if ("encoded" in batch) {
        for (const event of eventsOf(this.#thread, entriesFrom(first, at, batch.encoded))) next.push(event);
      } else {
        const occurredAt = new Date(at).toISOString();
        for (const event of batch.events) next.push(enveloped(this.#thread, batch.runId, seq, occurredAt, event));
      }
      head = seq;
    }
    this.#view = reduceAll(this.#view, next);
    this.#own = this.#own.slice(used);
  }

  async #stored(): Promise<ThreadView | null> {
    const text = (await this.#store.getView(this.#thread)) ?? "null";
    const view = JSON.parse(text) as ThreadView | null;
    this.size += text.length;
    this.#storedSeq = view?.seq ?? 0;
    return view;
  }
}

/**
 * `reduce` for many events. It would search and copy all messages for each one, so an event that names its message is
 * shown only that one.
 */
function reduceAll(start: ThreadView | null, events: ThreadEvent[]): ThreadView | null {
  if (events.length < MANY_EVENTS) return events.reduce<ThreadView | null>(reduce, start);
  const placesIn = (all: Message[]) => new Map(all.map(({ id }, index) => [id, index]));
  let view = start;
  let messages = [...(start?.messages ?? [])];
  let places = placesIn(messages);
  for (const event of events) {
    const { message_id, approval_id: id = message_id } = event.payload as { message_id?: string; approval_id?: string };
    if (id === undefined) {
      view = reduce(view && { ...view, messages }, event);
      if (view.messages !== messages) places = placesIn((messages = [...view.messages]));
      continue;
    }
    const place = places.get(id);
    view = reduce(view && { ...view, messages: place === undefined ? [] : [messages[place]!] }, event);
    for (const [index, message] of view.messages.entries()) {
      if (index === 0 && place !== undefined) messages[place] = message;
      else places.set(message.id, messages.push(message) - 1);
    }
  }
  return { ...view!, messages };
}

/** What a client gets in a snapshot. */
export function snapshotOf(view: ThreadView): ThreadView {
  return lastPage(view, isOpen);
}

/** The last page of messages, reaching back to the first one that must be kept. */
function lastPage(view: ThreadView, keep: (message: Message) => boolean): ThreadView {
  const size = new PageSize();
  const start = view.messages.findLastIndex((message) => !size.take(message)) + 1;
  const cut = view.messages.findIndex((message, index) => index >= start || keep(message));
  return cut <= 0 ? view : { ...view, messages: view.messages.slice(cut), has_earlier: true };
}

export function messagesOfRun(view: ThreadView | null, runId: string): Message[] {
  return view?.messages.filter((message) => message.run_id === runId) ?? [];
}
