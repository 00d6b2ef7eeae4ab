import { AsyncResource } from "node:async_hooks";
import { setTimeout as sleep } from "node:timers/promises";
import { Warm } from "../../content/warm.ts";
import type { ThreadView } from "../../protocol/view.ts";
import { isProcessBroken } from "../../telemetry/stray-errors.ts";
import type { Access } from "../access/access.ts";
import type { Background } from "../background.ts";
import { Trials } from "../blame/trials.ts";
import { Fold } from "../delivery/fold.ts";
import type { Draft } from "../state/draft.ts";
import { measure } from "../measure.ts";
import type { Pod } from "../pod.ts";
import { documentNames } from "../state/record.ts";
import { Capacity } from "../commit/capacity.ts";
import { Loads } from "../quotas/loads.ts";
import { Run } from "./run.ts";
import { ExpiryScan } from "../sweeps/expiry-scan.ts";
import { Sweeper } from "../sweeps/sweeper.ts";
import { Committer } from "../commit/committer.ts";
import type { Hooks } from "../hooks.ts";
import { GroupScan } from "../sweeps/group-scan.ts";
import { Ledger } from "../usage/ledger.ts";
import { Senders } from "../webhooks/senders.ts";

/** How long runs that were cut short at shutdown get to hand themselves over. */
const HANDOVER_MS = 2000;
const WARM_VIEW_CHARS = 8 * 1024 * 1024;
/** What a view costs in memory beside its text, in characters. It bounds how many new threads are kept. */
const FOLD_CHARS = 1024;

/** The runs of one pod: those that its own commits claim, and those that it finds due. */
export class Runner {
  readonly committer: Committer;
  readonly senders: Senders;
  readonly ledger: Ledger;
  readonly #pod: Pod;
  readonly #hooks: Hooks;
  readonly #background: Background;
  readonly #capacity: Capacity;
  readonly #loads: Loads;
  readonly #sweeper: Sweeper;
  readonly #trials: Trials;
  readonly #expiryScan: ExpiryScan | undefined;
  readonly #groupScan: GroupScan | undefined;
  readonly #postponing: NodeJS.Timeout;
  readonly #views = new Warm<Fold>(WARM_VIEW_CHARS);
  readonly #runs = new Map<string, Run>();

  constructor(pod: Pod, hooks: Hooks, access: Access, background: Background) {
    this.#hooks = hooks;
    this.ledger = new Ledger(pod.store);
    this.#pod = pod;
    this.#background = background;
    this.#loads = new Loads(pod.settings.limits.thread_bytes);
    this.#capacity = new Capacity(pod.settings.maxRuns);
    measure(pod);
    this.#trials = new Trials(pod.settings.leaseMs);
    // One user's command can start another's run, which must not inherit what the application keeps in async context.
    const hear = AsyncResource.bind((signal: string) => this.#hear(signal));
    this.committer = new Committer(pod, this.#capacity, background, {
      claimed: AsyncResource.bind((draft: Draft) => this.#begin(draft)),
      changed: (draft) => this.#keepView(draft),
      signalled: hear,
      due: (index) => this.senders.wake(index),
    });
    this.senders = new Senders(pod, this.committer);
    this.#sweeper = new Sweeper(
      { pod, hooks, access, ledger: this.ledger },
      this.committer,
      this.#capacity,
      background,
    );
    const { threadTtlMs } = pod.settings;
    if (threadTtlMs !== undefined && this.#capacity.open)
      this.#expiryScan = new ExpiryScan(pod, this.committer, background, threadTtlMs);
    if (this.#capacity.open) this.#groupScan = new GroupScan(pod, this.committer, background);
    pod.store.onSignal(hear);
    this.#postponing = setInterval(() => this.#postpone(), pod.settings.leaseMs / 2);
  }

  /** The view of an idle thread, if the thread is just as this pod left it. */
  viewOf({ thread, stored, record }: Draft): ThreadView | undefined {
    return record.active ? undefined : this.#views.peek(thread, stored.record ?? undefined)?.asWritten;
  }

  /** Takes no more runs, and hands each one over when its step ends, or when the time is up. */
  async drain(ms: number): Promise<void> {
    this.#capacity.close();
    this.#sweeper.stop();
    this.#expiryScan?.stop();
    this.#groupScan?.stop();
    clearInterval(this.#postponing);
    for (const run of this.#runs.values()) run.drain();
    this.#trials.close();
    await this.#emptied(ms);
    for (const run of this.#runs.values()) {
      // A step that is repeated could break the next pod in the same way, so it must count as a crash.
      if (isProcessBroken()) run.abandon("the process is broken");
      else run.abort("shutdown");
    }
    await this.#emptied(HANDOVER_MS);
    for (const run of this.#runs.values()) run.abandon("the pod is closing");
  }

  /** A thread is usually run just after it was made or changed, so its view is kept up with this pod's own commands. */
  #keepView({ thread, stored, live, events, committed }: Draft): void {
    const fold = stored.record === null ? new Fold(this.#pod.store, thread) : this.#views.take(thread, stored.record);
    if (!fold || !committed || !live || live.active) return;
    fold.addEncoded(events, { seq: committed.seq, at: committed.at });
    this.#views.keep(thread, committed.record, fold, fold.size + committed.record.length + FOLD_CHARS);
  }

  #hear(signal: string): void {
    const [kind, id = ""] = signal.split(" ");
    if (kind === "stop") this.#runs.get(id)?.abort("stop");
    else if (kind === "erased") for (const warm of [this.#pod.graphs, this.#views]) warm.forget(id);
    else if (kind === "due") this.#sweeper.wake();
  }

  /**
   * A running run's hint is due when its lease would end, and a sweep moves it on. Full pods do not sweep, so they move
   * their own runs' hints here, or those would stand in line before runs that really wait.
   */
  #postpone(): void {
    if (!this.#capacity.crowded) return;
    for (const { thread } of this.#runs.values())
      this.#background.add("move a hint", thread.id, this.#sweeper.postpone(thread.id));
  }

  #begin(draft: Draft): void {
    const host = {
      pod: this.#pod,
      hooks: this.#hooks,
      ledger: this.ledger,
      committer: this.committer,
      background: this.#background,
      trials: this.#trials,
      loads: this.#loads,
      views: this.#views,
    };
    const run = new Run(host, draft);
    this.#runs.get(run.id)?.abandon("this pod has claimed the run again");
    if (!this.#capacity.open) run.drain();
    this.#runs.set(run.id, run);
    void run.work(draft.known(documentNames.request(run.id))).then(() => {
      if (this.#runs.get(run.id) === run) this.#runs.delete(run.id);
      this.#capacity.release();
      if (this.#capacity.crowded) this.#sweeper.wake();
      run.thread.view.leave();
    });
  }

  /** A place is taken before its run begins, so the capacity also counts claims whose commit is still on its way. */
  async #emptied(ms: number): Promise<void> {
    const deadline = performance.now() + ms;
    while (this.#capacity.taken > 0 && performance.now() < deadline) await sleep(10);
  }
}
