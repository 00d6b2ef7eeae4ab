import type { ThreadRecord } from "./record.ts";

// A directory is an index in the store that lists threads in the order of a number, which is usually a time. It only
// says where to look, so whoever reads one checks each thread against its record.

/** What a thread costs beside its documents: its keys, its record and its view. */
export const EMPTY_THREAD_BYTES = 4096;

export interface Entry {
  directory: string;
  at: number;
}

/** A principal's own threads, by their last activity. */
export function directoryOf({ owner, archived }: Pick<ThreadRecord, "owner" | "archived">): string {
  return `${archived ? "archived" : "open"}:${owner}`;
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
