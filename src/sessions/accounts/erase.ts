import { cancelQueued, stopActive } from "../commands/queue.ts";
import { remove } from "../commands/thread.ts";
import { removeSchedule } from "../schedules/entries.ts";
import { busyDirectory, directoryOf, pagesOf, scheduledDirectory, sizesDirectory } from "../state/directories.ts";
import type { Draft } from "../state/draft.ts";
import { documentNames, liveRecord, type RunRequest } from "../state/record.ts";
import { documentsOf, threadsOf, type Holdings } from "./threads.ts";

/** How many threads and schedules an erasure has removed. */
export interface Erased {
  threads: number;
  schedules: number;
}

/** Deletes a principal's threads and usage, and withdraws it from other people's threads. It is safe to run again. */
export async function eraseUser({ store, threads, ledger }: Holdings, principal: string): Promise<Erased> {
  const erased = { threads: 0, schedules: 0 };
  for await (const page of threadsOf(store, principal)) {
    const parts = await Promise.all(
      page.map((thread) => threads.change(thread, (draft) => eraseFrom(draft, principal))),
    );
    for (const part of parts) {
      erased.threads += part.threads;
      erased.schedules += part.schedules;
    }
  }
  await ledger.erase(principal);

  // A directory's name holds the principal's, and lasts for as long as it lists anything, even a thread that is gone.
  const own = [false, true].map((archived) => directoryOf({ owner: principal, archived }));
  for (const directory of [...own, sizesDirectory(principal), busyDirectory(principal), scheduledDirectory(principal)])
    for await (const page of pagesOf(store, directory))
      for (const { thread, at } of page)
        if (liveRecord((await store.read(thread)).record)?.owner !== principal)
          await store.unlist(directory, thread, at + 1);
  return erased;
}

async function eraseFrom(draft: Draft, principal: string): Promise<Erased> {
  if (!draft.live) return { threads: 0, schedules: 0 };
  const { owner, hidden, schedules: all = [] } = draft.live;
  const schedules = all.filter(({ by }) => by === principal);
  if (owner !== principal) {
    await withdraw(draft, principal);
    for (const scheduled of schedules) removeSchedule(draft, scheduled, "unscheduled");
    return { threads: 0, schedules: schedules.length };
  }
  // A webhook's body names the principal, and holds the thread's metadata.
  draft.webhookCalls = [];
  remove(draft);
  return { threads: hidden ? 0 : 1, schedules: schedules.length };
}

/**
 * What the principal said in somebody else's thread is part of that person's conversation, and stays. Whatever would
 * still run as the principal ends, and the thread forgets all that it stored about them beside their id.
 */
async function withdraw(draft: Draft, principal: string): Promise<void> {
  const { record } = draft;
  for await (const [name, request] of documentsOf<RunRequest>(draft, documentNames.request(""))) {
    if (request.user?.identity !== principal) continue;
    const queued = record.queue.find(({ id }) => documentNames.request(id) === name);
    if (record.active && documentNames.request(record.active.id) === name) stopActive(draft, "stop");
    // The permissions stay, as they bound what a regenerate of this input may do.
    const bare = { input: request.input, user: { identity: principal, permissions: request.user.permissions } };
    if (queued) cancelQueued(draft, queued, "dequeued");
    else if (await draft.read(name))
      draft.write(name, {
        ...bare,
        authored: request.authored,
        borrowed: request.borrowed,
        setsState: request.setsState,
      });
  }
  draft.write(documentNames.remembered(principal), null);
}
