import type { Fields } from "../../protocol/view.ts";
import type { Store } from "../../store/store.ts";
import type { Principal } from "../access/access.ts";
import { isPrivate, shownInput } from "../access/shown-input.ts";
import { pagesOf, scheduledDirectory } from "../state/directories.ts";
import type { Draft, Threads } from "../state/draft.ts";
import type { Scheduled } from "../state/record.ts";
import { isoOf, requestOf } from "./entries.ts";

/** All that its creator may know of a schedule. */
export interface ScheduleDetails {
  schedule_id: string;
  /** For a schedule with `new_thread`, this is the hidden thread that holds it. */
  thread_id: string;
  graph: string;
  by: string;
  input: Fields;
  new_thread?: { keep: boolean } | undefined;
  cron?: string | undefined;
  timezone?: string | undefined;
  until?: string | undefined;
  /** It is undefined while the schedule is not enabled. */
  next_at: string | undefined;
  enabled: boolean;
  created_at: string;
  updated_at: string;
  metadata: Fields;
  assistant_id?: string | undefined;
  payload?: unknown;
}

/** A principal's schedules in all threads, oldest first. `charge` is told how many bytes were read for them. */
export async function schedulesOf(
  { store, threads }: { store: Store; threads: Threads },
  { id: principal, authored }: Principal,
  charge: (bytes: number) => void,
): Promise<ScheduleDetails[]> {
  const found: ScheduleDetails[] = [];
  for await (const page of pagesOf(store, scheduledDirectory(principal))) {
    for (const draft of await Promise.all(page.map(({ thread }) => threads.read(thread)))) {
      found.push(...(await schedulesIn(draft, ({ by }) => by === principal, authored)));
      charge(draft.readBytes);
    }
  }
  return found.sort((a, b) => a.created_at.localeCompare(b.created_at) || a.schedule_id.localeCompare(b.schedule_id));
}

/** `authored` says that the reader is the author's own code, which may see all that such code has scheduled. */
export async function schedulesIn(
  draft: Draft,
  wanted: (each: Scheduled) => boolean,
  authored = false,
): Promise<ScheduleDetails[]> {
  const found: ScheduleDetails[] = [];
  for (const scheduled of draft.live?.schedules?.filter(wanted) ?? []) {
    const { id, by, at, repeat, createdAt, updatedAt } = scheduled;
    const request = await requestOf(draft, scheduled);
    // It may have fired or been removed since the record was read.
    if (!request?.schedule) continue;
    const { new_thread, metadata = {}, payload } = request.schedule;
    found.push({
      schedule_id: id,
      thread_id: draft.thread,
      graph: draft.record.graph,
      by,
      input: authored ? request.input : shownInput(draft, request),
      new_thread: new_thread && { keep: new_thread.keep },
      cron: repeat?.cron,
      timezone: repeat?.timezone,
      until: isoOf(repeat?.until),
      next_at: isoOf(at),
      enabled: at !== undefined,
      created_at: isoOf(createdAt)!,
      updated_at: isoOf(updatedAt)!,
      metadata,
      assistant_id: request.assistantId,
      payload: authored || !isPrivate(draft, request) ? payload : undefined,
    });
  }
  return found;
}
