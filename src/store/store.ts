/** Rises when stored data changes shape. A store refuses data of a newer format. */
export const FORMAT_VERSION = 3;

/** How long a store remembers a commit's id, and so how long the commit is safe to resend. */
export const COMMIT_ID_MS = 120_000;

/** A commit has landed or failed this long after it was sent. Until then, an index may be ahead of the record. */
export const COMMIT_MS = 15_000;

export type LogName = "user" | "debug";

/** Documents by name; `null` removes one. */
export type Documents = ReadonlyMap<string, string | null>;

export interface Stored {
  /** 0 for a thread that does not exist. */
  revision: number;
  record: string | null;
  /** 0 when nobody holds the lease. */
  leaseUntil: number;
  /** The store's clock, which is the only one that leases and due times go by. */
  now: number;
}

/** The name of a set of hints, ordered by when they are due, such as "runs" or "chores". */
export type DueIndex = string;

export interface Hint {
  index: DueIndex;
  name: string;
}

export interface Listing {
  thread: string;
  at: number;
}

export interface Commit {
  /** Random. A commit whose id was already applied succeeds again and changes nothing. */
  id: string;
  /** The revision that the record was read at. */
  revision: number;
  /** The record that the commit was based on. The revision alone is not enough, as a failover can lose a commit and reuse its number. */
  previous?: string | null;
  /** The number of the lease's last append. If a failover has lost that append, the commit is refused. */
  appended?: number | undefined;
  record: string;
  /** Events hold no line break. */
  events: readonly string[];
  documents: Documents;
  /** A new lease replaces the old one. With `ifExpired`, a lease that is still live makes the commit a conflict. */
  lease?: { token: string; ms: number; ifExpired: boolean } | "drop";
  clearNotes?: boolean;
  /** First removes all that the thread holds; what this commit writes then expires after so many milliseconds. */
  eraseFor?: number;
  /** Written with the commit or before it, so they may outlive a conflict. A hint keeps the earlier of two times. */
  hints: readonly (Hint & { at: number })[];
  /** Lists the thread in a directory. Like a hint, it may outlive a conflict. A thread keeps the later of two times. */
  listed?: { directory: string; at: number };
  /** The commit stops something, so a full store accepts it. A full store also accepts a commit that erases. */
  evenIfFull?: boolean;
}

export interface Append {
  lease: string;
  /** Counts from 1 under each lease. */
  number: number;
  events: readonly string[];
  debug: readonly string[];
  notes: readonly string[];
  documents: Documents;
  /** Its run is stopping, so a full store takes it too. */
  evenIfFull?: boolean;
}

/** Names one append of a run. */
export type AppendName = Pick<Append, "lease" | "number">;

export type CommitOutcome = Position | "repeated" | "conflict" | "refused";

/** Where the user log ended after a write. */
export interface Position {
  seq: number;
  at: number;
}

export interface Entry extends Position {
  event: string;
}

export interface Page {
  entries: Entry[];
  /** The last `seq` of the log, 0 if it never had an event. */
  head: number;
}

/** Events that one write added. `previousAt` is the time of the event before them, 0 if there is none. */
export interface Batch {
  entries: Entry[];
  previousAt: number;
}

export interface Retention {
  events: number;
  ms: number;
}

/**
 * A page ends with the entry that takes it past this many bytes. The first entry is not counted, as it is usually the
 * one at the reader's cursor.
 */
export const PAGE_BYTES = 256 * 1024;

/**
 * Threads as opaque strings. Each write to one thread is atomic and safe to resend.
 * Any method rejects with `StoreUnavailable` when the outcome is unknown.
 */
export interface Store {
  read(thread: string): Promise<Stored>;
  /** Resolves once the commit is on disk, or with Redis once a replica has it, if one is connected and answers in time. */
  commit(thread: string, commit: Commit): Promise<CommitOutcome>;
  /** Refused without the lease, or when a number is left out. It does not change the revision. */
  append(thread: string, append: Append): Promise<Position | "repeated" | "refused">;
  renew(thread: string, lease: string, ms: number): Promise<boolean>;
  /**
   * Waits until all that was written to the thread so far, appends included, would outlive a power cut, a failover, or the
   * loss of a Redis that has a Postgres beside it. Callers share their waits. It resolves with false if the store has
   * meanwhile lost the append that is named, or its lease.
   */
  makeDurable(thread: string, appended?: AppendName): Promise<boolean>;

