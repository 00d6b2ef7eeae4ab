import { nanoid } from "nanoid";
import type { Commit } from "../../store/store.ts";
import { onlyStopsOrRemoves } from "../quotas/thread-bytes.ts";
import { directoryOf } from "../state/directories.ts";
import type { Draft } from "../state/draft.ts";
import { hintsOf, webhookHints } from "../state/due.ts";
import type { ThreadRecord, Tombstone } from "../state/record.ts";

/** A deleted thread's id stays in use for this long, so that a command which comes late cannot bring the thread back. */
const TOMBSTONE_MS = 86_400_000;

/** What the store is to write for a draft. */
export function commitOf(draft: Draft): Commit {
  const { thread, stored, before, live, lease, now, settings } = draft;
  const calls = draft.webhookCalls.length > 0 ? draft.webhookCalls : undefined;
  const record: ThreadRecord | Tombstone = live
    ? Object.assign(live, { calls, writtenAt: now })
    : { deleted: true, ...(calls && { calls, writtenAt: now }) };
  const revision = stored.revision + 1;
  const leaseUntil = typeof lease === "object" ? now + lease.ms : stored.leaseUntil;
  const moved = live && !live.hidden && live.activeAt !== before?.activeAt;
  return {
    id: nanoid(12),
    revision: stored.revision,
    previous: stored.record,
    appended: draft.appended?.number,
    record: JSON.stringify(record),
    events: draft.events,
    documents: draft.documents,
    lease,
    // Notes belong to the active run, and go when it ends.
    clearNotes: Boolean(live && before?.active && before.active.id !== live.active?.id),
    eraseFor: draft.erases ? TOMBSTONE_MS : undefined,
    hints: [
      ...(live ? hintsOf(thread, revision, live, leaseUntil, settings) : []),
      ...webhookHints(thread, revision, record),
    ],
    evenIfFull: onlyStopsOrRemoves(draft),
    listed: moved ? { directory: directoryOf(live), at: live.activeAt } : undefined,
  };
}
