import type { Snapshot } from "../../protocol/frames.ts";
import type { ThreadView } from "../../protocol/view.ts";
import type { Store } from "../../store/store.ts";
import { Fold, snapshotOf } from "./fold.ts";
import { Delivery } from "./sink.ts";

/** Tells of bytes that were read, for which the principal's next reads wait. */
export type Charge = (bytes: number) => void;

/** Runs a read of unknown size when it is its principal's turn. Callers with one `key` share their read. */
export type InTurn = <Result>(key: unknown, read: (charge: Charge) => Promise<Result>) => Promise<Result>;

type Read = Promise<ThreadView | null>;

/** Reads threads' views for clients. Clients that ask for a thread at the same time share one read and one frame. */
export class Snapshots {
  readonly #store: Store;
  readonly #reads = new Map<string, { current: Read; next?: Read }>();
  readonly #deliveries = new WeakMap<ThreadView, Partial<Record<Snapshot["reason"], Delivery>>>();

  constructor(store: Store) {
    this.#store = store;
  }

  /** `null` if the thread is gone. The view is shared, so it must not be changed. */
  read(thread: string): Read {
    const reads = this.#reads.get(thread);
    if (!reads) return this.#begin(thread);
    // The read that is under way may miss what this caller has just written, so it waits for the next.
    const begin = () => this.#begin(thread);
    return (reads.next ??= reads.current.then(begin, begin));
  }

  delivery(view: ThreadView, reason: Snapshot["reason"]): Delivery {
    const deliveries = this.#deliveries.get(view) ?? {};
    this.#deliveries.set(view, deliveries);
    const snapshot: Snapshot = { type: "snapshot", thread_id: view.thread_id, reason, view };
    return (deliveries[reason] ??= Delivery.of(snapshot));
  }

  #begin(thread: string): Read {
    const current = new Fold(this.#store, thread)
      .current()
      .then((view) => view && snapshotOf(view))
      .finally(() => this.#reads.get(thread)!.next === undefined && this.#reads.delete(thread));
    this.#reads.set(thread, { current });
    return current;
  }
}
