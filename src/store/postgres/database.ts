import { setTimeout as sleep } from "node:timers/promises";
import pg from "pg";
import { causeOf, isDeadlock, isRefusal, unavailable } from "./faults.ts";
import type { Server } from "./url.ts";

const CONNECTIONS = 8;
/** Half of the default lease, so that a run outlives a connection that went silent. */
export const SILENCE_MS = 5000;
/** For a statement that may carry a whole thread. */
export const BULK_MS = 60_000;
/** How long a statement is tried again. Once Postgres has been gone for this long, statements fail without waiting. */
const PATIENCE_MS = 2000;
const PROBE_MS = 200;
const WARN_EVERY_MS = 60_000;

export interface PostgresLog {
  info(fields: object, message: string): void;
  warn(fields: object, message: string): void;
}

/** Every `bigint` here is a time or a count, and fits a number. The driver's own parsers are shared with the application. */
const types = new pg.TypeOverrides();
types.setTypeParser(pg.types.builtins.INT8, Number);

export function clientConfig({ url }: Server): pg.ClientConfig {
  return {
    connectionString: url,
    fallback_application_name: "threadwire",
    connectionTimeoutMillis: SILENCE_MS,
    query_timeout: SILENCE_MS,
    keepAlive: true,
    types,
  };
}

/**
 * A pod's connections to Postgres. Each statement is a transaction of its own and leaves nothing in its session. So a
 * pooler may send it anywhere, and a pod that freezes holds no lock.
 */
export class Database {
  /** Quoted, to stand before the name of a table or function. */
  readonly schema: string;
  readonly #address: string;
  readonly #pool: pg.Pool;
  readonly #clients = new Map<pg.PoolClient, "idle" | "busy">();
  #log: PostgresLog | undefined;
  #outage: { since: number; cause: Error } | undefined;
  #warnedAt = -Infinity;
  #fullAt = -Infinity;

  constructor(server: Server, schema: string) {
    this.schema = pg.escapeIdentifier(schema);
    this.#address = server.address;
    this.#pool = new pg.Pool({ ...clientConfig(server), max: CONNECTIONS, idleTimeoutMillis: 60_000 })
      .on("acquire", (client) => this.#clients.set(client, "busy"))
      .on("release", (_, client) => this.#clients.set(client, "idle"))
      .on("remove", (client) => this.#clients.delete(client))
      // The pool drops an idle connection that fails, and the next statement finds out whether that was an outage.
      .on("error", () => {});
  }

  /** The last attempt to reach Postgres failed. */
  get away(): boolean {
    return this.#outage !== undefined;
  }

  /** It has refused a statement for want of disk space within the last minute. */
  get full(): boolean {
    return performance.now() - this.#fullAt < WARN_EVERY_MS;
  }

  /** Until this is called a failure is neither logged nor tried again, as it stops the pod from starting. */
  started(log: PostgresLog): void {
    this.#log = log;
  }

  /** The statement may reach Postgres more than once. Rejects with `StoreUnavailable`. */
  async rows<Row extends unknown[]>(sql: string, values: unknown[] = [], timeoutMs = SILENCE_MS): Promise<Row[]> {
    const deadline = performance.now() + PATIENCE_MS;
    for (let pause = 1; ; pause = Math.min(pause * 2, 100)) {
      if (this.#pool.ending) throw unavailable(new Error("The store is closed."));
      if (this.#outage && performance.now() - this.#outage.since > PATIENCE_MS) throw unavailable(this.#outage.cause);
      const began = performance.now();
      try {
        return await this.#send<Row>(sql, values, timeoutMs);
      } catch (error) {
        const cause = error as Error;
        if (!this.#log) throw unavailable(cause);
        if (isRefusal(cause)) throw this.#refused(cause);
        if (!isDeadlock(cause)) this.#lost(cause, began);
        if (performance.now() > deadline) throw unavailable(cause);
      }
      await sleep(pause);
    }
  }

  async close(): Promise<void> {
    if (this.#pool.ending) return;
    await Promise.race([this.#pool.end(), sleep(PATIENCE_MS, undefined, { ref: false })]);
    for (const [client, state] of this.#clients) if (state === "busy") client.connection.stream.destroy();
  }

  async #send<Row extends unknown[]>(text: string, values: unknown[], query_timeout: number): Promise<Row[]> {
    const query = { text, values, rowMode: "array" as const, query_timeout };
    return (await this.#pool.query<Row>(query)).rows;
  }

  /** Runs retry in silence, so nothing else would log a refusal such as a full disk. */
  #refused(cause: NodeJS.ErrnoException): Error {
    if (cause.code === "53100") this.#fullAt = performance.now();
    if (performance.now() - this.#warnedAt > WARN_EVERY_MS) {
      this.#warnedAt = performance.now();
      this.#log?.warn({ address: this.#address, cause: causeOf(cause) }, "Postgres refuses commands");
    }
    return unavailable(cause);
  }

  #lost(cause: Error, since: number): void {
    if (this.#outage || this.#pool.ending) return;
    this.#outage = { since, cause };
    this.#log?.warn({ address: this.#address, cause: causeOf(cause) }, "the Postgres connection failed; reconnecting");
    // If one connection went silent, the others would each take as long to show it.
    for (const [client, state] of this.#clients) if (state === "idle") client.connection.stream.destroy();
    void this.#awaitReturn();
  }

  async #awaitReturn(): Promise<void> {
    for (let pause = 1; !this.#pool.ending; pause = Math.min(pause * 2, PROBE_MS)) {
      await sleep(pause);
      const [answer] = await this.#send<[boolean]>("SELECT pg_is_in_recovery()", [], SILENCE_MS).catch(() => []);
      if (answer?.[0] === false) {
        this.#outage = undefined;
        return this.#log?.info({ address: this.#address }, "the Postgres connection is back");
      }
      // After a failover the name leads to the new primary, which only a new connection finds.
      for (const [client, state] of this.#clients) if (state === "idle") client.connection.stream.destroy();
    }
  }
}

/** Postgres's text cannot hold a NUL or half a surrogate pair, and a name that a client chose may have either. */
export function escapeName(name: string): string {
  return JSON.stringify(name).slice(1, -1);
}

export function unescapeName(stored: string): string {
  return JSON.parse(`"${stored}"`) as string;
}
