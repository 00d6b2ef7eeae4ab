import type { Warm } from "../../content/warm.ts";
import type { EventBody } from "../../protocol/events.ts";
import type { ThreadView } from "../../protocol/view.ts";
import type { Append, Position, Retention } from "../../store/store.ts";
import { storedSizeOf } from "../attachments/stand-in.ts";
import type { Background } from "../background.ts";
import type { Trials } from "../blame/trials.ts";
import { Fold } from "../delivery/fold.ts";
import { largeBytesIn, shortRetention } from "../delivery/large-events.ts";
import type { Pod } from "../pod.ts";
import type { Loads } from "../scheduling/loads.ts";
import type { Committer } from "../state/committer.ts";
import type { Draft } from "../state/draft.ts";
import type { Active } from "../state/record.ts";
import { Lease, LeaseLost } from "./lease.ts";
import { Writer } from "./writer.ts";

const EVENTS_PER_VIEW = 1000;
/** A view holds all that its run has shown. Past this size it is stored again only when it has grown by a quarter. */
const SMALL_VIEW_BYTES = 256 * 1024;
/** A run's end stores the view only past one of these sizes. Below both, it is cheaper for readers to fold the log. */
const SHORT_TAIL = { events: 64, runBytes: 4096 };
/** A run may store this much however low `thread_bytes` is, so that an ordinary turn that was accepted can end. */
const LEAST_RUN_BYTES = 16 * 1024 * 1024;
/** Beside the log, what a run shows goes into the view, the transcript and a checkpoint, and waits in memory. */
const LATER_COPIES = 4;
/** What one more message counts as, since a run's end handles all of its messages in one turn of the event loop. */
const MESSAGE_BYTES = 2048;

/** What a pod lends each of its runs. */
export interface RunHost {
  pod: Pod;
  committer: Committer;
  background: Background;
  trials: Trials;
  loads: Loads;
  /** By the text of the record that the thread's last run left. */
  views: Warm<Fold>;
}

/** A thread as the holder of its lease uses it. Each call outlasts an outage of the store, or rejects with `LeaseLost`. */
export class LeasedThread {
  readonly id: string;
  readonly lease: Lease;
  readonly writer: Writer;
  /** Called when the run has stored more than a whole thread may hold. */
  onFull = () => {};
  readonly #host: RunHost;
  readonly #fold: Fold;
  /** What the run has appended: documents, both logs, what it has shown, and large events since the log was last cut back. */
  readonly #bytes = { documents: 0, logged: 0, shown: 0, large: 0 };
  /** What the run's end will store for its text and custom messages. It counts now, as the end cannot be refused. */
  #later = 0;
  readonly #customIds = new Set<string>();
  /** How much of its documents the thread's record counts. */
  #counted = 0;
  /** How much it had shown when the view was last stored, and how many events have come since. */
  #savedAt = 0;
  #unsaved = 0;
  #lastAppend = 0;
  /** The revision and the record after the run's last commit. */
  #lastCommit: { revision: number; record: string } | undefined;
  /** Where its last write left the log, or infinity if a write did not say. */
  #head = 0;

  /** `claim` is the committed draft that took the lease. */
  constructor(
    host: RunHost,
    claim: Draft,
    ids: Record<"run" | "lease", string>,
    onStored: (events: EventBody[], end: Position) => void,
  ) {
    const { store, settings } = host.pod;
    this.id = claim.thread;
    this.#host = host;
    this.lease = new Lease(store, this.id, ids.lease, settings.leaseMs);
    this.#fold = host.views.take(this.id, claim.stored.record ?? undefined) ?? new Fold(store, this.id);
    this.#committed(claim);
    const stored = (events: EventBody[], end: Position) => {
      onStored(events, end);
      this.#fold.add(ids.run, events, end);
    };
    this.writer = new Writer(store, this.id, ids.run, this.lease, stored, settings.limits.event_bytes);
    this.writer.onEmitted = (event) => {
      this.#later += this.#laterBytesOf(event);
      this.#checkRoom();
    };
    this.writer.onAppended = (append, end) => this.#appended(append, end);
  }

