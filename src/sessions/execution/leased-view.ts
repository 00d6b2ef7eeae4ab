import type { Warm } from "../../content/warm.ts";
import type { ThreadView } from "../../protocol/view.ts";
import type { Append, Position, Retention } from "../../store/store.ts";
import type { Background } from "../background.ts";
import { Fold } from "../delivery/fold.ts";
import { largeBytesIn, shortRetention } from "../quotas/log-bytes.ts";
import type { Pod } from "../pod.ts";
import type { Draft } from "../state/draft.ts";
import { LeaseLost, type Lease } from "./lease.ts";

const EVENTS_PER_VIEW = 1000;
/** A view holds all that its run has shown. Past this size it is stored again only when it has grown by a quarter. */
const SMALL_VIEW_BYTES = 256 * 1024;
/** A run's end stores the view only past one of these sizes. Below both, it is cheaper for readers to fold the log. */
const SHORT_TAIL = { events: 64, runBytes: 4096 };

export interface ViewHost {
  pod: Pod;
  background: Background;
  /** By the text of the record that each thread's last run left. */
  views: Warm<Fold>;
}

/** A thread's view for the holder of its lease, who folds its own writes into it and stores it now and then. */
export class LeasedView {
  readonly fold: Fold;
  /** The size of the large events that were appended since the log was last cut back, or a commit counted them. */
  largeBytes = 0;
  /** Rises with each of the run's commits, and whenever an append finds that anyone else may have added to the log. */
  commits = 0;
  readonly #host: ViewHost;
  readonly #thread: string;
  readonly #lease: Lease;
  readonly #firstTurn: boolean;
  /** The revision and the record after the run's last commit. */
  #lastCommit: { revision: number; record: string } | undefined;
  /** Where its last write left the log, or infinity if a write did not say. */
  #head = 0;
  /** The size of all that it has appended to both logs. */
  #logged = 0;
  /** How much it had shown when the view was last stored, and how many events have come since. */
  #saved = { shown: 0, eventsSince: 0 };

  constructor(host: ViewHost, claim: Draft, lease: Lease) {
    const { thread, stored, record } = claim;
    this.#host = host;
    this.#thread = thread;
    this.#lease = lease;
    this.#firstTurn = record.tip === null;
    this.fold = host.views.take(thread, stored.record ?? undefined) ?? new Fold(host.pod.store, thread);
    this.committed(claim);
  }

  /** Given the thread's `revision`, it can tell that nobody else has written to the log, and need not look. */
  async current(revision?: number): Promise<ThreadView> {
    const alone = revision !== undefined && revision === this.#lastCommit?.revision;
    const view = await this.#lease.persist(() => this.fold.current(alone ? this.#head : undefined));
    if (!view) throw new LeaseLost("the thread is gone");
    return view;
  }

  /** The view as the run's own last write left it. */
  asWritten(): Promise<ThreadView> {
    return this.current(this.#lastCommit?.revision);
  }

  committed({ stored, events, committed }: Draft): void {
    this.largeBytes = 0;
    this.commits++;
    this.#lastCommit = committed && { revision: stored.revision + 1, record: committed.record };
    this.#head = Math.max(this.#head, committed?.seq ?? Infinity);
    if (committed) this.fold.addEncoded(events, { seq: committed.seq, at: committed.at });
  }

  /** `shown` is the size of all that the run has on show. */
  appended({ events, debug }: Append, end: Position | "repeated", shown: number): void {
    const { retention } = this.#host.pod.settings;
    if (end === "repeated" || end.seq !== this.#head + events.length) this.commits++;
    this.#head = Math.max(this.#head, end === "repeated" ? Infinity : end.seq);
    const size = sizeOf(events);
    this.fold.size += size;
    this.#logged += size + sizeOf(debug);

    const added = largeBytesIn(events) + largeBytesIn(debug, "debug");
    const cutBack = shortRetention((this.largeBytes += added), added, retention);
    if (cutBack) this.largeBytes = added;
    const saved = this.#saved;
    saved.eventsSince += events.length;
    const grown = shown - saved.shown >= (saved.shown - SMALL_VIEW_BYTES) / 4;
    if (!cutBack && !(grown && saved.eventsSince >= EVENTS_PER_VIEW)) return;
    this.#saved = { shown, eventsSince: 0 };
    this.#save(cutBack ?? retention);
  }

  /** For when the run has left this pod. Stores the view if that is worth it, and keeps it for the thread's next run. */
  leave(): void {
    const { pod, views } = this.#host;
    const { retention } = pod.settings;
    const few = this.fold.unsaved < Math.min(SHORT_TAIL.events, retention.events / 2);
    if (!few || this.#logged > SHORT_TAIL.runBytes) this.#save(retention);
    // Most threads never get a second turn, and would only push out those that do.
    if (this.#firstTurn || !this.#lastCommit || this.#head === Infinity || this.#lease.lost.aborted) return;
    const { record } = this.#lastCommit;
    views.keep(this.#thread, record, this.fold, this.fold.size + record.length);
  }

  #save(retention: Retention): void {
    if (this.#lease.lost.aborted) return;
    this.#host.background.add("store the view", this.#thread, this.fold.save(retention, this.#head));
  }
}

function sizeOf(events: readonly string[]): number {
  return events.reduce((size, event) => size + event.length, 0);
}
