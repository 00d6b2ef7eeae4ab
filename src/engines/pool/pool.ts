import { AsyncLocalStorage } from "node:async_hooks";
import { LRUCache } from "lru-cache";
import type { Logger } from "pino";
import { currentTraceparent } from "../../telemetry/tracing.ts";
import {
  EngineLost,
  type Engine,
  type GatewayRequests,
  type Language,
  type Loaded,
  type Requester,
  type Visit,
  type VisitHost,
  type VisitRequest,
} from "../engine.ts";
import { errorOf } from "../errors.ts";
import type { LoadedProject, PipeRequests, Project, RequestFrame } from "../pipe.ts";
import { TICK_MS, type Command, type EngineProcess } from "./engine-process.ts";
import type { Line } from "./line.ts";
import { Processes } from "./processes.ts";
import { Suspects, type Group } from "./suspects.ts";
import { PooledVisit, type Holder } from "./visit.ts";

/** After this long a silence, the runs that can be moved are. */
const SILENCE_MS = 10_000;
/** A look at a thread's state has no time limit of its own, so it gets this one when it blocks a process by itself. */
const LONE_READ_MS = 60_000;
/** How long suspects wait for a process of their own, as they do while the spares are blocked, before they join other runs. */
const APART_MS = 30_000;
/** How long a request outside any visit may take, and to how many processes it is sent. */
const CALL_MS = 30_000;
const CALL_TRIES = 3;
const REMEMBERED_THREADS = 10_000;

/** What is particular to one language. */
export interface PoolSetting {
  language: Language;
  command: Command;
  /** What each process is told to load. */
  project: Pick<Project, "manifest" | "graphs"> & Record<string, unknown>;
  /** A process answers requests outside visits from a second thread, so a stalled one is asked if no other can be. */
  answersWhileStalled?: boolean | undefined;
  /** Answers to requests that only this language's engine makes. */
  answers?: Record<string, (sent: never, line: Line) => unknown> | undefined;
}

/** What the gateway gives each of its pools. */
export interface PoolHost {
  log: Logger;
  /** How many processes may take new runs. */
  size: number;
  /** The size is the operator's own choice, and not the default. */
  sizeIsGiven?: boolean | undefined;
  paceMs: number;
  gateway: Requester<GatewayRequests>;
  /** Serves a request to the gateway's own API. */
  fetch(request: Request, caller: unknown): Promise<Response>;
  /** Hears of the project's files as a process reads them. */
  files?: ((files: string[]) => void) | undefined;
  /** No process is left, and no other can be started. */
  broken(error: Error): void;
}

/** Work that waits for a process. */
interface Waiter {
  thread?: string | undefined;
  group?: Group | undefined;
  /** A stalled process has already been asked, and has not answered. */
  again?: boolean | undefined;
  waitedMs: number;
  take(process: EngineProcess): void;
  refuse(error: Error): void;
}

