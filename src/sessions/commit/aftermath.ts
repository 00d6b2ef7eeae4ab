import type { Commit, Hint, Retention } from "../../store/store.ts";
import { Fold } from "../delivery/fold.ts";
import type { Pod } from "../pod.ts";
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

/** Removes the hints of the record that the commit has replaced. */
export async function dropStaleHints({ store, settings }: Pod, { thread, stored, before }: Draft): Promise<void> {
  const hints: Hint[] = webhookHints(thread, stored.revision, before ?? outboxOf(stored.record));
  for (const index of DUE_INDEXES)
    if (before && dueTimes(index, before, 0, settings).length > 0)
      hints.push(hintFor(index, thread, stored.revision, before.writtenAt));
  await Promise.all(hints.map((hint) => store.dropHint(hint)));
}

/** Stores the view now and then, which lets the log be trimmed. `cutBack` says that large events make it time for that. */
export async function trimLog({ store, settings }: Pod, draft: Draft, cutBack: Retention | undefined): Promise<void> {
  if (draft.before && draft.live && (cutBack ?? draft.stored.revision % COMMITS_PER_VIEW === 0))
    await new Fold(store, draft.thread).save(cutBack ?? settings.retention);
}
