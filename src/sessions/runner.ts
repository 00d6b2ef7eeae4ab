import { setTimeout as sleep } from "node:timers/promises";
import type { Chores } from "./chores.ts";
import type { Draft } from "./draft.ts";
import type { Pod } from "./pod.ts";
import { documentNames } from "./record.ts";
import { Room } from "./room.ts";
import { Run } from "./run.ts";
import { Sweeper } from "./sweeper.ts";
import { Threads } from "./threads.ts";

/** How long runs that were cut short at shutdown get to hand themselves over. */
const HANDOVER_MS = 2000;

/** The runs of one pod: those that its own commits claim, and those that it finds due. */
export class Runner {
  readonly threads: Threads;
  readonly #pod: Pod;
  readonly #chores: Chores;
  readonly #room: Room;
  readonly #sweeper: Sweeper;
  readonly #postponing: NodeJS.Timeout;
  readonly #runs = new Map<string, Run>();

  constructor(pod: Pod, chores: Chores) {
    this.#pod = pod;
    this.#chores = chores;
    this.#room = new Room(pod.settings.maxRuns);
    this.threads = new Threads(pod, this.#room, chores, {
      claimed: (draft) => this.#begin(draft),
      signalled: (signal) => this.#hear(signal),
    });
    this.#sweeper = new Sweeper(pod, this.threads, this.#room, chores);
    pod.store.onSignal((signal) => this.#hear(signal));
    this.#postponing = setInterval(() => this.#postpone(), pod.settings.leaseMs / 2);
  }

  /** Takes no more runs, and hands each one over when its step ends, or when the time is up. */
  async drain(ms: number): Promise<void> {
    this.#room.close();
    this.#sweeper.stop();
    clearInterval(this.#postponing);
    for (const run of this.#runs.values()) run.drain();
    await this.#emptied(ms);
    for (const run of this.#runs.values()) run.abort("shutdown");
    await this.#emptied(HANDOVER_MS);
    for (const run of this.#runs.values()) run.abandon("the pod is closing");
  }

  #hear(signal: string): void {
    const [kind, runId = ""] = signal.split(" ");
    if (kind === "stop") this.#runs.get(runId)?.abort("stop");
    else if (kind === "due") this.#sweeper.wake();
  }

  /** Full pods do not sweep, so the hints of healthy runs would come due and stand in the line of those that wait. */
  #postpone(): void {
    if (!this.#room.crowded) return;
    for (const { thread } of this.#runs.values())
      this.#chores.add("move a hint", thread, this.#sweeper.postpone(thread));
  }

  #begin(draft: Draft): void {
    const { thread, record } = draft;
    const run = new Run(this.#pod, this.threads, this.#chores, thread, record);
    this.#runs.get(run.id)?.abandon("this pod has claimed the run again");
    if (!this.#room.open) run.drain();
    this.#runs.set(run.id, run);
    void run.work(draft.known(documentNames.request(run.id))).then(() => {
      if (this.#runs.get(run.id) === run) this.#runs.delete(run.id);
      this.#room.release();
      if (this.#room.crowded) this.#sweeper.wake();
      this.#chores.add("store the view", thread, run.saveView());
    });
  }

  /** A place is taken before its run begins, so the room also counts claims whose commit is still on its way. */
  async #emptied(ms: number): Promise<void> {
    const deadline = performance.now() + ms;
    while (this.#room.taken > 0 && performance.now() < deadline) await sleep(10);
  }
}
