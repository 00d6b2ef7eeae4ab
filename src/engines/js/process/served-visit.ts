import { blaming, currentCulprit, type Culprit, type ErrorLog } from "../../../telemetry/stray-errors.ts";
import { underTraceparent } from "../../../telemetry/tracing.ts";
import type { Engine, Visit, VisitHost, VisitRequest } from "../../engine.ts";
import type { FromEngine, ToEngine } from "../../pipe.ts";
import type { Line } from "../../pool/line.ts";
import { pipedLog } from "./log.ts";
import { Pacer, type Pace } from "./pacer.ts";

/** The number of the visit whose code is running. */
export function runningVisit(): number | undefined {
  const culprit = currentCulprit();
  return culprit instanceof ServedVisit ? culprit.number : undefined;
}

/** The engine's end of a visit. It answers for all code that the visit starts, and for the exceptions which that leaves uncaught. */
export class ServedVisit implements Culprit {
  readonly number: number;
  readonly log: ErrorLog;
  readonly #visit: Visit;
  readonly #pacer: Pacer;
  readonly #traceparent: string | undefined;
  #running = false;
  #stopped = false;
  #stray: { error: unknown } | undefined;

  constructor(
    { visit: number, begin, traceparent }: { visit: number; begin: VisitRequest; traceparent?: string | undefined },
    engine: Engine,
    line: Line<ToEngine, FromEngine>,
    pace: Pace,
  ) {
    this.number = number;
    this.log = pipedLog(line, { thread_id: begin.thread, run_id: begin.config.configurable.run_id });
    this.#traceparent = traceparent;
    const pacer = (this.#pacer = new Pacer(pace, (facts) => line.send({ visit: number, facts })));
    const ask = (name: string, sent: unknown) => {
      pacer.release();
      return line.request(name, sent, number);
    };
    const host = { fact: (fact) => pacer.add(fact), ask: ask as VisitHost["ask"] } satisfies VisitHost;
    this.#visit = this.#within(() => engine.visit(begin, host));
  }

  async request(name: string, sent: unknown): Promise<unknown> {
    const runs = name === "run";
    this.#running ||= runs;
    try {
      const result: unknown = await this.#within(() => this.#visit.request(name as never, sent as never));
      if (runs && this.#stray) throw this.#stray.error;
      return result;
    } finally {
      if (runs) this.#running = false;
      this.#pacer.release();
    }
  }

  signal(signal: "stop" | "drain"): void {
    this.#stopped ||= signal === "stop";
    // The graph's own abort listeners can throw too.
    this.#within(() => this.#visit.signal(signal));
  }

  close(keep: boolean): void {
    this.#within(() => this.#visit.close(keep));
  }

  fail(error: unknown): boolean {
    if (!this.#running || this.#stopped) return false;
    this.#stray = { error };
    this.signal("stop");
    return true;
  }

  #within<Result>(work: () => Result): Result {
    return blaming(this, () => underTraceparent(this.#traceparent, work));
  }
}
