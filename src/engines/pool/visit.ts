import { EngineLost, type Visit, type VisitFact, type VisitHost, type VisitRequest } from "../engine.ts";
import type { Question } from "../facts.ts";
import type { FromEngine, RequestFrame, ToEngine } from "../pipe.ts";
import type { Line } from "./line.ts";

/** How long a stopped run gets to answer. A graph that is blocking its process cannot, and Stop must not wait for it. */
const STOP_MS = 1000;
/** The visit's own factory may be what stalls each process that it is moved to. */
const MOST_MOVES = 2;

interface Pending {
  name: string;
  reject(error: unknown): void;
}

/** The process that a visit is in. */
interface Place {
  line: Line<FromEngine, ToEngine>;
  admit(visit: PooledVisit): void;
  leave(visit: number): void;
}

/** What a visit tells its pool. */
export interface Holder {
  /** Its run has ended or paused, and the process is alive. */
  ran(visit: PooledVisit): void;
  left(visit: PooledVisit): void;
}

/** The gateway's end of a visit to a graph in another process. */
export class PooledVisit implements Visit {
  /**
   * Its number in its process. It gets a new one each time that it enters a process, as that may be the one which it left
   * while that was stalled, and which still answers under the old number.
   */
  number = 0;
  readonly thread: string;
  /** The id of its run, or of its thread if it has no run. */
  readonly run: string;
  /** When its engine last asked something, as it does before each step and each tool. */
  askedAt = 0;
  /** The characters that it has lately sent and been sent. The process halves the count at each tick. */
  weight = 0;
  /** Until then it counts as one that holds up the other visits of its process. */
  heavyUntil = 0;
  readonly #host: VisitHost;
  readonly #holder: Holder;
  readonly #pending = new Set<Pending>();
  /** The spans of the tools that are under way. */
  readonly #tools = new Set<string>();
  /** All that has been sent, for as long as nothing has come back. Until then the visit can begin again elsewhere. */
  #sent: ((process: Place) => void)[] | undefined = [];
  #process: Place | undefined;
  #moves = 0;
  #over: Error | undefined;

  constructor(request: VisitRequest, traceparent: string | undefined, host: VisitHost, holder: Holder) {
    const { run_id } = request.config.configurable;
    this.thread = request.thread;
    this.run = request.purpose === "threads.create_run" && typeof run_id === "string" ? run_id : request.thread;
    this.#host = host;
    this.#holder = holder;
    this.#send(({ line }) => line.send({ visit: this.number, begin: request, traceparent }));
  }

  get movable(): boolean {
    return this.#sent !== undefined && this.#moves < MOST_MOVES;
  }

  get running(): boolean {
    return [...this.#pending].some(({ name }) => name === "run");
  }

  get hasToolUnderWay(): boolean {
    return this.#tools.size > 0;
  }

  readonly request = ((name: string, sent: unknown) =>
    new Promise<unknown>((resolve, reject) => {
      if (this.#over) throw this.#over;
      const pending = { name, reject };
      this.#pending.add(pending);
      this.#send((process) => {
        const { number } = this;
        const answered = (settle: (outcome: unknown) => void) => (outcome: unknown) => {
          if (!this.#process || this.number !== number || !this.#pending.delete(pending)) return;
          this.#sent = undefined;
          if (name === "run") {
            this.#tools.clear();
            this.#holder.ran(this);
          }
          settle(outcome);
        };
        process.line.request(name, sent, number).then(answered(resolve), answered(reject));
      });
    })) as Visit["request"];

  signal(signal: "stop" | "drain"): void {
    if (this.#over) return;
    this.#send(({ line }) => line.sendAtOnce({ visit: this.number, signal }));
    const awaited = [...this.#pending];
    if (signal !== "stop" || awaited.length === 0) return;
    setTimeout(() => {
      if (awaited.some((pending) => this.#pending.has(pending)))
        this.giveUp(new EngineLost("The run was stopped, and its process did not answer."));
    }, STOP_MS).unref();
  }

  close(keep: boolean): void {
    if (this.#pending.size > 0) return this.giveUp(new EngineLost("The visit has been closed."));
    this.#end(CLOSED, keep);
  }

  /** Rejects what is under way, and shuts the engine's side out: nothing that it sends of this visit is heard any more. */
  giveUp(error: Error): void {
    this.#process?.line.sendAtOnce({ visit: this.number, signal: "stop" });
    this.#end(error, false);
    for (const pending of this.#pending) pending.reject(error);
    this.#pending.clear();
  }

  enter(process: Place, number: number): void {
    this.number = number;
    this.#process = process;
    process.admit(this);
    for (const send of this.#sent!) send(process);
  }

  /** Leaves a process from which nothing of it has come. Should that process wake, its first question is refused. */
  withdraw(): void {
    this.#moves++;
    this.#process?.line.sendAtOnce({ visit: this.number, signal: "stop" });
    this.#leave(false);
  }

  told(facts: VisitFact[]): void {
    this.#sent = undefined;
    try {
      for (const fact of facts) {
        if (fact.t === "failed") this.#tools.delete(fact.id);
        this.#host.fact(fact);
      }
    } catch (error) {
      this.giveUp(error as Error);
    }
  }

  asked({ name, sent }: RequestFrame): Promise<unknown> {
    this.#sent = undefined;
    this.askedAt = performance.now();
    if (name === "may") {
      const { t, id } = sent as Question;
      if (t === "tool") this.#tools.add(id);
      else if (t === "tool.end" || t === "tool.pause") this.#tools.delete(id);
    }
    return this.#host.ask(name as never, sent as never);
  }

  #send(send: (process: Place) => void): void {
    this.#sent?.push(send);
    if (this.#process) send(this.#process);
  }

  #end(error: Error, keep: boolean): void {
    if (this.#over) return;
    this.#over = error;
    this.#holder.left(this);
    this.#leave(keep);
  }

  #leave(keep: boolean): void {
    const process = this.#process;
    this.#process = undefined;
    process?.line.sendAtOnce({ visit: this.number, close: { keep } });
    process?.leave(this.number);
  }
}

const CLOSED = new EngineLost("The visit has been closed.");