  /** Entries from `seq` on, or from the oldest that is left. */
  range(thread: string, log: LogName, seq: number, limit: number): Promise<Page>;
  /** Resolves once it listens. Batches may be lost or repeated; `onGap` tells when a loss is likely. */
  watch(thread: string, log: LogName, listener: (batch: Batch) => void): Promise<() => void>;
  onGap(listener: () => void): void;

  getView(thread: string): Promise<string | null>;
  /** Never lowers the view's `seq`. Trims both logs, but keeps the view's own event and all after it. */
  putView(thread: string, seq: number, view: string, retention: Retention): Promise<void>;

  documents(thread: string, names: readonly string[]): Promise<(string | null)[]>;
  documentNames(thread: string, prefix: string): Promise<string[]>;
  notes(thread: string): Promise<string[]>;

  /** The names of the hints that have been due longest. They come due again after `holdMs`. */
  takeDue(index: DueIndex, limit: number, holdMs: number): Promise<string[]>;
  /** How many hints are due, or with `all` how many the index has. */
  countDue(index: DueIndex, all?: boolean): Promise<number>;
  moveHint(hint: Hint, at: number): Promise<void>;
  dropHint(hint: Hint): Promise<void>;

  /** Like a commit's `listed`. Resolves with how many threads the directory then has. */
  enlist(directory: string, thread: string, at: number): Promise<number>;
  /** Latest first, ties by descending thread id. */
  listings(directory: string, after: Listing | undefined, limit: number): Promise<Listing[]>;
  /** Removes the thread unless it was listed at `before` or later. */
  unlist(directory: string, thread: string, before: number): Promise<void>;
  /** The name of every directory that lists a thread, some at a time. A name may come twice. */
  directories(): AsyncIterable<string[]>;

  /** Tells every pod, this one included. A signal may be lost. */
  signal(message: string): Promise<void>;
  onSignal(listener: (message: string) => void): void;
  /** Tells only the pods that listen to the topic. Like a batch, an announcement may be lost. */
  announce(topic: string, message: string): Promise<void>;
  /** Resolves, once it listens, with the function that stops. */
  listen(topic: string, listener: (message: string) => void): Promise<() => void>;

  /** Whether it refuses writes for want of room. */
  isFull(): Promise<boolean>;
  ping(): Promise<void>;
  /** Called once if a pod of a later release has raised the store's format. Every method rejects from then on. */
  onSuperseded(listener: (reason: Error) => void): void;
  close(): Promise<void>;
}

/** The store cannot be reached or has no room. Its message is safe for clients; its cause may not be. */
export class StoreUnavailable extends Error {
  override readonly name = "StoreUnavailable";
}

/** The error for a store whose format this release cannot read, or nothing if it can. */
export function newerFormat(found: number | string, where: string): Error | undefined {
  if (Number(found) <= FORMAT_VERSION) return undefined;
  return new Error(`${where} holds format ${found}, and this Threadwire reads up to ${FORMAT_VERSION}. Upgrade it.`);
}

export function refuseNewerFormat(found: number | string, where: string): void {
  const error = newerFormat(found, where);
  if (error) throw error;
}

/** A clause that says why a pod does not raise the store's format, and what to do. */
export function olderPodsRun(format: number | string): string {
  return `pods of an earlier release are running on it, and this one would raise its format from ${format} to ${FORMAT_VERSION}; stop all of them first, and then start the new ones`;
}

/** Consecutive entries from `seq` on, all of one write. */
export function entriesFrom(seq: number, at: number, events: readonly string[]): Entry[] {
  return events.map((event, index) => ({ seq: seq + index, at, event }));
}
