import type { Fields } from "../../protocol/view.ts";
import type { Listing, Store } from "../../store/store.ts";
import { digest } from "../digest.ts";
import type { ThreadRecord } from "./record.ts";

// A directory is an index in the store that lists threads in the order of a number, which is usually a time. It only
// says where to look, so whoever reads one checks each thread against its record.

/** What a thread costs beside its documents: its keys, its record and its view. */
export const EMPTY_THREAD_BYTES = 4096;
const PAGE_THREADS = 32;

/** A principal's own threads, by their last activity. */
export function directoryOf({ owner, archived }: Pick<ThreadRecord, "owner" | "archived">): string {
  return `${archived ? "archived" : "open"}:${owner}`;
}

/** A group's threads, by their last activity. */
export function groupDirectory(key: string, archived: boolean): string {
  return `${archived ? "group-archived" : "group"}:${key}`;
}

/** Names the group of the threads that have this value in this field. Only a text, a number or a boolean makes one. */
export function groupKey(field: string, value: unknown): string | undefined {
  return ["string", "number", "boolean"].includes(typeof value) ? digest([field, value]) : undefined;
}

export function groupsOf(metadata: Fields, listBy: readonly string[]): string[] | undefined {
  const keys = listBy.flatMap((field) => groupKey(field, metadata[field]) ?? []);
  return keys.length > 0 ? keys.sort() : undefined;
}

/** The directories behind the lists that show the thread, its owner's first. */
export function listDirectoriesOf(record: ThreadRecord): string[] {
  if (record.hidden) return [];
  return [directoryOf(record), ...(record.groups ?? []).map((key) => groupDirectory(key, record.archived))];
}

/** Other people's threads in which a principal has written. */
export function writtenDirectory(principal: string): string {
  return `wrote:${principal}`;
}

/** The threads in which a principal has a schedule. */
export function scheduledDirectory(principal: string): string {
  return `scheduled:${principal}`;
}

/** The directories through which the thread is found for a principal. Their order means nothing. */
export function principalDirectoriesOf({ writers = [], schedules = [] }: ThreadRecord): string[] {
  return [...writers.map(writtenDirectory), ...new Set(schedules.map(({ by }) => scheduledDirectory(by)))];
}

/** The threads that count against a principal's `active_runs`. */
export function busyDirectory(principal: string): string {
  return `busy:${principal}`;
}

/** A principal's own threads, by their size. */
export function sizesDirectory(owner: string): string {
  return `stored:${owner}`;
}

/** What the thread counts as in its owner's `stored_bytes`. */
export function storedBytesOf({ bytes = 0, loggedBytes = 0 }: ThreadRecord): number {
  return EMPTY_THREAD_BYTES + bytes + loggedBytes;
}

/** All of a directory, or what was listed before a time, a page at a time and latest first. */
export async function* pagesOf(store: Store, directory: string, before?: number): AsyncGenerator<Listing[]> {
  let after = before === undefined ? undefined : { at: before, thread: "" };
  do {
    const page = await store.listings(directory, after, PAGE_THREADS);
    yield page;
    after = page[PAGE_THREADS - 1];
  } while (after);
}
