import { EventEmitter } from "node:events";
import { Database } from "./database.ts";
import { SqliteLogs } from "./logs.ts";
import { SqliteMemory } from "./memory.ts";
import { SqliteThreads } from "./threads.ts";
import { COMMIT_ID_MS } from "../store.ts";
import type {
  Append,
  AppendName,
  Batch,
  Commit,
  CommitOutcome,
  Documents,
  DueIndex,
  Hint,
  Listing,
  LogName,
} from "../store.ts";
import type { Page, Position, Retention, Store, Stored } from "../store.ts";

/** Batches to publish once their transaction is stored. */
type Unpublished = [channel: string, batch: Batch][];

type Holder = { token: string; number: number };

/** The embedded store, for one process. */
export class SqliteStore implements Store {
  readonly memory: SqliteMemory;
  readonly threads: SqliteThreads;
  readonly #db: Database;
  readonly #logs: SqliteLogs;
  /** Each lease of this process, and its last append. Whoever held a lease in an earlier process appends no more. */
  readonly #leases = new Map<string, Holder>();
  readonly #bus = new EventEmitter().setMaxListeners(0);

  static async open(file: string): Promise<SqliteStore> {
    const db = await Database.open(file);
    // Only one process can hold the file, so whoever held a lease is gone.
    db.run("UPDATE threads SET lease_until = 1 WHERE lease IS NOT NULL");
    db.run("UPDATE hints SET at = min(at, ?) WHERE kind = 'runs'", Date.now());
    return new SqliteStore(db);
  }

  /** Opens a file that exists, for reading only. */
  static async source(file: string): Promise<SqliteStore> {
    return new SqliteStore(await Database.open(file, { readOnly: true }));
  }

