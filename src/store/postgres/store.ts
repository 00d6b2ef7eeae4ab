import type { Append, Batch, Commit, CommitOutcome, DueIndex, Entry, Hint, Listing, LogName } from "../store.ts";
import type { Page, Position, Retention, Store, Stored } from "../store.ts";
import { Batcher } from "./batcher.ts";
import { Bus, topicLine } from "./bus.ts";
import { BULK_MS, Database, escapeName, unescapeName, type PostgresLog } from "./database.ts";
import { cannotUse } from "./faults.ts";
import { PostgresMemory } from "./memory.ts";
import { checkRights, checkServer, migrate, versionsOf } from "./migrations.ts";
import { Notices } from "./notices.ts";
import { PostgresThreads } from "./threads.ts";
import { parseUrl } from "./url.ts";
import { Writes } from "./writes.ts";

const TIDY_MS = 10_000;
/** Signals go by a topic that no caller has. */
const SIGNALS = "";

export interface PostgresOptions {
  url: string;
  schema?: string | undefined;
  /** A URL that leads past the pooler, for LISTEN. */
  listenUrl?: string | undefined;
  /** Pods hear each other only through a Postgres that is "alone". A "source" is only read, by `threadwire copy`. */
  use?: "alone" | "record" | "source";
}

/** The store for many pods that keeps threads on disk. */
export class PostgresStore implements Store {
  readonly memory: PostgresMemory;
  readonly threads: PostgresThreads;
  /** Tells this schema from any other. */
  readonly deployment: string;
  readonly #db: Database;
  readonly #bus: Bus;
  readonly #writes: Writes;
  readonly #reads = new Batcher((threads: string[]) => this.#readAll(threads));
  #notices: Notices | undefined;
  #tidying: NodeJS.Timeout | undefined;

