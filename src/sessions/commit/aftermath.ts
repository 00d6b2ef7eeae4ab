import type { Commit, Retention } from "../../store/store.ts";
import { Fold } from "../delivery/fold.ts";
import type { Pod } from "../pod.ts";
import { listTopic, rowChanged } from "../queries/rows.ts";
import { directoryOf } from "../state/directories.ts";
import type { Draft } from "../state/draft.ts";
import { DUE_INDEXES, dueTimes, hintFor, webhookHints } from "../state/due.ts";
import { outboxOf } from "../state/record.ts";

// What follows a commit only saves time or room. Nobody waits for it, and a pod that dies first has lost nothing.

/** Commands alone can grow a log, so its view is also stored after this many commits. */
const COMMITS_PER_VIEW = 100;

/** What every pod should hear at once, and would otherwise find with its next sweep or renewal. */
export function signalsOf({ thread, before, live, erases, now }: Draft, { hints }: Commit): string[] {
  const signals: string[] = [];
  const active = before?.active;
  if (active && (erases || (!active.stop && live?.active?.stop))) signals.push(`stop ${active.id}`);
  if (hints.some(({ index, at }) => at <= now && DUE_INDEXES.includes(index))) signals.push("due");
  if (erases) signals.push(`erased ${thread}`);
  return signals;
}

/** Tells the pods that follow a list with this thread in it, if its row has changed. */
export async function announceRow({ store }: Pod, { thread, before, live, lease }: Draft): Promise<void> {
  // The pod that began a run may have died before it could announce that.
  const takesOver = typeof lease === "object" && lease.ifExpired;
  if (takesOver || rowChanged(before, live)) await store.announce(listTopic((live ?? before)!.owner), thread);
}

/** Removes the hints and listings of the record that the commit has replaced. */
export async function dropStaleIndexes(
  { store, settings }: Pod,
  { thread, stored, before, live }: Draft,
): Promise<void> {
  const hints = webhookHints(thread, stored.revision, before ?? outboxOf(stored.record));
  const hinted = before ? DUE_INDEXES.filter((index) => dueTimes(index, before, 0, settings).length > 0) : [];
  const left = before && live?.archived !== before.archived;
  await Promise.all([
    ...hints.map((hint) => store.dropHint(hint)),
    ...hinted.map((index) => store.dropHint(hintFor(index, thread, stored.revision, before!.writtenAt))),
    left && store.unlist(directoryOf(before), thread, live?.activeAt ?? Number.MAX_SAFE_INTEGER),
  ]);
}

/** Stores the view now and then, which lets the log be trimmed. `cutBack` says that large events make it time for that. */
export async function trimLog({ store, settings }: Pod, draft: Draft, cutBack: Retention | undefined): Promise<void> {
  if (draft.before && draft.live && (cutBack ?? draft.stored.revision % COMMITS_PER_VIEW === 0))
    await new Fold(store, draft.thread).save(cutBack ?? settings.retention);
}
