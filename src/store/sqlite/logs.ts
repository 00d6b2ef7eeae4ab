import type { Database } from "./database.ts";
import { entriesFrom, PAGE_BYTES } from "../store.ts";
import type { Batch, Entry, LogName, Page, Position, Retention } from "../store.ts";

/** How long an event stays in the tail. */
const TAIL_MS = 1000;
/** Longer events would gain nothing from sharing a page. */
const TAIL_CHARS = 1000;

/** The newest events of one log, which only the tail has. */
interface Recent {
  thread: string;
  log: LogName;
  entries: Entry[];
  /** The first row of the tail that has any of them, and when that was written. */
  row: number;
  since: number;
}

type TailEntry = [thread: string, log: LogName, seq: number, at: number, event: string];

/**
 * The logs of all threads. Each log has pages of its own in `events`, so writing there would cost a page for each token.
 * Tokens go first to the table `tail`, as one row for each transaction, and move to `events` a second's worth at a time.
 * Until then they are read from memory.
 */
export class SqliteLogs {
  readonly #db: Database;
  #loaded: Map<string, Recent> | undefined;
  /** The tail has no rows outside these. */
  #firstRow = 0;
  #nextRow = 1;
  #unwritten: TailEntry[] = [];

  constructor(db: Database) {
    this.#db = db;
    this.#loaded = this.#load();
    db.beforeCommit = () => this.#writeTail();
    // The disk that has just failed a write may fail a read too, so the tail is read again only when it is needed.
    db.afterRollback = () => {
      this.#loaded = undefined;
      this.#unwritten = [];
      this.#firstRow = 0;
    };
  }

  /** The log that has waited longest comes first. */
  get #recent(): Map<string, Recent> {
    return (this.#loaded ??= this.#load());
  }

  head(thread: string, log: LogName): Position {
    const { seq, at } = this.#recent.get(`${log} ${thread}`)?.entries.at(-1) ?? this.#movedHead(thread, log);
    return { seq, at };
  }

  /** With `streaming`, more events are likely to follow soon. */
  add(thread: string, log: LogName, events: readonly string[], after: Position, streaming: boolean): Batch {
    const now = Date.now();
    const entries = entriesFrom(after.seq + 1, Math.max(now, after.at), events);
    if (streaming && events.every(({ length }) => length <= TAIL_CHARS)) {
      for (const entry of entries) {
        this.#unwritten.push([thread, log, entry.seq, entry.at, entry.event]);
        remember(this.#recent, thread, log, entry, this.#nextRow, now);
      }
    } else {
      this.#move(`${log} ${thread}`);
      this.insert(thread, log, entries);
    }
    return { entries, previousAt: after.at };
  }

  insert(thread: string, log: LogName, entries: Entry[]): void {
    for (const { seq, at, event } of entries)
      this.#db.run("INSERT INTO events VALUES (?, ?, ?, ?, ?)", thread, log, seq, at, event);
  }

  range(thread: string, log: LogName, from: number, limit: number): Page {
    const moved = this.#db.rows<[number, number, string]>(
      `SELECT seq, at, event FROM events WHERE thread = ?1 AND log = ?2 AND seq >= ?3 AND seq <= (
         SELECT max(seq) FROM (
           SELECT seq, sum(size) OVER (ORDER BY seq) - size - first_value(size) OVER (ORDER BY seq) AS before FROM (
             SELECT seq, octet_length(event) AS size FROM events
             WHERE thread = ?1 AND log = ?2 AND seq >= ?3 ORDER BY seq LIMIT ?4))
         WHERE before <= ?5) ORDER BY seq`,
      thread,
      log,
      from,
      limit,
      PAGE_BYTES,
    );
    const entries = moved.map(([seq, at, event]): Entry => ({ seq, at, event }));
    const recent = this.#recent.get(`${log} ${thread}`);
    if (recent) fillPage(entries, recent.entries, from, limit);
    return { entries, head: this.head(thread, log).seq };
  }

  all(thread: string, log: LogName): Entry[] {
    const sql = "SELECT seq, at, event FROM events WHERE thread = ? AND log = ? ORDER BY seq";
    const moved = this.#db.rows<[number, number, string]>(sql, thread, log);
    const recent = this.#recent.get(`${log} ${thread}`)?.entries ?? [];
    return [...moved.map(([seq, at, event]) => ({ seq, at, event })), ...recent];
  }

