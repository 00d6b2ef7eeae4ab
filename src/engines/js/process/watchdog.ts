// A graph that blocks the event loop keeps its process from saying anything, and from noticing that the gateway has
// gone. A second thread does both for it.
import { writeSync } from "node:fs";
import { isMainThread, Worker, workerData } from "node:worker_threads";
import { SIDE_PIPE, type Blame } from "../../pipe.ts";

const BEAT_MS = 250;
/** After so many missed beats, and again after as many more, the thread asks whose code is running. */
const MISSED_BEATS = 3;
/** A process whose gateway has gone gets this long to exit by itself. */
const ORPHAN_MS = 2000;
/** The name of the global function that gives the number of the visit whose code is running. */
const WHO = "threadwire:running-visit";

interface Watched {
  beats: Int32Array;
  gateway: number;
}

export function startWatchdog(runningVisit: () => number | undefined): void {
  const watched: Watched = { beats: new Int32Array(new SharedArrayBuffer(4)), gateway: process.ppid };
  Object.assign(globalThis, { [Symbol.for(WHO)]: runningVisit });
  setInterval(() => Atomics.add(watched.beats, 0, 1), BEAT_MS).unref();
  // The thread must not load what `--import` or NODE_OPTIONS preload for the project.
  new Worker(new URL(import.meta.url), { workerData: watched, execArgv: [], env: {} }).unref();
  // Listeners of "exit" run in the async context of the code that called `process.exit`.
  process.on("exit", () => blame(runningVisit(), true));
}

function blame(visit: number | undefined, exits?: boolean): void {
  if (visit === undefined) return;
  try {
    writeSync(SIDE_PIPE, `${JSON.stringify({ blame: visit, exits } satisfies Blame)}\n`);
  } catch {
    // The gateway has gone.
  }
}

function watch({ beats, gateway }: Watched): void {
  let [seen, missed, asking] = [0, 0, false];
  setInterval(() => {
    if (process.ppid !== gateway) setTimeout(() => process.kill(process.pid, "SIGKILL"), ORPHAN_MS);
    const now = Atomics.load(beats, 0);
    missed = now === seen ? missed + 1 : 0;
    seen = now;
    if (missed === 0 || missed % MISSED_BEATS !== 0 || asking) return;
    asking = true;
    void askWho()
      .then(blame, () => {})
      .finally(() => (asking = false));
  }, BEAT_MS);
}

/**
 * The inspector interrupts running JavaScript to evaluate an expression, which then sees that code's async context. It
 * opens no port. It cannot interrupt native code, such as `execSync`, so such a graph is not named.
 */
async function askWho(): Promise<number | undefined> {
  const session = new (await import("node:inspector/promises")).Session();
  session.connectToMainThread();
  try {
    const { result } = await session.post("Runtime.evaluate", { expression: `globalThis[Symbol.for("${WHO}")]()` });
    return result.value as number | undefined;
  } finally {
    session.disconnect();
  }
}

if (!isMainThread) watch(workerData as Watched);
