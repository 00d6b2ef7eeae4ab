import { chmodSync, existsSync, mkdirSync, realpathSync, statSync, writeFileSync } from "node:fs";
import { open, type FileHandle } from "node:fs/promises";
import { dirname } from "node:path";
import { pathToFileURL } from "node:url";
import type Libsql from "libsql";
import { Reserve } from "./reserve.ts";
import { Rounds } from "../rounds.ts";
import { FORMAT_VERSION, refuseNewerFormat, StoreUnavailable } from "../store.ts";

type Value = string | number | null;

/** Emptying the write-ahead log waits for the disk, so it is done once for all deletions within this time. */
const SCRUB_MS = 1000;

/** With less than this free inside a file that cannot grow, the store counts as full. */
const ROOM_BYTES = 2 ** 20;
const MOST_PAGES = 2 ** 30 - 1;

const SCHEMA = `
  CREATE TABLE IF NOT EXISTS threads (
    id TEXT PRIMARY KEY, revision INTEGER NOT NULL, record TEXT NOT NULL, expires INTEGER,
    lease TEXT, lease_until INTEGER NOT NULL DEFAULT 0, view_seq INTEGER NOT NULL DEFAULT 0);
  CREATE INDEX IF NOT EXISTS threads_expiry ON threads (expires) WHERE expires IS NOT NULL;
  CREATE TABLE IF NOT EXISTS views (thread TEXT PRIMARY KEY, view TEXT NOT NULL);
  DROP TABLE IF EXISTS appends;
  CREATE TABLE IF NOT EXISTS events (
    thread TEXT, log TEXT, seq INTEGER, at INTEGER NOT NULL, event TEXT NOT NULL,
    PRIMARY KEY (thread, log, seq)) WITHOUT ROWID;
  CREATE TABLE IF NOT EXISTS tail (id INTEGER PRIMARY KEY, entries TEXT NOT NULL);
  CREATE TABLE IF NOT EXISTS documents (thread TEXT, name TEXT, body TEXT NOT NULL, PRIMARY KEY (thread, name));
  CREATE TABLE IF NOT EXISTS notes (id INTEGER PRIMARY KEY, thread TEXT NOT NULL, note TEXT NOT NULL);
  CREATE INDEX IF NOT EXISTS notes_thread ON notes (thread);
  CREATE TABLE IF NOT EXISTS commits (id TEXT PRIMARY KEY, at INTEGER NOT NULL) WITHOUT ROWID;
  CREATE INDEX IF NOT EXISTS commits_age ON commits (at);
  CREATE TABLE IF NOT EXISTS hints (kind TEXT, name TEXT, at INTEGER NOT NULL, PRIMARY KEY (kind, name)) WITHOUT ROWID;
  CREATE INDEX IF NOT EXISTS hints_due ON hints (kind, at);
  CREATE TABLE IF NOT EXISTS listings (
    directory TEXT, thread TEXT, at INTEGER NOT NULL, PRIMARY KEY (directory, thread)) WITHOUT ROWID;
  CREATE INDEX IF NOT EXISTS listings_order ON listings (directory, at, thread);
  CREATE TABLE IF NOT EXISTS memory (
    id INTEGER PRIMARY KEY, namespace TEXT NOT NULL, key TEXT NOT NULL, created INTEGER NOT NULL,
    updated_at INTEGER NOT NULL, ttl_ms INTEGER, expires_at INTEGER, value TEXT NOT NULL, vectors TEXT NOT NULL,
    UNIQUE (namespace, key));
  CREATE INDEX IF NOT EXISTS memory_order ON memory (namespace, created, key);
  CREATE INDEX IF NOT EXISTS memory_expiry ON memory (expires_at) WHERE expires_at IS NOT NULL;
  PRAGMA user_version = ${FORMAT_VERSION};`;

interface PendingWrite {
  work(): () => void;
  reject(error: unknown): void;
  evenIfFull: boolean;
}

/** One SQLite file, held by one process. This is the only module that knows the driver. */
export class Database {
  beforeCommit = () => {};
  afterRollback = () => {};
  readonly #db: Libsql.Database;
  readonly #readOnly: boolean;
  readonly #statements = new Map<string, Libsql.Statement>();
  #writes: PendingWrite[] = [];
  #undo: (() => void)[] = [];
  #scrubbing: NodeJS.Timeout | undefined;
  #reserve: Reserve | undefined;
  /** The write-ahead log, which stays one file for as long as the database is open. */
  #log: FileHandle | undefined;
  readonly #syncs = new Rounds<void>();
  #open = true;