  /** Given the thread's `revision`, it can tell that nobody else has written to the log, and need not look. */
  async view(revision?: number): Promise<ThreadView> {
    const alone = revision !== undefined && revision === this.#lastCommit?.revision;
    const view = await this.lease.persist(() => this.#fold.current(alone ? this.#head : undefined));
    if (!view) throw new LeaseLost("the thread is gone");
    return view;
  }

  /** The view as the run's own last write left it. */
  ownView(): Promise<ThreadView> {
    return this.view(this.#lastCommit?.revision);
  }

  notes(): Promise<string[]> {
    return this.lease.persist(() => this.#host.pod.store.notes(this.id));
  }

  /** Commits what the handler does, provided that the record still names this lease. */
  async change<Result>(handler: (draft: Draft, active: Active) => Result | Promise<Result>): Promise<Result> {
    const { documents, large } = this.#bytes;
    let last: Draft | undefined;
    const result = await this.lease.persist(() =>
      this.#host.committer.change(this.id, (draft) => {
        last = draft;
        draft.otherBytes += documents - this.#counted;
        draft.appendedBytes = large;
        draft.appended = this.#lastAppend;
        const active = draft.live?.active;
        if (active?.state.is === "running" && active.state.lease === this.lease.token) return handler(draft, active);
        throw new LeaseLost("the thread has moved on");
      }),
    );
    if (last!.changed) {
      this.#counted = documents;
      this.#bytes.large = 0;
      this.#committed(last!);
    }
    return result;
  }

  /** For when the run has left this pod. Stores the view in the background, if that is worth it. */
  saveView(): void {
    const { retention } = this.#host.pod.settings;
    const few = this.#fold.unsaved < Math.min(SHORT_TAIL.events, retention.events / 2);
    if (!few || this.#bytes.logged > SHORT_TAIL.runBytes) this.#save(retention);
  }

  /** Leaves the view for the thread's next run on this pod. */
  keepView(): void {
    if (!this.#lastCommit || this.#head === Infinity || this.lease.lost.aborted) return;
    const { record } = this.#lastCommit;
    this.#host.views.keep(this.id, record, this.#fold, this.#fold.size + record.length);
  }

  #committed({ stored, events, committed }: Draft): void {
    this.#lastCommit = committed && { revision: stored.revision + 1, record: committed.record };
    this.#head = Math.max(this.#head, committed?.seq ?? Infinity);
    if (committed) this.#fold.addEncoded(events, { seq: committed.seq, at: committed.at });
  }

  #save(retention: Retention): void {
    this.#unsaved = 0;
    this.#savedAt = this.#bytes.shown;
    if (!this.lease.lost.aborted)
      this.#host.background.add("store the view", this.id, this.#fold.save(retention, this.#head));
  }

  #laterBytesOf({ type, payload }: EventBody): number {
    if (type === "text.delta") return LATER_COPIES * payload.text.length;
    if (type !== "custom" || this.#customIds.has(payload.message_id)) return 0;
    this.#customIds.add(payload.message_id);
    return MESSAGE_BYTES + LATER_COPIES * storedSizeOf(payload.data);
  }

  #checkRoom(): void {
    const room = Math.max(this.#host.pod.settings.limits.thread_bytes, LEAST_RUN_BYTES);
    if (this.#bytes.documents + this.#bytes.shown + this.#later > room) this.onFull();
  }

  #appended({ number, events, debug, documents }: Append, end: Position | "repeated"): void {
    this.#lastAppend = number;
    this.#head = Math.max(this.#head, end === "repeated" ? Infinity : end.seq);
    for (const event of events) this.#fold.size += event.length;
    const { retention } = this.#host.pod.settings;
    const bytes = this.#bytes;
    // Changed values replace the last ones, in the view and at the run's end.
    for (const event of events) if (!event.startsWith("values.changed ")) bytes.shown += event.length;
    for (const log of [events, debug]) for (const event of log) bytes.logged += event.length;
    for (const body of documents.values()) bytes.documents += Buffer.byteLength(body ?? "");
    this.#checkRoom();

    const added = largeBytesIn(events) + largeBytesIn(debug, "debug");
    const cutBack = shortRetention((bytes.large += added), added, retention);
    if (cutBack) bytes.large = added;
    this.#unsaved += events.length;
    const grown = bytes.shown - this.#savedAt >= (this.#savedAt - SMALL_VIEW_BYTES) / 4;
    if (cutBack || (grown && this.#unsaved >= EVENTS_PER_VIEW)) this.#save(cutBack ?? retention);
  }
}
