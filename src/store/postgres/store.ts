import type { Append, Batch, Commit, CommitOutcome, DueIndex, Hint, Listing, LogName } from "../store.ts";
import type { Page, Position, Retention, Store, Stored } from "../store.ts";
import { newerFormat } from "../store.ts";
import { Bus, topicLine } from "./bus.ts";
import { BULK_MS, Database, escapeName, unescapeName, type PostgresLog } from "./database.ts";
import { cannotUse } from "./faults.ts";
import { PostgresMemory } from "./memory.ts";
import { checkRights, checkServer, migrate, versionsOf } from "./migrations.ts";
import { joinPods, probeOf } from "./neighbours.ts";
import { Notices } from "./notices.ts";
import { Reads } from "./reads.ts";
import { PostgresThreads } from "./threads.ts";
import { parseUrl } from "./url.ts";
import { Writes } from "./writes.ts";

const TIDY_MS = 10_000;
/** Signals go by a topic that no caller has. */
const SIGNALS = "";

type Probed = [format: number, besideRedis: boolean | null];

export interface PostgresOptions {
  url: string;
  schema?: string | undefined;
  /** A URL that leads past the pooler, for LISTEN. */
  listenUrl?: string | undefined;
  /** A pod uses Postgres "alone", or as the "record" beside Redis. `threadwire copy` has a "source" and a "target". */
  use?: "alone" | "record" | "source" | "target";
  /** Lets a pod without Redis take over a schema that pods with Redis have used. */
  leaveRedis?: boolean;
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
  readonly #reads: Reads;
  readonly #supersededListeners: ((reason: Error) => void)[] = [];
  #notices: Notices | undefined;
  #tidying: NodeJS.Timeout | undefined;

  static async open(options: PostgresOptions, log: PostgresLog): Promise<PostgresStore> {
    const { url, schema = "threadwire", listenUrl, use = "alone", leaveRedis = false } = options;
    const server = parseUrl(url);
    const listenAt = listenUrl ? parseUrl(listenUrl) : server;
    const db = new Database(server, schema);
    const deployment = await prepare(db, schema, use, leaveRedis).catch(async (error: unknown) => {
      await db.close();
      throw cannotUse(server.address, error);
    });
    const store = new PostgresStore(db, deployment);
    if (use === "alone") store.#notices = new Notices(db, listenAt, store.#bus);
    await store.#notices?.open(deployment, listenAt !== server, log).catch(async (error: unknown) => {
      await store.close();
      throw error;
    });
    // A source may be of an earlier format, or a replica.
    if (use === "source") db.started(log, { sql: "SELECT 1", heard() {} });
    else db.started(log, { sql: probeOf(db.schema), heard: (row) => store.#heed(row as Probed, use) });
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
    this.#reads = new Reads(db);
    this.#bus = new Bus(db);
    this.#writes = new Writes(db, this.#bus);
  }

  /** Postgres is out of reach or read-only, or our tables are locked. */
  get away(): boolean {
    return this.#db.away;
  }

  read(thread: string): Promise<Stored> {
    return this.#reads.record(thread);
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

  range(thread: string, log: LogName, seq: number, limit: number): Promise<Page> {
    return this.#reads.range(thread, log, seq, limit);
  }

  async watch(thread: string, log: LogName, listener: (batch: Batch) => void): Promise<() => void> {
    return this.#bus.watch(thread, log, listener);
  }

  onGap(listener: () => void): void {
    this.#bus.onGap(listener);
  }

  getView(thread: string): Promise<string | null> {
    return this.#reads.view(thread);
  }

  async putView(thread: string, seq: number, view: string, { events, ms }: Retention): Promise<void> {
    await this.#db.rows(
      `SELECT ${this.#db.schema}.put_view($1, $2, $3, $4, $5)`,
      [thread, seq, view, events, ms],
      BULK_MS,
    );
  }

  documents(thread: string, names: readonly string[]): Promise<(string | null)[]> {
    return this.#reads.documents(thread, names);
  }

  documentNames(thread: string, prefix: string): Promise<string[]> {
    return this.#reads.documentNames(thread, prefix);
  }

  notes(thread: string): Promise<string[]> {
    return this.#reads.notes(thread);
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

  enlist(directory: string, thread: string, at: number): Promise<number> {
    return this.#writes.send({ do: "list", directory: escapeName(directory), thread, at });
  }

  listings(directory: string, after: Listing | undefined, limit: number): Promise<Listing[]> {
    return this.#reads.listings(directory, after, limit);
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

  ping(): Promise<void> {
    return this.#db.ping();
  }

  onSuperseded(listener: (reason: Error) => void): void {
    this.#supersededListeners.push(listener);
  }

  async close(): Promise<void> {
    clearInterval(this.#tidying);
    this.#notices?.close();
    await this.#db.close();
  }

  /** Other pods can take the schema over only while this one is frozen or cut off, and it finds that out here. */
  #heed([format, besideRedis]: Probed, use: PostgresOptions["use"]): void {
    const taken = use !== "target" && besideRedis !== (use === "record");
    const takers = `Pods ${besideRedis ? "with" : "without"} Redis have taken over this Postgres schema.`;
    const reason = newerFormat(format, "Postgres") ?? (taken && new Error(takers));
    if (!reason) return;
    void this.close();
    for (const listener of this.#supersededListeners.splice(0)) listener(reason);
  }
}

/** Resolves with the deployment's id. */
async function prepare(
  db: Database,
  schema: string,
  use: PostgresOptions["use"],
  leaveRedis: boolean,
): Promise<string> {
  if (use !== "source") {
    await checkServer(db);
    await migrate(db);
    await checkRights(db, schema);
    if (use !== "target") await joinPods(db, use === "record", leaveRedis);
  } else if ((await versionsOf(db)).migrations === 0) throw new Error(`it has no threads in the schema ${schema}`);
  return (await db.rows<[string]>(`SELECT id FROM ${db.schema}.deployment`))[0]![0];
}
