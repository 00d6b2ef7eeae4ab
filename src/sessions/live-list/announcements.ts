import { isDeepStrictEqual } from "node:util";
import type { Store } from "../../store/store.ts";
import { topicsOf } from "../access/scope.ts";
import { hookedThread, type HookedThread } from "../hooks.ts";
import { rowChanged } from "../queries/rows.ts";
import type { Draft } from "../state/draft.ts";

// An announcement is a thread's id. Where the change may take the thread out of somebody's list, the id is followed by
// the thread as it was before, since only those who could see that may be told that it is gone.

/** Tells the pods that follow a list with a committed draft's thread in it, if its row has changed. */
export async function announceRow(store: Store, { thread, before, live, lease }: Draft): Promise<void> {
  // The pod that began a run may have died before it could announce that.
  const takesOver = typeof lease === "object" && lease.ifExpired;
  if (!takesOver && !rowChanged(before, live) && isDeepStrictEqual(before?.groups, live?.groups)) return;
  const mayLeave = before && (before.graph !== live?.graph || !isDeepStrictEqual(before.metadata, live.metadata));
  const message = mayLeave ? `${thread} ${JSON.stringify(hookedThread(thread, before))}` : thread;
  const topics = new Set([before, live].flatMap((record) => (record ? topicsOf(record) : [])));
  await Promise.all([...topics].map((topic) => store.announce(topic, message)));
}

export function readAnnouncement(message: string): { thread: string; formerly: HookedThread[] } {
  const space = message.indexOf(" ");
  if (space < 0) return { thread: message, formerly: [] };
  return { thread: message.slice(0, space), formerly: [JSON.parse(message.slice(space + 1)) as HookedThread] };
}