  static async open(file: string, { readOnly = false } = {}): Promise<Database> {
    const { default: Driver } = await import("libsql");
    let database: Database | undefined;
    try {
      if (readOnly && !existsSync(file)) throw new Error("there is no such file.");
      const writable = !readOnly && file !== ":memory:";
      if (writable) makePrivate(file);
      database = new Database(new Driver(readOnly ? `${pathToFileURL(file).href}?mode=ro` : file), readOnly);
      if (readOnly) database.#prepareToRead();
      else database.#prepareFile();
      if (!writable) return database;
      // SQLite follows a symbolic link, and keeps its log beside the file itself.
      database.#log = await open(`${realpathSync(file)}-wal`, "r+");
      database.#reserve = new Reserve(file);
      return database;
    } catch (error) {
      if (database) database.#db.close();
      throw new Error(`Cannot open the data file ${file}: ${explain(error as Error)}`, { cause: error });
    }
  }

  private constructor(db: Libsql.Database, readOnly: boolean) {
    this.#db = db;
    this.#readOnly = readOnly;
  }

  #prepareToRead(): void {
    const [format] = this.row<[number]>("PRAGMA user_version")!;
    if (format === 0) throw new Error("it is not Threadwire's.");
    refuseNewerFormat(format, "It");
    // A file of format 1 lacks these, so empty tables outside the file stand in.
    for (const table of ["memory (id, namespace, key, created, value, vectors)", "tail (id, entries)"])
      if (!this.row("SELECT 1 FROM sqlite_master WHERE name = ?", table.split(" ")[0]!))
        this.#db.exec(`CREATE TEMP TABLE ${table}`);
  }

  #prepareFile(): void {
    // SQLite would sync on the event loop, and for tokens too. So it syncs only around checkpoints, and `sync` does the rest.
    this.#db.exec(`PRAGMA journal_mode = WAL; PRAGMA synchronous = NORMAL; PRAGMA secure_delete = ON;
      SELECT count(*) FROM sqlite_master; PRAGMA locking_mode = EXCLUSIVE;`);
    refuseNewerFormat(this.row<[number]>("PRAGMA user_version")![0], "It");
    this.#db.exec(SCHEMA);
  }

  rows<Row extends Value[]>(sql: string, ...values: Value[]): Row[] {
    return this.#statement(sql, true).all(values) as Row[];
  }

  row<Row extends Value[]>(sql: string, ...values: Value[]): Row | undefined {
    return this.#statement(sql, true).get(values) as Row | undefined;
  }

  /** Returns how many rows changed. */
  run(sql: string, ...values: Value[]): number {
    return this.#statement(sql, false).run(values).changes;
  }

  #statement(sql: string, reads: boolean): Libsql.Statement {
    if (!this.#open) throw new StoreUnavailable("The store is closed.");
    let statement = this.#statements.get(sql);
    if (!statement) {
      statement = this.#db.prepare(sql);
      this.#statements.set(sql, reads ? statement.raw() : statement);
    }
    return statement;
  }

  get full(): boolean {
    if (this.#reserve?.hold() ?? true) return false;
    return (
      this.row<[number]>("SELECT freelist_count * page_size FROM pragma_freelist_count, pragma_page_size")![0] <
      ROOM_BYTES
    );
  }

  /** Runs `work` in the transaction that all writes of this turn of the event loop share. On a full disk it runs again, alone. */
  write<Result>(work: () => Result, evenIfFull = false): Promise<Result> {
    return new Promise((resolve, reject) => {
      if (this.#writes.length === 0) setImmediate(() => this.#flush());
      this.#writes.push({
        work() {
          const result = work();
          return () => resolve(result);
        },
        reject,
        evenIfFull,
      });
    });
  }

  /** Resolves once every write that has resolved is on the disk. Callers share a sync, which runs off the event loop. */
  async sync(): Promise<void> {
    // Closing the file moves the log into it, and syncs it.
    await this.#syncs.join("", async () => this.#log?.datasync()).catch((cause) => Promise.reject(unwritable(cause)));
  }

  /** Takes back what a write has changed in memory, should its transaction fail. */
  onRollback(undo: () => void): void {
    this.#undo.push(undo);
  }

  #flush(): void {
    const writes = this.#writes;
    this.#writes = [];
    if (writes.length === 0) return;
    if (!this.#open || (this.#reserve?.hold() ?? true)) {
      const cause = this.#transact(writes);
      if (!cause) return;
      if (!this.#reserve || !isOutOfRoom(cause)) return writes.forEach((write) => write.reject(unwritable(cause)));
      this.#reserve.release();
      this.#emptyLog();
    }
    for (const write of writes) this.#writeWhileFull(write);
  }

  /** The reserve is for stopping and deleting. Any other write must fit in the pages that deletions have freed. */
  #writeWhileFull(write: PendingWrite): void {
    const within = (setting: string, usual: string) => {
      this.#db.exec(`PRAGMA ${setting}`);
      const cause = this.#transact([write]);
      this.#db.exec(`PRAGMA ${usual}`);
      this.#emptyLog();
      return cause;
    };
    // SQLite takes a limit below the file's size to mean that size.
    let cause = within(`max_page_count = ${write.evenIfFull ? MOST_PAGES : 1}`, `max_page_count = ${MOST_PAGES}`);
    // Blanking a thread's pages takes as much room in the write-ahead log as the thread has.
    if (write.evenIfFull && isOutOfRoom(cause)) cause = within("secure_delete = FAST", "secure_delete = ON");
    if (cause) write.reject(unwritable(cause));
  }

  /** Acknowledges the writes, or returns why none of them was stored. */
  #transact(writes: PendingWrite[]): unknown {
    try {
      this.run("BEGIN IMMEDIATE");
      const acknowledgements = writes.map((write) => write.work());
      this.beforeCommit();
      this.run("COMMIT");
      for (const acknowledge of acknowledgements) acknowledge();
      return undefined;
    } catch (cause) {
      if (this.#open && this.#db.inTransaction) this.run("ROLLBACK");
      for (const undo of this.#undo.reverse()) undo();
      if (this.#open) this.afterRollback();
      return cause;
    } finally {
      this.#undo = [];
    }
  }

  /** `secure_delete` blanks the file's pages, but their old versions stay in the write-ahead log until it is emptied. */
  scrubSoon(): void {
    this.#scrubbing ??= setTimeout(() => {
      this.#scrubbing = undefined;
      if (!this.#emptyLog()) this.scrubSoon();
    }, SCRUB_MS);
  }

  #emptyLog(): boolean {
    try {
      this.#db.exec("PRAGMA wal_checkpoint(TRUNCATE)");
      return true;
    } catch {
      // The disk is full or failing, which every write reports.
      return false;
    }
  }

  async close(): Promise<void> {
    if (!this.#open) return;
    this.#flush();
    clearTimeout(this.#scrubbing);
    this.#open = false;
    this.#reserve?.release();
    const log = this.#log;
    this.#log = undefined;
    // The driver keeps the file until its statements are collected, so give up the lock by hand.
    if (!this.#readOnly)
      this.#db.exec("PRAGMA journal_mode = DELETE; PRAGMA locking_mode = NORMAL; SELECT count(*) FROM sqlite_master;");
    this.#db.close();
    await log?.close();
  }
}

/** Threads are private, so no other user of the machine may read the file. SQLite gives a new log the file's mode. */
function makePrivate(file: string): void {
  mkdirSync(dirname(file), { recursive: true, mode: 0o700 });
  if (!existsSync(file)) return writeFileSync(file, "", { flag: "a", mode: 0o600 });
  for (const path of [file, `${file}-wal`]) {
    const found = statSync(path, { throwIfNoEntry: false });
    // Access for the group alone is somebody's choice, as for a backup. Another user's file is not ours to change.
    if (found?.isFile() && found.mode & 0o007 && found.uid === process.getuid?.()) chmodSync(path, 0o600);
  }
}

function isOutOfRoom(error: unknown): boolean {
  return /^SQLITE_(FULL|IOERR)/.test((error as NodeJS.ErrnoException | undefined)?.code ?? "");
}

function unwritable(cause: unknown): StoreUnavailable {
  const full = (cause as NodeJS.ErrnoException).code === "SQLITE_FULL";
  const message = full ? "The disk is full. Deleting threads makes room." : "The data file cannot be written.";
  return new StoreUnavailable(message, { cause });
}

function explain({ message }: Error): string {
  if (message.includes("locked"))
    return "another process is using it. Stop that one first; pods that share threads need Redis or Postgres.";
  return /Unable to open|^EACCES/.test(message) ? "it is a folder, or this user may not write there." : message;
}
