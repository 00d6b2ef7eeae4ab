import { setTimeout as sleep } from "node:timers/promises";
import { Mutex } from "../../async/mutex.ts";
import type { DueIndex, Hint } from "../../store/store.ts";
import type { Background } from "../background.ts";
import type { Draft } from "../state/draft.ts";
import { agesOutAt, DUE_INDEXES, dueTimes, hintFor, HOLD_MS, ORPHAN_MS, readHint } from "../state/due.ts";
import type { Pod } from "../pod.ts";
import { liveRecord } from "../state/record.ts";
import type { Capacity } from "../commit/capacity.ts";
import type { Committer } from "../commit/committer.ts";
import { needsVerdict, verdictOn, type Verdict } from "../commit/still-valid.ts";
import { Firing, type FiringHost } from "./firing.ts";
import { Fold } from "../delivery/fold.ts";

const SWEEP_MS = 250;
const BATCH = 64;
/** How many threads' schedules a pod fires at once. Firing waits for the application's hooks, which may be slow. */
const FIRING_AT_ONCE = 32;
/** Firings begin at least so far apart, and on a busy pod up to so far. */
const FIRING_GAP_MS = { least: 3, most: 50 };
/** A pod that lacks a run's graph puts the hint back for this long, so that other pods find it before this one sweeps again. */
const PASS_MS = SWEEP_MS / 5;

/** Finds threads that need attention. Every pod that runs graphs sweeps; none leads. */
export class Sweeper {
  readonly #pod: Pod;
  readonly #committer: Committer;
  readonly #capacity: Capacity;
  readonly #background: Background;
  #timer: NodeJS.Timeout | undefined;
  /** Threads whose `stillValid` is being asked. Each counts against the pod's capacity. */
  readonly #asking = new Set<string>();
  /** Threads whose schedules are being fired. */
  readonly #firing = new Set<string>();
  readonly #firingGate = new Mutex();
  readonly #firingHost: FiringHost;
  /** More schedules may be due than the last sweep had room for. */
  #schedulesWait = false;
  #state: "idle" | "sweeping" | "again" = "idle";

  constructor(host: Omit<FiringHost, "threads">, committer: Committer, capacity: Capacity, background: Background) {
    this.#pod = host.pod;
    this.#firingHost = { ...host, threads: committer };
    this.#committer = committer;
    this.#capacity = capacity;
    this.#background = background;
    this.#planSweep();
  }

  wake(): void {
    if (!this.#capacity.open) return;
    const idle = this.#state === "idle";
    this.#state = "again";
    if (idle) this.#background.add("sweep", undefined, this.#sweep());
  }

  /** Moves the hint of a run to the end of its lease, as a sweep would. */
  async postpone(thread: string): Promise<void> {
    const { revision, record, leaseUntil } = await this.#pod.store.read(thread);
    const live = liveRecord(record);
    if (live?.active?.state.is === "running")
      await this.#pod.store.moveHint(hintFor("runs", thread, revision, live.writtenAt), leaseUntil);
  }

  stop(): void {
    clearTimeout(this.#timer);
  }

  /** Sweeps come at random intervals. At fixed ones, a pod could always sweep just after another had hidden the hint. */
  #planSweep(): void {
    const tick = () => {
      this.#planSweep();
      this.wake();
    };
    this.#timer = setTimeout(tick, SWEEP_MS * (0.5 + Math.random()));
  }

  async #sweep(): Promise<void> {
    try {
      while (this.#state === "again" && this.#capacity.open) {
        this.#state = "sweeping";
        await Promise.all(DUE_INDEXES.map((index) => this.#sweepIndex(index)));
      }
    } finally {
      this.#state = "idle";
    }
  }

  async #sweepIndex(index: DueIndex): Promise<void> {
    const limit = this.#roomFor(index);
    if (limit <= 0) return;
    const names = await this.#pod.store.takeDue(index, limit, HOLD_MS);
    await Promise.all(names.map((name) => this.#attend({ index, name })));
    if (index === "schedules") this.#schedulesWait = names.length === limit;
    if (names.length === limit) this.#state = "again";
    else if (index === "runs") this.#capacity.lineEnded();
  }

  #roomFor(index: DueIndex): number {
    if (index === "schedules") return FIRING_AT_ONCE - this.#firing.size;
    return index === "runs" ? Math.min(BATCH, this.#capacity.free - this.#asking.size) : BATCH;
  }

  async #attend(hint: Hint): Promise<void> {
    const { store, settings } = this.#pod;
    const { thread, revision, writtenAt } = readHint(hint);
    const draft = await this.#committer.read(thread);
    const { stored, now } = draft;
    if (stored.revision < revision) return now - writtenAt > ORPHAN_MS ? store.dropHint(hint) : undefined;
    const record = liveRecord(stored.record);
    if (stored.revision > revision || record?.writtenAt !== writtenAt) return store.dropHint(hint);

    const times = dueTimes(hint.index, record, stored.leaseUntil, settings);
    const agedOut = hint.index === "chores" && (agesOutAt(record, settings) ?? Infinity) <= now;
    if (agedOut) {
      await new Fold(store, thread).save(settings.retention);
      times.splice(times.indexOf(agesOutAt(record, settings)!), 1);
    }
    if (times.length === 0) return store.dropHint(hint);
    const due = Math.min(...times);
    if (due > now) return store.moveHint(hint, due);
    if (hint.index === "schedules") return this.#fire(draft);
    if (!draft.changed && needsVerdict(draft)) return this.#ask(draft, hint, due);
    await this.#advance(thread, hint, due);
  }

  #fire(draft: Draft): void {
    const { thread, record, now } = draft;
    if (this.#firing.has(thread)) return;
    this.#firing.add(thread);
    const fireAll = async () => {
      for (const scheduled of record.schedules!.filter(({ at = Infinity }) => at <= now)) {
        await this.#firingGate.take(leaveRoom);
        if (this.#capacity.open) await new Firing(this.#firingHost, draft, scheduled).carryOut();
      }
    };
    const fired = fireAll().finally(() => {
      this.#firing.delete(thread);
      if (this.#schedulesWait && this.#firing.size <= FIRING_AT_ONCE / 2) this.wake();
    });
    this.#background.add("fire a schedule", thread, fired);
  }

  #ask(draft: Draft, hint: Hint, due: number): void {
    const { thread } = draft;
    if (this.#asking.has(thread)) return;
    this.#asking.add(thread);
    const decided = verdictOn(this.#pod, draft)
      .then((verdict) => this.#advance(thread, hint, due, verdict))
      .finally(() => this.#asking.delete(thread))
      .then(() => this.wake());
    this.#background.add("start a queued run", thread, decided);
  }

  async #advance(thread: string, hint: Hint, due: number, verdict?: Verdict): Promise<void> {
    const { store, graphs } = this.#pod;
    const { changed, live, now } = await this.#committer.change(thread, (draft) => draft, { due: true, verdict });
    if (changed || !live) return;
    // If the pod filled up in the meantime, the thread keeps its place in the line.
    await store.moveHint(hint, graphs.find(live.graph) ? due : now + PASS_MS);
  }
}

/**
 * Waits between two firings, so that a crowd of schedules which are due in one second leaves room for people's own runs.
 * A timer that comes late shows that the pod is busy, and then the wait is made twice as long.
 */
async function leaveRoom(): Promise<void> {
  const began = performance.now();
  await sleep(FIRING_GAP_MS.least);
  const took = performance.now() - began;
  if (took > 2 * FIRING_GAP_MS.least) await sleep(Math.min(took, FIRING_GAP_MS.most));
}
