import type { Commit, Documents, Entry, LogName, Position } from "./store.ts";

/** All that a store holds of one thread, but for its lease, which means nothing anywhere else. */
export interface WholeThread {
  revision: number;
  record: string;
  /** When a deleted thread's tombstone goes. */
  expiresAt: number | null;
  /** A log that ever had an event still has its last one. */
  logs: Record<LogName, Entry[]>;
  view: { seq: number; text: string } | null;
  documents: Documents;
  notes: string[];
}

/** A thread's entries in the due indexes and the directories. */
export interface Indexes {
  hints: Commit["hints"];
  listings: { directory: string; at: number }[];
}

/** A thread's revision, and the end of its user log. */
export interface LastWrite extends Position {
  revision: number;
}

/** Reads and writes threads in one piece, each atomically. */
export interface WholeThreads {
  /** Every thread's id, some at a time. An id may come twice, or be of a thread that has gone. */
  ids(): AsyncIterable<string[]>;
  /** A cheap way to tell which of two stores has the later version of a thread. */
  lastWrite(thread: string): Promise<LastWrite | undefined>;
  read(thread: string): Promise<WholeThread | undefined>;
  /** Replaces whatever the store has under that id. */
  write(thread: string, whole: WholeThread, indexes: Indexes): Promise<void>;
}

/** What a thread's record implies. A store cannot read a record, so whoever moves threads between stores is told. */
export interface Implied extends Indexes {
  /** To be written with any copy of the thread. */
  documents: Documents;
  /** Nothing will happen to it until a client sends a command or one of its chores comes due. */
  atRest: boolean;
  /** The directory in which it was counted while it was busy, if it no longer is. */
  counted: Indexes["listings"];
}

export interface Interpreter {
  implied(thread: string, stored: { revision: number; record: string }): Implied;
  isDeleted(record: string): boolean;
  /** How the names of those documents begin that may be removed, but never get another body. */
  unchanging: readonly string[];
  /**
   * What a directory is for. One that counts "busy" threads needs no lasting copy, and one that adds up their "sizes"
   * may go without that copy for a while.
   */
  purposeOf(directory: string): "list" | "busy" | "sizes";
}

/** Describes a thread's copy in Postgres. Redis uses it to tell whether its own version continues the copy, and what is new. */
export interface CopyMark {
  /** The id of the last commit in it. */
  commit: string;
  revision: number;
  /** How often it was written. The next copy lands only if this is unchanged. */
  copies: number;
  /** It did not come from a working set, but from `threadwire copy` or from pods with Postgres alone. */
  foreign: boolean;
  deleted: boolean;
  heads: Record<LogName, { seq: number; at: number }>;
  viewSeq: number;
  /** How many notes it has. Between two commits, notes are only added. */
  notes: number;
}

/** A whole thread, or with `oldest` only what it has gained since a mark: then `view` is null unless it is new. */
export interface Changes extends WholeThread {
  commit: string;
  /** The first `seq` that each log still has. */
  oldest?: Record<LogName, number>;
  /** Since the mark there has been no commit and no new view. Then `notes` has only those that follow the mark's. */
  onlyAppended?: true | undefined;
  /** Documents that belong to it but did not fit in `PIECE_BYTES`, with their sizes. They are read in pieces. */
  deferred: (readonly [name: string, bytes: number])[];
}

/** About how much of a thread's documents passes between Redis and Postgres in one call. */
export const PIECE_BYTES = 1024 * 1024;

/** Reads deferred documents. It resolves with nothing if one has gone, as the thread has then moved on. */
export type ReadPiece = (names: string[]) => Promise<Map<string, string> | undefined>;

export function* piecesOf(deferred: Changes["deferred"]): Generator<string[]> {
  let [names, room]: [string[], number] = [[], PIECE_BYTES];
  for (const [name, bytes] of deferred) {
    names.push(name);
    if ((room -= bytes) > 0) continue;
    yield names;
    [names, room] = [[], PIECE_BYTES];
  }
  if (names.length > 0) yield names;
}

export const LOG_NAMES: readonly LogName[] = ["user", "debug"];

export function withDocuments<Thread extends WholeThread>(thread: Thread, { documents }: Implied): Thread {
  return { ...thread, documents: new Map([...thread.documents, ...documents]) };
}
