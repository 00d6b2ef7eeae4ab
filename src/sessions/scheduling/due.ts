import type { DueIndex, Hint } from "../../store/store.ts";
import type { Settings } from "../pod.ts";
import type { ThreadRecord } from "../state/record.ts";

/** How long a run's own pod has to act on a stop before another takes over. */
const STOP_GRACE_MS = 1000;

export type Lifetimes = Pick<Settings, "retention" | "threadTtlMs">;

export const DUE_INDEXES: readonly DueIndex[] = ["runs", "chores"];

/** When the active or next run can be claimed by a pod other than its holder. */
export function claimableAt({ active, queue, readyAt }: ThreadRecord, leaseUntil: number): number | undefined {
  if (!active) return queue.length > 0 ? readyAt : undefined;
  switch (active.state.is) {
    case "paused":
      return undefined;
    case "waiting":
      return readyAt;
    case "running":
      return active.stop && active.state.occasion !== "stop"
        ? Math.min(leaseUntil, active.stop.at + STOP_GRACE_MS)
        : leaseUntil;
  }
}

export function expiresAt(record: ThreadRecord, { threadTtlMs }: Lifetimes): number | undefined {
  return threadTtlMs === undefined || record.active || record.queue.length > 0
    ? undefined
    : record.activeAt + threadTtlMs;
}

/** When all of an untouched thread's log has aged out. */
export function agesOutAt(record: ThreadRecord, { retention }: Lifetimes): number | undefined {
  return record.active?.state.is === "running" ? undefined : record.writtenAt + retention.ms;
}

/** Every time at which the thread needs attention. */
export function dueTimes(index: DueIndex, record: ThreadRecord, leaseUntil: number, settings: Lifetimes): number[] {
  const claim = (record.active?.stop ? "chores" : "runs") === index ? claimableAt(record, leaseUntil) : undefined;
  const chores = [
    ...[...record.queue, ...(record.uploads ?? [])].map((entry) => entry.expiresAt),
    expiresAt(record, settings),
    agesOutAt(record, settings),
  ];
  return [claim, ...(index === "chores" ? chores : [])].filter((time) => time !== undefined);
}

/** A hint is written even if its commit then conflicts. Its name has the commit's revision and time, so the sweeper can tell. */
export function hintFor(index: DueIndex, thread: string, revision: number, writtenAt: number): Hint {
  return { index, name: `${thread} ${revision} ${writtenAt}` };
}

/** The hints of a record that is stored at that revision. */
export function hintsOf(
  thread: string,
  revision: number,
  record: ThreadRecord,
  leaseUntil: number,
  settings: Lifetimes,
) {
  return DUE_INDEXES.flatMap((index) => {
    const times = dueTimes(index, record, leaseUntil, settings);
    return times.length > 0 ? { ...hintFor(index, thread, revision, record.writtenAt), at: Math.min(...times) } : [];
  });
}

export function readHint({ name }: Hint): { thread: string; revision: number; writtenAt: number } {
  const [thread = "", revision, writtenAt] = name.split(" ");
  return { thread, revision: Number(revision), writtenAt: Number(writtenAt) };
}
