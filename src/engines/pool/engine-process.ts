import { spawn, type ChildProcess } from "node:child_process";
import type { Duplex, Readable } from "node:stream";
import { LRUCache } from "lru-cache";
import { EngineLost } from "../engine.ts";
import {
  PIPE,
  SIDE_PIPE,
  type Blame,
  type FromEngine,
  type LogLine,
  type RequestFrame,
  type SharedFrame,
  type ToEngine,
} from "../pipe.ts";
import { Line } from "./line.ts";
import type { Group } from "./suspects.ts";
import type { PooledVisit } from "./visit.ts";

/** How often each process is pinged. Silence is counted in these ticks, so a pause of the gateway itself is not held against it. */
export const TICK_MS = 250;
/** A process that has not answered for this long is stalled, and gets no new work. */
const STALL_MS = 1000;
/** A process counts as busy from this share of a core on. */
const BUSY = 0.75;
/** How long a process gets to end by itself. */
const EXIT_MS = 2000;
/** How long the last frames of a dead process are waited for. A program that it started may be holding its pipe open. */
const LAST_WORDS_MS = 200;
/** A visit that moves this much through the pipe in about half a second is heavy, as parsing and serialising it blocks the event loop. */
const HEAVY_CHARS = 512 * 1024;
/** How long a visit, and its process, count as heavy after that. */
const HEAVY_MS = 5000;

export interface Command {
  file: string;
  args: string[];
  /** The default is the gateway's own environment. */
  env?: NodeJS.ProcessEnv | undefined;
  cwd?: string | undefined;
}

/** What a process tells its pool. */
export interface Owner {
  answer(request: RequestFrame, line: Line): unknown;
  log(line: LogLine): void;
  files(files: string[]): void;
  /** It may be able to take more work now, or less. */
  changed(): void;
}

/** One of a pool's processes, as the gateway sees it. */
export class EngineProcess {
  readonly line: Line<FromEngine, ToEngine>;
  readonly visits = new Map<number, PooledVisit>();
  /** Resolves once it has ended. `how` completes "The process …". */
  readonly ended: Promise<{ how: string; signalled: boolean }>;
  /** An "unsound" process has had an exception that belongs to no run. */
  state: "loading" | "loaded" | "unsound" | "ending" = "loading";
  /** The suspects that have it to themselves. */
  group: Group | undefined;
  /** How long it has been trying its latest group. */
  triedMs = 0;
  blame: Blame | undefined;
  /** A visit has left it since it last answered, so those that remain were not alone when it fell silent. */
  wasShared = false;
  /** Its share of one core, over about the last second. */
  busy = 0;
  residentBytes = 0;
  cpuSeconds = 0;
  silentMs = 0;
  idleMs = 0;
  /** How long it has been in its state. */
  stateMs = 0;
  /** How long ago it loaded the project. */
  ageMs = 0;
  visited = false;
  /** The threads that have lately been heavy here. */
  readonly heavyThreads = new LRUCache<string, true>({ max: 100, ttl: 60_000 });
  #heavyUntil = 0;
  readonly #child: ChildProcess;
  readonly #owner: Owner;
  #pinged = false;
  #fault: string | undefined;