  static async open(options: PostgresOptions, log: PostgresLog): Promise<PostgresStore> {
    const { url, schema = "threadwire", listenUrl, use = "alone" } = options;
    const server = parseUrl(url);
    const listenAt = listenUrl ? parseUrl(listenUrl) : server;
    const db = new Database(server, schema);
    const deployment = await prepare(db, schema, use === "source").catch(async (error: unknown) => {
      await db.close();
      throw cannotUse(server.address, error);
    });
    const store = new PostgresStore(db, deployment);
    if (use === "alone") store.#notices = new Notices(db, listenAt, store.#bus);
    await store.#notices?.open(deployment, listenAt !== server, log).catch(async (error: unknown) => {
      await store.close();
      throw error;
    });
    db.started(log);
    // The database logs any failure.
    const tidy = () => void db.rows(`SELECT ${db.schema}.tidy()`).catch(() => {});
    if (use !== "source") store.#tidying = setInterval(tidy, TIDY_MS);
    return store;
  }

  private constructor(db: Database, deployment: string) {
    this.#db = db;
    this.deployment = deployment;
    this.threads = new PostgresThreads(db);
    this.memory = new PostgresMemory(db);
    this.#bus = new Bus(db);
    this.#writes = new Writes(db, this.#bus);
  }

  /** The last attempt to reach Postgres failed. */
  get away(): boolean {
    return this.#db.away;
  }

  read(thread: string): Promise<Stored> {
    return this.#reads.add(thread);
  }

  commit(thread: string, commit: Commit): Promise<CommitOutcome> {
    return this.#writes.commit(thread, commit);
  }

  append(thread: string, append: Append): Promise<Position | "repeated" | "refused"> {
    return this.#writes.append(thread, append);
  }

  renew(thread: string, lease: string, ms: number): Promise<boolean> {
    return this.#writes.send({ do: "renew", thread, lease, ms });
  }

  /** Every write is on disk by the time that it resolves. */
  async makeDurable(): Promise<boolean> {
    return true;
  }

  async range(thread: string, log: LogName, seq: number, limit: number): Promise<Page> {
    const sql = `SELECT * FROM ${this.#db.schema}.read_log($1, $2, $3, $4)`;
    const [head, text] = (await this.#db.rows<[number | null, string | null]>(sql, [thread, log, seq, limit]))[0]!;
    const lines = text?.split("\n") ?? [];
    const entries: Entry[] = [];
    for (let line = 1; line < lines.length; line += 2) {
      const [entrySeq, at] = lines[line - 1]!.split(" ");
      entries.push({ seq: Number(entrySeq), at: Number(at), event: lines[line]! });
    }
    return { entries, head: head ?? 0 };
  }

  async watch(thread: string, log: LogName, listener: (batch: Batch) => void): Promise<() => void> {
    return this.#bus.watch(thread, log, listener);
  }

  onGap(listener: () => void): void {
    this.#bus.onGap(listener);
  }

  async getView(thread: string): Promise<string | null> {
    const sql = `SELECT view FROM ${this.#db.schema}.views WHERE thread = $1`;
    return (await this.#db.rows<[string]>(sql, [thread]))[0]?.[0] ?? null;
  }

  async putView(thread: string, seq: number, view: string, { events, ms }: Retention): Promise<void> {
    await this.#db.rows(
      `SELECT ${this.#db.schema}.put_view($1, $2, $3, $4, $5)`,
      [thread, seq, view, events, ms],
      BULK_MS,
    );
  }

  async documents(thread: string, names: readonly string[]): Promise<(string | null)[]> {
    if (names.length === 0) return [];
    const sql = `SELECT name, body FROM ${this.#db.schema}.documents WHERE thread = $1 AND name = ANY ($2)`;
    const stored = names.map(escapeName);
    const found = new Map(await this.#db.rows<[string, string]>(sql, [thread, stored]));
    return stored.map((name) => found.get(name) ?? null);
  }

  async documentNames(thread: string, prefix: string): Promise<string[]> {
    const sql = `SELECT name FROM ${this.#db.schema}.documents WHERE thread = $1 AND name >= $2 AND starts_with(name, $2)`;
    return (await this.#db.rows<[string]>(sql, [thread, escapeName(prefix)])).map(([name]) => unescapeName(name));
  }

  async notes(thread: string): Promise<string[]> {
    const sql = `SELECT note FROM ${this.#db.schema}.notes WHERE thread = $1 ORDER BY id`;
    return (await this.#db.rows<[string]>(sql, [thread])).flat();
  }

  async takeDue(index: DueIndex, limit: number, holdMs: number): Promise<string[]> {
    const sql = `SELECT hint FROM ${this.#db.schema}.take_due($1, $2, $3)`;
    return (await this.#db.rows<[string]>(sql, [index, limit, holdMs])).flat();
  }

  async countDue(index: DueIndex, all = false): Promise<number> {
    const { schema } = this.#db;
    const sql = `SELECT count(*) FROM ${schema}.hints WHERE kind = $1 AND ($2 OR at <= (SELECT ${schema}.now_ms()))`;
    return (await this.#db.rows<[number]>(sql, [index, all]))[0]![0];
  }

  async moveHint({ index, name }: Hint, at: number): Promise<void> {
    await this.#writes.send({ do: "moveHint", index, name, at });
  }

  async dropHint({ index, name }: Hint): Promise<void> {
    await this.#writes.send({ do: "dropHint", index, name });
  }

  list(directory: string, thread: string, at: number): Promise<number> {
    return this.enlist(directory, thread, at);
  }

  enlist(directory: string, thread: string, at: number): Promise<number> {
    return this.#writes.send({ do: "list", directory: escapeName(directory), thread, at });
  }

  async listings(directory: string, after: Listing | undefined, limit: number): Promise<Listing[]> {
    const rows = await this.#db.rows<[string, number]>(
      `SELECT thread, at FROM ${this.#db.schema}.listings WHERE directory = $1 AND (at, thread) < ($2, $3)
       ORDER BY at DESC, thread DESC LIMIT $4`,
      [escapeName(directory), after?.at ?? Number.MAX_SAFE_INTEGER, escapeName(after?.thread ?? ""), limit],
    );
    return rows.map(([thread, at]) => ({ thread, at }));
  }

  async unlist(directory: string, thread: string, before: number): Promise<void> {
    await this.#writes.send({ do: "unlist", directory: escapeName(directory), thread, at: before });
  }

  async *directories(): AsyncIterable<string[]> {
    const sql = `SELECT DISTINCT directory FROM ${this.#db.schema}.listings WHERE directory > $1 ORDER BY 1 LIMIT 100`;
    for (let page = [""]; (page = (await this.#db.rows<[string]>(sql, [page.at(-1)])).flat()).length > 0;)
      yield page.map(unescapeName);
  }

  signal(message: string): Promise<void> {
    return this.announce(SIGNALS, message);
  }

  onSignal(listener: (message: string) => void): void {
    this.#bus.listen(SIGNALS, listener);
  }

  async announce(topic: string, message: string): Promise<void> {
    await this.#writes.send({ do: "post", line: topicLine(topic, message) });
  }

  async listen(topic: string, listener: (message: string) => void): Promise<() => void> {
    return this.#bus.listen(topic, listener);
  }

  async isFull(): Promise<boolean> {
    return this.#db.full;
  }

  async ping(): Promise<void> {
    await this.#db.rows("SELECT 1");
  }

  onSuperseded(): void {}

  async close(): Promise<void> {
    clearInterval(this.#tidying);
    this.#notices?.close();
    await this.#db.close();
  }

  async #readAll(threads: string[]): Promise<Stored[]> {
    const { schema } = this.#db;
    const rows = await this.#db.rows<[number, string | null, number | null, string | null, number | null]>(
      `SELECT now, id, revision, record, lease_until FROM ${schema}.now_ms() now
       LEFT JOIN ${schema}.threads ON id = ANY ($1) AND (expires IS NULL OR expires > now)`,
      [threads],
    );
    const [now] = rows[0]!;
    const found = new Map(rows.map(([, id, ...row]) => [id, row]));
    return threads.map((thread) => {
      const [revision, record, leaseUntil] = found.get(thread) ?? [];
      return { revision: revision ?? 0, record: record ?? null, leaseUntil: leaseUntil ?? 0, now };
    });
  }
}

/** Resolves with the deployment's id. */
async function prepare(db: Database, schema: string, onlyRead: boolean): Promise<string> {
  if (!onlyRead) {
    await checkServer(db);
    await migrate(db);
    await checkRights(db, schema);
  } else if ((await versionsOf(db)).migrations === 0) throw new Error(`it has no threads in the schema ${schema}`);
  return (await db.rows<[string]>(`SELECT id FROM ${db.schema}.deployment`))[0]![0];
}
