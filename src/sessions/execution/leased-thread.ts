import type { EventBody } from "../../protocol/events.ts";
import type { Position } from "../../store/store.ts";
import type { Hooks } from "../hooks.ts";
import type { Trials } from "../blame/trials.ts";
import type { Loads } from "../quotas/loads.ts";
import { AppendLost, type Committer } from "../commit/committer.ts";
import type { Draft } from "../state/draft.ts";
import type { Active, ThreadRecord } from "../state/record.ts";
import { Footprint } from "../quotas/run-bytes.ts";
import { Lease, LeaseLost } from "./lease.ts";
import { LeasedView, type ViewHost } from "./leased-view.ts";
import { Meter, type MeterHost } from "../usage/meter.ts";
import { Writer } from "./writer.ts";

/** What a pod lends each of its runs. */
export interface RunHost extends ViewHost, MeterHost {
  hooks: Hooks;
  committer: Committer;
  trials: Trials;
  loads: Loads;
}

/** A thread as the holder of its lease uses it. Each call outlasts an outage of the store, or rejects with `LeaseLost`. */
export class LeasedThread {
  readonly id: string;
  readonly lease: Lease;
  readonly writer: Writer;
  readonly view: LeasedView;
  readonly meter: Meter;
  readonly host: RunHost;
  /** The thread's record as the claim left it. */
  readonly claimed: ThreadRecord;
  /** Whether the run's request holds forwarded headers, which its end must erase. It is assumed until the job is loaded. */
  hasHeaders = true;
  /** Called when the run has stored more than a whole thread may hold. */
  onFull = () => {};
  readonly #footprint = new Footprint();
  /** How much of its documents the thread's record counts. */
  #counted = 0;
  #lastAppend = 0;

  /** `claim` is the committed draft that took the lease. */
  constructor(
    host: RunHost,
    claim: Draft,
    ids: Record<"run" | "lease", string>,
    onStored: (events: EventBody[], end: Position) => void,
  ) {
    const { store, settings } = host.pod;
    this.id = claim.thread;
    this.host = host;
    this.lease = new Lease(store, this.id, ids.lease, settings.leaseMs);
    this.view = new LeasedView(host, claim, this.lease);
    const stored = (events: EventBody[], end: Position) => {
      onStored(events, end);
      this.view.fold.add(ids.run, events, end);
    };
    this.writer = new Writer(store, this.id, ids.run, this.lease, stored, settings.limits.event_bytes, settings.paceMs);
    this.meter = new Meter(host, claim, this.writer, this.lease);
    this.claimed = claim.record;
    this.writer.onEmitted = (event) => {
      this.#footprint.emitted(event);
      this.#checkRoom();
    };
    this.writer.onAppended = (append, end) => {
      this.#lastAppend = append.number;
      this.#footprint.appended(append);
      this.#checkRoom();
      this.view.appended(append, end, this.#footprint.shown);
    };
  }

  notes(): Promise<string[]> {
    return this.lease.persist(() => this.host.pod.store.notes(this.id));
  }

  /** Commits what the handler does, provided that the record still names this lease. */
  async change<Result>(handler: (draft: Draft, active: Active) => Result | Promise<Result>): Promise<Result> {
    const { documents } = this.#footprint;
    const { largeBytes } = this.view;
    let last: Draft | undefined;
    const result = await this.lease
      .persist(() =>
        this.host.committer.change(this.id, (draft) => {
          last = draft;
          draft.appended = {
            number: this.#lastAppend,
            documentBytes: documents - this.#counted,
            largeEventBytes: largeBytes,
          };
          const active = draft.live?.active;
          if (active?.state.is === "running" && active.state.lease === this.lease.token) return handler(draft, active);
          throw new LeaseLost("the thread has moved on");
        }),
      )
      .catch((error: unknown) => {
        throw error instanceof AppendLost ? new LeaseLost(error.message) : error;
      });
    if (last!.changed) {
      this.#counted = documents;
      this.view.committed(last!);
    }
    return result;
  }

  #checkRoom(): void {
    if (this.#footprint.exceeds(this.host.pod.settings.limits.thread_bytes)) this.onFull();
  }
}
