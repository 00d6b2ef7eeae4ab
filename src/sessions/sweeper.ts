import { setTimeout as sleep } from "node:timers/promises";
import { stateAt } from "../graphs/attempt.ts";
import { StoreUnavailable, type DueIndex, type Hint } from "../store/store.ts";
import type { Chores } from "./chores.ts";
import type { Draft } from "./draft.ts";
import { agesOutAt, DUE_INDEXES, dueTimes, readHint } from "./due.ts";
import type { Pod } from "./pod.ts";
import { needsVerdict, type Verdict } from "./progress.ts";
import { documentNames, liveRecord, type RunRequest } from "./record.ts";
import type { Room } from "./room.ts";
import type { Threads } from "./threads.ts";
import { Fold } from "./view.ts";

const SWEEP_MS = 250;
const BATCH = 64;
/** A hint that one pod has taken is hidden from the others for this long. */
const HOLD_MS = 1000;
/** After this long, the commit that a hint announced is not going to land. */
const ORPHAN_MS = 600_000;
const VERDICT_MS = 10_000;

/** Finds threads that need attention. Every pod that runs graphs sweeps; none leads. */
export class Sweeper {
  readonly #pod: Pod;
  readonly #threads: Threads;
  readonly #room: Room;
  readonly #chores: Chores;
  readonly #timer: NodeJS.Timeout;
  /** Threads whose `stillValid` is being asked. */
  readonly #asking = new Set<string>();
  #state: "idle" | "sweeping" | "again" = "idle";

  constructor(pod: Pod, threads: Threads, room: Room, chores: Chores) {
    this.#pod = pod;
    this.#threads = threads;
    this.#room = room;
    this.#chores = chores;
    this.#timer = setInterval(() => this.wake(), SWEEP_MS);
  }

  wake(): void {
    if (!this.#room.open) return;
    const idle = this.#state === "idle";
    this.#state = "again";
    if (idle) this.#chores.add("sweep", undefined, this.#sweep());
  }

  stop(): void {
    clearInterval(this.#timer);
  }

  async #sweep(): Promise<void> {
    try {
      while (this.#state === "again" && this.#room.open) {
        this.#state = "sweeping";
        await Promise.all(DUE_INDEXES.map((index) => this.#sweepIndex(index)));
      }
    } finally {
      this.#state = "idle";
    }
  }

  async #sweepIndex(index: DueIndex): Promise<void> {
    const limit = index === "runs" ? Math.min(BATCH, this.#room.free) : BATCH;
    if (limit === 0) return;
    const names = await this.#pod.store.takeDue(index, limit, HOLD_MS);
    await Promise.all(names.map((name) => this.#attend({ index, name })));
    if (names.length === limit) this.#state = "again";
  }

  async #attend(hint: Hint): Promise<void> {
    const { store, settings } = this.#pod;
    const { thread, revision, writtenAt } = readHint(hint);
    const draft = await this.#threads.read(thread);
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
    if (!draft.changed && needsVerdict(draft)) return this.#ask(draft);
    await this.#threads.change(thread, () => {});
    // If the room filled up in the meantime, the thread keeps its place in the line.
    if (hint.index === "runs" && this.#room.free === 0) await store.moveHint(hint, due);
  }

  #ask(draft: Draft): void {
    const { thread } = draft;
    if (this.#asking.has(thread)) return;
    this.#asking.add(thread);
    const decided = this.#verdict(draft).then((is) =>
      this.#threads.change(thread, () => {}, { revision: draft.stored.revision, is }),
    );
    this.#chores.add(
      "start a queued run",
      thread,
      decided.finally(() => this.#asking.delete(thread)),
    );
  }

  async #verdict(draft: Draft): Promise<Verdict["is"]> {
    const { store, log } = this.#pod;
    const { thread, graph, record } = draft;
    const { id, createdAt } = record.queue[0]!;
    const request = await draft.read<RunRequest>(documentNames.request(id));
    if (!request?.input) return "stale";
    const timeout = new AbortController();
    try {
      const values = await stateAt(graph, thread, record.tip?.checkpoint ?? null, {
        documents: (names) => store.documents(thread, names),
        documentNames: (prefix) => store.documentNames(thread, prefix),
      });
      const run = {
        run_id: id,
        thread_id: thread,
        input: request.input,
        created_at: new Date(createdAt).toISOString(),
      };
      const late = sleep(VERDICT_MS, undefined, timeout).then(() =>
        Promise.reject(new Error(`No answer in ${VERDICT_MS} ms.`)),
      );
      return (await Promise.race([late, (async () => graph.rules.stillValid!(run, values))()])) === false
        ? "stale"
        : "valid";
    } catch (err) {
      if (err instanceof StoreUnavailable) throw err;
      log.error({ err, thread_id: thread, run_id: id }, "stillValid failed");
      return "failed";
    } finally {
      timeout.abort();
    }
  }
}
