import type { Database } from "./database.ts";
import type { SqliteLogs } from "./logs.ts";
import { LOG_NAMES, type Indexes, type LastWrite, type WholeThread, type WholeThreads } from "../whole.ts";

const IDS_AT_ONCE = 500;

/** The parts of the store's commit that writing a whole thread shares. */
interface Steps {
  erase(thread: string): void;
  putDocuments(thread: string, documents: WholeThread["documents"]): void;
  index(thread: string, indexes: Indexes): void;
}

export class SqliteThreads implements WholeThreads {
  readonly #db: Database;
  readonly #logs: SqliteLogs;
  readonly #steps: Steps;

  constructor(db: Database, logs: SqliteLogs, steps: Steps) {
    this.#db = db;
    this.#logs = logs;
    this.#steps = steps;
  }

  async *ids(): AsyncIterable<string[]> {
    const sql = "SELECT id FROM threads WHERE id > ? ORDER BY id LIMIT ?";
    for (let after = ""; ;) {
      const ids = this.#db.rows<[string]>(sql, after, IDS_AT_ONCE).flat();
      if (ids.length === 0) return;
      yield ids;
      after = ids.at(-1)!;
    }
  }

  async lastWrite(thread: string): Promise<LastWrite | undefined> {
    const sql = "SELECT revision FROM threads WHERE id = ? AND (expires IS NULL OR expires > ?)";
    const row = this.#db.row<[number]>(sql, thread, Date.now());
    return row && { revision: row[0], ...this.#logs.head(thread, "user") };
  }

  async read(thread: string): Promise<WholeThread | undefined> {
    const db = this.#db;
    const row = db.row<[number, string, number | null, number, string | null]>(
      `SELECT revision, record, expires, view_seq, view FROM threads LEFT JOIN views ON thread = id
       WHERE id = ? AND (expires IS NULL OR expires > ?)`,
      thread,
      Date.now(),
    );
    if (!row) return undefined;
    const [revision, record, expiresAt, seq, text] = row;
    return {
      revision,
      record,
      expiresAt,
      logs: { user: this.#logs.all(thread, "user"), debug: this.#logs.all(thread, "debug") },
      view: text === null ? null : { seq, text },
      documents: new Map(db.rows<[string, string]>("SELECT name, body FROM documents WHERE thread = ?", thread)),
      notes: db.rows<[string]>("SELECT note FROM notes WHERE thread = ? ORDER BY id", thread).flat(),
    };
  }

  write(thread: string, whole: WholeThread, indexes: Indexes): Promise<void> {
    const db = this.#db;
    const { revision, record, expiresAt, view } = whole;
    return db.write(() => {
      this.#steps.erase(thread);
      const sql = "INSERT INTO threads (id, revision, record, expires, view_seq) VALUES (?, ?, ?, ?, ?)";
      db.run(sql, thread, revision, record, expiresAt, view?.seq ?? 0);
      if (view) db.run("INSERT INTO views VALUES (?, ?)", thread, view.text);
      for (const log of LOG_NAMES) this.#logs.insert(thread, log, whole.logs[log]);
      for (const note of whole.notes) db.run("INSERT INTO notes (thread, note) VALUES (?, ?)", thread, note);
      this.#steps.putDocuments(thread, whole.documents);
      this.#steps.index(thread, indexes);
    });
  }
}