  /** Keeps what the retention asks for, the last event, and all from `keep` on. */
  trim(thread: string, log: LogName, { events, ms }: Retention, keep: number): void {
    this.#move(`${log} ${thread}`);
    const head = this.head(thread, log).seq;
    const sql = "SELECT seq FROM events WHERE thread = ? AND log = ? AND seq > ? AND at > ? ORDER BY seq LIMIT 1";
    const [young] = this.#db.row<[number]>(sql, thread, log, head - events, Date.now() - ms) ?? [head];
    this.#db.run("DELETE FROM events WHERE thread = ? AND log = ? AND seq < ?", thread, log, Math.min(young, keep));
  }

  /** The tail's rows hold many threads' events, so all of it must go. */
  erase(thread: string): void {
    for (const key of this.#recent.keys()) this.#move(key);
    this.#unwritten = [];
    this.#db.run("DELETE FROM tail");
    this.#db.run("DELETE FROM events WHERE thread = ?", thread);
  }

  #writeTail(): void {
    // Moving all logs that are due could stall this transaction. Twice as many events as it adds is enough to keep up.
    let budget = 2 * this.#unwritten.length + 1;
    if (this.#unwritten.length > 0)
      this.#db.run("INSERT INTO tail VALUES (?, ?)", this.#nextRow++, JSON.stringify(this.#unwritten.splice(0)));
    const due = Date.now() - TAIL_MS;
    for (const [key, { entries, since }] of this.#recent) {
      if (since > due || budget <= 0) break;
      budget -= entries.length;
      this.#move(key);
    }
    const [oldest] = this.#recent.values();
    const needed = oldest?.row ?? this.#nextRow;
    if (needed > this.#firstRow) this.#db.run("DELETE FROM tail WHERE id < ?", (this.#firstRow = needed));
  }

  #move(key: string): void {
    const recent = this.#recent.get(key);
    if (!recent) return;
    this.#db.run(
      "INSERT INTO events SELECT ?, ?, value ->> 0, value ->> 1, value ->> 2 FROM json_each(?)",
      recent.thread,
      recent.log,
      JSON.stringify(recent.entries.map(({ seq, at, event }) => [seq, at, event])),
    );
    this.#recent.delete(key);
  }

  /** A row stays in the tail until all of its events have moved, so those that `events` has are skipped. */
  #load(): Map<string, Recent> {
    const recent = new Map<string, Recent>();
    const heads = new Map<string, number>();
    for (const [row, text] of this.#db.rows<[number, string]>("SELECT id, entries FROM tail ORDER BY id")) {
      this.#nextRow = Math.max(this.#nextRow, row + 1);
      for (const [thread, log, seq, at, event] of JSON.parse(text) as TailEntry[]) {
        const key = `${log} ${thread}`;
        if (!heads.has(key)) heads.set(key, this.#movedHead(thread, log).seq);
        if (seq > heads.get(key)!) remember(recent, thread, log, { seq, at, event }, row, 0);
      }
    }
    return recent;
  }

  #movedHead(thread: string, log: LogName): Position {
    const sql = "SELECT seq, at FROM events WHERE thread = ? AND log = ? ORDER BY seq DESC LIMIT 1";
    const [seq, at] = this.#db.row<[number, number]>(sql, thread, log) ?? [0, 0];
    return { seq, at };
  }
}

function remember(
  recent: Map<string, Recent>,
  thread: string,
  log: LogName,
  entry: Entry,
  row: number,
  since: number,
): void {
  const key = `${log} ${thread}`;
  const known = recent.get(key);
  if (known) known.entries.push(entry);
  else recent.set(key, { thread, log, entries: [entry], row, since });
}

/** Adds entries from `from` on until the page is full. Its first entry does not count towards `PAGE_BYTES`. */
function fillPage(page: Entry[], more: Entry[], from: number, limit: number): void {
  let bytes = page.slice(1).reduce((sum, { event }) => sum + Buffer.byteLength(event), 0);
  for (const entry of more) {
    if (page.length >= limit || bytes > PAGE_BYTES) return;
    if (entry.seq < from) continue;
    if (page.length > 0) bytes += Buffer.byteLength(entry.event);
    page.push(entry);
  }
}
