import { Ambient } from "../async/ambient.ts";

// Node reports an error that nothing catches to the whole process, so what is kept here is the process's too.

export type ErrorLog = Record<"error" | "fatal", (fields: object, message: string) => void>;

/** The run that answers for some code, and for every timer, stream and promise that the code starts. */
export interface Culprit {
  log: ErrorLog;
  /** Returns false if the run is past failing. */
  fail(error: unknown): boolean;
}

const culprits = new Ambient<Culprit>();
/** How to close each gateway that guards the process. */
const closers: (() => Promise<void>)[] = [];
let broken = false;

/** Pass no culprit where the work runs no graph's code. Once Node follows async context, every promise of the process costs more. */
export function blaming<Result>(culprit: Culprit | undefined, work: () => Result): Result {
  return culprit ? culprits.run(culprit, work) : work();
}

export function currentCulprit(): Culprit | undefined {
  return culprits.current;
}

/** Whether the process is closing because of an exception that was traced to no run. */
export function isProcessBroken(): boolean {
  return broken;
}

/** Keeps the process alive through errors that runs leave behind. After any other exception it closes, and exits with 1. */
export function guardProcess(log: ErrorLog, close: () => Promise<void>): void {
  if (closers.push(close) > 1) return;
  process.on("unhandledRejection", (err) => {
    (culprits.current?.log ?? log).error({ err }, "a promise was rejected and nothing handled it");
  });
  process.on("uncaughtException", (err) => {
    const culprit = culprits.current;
    if (culprit) {
      const outcome = culprit.fail(err) ? "its run fails" : "its run had already ended here";
      return culprit.log.error({ err }, `a graph threw an exception that nothing caught; ${outcome}`);
    }
    log.fatal({ err }, "nothing caught an exception that belongs to no run; draining");
    if (broken) return;
    broken = true;
    void Promise.allSettled(closers.map((each) => each())).then(() => process.exit(1));
  });
}
