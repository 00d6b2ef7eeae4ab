import type { EventBody } from "../../protocol/events.ts";
import { reduce } from "../../protocol/reduce.ts";
import { isOpen, type Message, type ThreadView } from "../../protocol/view.ts";
import type { Position, Retention, Store } from "../../store/store.ts";
import { PAGE_MESSAGES } from "../branches/transcript.ts";
import { enveloped, eventsOf, joinDelta } from "./codec.ts";

const PAGE_EVENTS = 1000;

/** The events from `first` to `seq`. One delta stands for all of them where they were joined. */
interface OwnBatch extends Position {
  runId: string;
  first: number;
  events: EventBody[];
}

/** A thread's view, folded from the stored view and the log after it. It holds every message of the active run. */
export class Fold {
  readonly #store: Store;
  readonly #thread: string;
  #view: ThreadView | null = null;
  #own: OwnBatch[] = [];
  #work: Promise<unknown> = Promise.resolve();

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
    const follows = last?.events.length === 1 && first === seq && last.seq === seq - 1;
    if (follows && joinDelta(last.events[0], events[0]!)) Object.assign(last, { seq, at });
    else this.#own.push({ runId, events, first, seq, at });
  }

  /** The view at the head of the log, or `null` if the thread is gone. */
  current(): Promise<ThreadView | null> {
    const view = this.#work.then(() => this.#catchUp());
    this.#work = view.catch(() => {});
    return view;
  }

  /** Stores the view, which lets the log be trimmed. */
  async save(retention: Retention): Promise<void> {
    const view = await this.current();
    if (!view) return;
    const active = view.status === "idle" ? undefined : view.run?.run_id;
    this.#view = this.#view && lastPage(this.#view, (message) => message.run_id === active);
    const kept = lastPage(view, (message) => message.run_id === active);
    await this.#store.putView(this.#thread, view.seq, JSON.stringify(kept), retention);
  }

  async #catchUp(): Promise<ThreadView | null> {
    this.#view ??= await this.#stored();
    for (;;) {
      this.#foldOwn();
      const next = (this.#view?.seq ?? 0) + 1;
      const limit = Math.min((this.#own[0]?.first ?? Infinity) - next, PAGE_EVENTS);
      const { entries, head } = await this.#store.range(this.#thread, "user", next, limit);
      if (head < next) return head === next - 1 ? this.#view : null;
      if (entries[0]?.seq === next) {
        for (const event of eventsOf(this.#thread, entries)) this.#view = reduce(this.#view, event);
        if (entries.at(-1)!.seq === head) return this.#view;
      } else {
        // The log was trimmed under a newer view, or erased.
        this.#view = await this.#stored();
        if (!this.#view || this.#view.seq < next) return null;
      }
    }
  }

  #foldOwn(): void {
    let used = 0;
    for (const { runId, events, first, seq, at } of this.#own) {
      if (!this.#view || first > this.#view.seq + 1) break;
      used++;
      // Part of this batch was already read from the log. Joined deltas cannot be split, so the rest is read there too.
      if (first <= this.#view.seq) continue;
      const occurredAt = new Date(at).toISOString();
      for (const event of events)
        this.#view = reduce(this.#view, enveloped(this.#thread, runId, seq, occurredAt, event));
    }
    this.#own = this.#own.slice(used);
  }

  async #stored(): Promise<ThreadView | null> {
    return JSON.parse((await this.#store.getView(this.#thread)) ?? "null") as ThreadView | null;
  }
}

/** What a client gets in a snapshot. */
export function snapshotOf(view: ThreadView): ThreadView {
  return lastPage(view, isOpen);
}

/** The last page of messages, reaching back to the first one that must be kept. */
function lastPage(view: ThreadView, keep: (message: Message) => boolean): ThreadView {
  const cut = view.messages.findIndex(
    (message, index) => index >= view.messages.length - PAGE_MESSAGES || keep(message),
  );
  return cut <= 0 ? view : { ...view, messages: view.messages.slice(cut), has_earlier: true };
}

export function messagesOfRun(view: ThreadView | null, runId: string): Message[] {
  return view?.messages.filter((message) => message.run_id === runId) ?? [];
}
