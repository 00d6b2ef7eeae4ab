import type { Logger } from "pino";
import { EngineLost, type Loaded } from "../engine.ts";
import type { Project } from "../pipe.ts";
import { EngineProcess, type Command, type Owner } from "./engine-process.ts";
import type { Group } from "./suspects.ts";

/** How many processes there may be beyond the pool's size, to stand in for stalled ones and to try suspects. */
const SPARES = 2;
/** How long any process but the first may take to load the project. */
const LOAD_MS = 120_000;
/** How long suspects have a process to themselves while others are waiting for one. */
const TRIAL_MS = 5000;
/** How long a spare is kept with nothing to do. */
const IDLE_MS = 60_000;
/** How long the runs of an unsound process get to finish. */
const UNSOUND_MS = 25_000;
/** A process that exits by itself this soon, before any visit, counts as one that could not load. */
const INFANCY_MS = 10_000;
/** After so many failures in a row, the pool makes do with the processes that it has for `REST_MS`. */
const MOST_FAILURES = 3;
const REST_MS = 60_000;
/**
 * So many loads in a row may be ended from outside before that counts as a failure. A signal to the pod's group says nothing
 * of the project, but the system also kills a process for which there is no memory.
 */
const MOST_INTERRUPTIONS = 10;

/** A load that a signal from outside has ended. */
class Interrupted extends Error {}

interface Setting {
  command: Command;
  project: Project;
  size: number;
  log: Logger;
}

export interface Keeper extends Owner {
  /** The process has ended, and may still have visits. */
  died(process: EngineProcess, how: string): void;
  broken(error: Error): void;
}

/** The processes of a pool: it starts and ends them, and knows which of them can take work. */
export class Processes<Result extends Loaded> {
  /** Oldest first. */
  readonly all = new Set<EngineProcess>();
  /** How many processes may take new runs. */
  size: number;
  readonly #setting: Setting;
  readonly #keeper: Keeper;
  #fingerprints: string | undefined;
  #failures = 0;
  #interruptions = 0;
  #restsUntil = 0;
  #closed = false;
  #losses = 0;
  #pastCpuSeconds = 0;

  constructor(setting: Setting, keeper: Keeper) {
    this.#setting = setting;
    this.size = setting.size;
    this.#keeper = keeper;
  }

  /** The processes that take new runs. */
  get takers(): EngineProcess[] {
    return [...this.all].filter(({ answering, group }) => answering && !group).slice(0, this.size);
  }

  startFirst(): Promise<Result> {
    return this.#start();
  }

  changed(): void {
    this.#keeper.changed();
  }

  /**
   * A thread goes back to the process that has it parsed, unless another would hold it up less. A heavy thread stays while
   * it is the only heavy one there, so that the other processes remain quick.
   */
  leastBusy(thread: string, home: EngineProcess | undefined): EngineProcess | undefined {
    const { takers } = this;
    if (home?.heavyThreads.has(thread) && !home.hasHeavyRun && takers.includes(home)) return home;
    const least = Math.min(...takers.map(({ strain }) => strain));
    const among = takers.filter(({ strain }) => strain === least);
    if (home && among.includes(home)) return home;
    return among.sort((a, b) => a.visits.size - b.visits.size)[0];
  }

