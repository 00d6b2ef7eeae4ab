import type { ItemPosition, MemoryBackend, StoredItem } from "./memory.ts";
import type { Store } from "./store.ts";
import { withDocuments, type Interpreter, type WholeThreads } from "./whole.ts";

/** Each is held in memory whole. */
const THREADS_AT_ONCE = 4;
const ITEMS_AT_ONCE = 100;

export interface Side extends Pick<Store, "read" | "range"> {
  threads: WholeThreads;
  memory: MemoryBackend;
}

export interface Progress {
  /** How many threads the source has. */
  threads: number;
  copied: number;
  /** Threads that the target already had as they are, and those that it had in a later state. */
  same: number;
  later: number;
  items: number;
}

/**
 * Copies every thread and all long-term memory, and only reads the source. Of two versions the later one stays, so the
 * copy can be run again, even after the target has gone into use.
 */
export async function copyStore(
  from: Side,
  to: Side,
  interpreter: Interpreter,
  report: (progress: Progress) => void,
): Promise<Progress> {
  const progress = { threads: 0, copied: 0, same: 0, later: 0, items: 0 };
  for await (const ids of from.threads.ids()) progress.threads += ids.length;
  report(progress);
  for await (const ids of from.threads.ids()) {
    await inParallel(ids, THREADS_AT_ONCE, async (thread) => {
      const outcome = await copyThread(from, to, thread, interpreter);
      if (outcome) progress[outcome]++;
      report(progress);
    });
  }
  await copyMemory(from.memory, to.memory, () => {
    progress.items++;
    report(progress);
  });
  return progress;
}

async function copyThread(from: Side, to: Side, thread: string, interpreter: Interpreter) {
  const [ours, theirs] = await Promise.all([lastWrite(from, thread), lastWrite(to, thread)]);
  if (!ours) return undefined;
  const ahead = theirs ? ours.at - theirs.at || ours.revision - theirs.revision || ours.seq - theirs.seq : 1;
  if (ahead <= 0) return ahead === 0 ? "same" : "later";
  const whole = await from.threads.read(thread);
  if (!whole) return undefined;
  const implied = interpreter.implied(thread, whole);
  await to.threads.write(thread, withDocuments(whole, implied), implied);
  return "copied";
}

async function lastWrite(store: Side, thread: string) {
  const { revision } = await store.read(thread);
  if (revision === 0) return undefined;
  const { head } = await store.range(thread, "user", 0, 0);
  const { entries } = await store.range(thread, "user", head, 1);
  return { revision, seq: head, at: entries[0]?.at ?? 0 };
}

/** Calls `done` for each item once the target has it, or a later version of it. */
export async function copyMemory(from: MemoryBackend, to: MemoryBackend, done: (item: StoredItem) => unknown) {
  for (let after: ItemPosition | undefined; ;) {
    const page = await from.page("", after, ITEMS_AT_ONCE);
    if (page.length === 0) return;
    await inParallel(page, ITEMS_AT_ONCE, async (item) => {
      if (item.updatedAt >= ((await to.get(item))?.updatedAt ?? 0)) await to.put(item);
      await done(item);
    });
    after = page.at(-1);
  }
}

/** Starts nothing more after a failure, and rejects with it once all that was under way has ended. */
export async function inParallel<Item>(items: Iterable<Item>, width: number, work: (item: Item) => Promise<unknown>) {
  const left = [...items].reverse();
  const failures: unknown[] = [];
  const lane = async () => {
    while (left.length > 0 && failures.length === 0) await work(left.pop()!).catch((error) => failures.push(error));
  };
  await Promise.all(Array.from({ length: width }, lane));
  if (failures.length > 0) throw failures[0];
}