  private constructor(db: Database) {
    this.#db = db;
    this.#logs = new SqliteLogs(db);
    this.memory = new SqliteMemory(db);
    this.threads = new SqliteThreads(db, this.#logs, {
      erase: (thread) => this.#erase(thread),
      putDocuments: (thread, documents) => this.#putDocuments(thread, documents),
      index: (thread, { hints, listings }) => {
        this.#index(thread, { hints });
        for (const { directory, at } of listings) this.#list(directory, thread, at);
      },
    });
  }

  async read(thread: string): Promise<Stored> {
    const now = Date.now();
    const [revision, record, leaseUntil] = this.#db.row<[number, string, number]>(
      "SELECT revision, record, lease_until FROM threads WHERE id = ? AND (expires IS NULL OR expires > ?)",
      thread,
      now,
    ) ?? [0, null, 0];
    return { revision, record, leaseUntil, now };
  }

  async commit(thread: string, commit: Commit): Promise<CommitOutcome> {
    const db = this.#db;
    const outcome = await this.#write<CommitOutcome>(
      (unpublished, now) => {
        if (db.row("SELECT 1 FROM commits WHERE id = ?", commit.id)) return "repeated";
        this.#forgetExpired(now);
        const { lease } = commit;
        const [revision, leaseUntil, record] = db.row<[number, number, string]>(
          "SELECT revision, lease_until, record FROM threads WHERE id = ?",
          thread,
        ) ?? [0, 0];
        if (revision !== commit.revision || (commit.previous && commit.previous !== record)) return "conflict";
        if (lease !== "drop" && lease?.ifExpired && leaseUntil > now) return "conflict";
        if ((commit.appended ?? 0) > (this.#leases.get(thread)?.number ?? 0)) return "refused";

        const head = this.#logs.head(thread, "user");
        if (commit.eraseFor !== undefined) {
          this.#erase(thread);
          db.scrubSoon();
        }
        db.run("INSERT INTO commits VALUES (?, ?)", commit.id, now);
        db.run(
          `INSERT INTO threads (id, revision, record, expires) VALUES (?1, ?2, ?3, ?4)
         ON CONFLICT DO UPDATE SET revision = ?2, record = ?3`,
          thread,
          revision + 1,
          commit.record,
          commit.eraseFor === undefined ? null : now + commit.eraseFor,
        );
        if (lease) this.#setLease(thread, lease === "drop" ? undefined : { token: lease.token, until: now + lease.ms });
        if (commit.clearNotes) db.run("DELETE FROM notes WHERE thread = ?", thread);
        this.#putDocuments(thread, commit.documents);
        this.#index(thread, commit);
        return this.#add(thread, "user", commit.events, unpublished, false, head);
      },
      commit.eraseFor !== undefined || commit.evenIfFull === true,
    );
    if (outcome !== "conflict" && outcome !== "refused") await db.sync();
    return outcome;
  }

  append(thread: string, append: Append): Promise<Position | "repeated" | "refused"> {
    const db = this.#db;
    return this.#write((unpublished) => {
      const { lease: token, number } = append;
      const holder = this.#leases.get(thread);
      if (holder?.token !== token || number > holder.number + 1) return "refused";
      if (number <= holder.number) return "repeated";
      this.#hold(thread, { token, number });
      for (const note of append.notes) db.run("INSERT INTO notes (thread, note) VALUES (?, ?)", thread, note);
      this.#putDocuments(thread, append.documents);
      if (append.debug.length > 0) this.#add(thread, "debug", append.debug, unpublished, true);
      return this.#add(thread, "user", append.events, unpublished, true);
    }, append.evenIfFull === true);
  }

  renew(thread: string, lease: string, ms: number): Promise<boolean> {
    const sql = "UPDATE threads SET lease_until = ? WHERE id = ? AND lease = ?";
    return this.#write((_, now) => this.#db.run(sql, now + ms, thread, lease) > 0);
  }

  async makeDurable(thread: string, appended?: AppendName): Promise<boolean> {
    await this.#db.sync();
    return !appended || this.#leases.get(thread)?.token === appended.lease;
  }

  async range(thread: string, log: LogName, seq: number, limit: number): Promise<Page> {
    return this.#logs.range(thread, log, seq, limit);
  }

  async watch(thread: string, log: LogName, listener: (batch: Batch) => void): Promise<() => void> {
    const channel = `${log} ${thread}`;
    this.#bus.on(channel, listener);
    return () => this.#bus.off(channel, listener);
  }

  /** Within one process no batch is lost. */
  onGap(): void {}

  async getView(thread: string): Promise<string | null> {
    return this.#db.row<[string]>("SELECT view FROM views WHERE thread = ?", thread)?.[0] ?? null;
  }

  putView(thread: string, seq: number, view: string, retention: Retention): Promise<void> {
    const db = this.#db;
    return this.#write(() => {
      if (seq > this.#logs.head(thread, "user").seq) return;
      if (!db.run("UPDATE threads SET view_seq = ?2 WHERE id = ?1 AND view_seq <= ?2 AND expires IS NULL", thread, seq))
        return;
      db.run("INSERT INTO views VALUES (?1, ?2) ON CONFLICT DO UPDATE SET view = ?2", thread, view);
      this.#logs.trim(thread, "user", retention, seq);
      this.#logs.trim(thread, "debug", retention, Number.MAX_SAFE_INTEGER);
    });
  }

  async documents(thread: string, names: readonly string[]): Promise<(string | null)[]> {
    const sql = "SELECT body FROM documents WHERE thread = ? AND name = ?";
    return names.map((name) => this.#db.row<[string]>(sql, thread, name)?.[0] ?? null);
  }

  async documentNames(thread: string, prefix: string): Promise<string[]> {
    const sql = "SELECT name FROM documents WHERE thread = ?1 AND substr(name, 1, length(?2)) = ?2";
    return this.#db.rows<[string]>(sql, thread, prefix).flat();
  }

  async notes(thread: string): Promise<string[]> {
    return this.#db.rows<[string]>("SELECT note FROM notes WHERE thread = ? ORDER BY id", thread).flat();
  }

  takeDue(index: DueIndex, limit: number, holdMs: number): Promise<string[]> {
    const db = this.#db;
    return this.#write((_, now) => {
      this.#forgetExpired(now);
      const sql = "SELECT name FROM hints WHERE kind = ? AND at <= ? ORDER BY at LIMIT ?";
      const names = db.rows<[string]>(sql, index, now, limit).flat();
      for (const name of names) this.#moveHint({ index, name }, now + holdMs);
      return names;
    });
  }

  async countDue(index: DueIndex, all = false): Promise<number> {
    const sql = "SELECT count(*) FROM hints WHERE kind = ? AND at <= ?";
    return this.#db.row<[number]>(sql, index, all ? Number.MAX_SAFE_INTEGER : Date.now())![0];
  }

  moveHint(hint: Hint, at: number): Promise<void> {
    return this.#write(() => this.#moveHint(hint, at));
  }

  async dropHint({ index, name }: Hint): Promise<void> {
    await this.#write(() => this.#db.run("DELETE FROM hints WHERE kind = ? AND name = ?", index, name));
  }

  enlist(directory: string, thread: string, at: number): Promise<number> {
    return this.#write(() => {
      this.#list(directory, thread, at);
      return this.#db.row<[number]>("SELECT count(*) FROM listings WHERE directory = ?", directory)![0];
    }, false);
  }

  async listings(directory: string, after: Listing | undefined, limit: number): Promise<Listing[]> {
    const sql = `SELECT thread, at FROM listings WHERE directory = ? AND (at, thread) < (?, ?)
      ORDER BY at DESC, thread DESC LIMIT ?`;
    return this.#db
      .rows<[string, number]>(sql, directory, after?.at ?? Number.MAX_SAFE_INTEGER, after?.thread ?? "", limit)
      .map(([thread, at]) => ({ thread, at }));
  }

  async unlist(directory: string, thread: string, before: number): Promise<void> {
    const sql = "DELETE FROM listings WHERE directory = ? AND thread = ? AND at < ?";
    await this.#write(() => this.#db.run(sql, directory, thread, before));
  }

  async *directories(): AsyncIterable<string[]> {
    const sql = "SELECT DISTINCT directory FROM listings WHERE directory > ? ORDER BY directory LIMIT 100";
    for (let page = [""]; (page = this.#db.rows<[string]>(sql, page.at(-1)!).flat()).length > 0;) yield page;
  }

  async signal(message: string): Promise<void> {
    this.#bus.emit("signal", message);
  }

  onSignal(listener: (message: string) => void): void {
    this.#bus.on("signal", listener);
  }

  async announce(topic: string, message: string): Promise<void> {
    this.#bus.emit(`topic ${topic}`, message);
  }

  async listen(topic: string, listener: (message: string) => void): Promise<() => void> {
    this.#bus.on(`topic ${topic}`, listener);
    return () => this.#bus.off(`topic ${topic}`, listener);
  }

  async isFull(): Promise<boolean> {
    return this.#db.full;
  }

  async ping(): Promise<void> {
    this.#db.row("SELECT 1");
  }

  /** No other process can change the file while this one holds it. */
  onSuperseded(): void {}

  close(): Promise<void> {
    return this.#db.close();
  }

  /** By default a full store takes the write, as stopping and deleting depend on leases, hints and the like. */
  async #write<Result>(work: (unpublished: Unpublished, now: number) => Result, evenIfFull = true): Promise<Result> {
    let unpublished: Unpublished = [];
    const result = await this.#db.write(() => work((unpublished = []), Date.now()), evenIfFull);
    for (const [channel, batch] of unpublished) this.#bus.emit(channel, batch);
    return result;
  }

  #add(
    thread: string,
    log: LogName,
    events: readonly string[],
    unpublished: Unpublished,
    streaming: boolean,
    head = this.#logs.head(thread, log),
  ): Position {
    if (events.length === 0) return head;
    const batch = this.#logs.add(thread, log, events, head, streaming);
    unpublished.push([`${log} ${thread}`, batch]);
    return { seq: head.seq + events.length, at: batch.entries[0]!.at };
  }

  #setLease(thread: string, lease?: { token: string; until: number }): void {
    const db = this.#db;
    db.run(
      "UPDATE threads SET lease = ?, lease_until = ? WHERE id = ?",
      lease?.token ?? null,
      lease?.until ?? 0,
      thread,
    );
    this.#hold(thread, lease && { token: lease.token, number: 0 });
  }

  #hold(thread: string, holder: Holder | undefined): void {
    const set = (to: Holder | undefined) => (to ? this.#leases.set(thread, to) : this.#leases.delete(thread));
    const before = this.#leases.get(thread);
    this.#db.onRollback(() => set(before));
    set(holder);
  }

  #putDocuments(thread: string, documents: Documents): void {
    for (const [name, body] of documents) {
      if (body === null) this.#db.run("DELETE FROM documents WHERE thread = ? AND name = ?", thread, name);
      else this.#db.run("INSERT OR REPLACE INTO documents VALUES (?, ?, ?)", thread, name, body);
    }
  }

  #index(thread: string, { hints, listed }: Pick<Commit, "hints" | "listed">): void {
    for (const { index, name, at } of hints) {
      this.#db.run("INSERT INTO hints VALUES (?1, ?2, ?3) ON CONFLICT DO UPDATE SET at = min(at, ?3)", index, name, at);
    }
    if (listed) this.#list(listed.directory, thread, listed.at);
  }

  #list(directory: string, thread: string, at: number): void {
    const sql = "INSERT INTO listings VALUES (?1, ?2, ?3) ON CONFLICT DO UPDATE SET at = max(at, ?3)";
    this.#db.run(sql, directory, thread, at);
  }

  #moveHint({ index, name }: Hint, at: number): void {
    this.#db.run("UPDATE hints SET at = ? WHERE kind = ? AND name = ?", at, index, name);
  }

  #forgetExpired(now: number): void {
    this.#db.run("DELETE FROM commits WHERE at < ?", now - COMMIT_ID_MS);
    for (const [thread] of this.#db.rows<[string]>("SELECT id FROM threads WHERE expires <= ?", now))
      this.#erase(thread);
  }

  #erase(thread: string): void {
    this.#db.run("DELETE FROM threads WHERE id = ?", thread);
    for (const table of ["views", "documents", "notes"]) this.#db.run(`DELETE FROM ${table} WHERE thread = ?`, thread);
    this.#logs.erase(thread);
    this.#hold(thread, undefined);
  }
}