  /**
   * The process in which a group is tried: its own, or an idle one that it gets now. One place is always left to other
   * runs. If no place is free, it takes over from a group that has done no harm for a while, whose runs stay.
   */
  apartFor(group: Group): EngineProcess | undefined {
    const answering = [...this.all].filter(({ answering }) => answering);
    const own = answering.find((process) => process.group === group);
    if (own) return own;
    const hasRoom = this.#roomApart > 0;
    const idle = hasRoom ? answering.findLast(({ idle, group }) => idle && !group) : undefined;
    const isComing = hasRoom && (this.#loading > 0 || this.all.size < this.size + SPARES);
    const process = idle ?? (isComing ? undefined : this.#harmless(answering));
    process?.try(group);
    return process;
  }

  /** Starts what is missing: a process for new runs, one more if all are busy, and one for each waiting group. */
  provide(groups: number): void {
    if (this.#closed || this.#fingerprints === undefined) return;
    if (this.all.size > 0 && performance.now() < this.#restsUntil) return;
    const { takers } = this;
    const { size } = this;
    const grows = takers.length < size && takers.every(({ strain }) => strain > 0);
    const wanted = Number(grows) + Math.min(groups, this.#roomApart);
    for (let more = wanted - this.#loading; more > 0 && this.all.size < size + SPARES; more--)
      this.#start().catch((error: Error) => this.#couldNotLoad(error));
  }

  /** Ends the processes that are no longer needed. */
  retire(): void {
    const { takers } = this;
    for (const process of this.all) {
      const { state, idle, stateMs, idleMs } = process;
      if (state === "loaded" && stateMs === INFANCY_MS) this.#failures = 0;
      if (state === "loading" && stateMs >= LOAD_MS) process.kill(`took more than ${LOAD_MS / 1000} s`);
      else if (state === "unsound" && (idle || stateMs >= UNSOUND_MS)) void process.end();
      else if (process.answering && idleMs >= IDLE_MS && !takers.includes(process)) void process.end();
    }
  }

  /** Kills a silent process that no run is waiting for. */
  abandon(process: EngineProcess): void {
    if (process.state === "ending") return;
    this.#setting.log.warn({ engine: process.pid }, "an engine's process is silent and has no run left; ending it");
    this.#losses++;
    void process.end();
  }

  census() {
    const all = [...this.all];
    const sum = (of: (process: EngineProcess) => number) => all.reduce((total, process) => total + of(process), 0);
    return {
      answering: sum(({ answering }) => Number(answering)),
      stalled: sum(({ stalled }) => Number(stalled)),
      losses: this.#losses,
      residentBytes: sum(({ residentBytes }) => residentBytes),
      cpuSeconds: this.#pastCpuSeconds + sum(({ cpuSeconds }) => cpuSeconds),
    };
  }

  async close(): Promise<void> {
    this.#closed = true;
    await Promise.all([...this.all].map((process) => process.end()));
  }

  /** A process, other than the first that takes new runs, that has lived for a while with the runs that it has. */
  #harmless(answering: EngineProcess[]): EngineProcess | undefined {
    const [first] = this.takers;
    return answering.find(
      (process) => process !== first && process.triedMs >= TRIAL_MS && (process.group || this.#roomApart > 0),
    );
  }

  get #loading(): number {
    return [...this.all].filter(({ state }) => state === "loading").length;
  }

  get #roomApart(): number {
    return this.size + SPARES - 1 - [...this.all].filter(({ group }) => group).length;
  }

  async #start(): Promise<Result> {
    const process = new EngineProcess(this.#setting.command, this.#keeper);
    this.all.add(process);
    void process.ended.then(({ how, signalled }) => this.#ended(process, how, signalled));
    try {
      const loaded = (await process.line.request("load", this.#setting.project)) as Result;
      const fingerprints = JSON.stringify(Object.values(loaded.graphs).map(({ fingerprint }) => fingerprint));
      // The gateway has the old code's shape, and trusts its fingerprint to tell which question an answer was given to.
      if ((this.#fingerprints ??= fingerprints) !== fingerprints)
        throw new Error("The project's files have changed since the pod started. Start it again to serve them.");
      if (process.state === "loading") process.become("loaded");
      this.#interruptions = 0;
      this.#setting.log.debug({ engine: process.pid }, "an engine's process has loaded the project");
      this.#keeper.changed();
      return loaded;
    } catch (error) {
      process.kill("could not load the project");
      await process.ended;
      throw error;
    }
  }

  #ended(process: EngineProcess, how: string, signalled: boolean): void {
    const { state, visits, pid } = process;
    this.all.delete(process);
    this.#pastCpuSeconds += process.cpuSeconds;
    if (state === "loading") {
      const Fault = process.endedFromOutside ? Interrupted : Error;
      return process.release(new Fault(`The engine's process ${how} as it loaded the project.`));
    }
    if (state !== "ending") {
      this.#losses++;
      this.#setting.log.error({ engine: pid, runs: visits.size }, `an engine's process ${how}`);
    }
    const failed = !this.#closed && !process.visited && !signalled && process.ageMs < INFANCY_MS;
    this.#keeper.died(process, how);
    process.release(new EngineLost(`The engine's process ${how}.`));
    if (failed) this.#failed(new Error(`The engine's process failed by itself, soon after it had loaded the project.`));
    this.#keeper.changed();
  }

  #couldNotLoad(error: Error): void {
    if (error instanceof Interrupted && ++this.#interruptions <= MOST_INTERRUPTIONS) this.#keeper.changed();
    else this.#failed(error);
  }

  #failed(error: Error): void {
    if (this.#closed) return;
    if (++this.#failures >= MOST_FAILURES) {
      this.#restsUntil = performance.now() + REST_MS;
      if (this.all.size === 0) {
        this.#closed = true;
        return this.#keeper.broken(error);
      }
      // Otherwise the processes that are still loading decide what becomes of the pool.
      if (this.#loading < this.all.size)
        this.#setting.log.error(`no further engine's process can be started: ${error.message}`);
    }
    this.#keeper.changed();
  }
}
