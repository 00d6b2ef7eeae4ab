import { isDeepStrictEqual } from "node:util";
import { copyMemory } from "./copy-memory.ts";
import { inParallel } from "./in-parallel.ts";
import type { MemoryBackend } from "./memory.ts";
import { withDocuments, type Interpreter, type LastWrite, type WholeThread, type WholeThreads } from "./whole.ts";

/** Each is held in memory whole. */
const THREADS_AT_ONCE = 4;

export interface Side {
  threads: WholeThreads;
  memory: MemoryBackend;
}

export interface Copying {
  interpreter: Interpreter;
  /** Tells this source from any other that is copied to the same target. */
  source: string;
  /** Whether users know this id as a thread. Threadwire keeps records of its own as threads too, which are not counted. */
  counts: (thread: string) => boolean;
}

export interface Progress {
  /** How many threads the source has. */
  threads: number;
  copied: number;
  /** Threads that the target already had, unchanged. */
  same: number;
  /** Threads that the target had in a later state. */
  later: number;
  items: number;
  /** Items that an earlier copy brought, and that the source has deleted since. */
  removed: number;
}

/**
 * Copies every thread and all long-term memory, reads each back from the target, and only reads the source. Of two versions
 * the later one stays, so the copy can be run again, even after the target has gone into use.
 */
export async function copyStore(
  from: Side,
  to: Side,
  { interpreter, source, counts }: Copying,
  report: (progress: Progress) => void,
): Promise<Progress> {
  const progress = { threads: 0, copied: 0, same: 0, later: 0, items: 0, removed: 0 };
  for await (const ids of from.threads.ids()) progress.threads += ids.filter(counts).length;
  report(progress);
  for await (const ids of from.threads.ids()) {
    await inParallel(ids, THREADS_AT_ONCE, async (thread) => {
      const outcome = await copyThread(from.threads, to.threads, thread, interpreter);
      if (outcome && counts(thread)) progress[outcome]++;
      report(progress);
    });
  }
  progress.removed = await copyMemory(
    from.memory,
    to.memory,
    { name: source, hasThreads: progress.threads > 0 },
    () => {
      progress.items++;
      report(progress);
    },
  );
  return progress;
}

async function copyThread(from: WholeThreads, to: WholeThreads, thread: string, interpreter: Interpreter) {
  const [ours, theirs] = await Promise.all([from.lastWrite(thread), to.lastWrite(thread)]);
  if (!ours) return undefined;
  const ahead = theirs ? compare(ours, theirs) : 1;
  if (ahead <= 0) return ahead === 0 ? "same" : "later";
  const whole = await from.read(thread);
  if (!whole) return undefined;
  const implied = interpreter.implied(thread, whole);
  const written = withDocuments(whole, implied);
  await to.write(thread, written, implied);
  await verify(to, thread, written);
  return "copied";
}

function compare(a: LastWrite, b: LastWrite): number {
  return a.at - b.at || a.revision - b.revision || a.seq - b.seq;
}

async function verify(to: WholeThreads, thread: string, written: WholeThread): Promise<void> {
  const stored = await to.read(thread);
  // The target may be in use, and have gone on with the thread. A tombstone may have run out.
  if (stored ? stored.revision > written.revision : (written.expiresAt ?? Infinity) <= Date.now()) return;
  const [expected, found] = [partsOf(written), stored && partsOf(stored)];
  const part = Object.keys(expected).find((name) => !isDeepStrictEqual(expected[name], found?.[name]));
  if (!part) return;
  // The next copy would take the damaged thread for a finished one, so it is replaced with one that has run out.
  const nothing = { logs: { user: [], debug: [] }, view: null, documents: new Map(), notes: [] };
  await to.write(thread, { ...written, ...nothing, expiresAt: 1 }, { hints: [], listings: [] });
  throw new Error(`Thread ${thread} did not arrive in the target as it was: there is a difference in its ${part}.`);
}

function partsOf({ revision, record, logs, view, documents, notes }: WholeThread): Record<string, unknown> {
  const present = new Map([...documents].filter(([, body]) => body !== null));
  return { record: [revision, record], events: logs, view, documents: present, notes };
}