  constructor({ file, args, env, cwd }: Command, owner: Owner) {
    this.#owner = owner;
    const child = (this.#child = spawn(file, args, {
      env,
      cwd,
      stdio: ["ignore", "inherit", "inherit", "pipe", "pipe"],
    }));
    this.line = new Line(child.stdio[PIPE] as Duplex, {
      answer: (request) => this.#answer(request),
      hear: (frame) => this.#hear(frame),
      weigh: (visit, chars) => this.#weigh(this.visits.get(visit), chars),
      garbled: (error) => this.kill(`wrote something to its pipe that could not be read (${String(error)})`),
    });
    this.line.listenTo(child.stdio[SIDE_PIPE] as Readable);
    this.ended = new Promise((resolve) => {
      child.on("error", ({ message }) => resolve({ how: `could not be started (${message})`, signalled: false }));
      child.on("exit", (code, signal) => {
        const how = this.#fault ?? (signal ? `was ended by ${signal}` : `exited with code ${code}`);
        const end = () => resolve({ how, signalled: signal !== null });
        const timer = setTimeout(end, LAST_WORDS_MS);
        child.on("close", () => (clearTimeout(timer), end()));
      });
    });
  }

  get pid(): number | undefined {
    return this.#child.pid;
  }

  /** A signal that the pool did not send has ended it. A process that crashes gets other signals than these. */
  get endedFromOutside(): boolean {
    return this.#fault === undefined && /^SIG(INT|TERM|HUP|KILL)$/.test(this.#child.signalCode ?? "");
  }

  get stalled(): boolean {
    return this.silentMs >= STALL_MS;
  }

  get answering(): boolean {
    return this.state === "loaded" && !this.stalled;
  }

  get hasHeavyRun(): boolean {
    const now = performance.now();
    return now < this.#heavyUntil && [...this.visits.values()].some(({ heavyUntil }) => now < heavyUntil);
  }

  /** How much it would hold up a short turn: 2 if it is busy or has a heavy run, 1 if it has just had one, and otherwise 0. */
  get strain(): number {
    return this.busy >= BUSY || this.hasHeavyRun ? 2 : Number(performance.now() < this.#heavyUntil);
  }

  get idle(): boolean {
    return this.visits.size === 0 && !this.line.inUse;
  }

  become(state: EngineProcess["state"]): void {
    this.state = state;
    this.stateMs = 0;
  }

  tick(): void {
    this.stateMs += TICK_MS;
    if (this.state === "loading") return;
    this.ageMs += TICK_MS;
    this.triedMs += TICK_MS;
    for (const visit of this.visits.values()) visit.weight /= 2;
    this.idleMs = this.idle ? this.idleMs + TICK_MS : 0;
    if (this.#pinged) this.silentMs += TICK_MS;
    else this.line.send({ ping: true });
    this.#pinged = true;
  }

  try(group: Group): void {
    this.group = group;
    this.triedMs = 0;
  }

  admit(visit: PooledVisit): void {
    this.visits.set(visit.number, visit);
    this.visited = true;
    this.idleMs = 0;
  }

  leave(visit: number): void {
    this.visits.delete(visit);
    this.wasShared ||= this.#pinged;
    if (this.visits.size > 0 || !this.group) return;
    this.group = undefined;
    this.#owner.changed();
  }

  /** Closes its pipe, at which it exits. */
  end(): Promise<unknown> {
    if (this.stalled || this.state === "loading") this.kill("was closed");
    this.become("ending");
    this.line.flush();
    (this.#child.stdio[PIPE] as Duplex).end();
    const timer = setTimeout(() => this.kill("was closed"), EXIT_MS);
    return this.ended.finally(() => clearTimeout(timer));
  }

  kill(why: string): void {
    this.#fault ??= why;
    this.#child.kill("SIGKILL");
  }

  /** Lets go of the pipe of a process that has ended. */
  release(error: Error): void {
    this.line.close(error);
    for (const stream of this.#child.stdio) stream?.destroy();
  }

  #weigh(visit: PooledVisit | undefined, chars: number): void {
    if (!visit || (visit.weight += chars) < HEAVY_CHARS) return;
    const isNews = visit.heavyUntil === 0;
    this.#heavyUntil = visit.heavyUntil = performance.now() + HEAVY_MS;
    this.heavyThreads.set(visit.thread, true);
    if (isNews) this.#owner.changed();
  }

  #answer(request: RequestFrame): unknown {
    if (request.visit === undefined) return this.#owner.answer(request, this.line);
    const visit = this.visits.get(request.visit);
    if (!visit) throw new EngineLost("The gateway has closed this visit.");
    return visit.asked(request);
  }

  #hear(frame: Exclude<FromEngine, SharedFrame>): void {
    if ("facts" in frame) this.visits.get(frame.visit)?.told(frame.facts);
    else if ("pong" in frame) this.#pong(frame);
    else if ("blame" in frame) this.blame = frame;
    else if ("log" in frame) this.#owner.log(frame);
    else if ("files" in frame) this.#owner.files(frame.files);
    else if ("unsound" in frame && this.state !== "ending") {
      // It may still count as loading, if this frame came in one read with the reply to "load".
      this.become("unsound");
      this.#owner.changed();
    }
  }

  #pong({ busy, residentBytes = 0, cpuSeconds = 0 }: Extract<FromEngine, { pong: true }>): void {
    const { stalled } = this;
    this.busy += (Math.min(busy, 1) - this.busy) / 3;
    this.residentBytes = residentBytes;
    this.cpuSeconds = cpuSeconds;
    this.silentMs = 0;
    this.#pinged = this.wasShared = false;
    this.blame = undefined;
    if (stalled) this.#owner.changed();
  }
}