/** An engine whose graphs run in other processes. It decides where each visit goes, and what becomes of it when a process fails. */
export class Pool<Result extends Loaded = Loaded> implements Engine {
  readonly language: Language;
  loaded!: Result;
  readonly #host: PoolHost;
  readonly #answersWhileStalled: boolean;
  readonly #processes: Processes<Result>;
  readonly #suspects = new Suspects();
  readonly #waiting = new Map<object, Waiter>();
  /** The process that has each thread's messages parsed. */
  readonly #homes = new LRUCache<string, EngineProcess>({ max: REMEMBERED_THREADS });
  /** For each request that is under way outside a visit, a check that sends it again if its process has stalled. */
  readonly #calls = new Set<() => void>();
  readonly #holder: Holder = {
    ran: ({ run }) => this.#suspects.clear(run),
    left: (visit) => this.#waiting.delete(visit),
  };
  #ticker: NodeJS.Timeout | undefined;
  #visits = 0;
  #closed: Error | undefined;

  /** Resolves once the first process has loaded the project, and rejects with the reason if it cannot. */
  static async start<Result extends Loaded = Loaded>(setting: PoolSetting, host: PoolHost): Promise<Pool<Result>> {
    const pool = new Pool<Result>(setting, host);
    pool.loaded = await pool.#processes.startFirst();
    if (!host.sizeIsGiven && keepsMemory(pool.loaded)) pool.#processes.size = 1;
    pool.#ticker = setInterval(() => pool.#tick(), TICK_MS);
    return pool;
  }

  private constructor(
    { language, command, project, answers, answersWhileStalled = false }: PoolSetting,
    host: PoolHost,
  ) {
    const { log, paceMs, size } = host;
    this.language = language;
    this.#host = host;
    this.#answersWhileStalled = answersWhileStalled;
    this.#processes = new Processes(
      { command, project: { ...project, paceMs, logLevel: log.level }, size, log: log.child({ language }) },
      {
        answer: (request, line) => {
          const own = answers?.[request.name];
          return own ? own(request.sent as never, line) : this.#answer(request, line);
        },
        log: (line) => log[line.log]({ ...line.fields, err: line.error && errorOf(line.error) }, line.message),
        files: (files) => host.files?.(files),
        // A process that a run's visit gives cause to start must not inherit that run's async context.
        changed: AsyncLocalStorage.bind(() => this.#balance()),
        died: (process, how) => this.#died(process, how),
        broken: (error) => {
          host.broken(error);
          this.#refuseAll(new EngineLost("No engine's process can be started."));
        },
      },
    );
  }

  readonly request = ((name: string, sent: unknown) => this.call(name, sent)) as Engine["request"];

  visit(request: VisitRequest, host: VisitHost): Visit {
    const visit = new PooledVisit(request, currentTraceparent(), host, this.#holder);
    this.#place(visit);
    return visit;
  }

  /** Sends a request that is safe to repeat. If its process stalls or dies, it goes to another as well, and the first answer counts. */
  call(name: string, sent: unknown): Promise<unknown> {
    let check: () => void;
    const key = {};
    const answer = new Promise((resolve, reject) => {
      let [tries, waitedMs] = [0, 0];
      let latest: EngineProcess | undefined;
      const send = () => {
        latest = undefined;
        tries++;
        this.#wait(key, { waitedMs: 0, again: tries > 1, take, refuse: reject });
      };
      const take = (process: EngineProcess) => {
        latest = process;
        process.line.request(name, sent).then(resolve, (error: unknown) => {
          if (!(error instanceof EngineLost)) reject(error);
          else if (latest !== process || !this.#calls.has(check)) return;
          else if (tries < CALL_TRIES) send();
          else reject(error);
        });
      };
      check = () => {
        if ((waitedMs += TICK_MS) > CALL_MS) reject(unanswered());
        else if (latest?.stalled && tries < CALL_TRIES) send();
      };
      this.#calls.add(check);
      send();
    });
    return answer.finally(() => {
      this.#calls.delete(check);
      this.#waiting.delete(key);
    });
  }

  /** The line to the oldest process that answers, for an exchange that must stay in one process. */
  line(): Promise<Line> {
    return new Promise((resolve, refuse) => this.#wait({}, { waitedMs: 0, take: ({ line }) => resolve(line), refuse }));
  }

  forget(thread: string): void {
    this.#homes.delete(thread);
    for (const process of this.#processes.all) if (process.state !== "loading") process.line.send({ forget: thread });
  }

  /** For the pod's metrics. */
  census() {
    return this.#processes.census();
  }

  async close(): Promise<void> {
    clearInterval(this.#ticker);
    this.#refuseAll(new EngineLost("The gateway is closing."));
    await this.#processes.close();
  }

  async #answer({ name, sent }: RequestFrame, { bodies }: Line): Promise<unknown> {
    if (name !== "fetch") return this.#host.gateway(name as never, sent as never);
    const { caller, request } = sent as PipeRequests["fetch"][0];
    return bodies.sendResponse(await this.#host.fetch(bodies.receiveRequest(request), caller));
  }

  #place(visit: PooledVisit): void {
    const { thread } = visit;
    this.#wait(visit, {
      thread,
      group: this.#suspects.groupOf(visit.run),
      waitedMs: 0,
      take: (process) => {
        this.#homes.set(thread, process);
        visit.enter(process, ++this.#visits);
      },
      refuse: (error) => visit.giveUp(error),
    });
  }

  #wait(key: object, waiter: Waiter): void {
    if (this.#closed) return waiter.refuse(this.#closed);
    const process = this.#processFor(waiter);
    if (process) waiter.take(process);
    else this.#waiting.set(key, waiter);
    if (!process || waiter.group) this.#processes.changed();
  }

  #processFor({ thread, group, waitedMs, again }: Waiter): EngineProcess | undefined {
    const processes = this.#processes;
    if (group) return processes.apartFor(group) ?? (waitedMs >= APART_MS ? processes.takers[0] : undefined);
    if (thread !== undefined) return processes.leastBusy(thread, this.#homes.get(thread));
    const fallback = () => [...processes.all].find(({ state }) => state === "loaded");
    return processes.takers[0] ?? (this.#answersWhileStalled && !again ? fallback() : undefined);
  }

  /** Gives waiting work to the processes that can take it, and starts those that are missing. */
  #balance(): void {
    if (this.#closed) return;
    const groups = new Set<Group>();
    for (const [key, waiter] of this.#waiting) {
      const process = this.#processFor(waiter);
      if (process) {
        this.#waiting.delete(key);
        waiter.take(process);
      } else if (waiter.group) groups.add(waiter.group);
    }
    this.#processes.provide(groups.size);
  }

  #tick(): void {
    for (const process of this.#processes.all) {
      process.tick();
      if (process.stalled) this.#stalled(process);
    }
    for (const [key, waiter] of this.#waiting) {
      waiter.waitedMs += TICK_MS;
      if (waiter.thread !== undefined || waiter.waitedMs <= CALL_MS) continue;
      this.#waiting.delete(key);
      waiter.refuse(unanswered());
    }
    for (const check of this.#calls) check();
    this.#balance();
    this.#processes.retire();
  }

  #stalled(process: EngineProcess): void {
    const { visits, blame, silentMs } = process;
    const alone = visits.size === 1 && !process.wasShared;
    const stays = (visit: PooledVisit) => visit.number === blame?.blame || (alone && process.group !== undefined);
    this.#move([...visits.values()].filter((visit) => visit.movable && !stays(visit)));
    if (silentMs < SILENCE_MS) return;
    if (visits.size === 0) return this.#processes.abandon(process);
    const waitedFor = (visit: PooledVisit) =>
      visit.hasToolUnderWay ||
      ((blame ? visit.number === blame.blame : alone) && (visit.running || silentMs < LONE_READ_MS));
    const fenced = [...visits.values()].filter((visit) => !waitedFor(visit));
    if (fenced.length === 0) return;
    this.#host.log.warn({ engine: process.pid, runs: fenced.length }, "an engine's process is silent; moving its runs");
    this.#lose(process, fenced, `gave no answer for ${Math.round(silentMs / 1000)} s`);
  }

  #died(process: EngineProcess, how: string): void {
    const visits = [...process.visits.values()];
    const movable = visits.filter((visit) => visit.movable && visit.number !== process.blame?.blame);
    const lost = visits.filter((visit) => !movable.includes(visit));
    this.#lose(process, lost, how);
    this.#move(movable);
  }

  #move(visits: PooledVisit[]): void {
    for (const visit of visits) {
      visit.withdraw();
      this.#place(visit);
    }
  }

  #lose({ visits: all, blame, group, stalled, wasShared }: EngineProcess, visits: PooledVisit[], how: string): void {
    const guilty = this.#suspects.judge({
      runs: visits.toSorted((a, b) => b.askedAt - a.askedAt).map(({ run }) => run),
      tried: group,
      blamed: blame && (all.get(blame.blame)?.run ?? ""),
      exited: blame?.exits,
      shared: all.size > visits.length || (stalled && wasShared),
    });
    for (const visit of visits) visit.giveUp(new EngineLost(`The engine's process ${how}.`, guilty.has(visit.run)));
  }

  #refuseAll(error: Error): void {
    this.#closed ??= error;
    for (const waiter of this.#waiting.values()) waiter.refuse(error);
    this.#waiting.clear();
    for (const { visits } of this.#processes.all) for (const visit of visits.values()) visit.giveUp(error);
  }
}

function unanswered(): EngineLost {
  return new EngineLost(`No engine answered in ${CALL_MS / 1000} s.`);
}

/** Whether long-term memory lives in the process itself. A second process would not find what the first has remembered. */
function keepsMemory({ storeInMemory, graphs }: LoadedProject): boolean {
  return storeInMemory === true || Object.values(graphs).some(({ shape }) => shape?.ownStore === "in memory");
}
