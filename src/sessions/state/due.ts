import type { DueIndex, Hint } from "../../store/store.ts";
import type { Settings } from "../pod.ts";
import type { WebhookCall, Outbox, ThreadRecord } from "./record.ts";

/** How long a run's own pod has to act on a stop before another takes over. */
const STOP_GRACE_MS = 1000;

/** A hint that one pod has taken is hidden from the others for this long. */
export const HOLD_MS = 1000;

/** After this long, the commit that a hint announced is not going to land. */
export const ORPHAN_MS = 600_000;

const WEEK_MS = 604_800_000;

export type Lifetimes = Pick<Settings, "retention" | "threadTtlMs">;

export const DUE_INDEXES: readonly DueIndex[] = ["runs", "chores", "schedules"];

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
  if (record.active || record.queue.length > 0 || record.schedules) return undefined;
  if (record.temporary) return record.writtenAt;
  return threadTtlMs === undefined ? undefined : record.activeAt + threadTtlMs;
}

/** When all of an untouched thread's log has aged out. */
export function agesOutAt(record: ThreadRecord, { retention }: Lifetimes): number | undefined {
  return record.active?.state.is === "running" ? undefined : record.writtenAt + retention.ms;
}

/** When a webhook call is dropped. One that no pod has tried by then is for a receiver that is no longer listed. */
export function lapsesAt({ at }: WebhookCall): number {
  return at + WEEK_MS;
}

/** Every time at which the thread needs attention. */
export function dueTimes(index: DueIndex, record: ThreadRecord, leaseUntil: number, settings: Lifetimes): number[] {
  if (index === "schedules") return record.schedules?.flatMap(({ at }) => at ?? []) ?? [];
  const claim = (record.active?.stop ? "chores" : "runs") === index ? claimableAt(record, leaseUntil) : undefined;
  const chores = [
    ...[...record.queue, ...(record.uploads ?? [])].map((entry) => entry.expiresAt),
    record.calls?.reduce((first, call) => Math.min(first, lapsesAt(call)), Infinity),
    expiresAt(record, settings),
    agesOutAt(record, settings),
  ];
  return [claim, ...(index === "chores" ? chores : [])].filter((time) => time !== undefined);
}

/** A hint is written even if its commit then conflicts. Its name has the commit's revision and time, so a sweep can tell if it is stale. */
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

export function webhookIndex(receiver: string): DueIndex {
  return `webhooks:${receiver}`;
}

/** One hint for each receiver that has a call to come, due when its first call is. */
export function webhookHints(thread: string, revision: number, { calls = [], writtenAt = 0 }: Outbox) {
  const first = new Map<string, number>();
  for (const { to, at } of calls) first.set(to, Math.min(at, first.get(to) ?? at));
  return [...first].map(([to, at]) => ({ ...hintFor(webhookIndex(to), thread, revision, writtenAt), at }));
}

export function readHint({ name }: Hint): { thread: string; revision: number; writtenAt: number } {
  const [thread = "", revision, writtenAt] = name.split(" ");
  return { thread, revision: Number(revision), writtenAt: Number(writtenAt) };
}
