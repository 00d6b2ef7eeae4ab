import type { EventBody } from "../../protocol/events.ts";
import type { ThreadView } from "../../protocol/view.ts";
import type { Position } from "../../store/store.ts";
import type { Background } from "../background.ts";
import type { Trials } from "../blame/trials.ts";
import { Fold } from "../delivery/fold.ts";
import type { Pod } from "../pod.ts";
import type { Committer } from "../state/committer.ts";
import type { Draft } from "../state/draft.ts";
import type { Active } from "../state/record.ts";
import { Lease, LeaseLost } from "./lease.ts";
import { Writer } from "./writer.ts";

const EVENTS_PER_VIEW = 1000;

/** What a pod lends each of its runs. */
export interface RunHost {
  pod: Pod;
  committer: Committer;
  background: Background;
  trials: Trials;
}

/** A thread as the holder of its lease uses it. Each call outlasts an outage of the store, or rejects with `LeaseLost`. */
export class LeasedThread {
  readonly id: string;
  readonly lease: Lease;
  readonly writer: Writer;
  readonly #host: RunHost;
  readonly #fold: Fold;

  constructor(
    host: RunHost,
    ids: Record<"thread" | "run" | "lease", string>,
    onStored: (events: EventBody[], end: Position) => void,
  ) {
    const { store, settings } = host.pod;
    this.id = ids.thread;
    this.#host = host;
    this.lease = new Lease(store, this.id, ids.lease, settings.leaseMs);
    this.#fold = new Fold(store, this.id);
    let unsaved = 0;
    const stored = (events: EventBody[], end: Position) => {
      onStored(events, end);
      this.#fold.add(ids.run, events, end);
      if ((unsaved += events.length) < EVENTS_PER_VIEW) return;
      unsaved = 0;
      this.saveView();
    };
    this.writer = new Writer(store, this.id, ids.run, this.lease, stored, settings.limits.event_bytes);
  }

  async view(): Promise<ThreadView> {
    const view = await this.lease.persist(() => this.#fold.current());
    if (!view) throw new LeaseLost("the thread is gone");
    return view;
  }

  notes(): Promise<string[]> {
    return this.lease.persist(() => this.#host.pod.store.notes(this.id));
  }

  /** Commits what the handler does, provided that the record still names this lease. */
  change<Result>(handler: (draft: Draft, active: Active) => Result | Promise<Result>): Promise<Result> {
    return this.lease.persist(() =>
      this.#host.committer.change(this.id, (draft) => {
        const active = draft.live?.active;
        if (active?.state.is === "running" && active.state.lease === this.lease.token) return handler(draft, active);
        throw new LeaseLost("the thread has moved on");
      }),
    );
  }

  /** Stores the view in the background. */
  saveView(): void {
    const { background, pod } = this.#host;
    if (!this.lease.lost.aborted) background.add("store the view", this.id, this.#fold.save(pod.settings.retention));
  }
}
