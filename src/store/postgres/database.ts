import { setTimeout as sleep } from "node:timers/promises";
import pg from "pg";
import { Rounds } from "../rounds.ts";
import { SILENCE_MS, type Statement } from "./connection.ts";
import { causeOf, isCancelled, isDeadlock, isReadOnly, isRefusal, unavailable } from "./faults.ts";
import { Lane } from "./line.ts";
import { Pool } from "./pool.ts";
import type { Server } from "./url.ts";

const CONNECTIONS = 8;
/**
 * How many connections the statements that are not batched may take. Batched reads take two more, which always leaves three
 * for leases, tokens, commits and probes.
 */
const UNBATCHED = 3;
/** For a statement that may carry a whole thread. */
export const BULK_MS = 60_000;
/** How long a statement is tried again. Once Postgres has been gone for this long, statements fail without waiting. */
const PATIENCE_MS = 2000;
const PROBE_MS = 1000;
/** The longest pauses between probes in an outage. A server that is read-only pays for a new session with each probe. */
const RETRY_MS = { unreachable: 200, readOnly: 2000 };
const WARN_EVERY_MS = 60_000;

export interface PostgresLog {
  info(fields: object, message: string): void;
  warn(fields: object, message: string): void;
}

/** A statement that works for as long as the store does, and who gets its row. */
export interface Probe {
  sql: string;
  heard(row: unknown[]): void;
}

/**
 * A pod's connections to Postgres. Each statement is a transaction of its own and needs nothing of its session. So a
 * pooler may send it anywhere, and a pod that freezes holds no lock.
 */
export class Database {
  /** Quoted, to stand before the name of a table or function. */
  readonly schema: string;
  readonly #address: string;
  readonly #pool: Pool;
  readonly #connections = new Lane(CONNECTIONS);
  readonly #unbatched = new Lane(UNBATCHED);
  readonly #pings = new Rounds<void>();
  #started: { log: PostgresLog; probe: Probe; timer: NodeJS.Timeout } | undefined;
  #outage: { since: number; cause: Error; ended: Promise<void> } | undefined;
  #warnedAt = -Infinity;
  #fullAt = -Infinity;

  constructor(server: Server, schema: string) {
    this.schema = pg.escapeIdentifier(schema);
    this.#address = server.address;
    this.#pool = new Pool(server);
  }

  /** Postgres is out of reach or read-only, or our tables are locked. */
  get away(): boolean {
    return this.#outage !== undefined;
  }

  /** It has refused a statement for want of disk space within the last minute. */
  get full(): boolean {
    return performance.now() - this.#fullAt < WARN_EVERY_MS;
  }

  /** Until this is called a failure is neither logged nor tried again, as it stops the pod from starting. */
  started(log: PostgresLog, probe: Probe): void {
    // A failure has been logged by the time that it arrives here.
    this.#started = { log, probe, timer: setInterval(() => void this.ping().catch(() => {}), PROBE_MS) };
  }

  /** Runs a statement in its turn. It may reach Postgres more than once. Rejects with `StoreUnavailable`. */
  rows<Row extends unknown[]>(sql: string, values: unknown[] = [], timeoutMs = SILENCE_MS): Promise<Row[]> {
    return this.#unbatched.run(() => this.promptly<Row>(sql, values, timeoutMs));
  }

  /** Like `rows`, for a write that is too large for a batch. It goes ahead of the statements that wait their turn. */
  large<Row extends unknown[]>(sql: Statement, values: unknown[]): Promise<Row[]> {
    return this.#unbatched.run(() => this.promptly<Row>(sql, values, BULK_MS), true);
  }

  /** Like `rows`, but it never waits behind those. It is for a caller that has only a statement or two in flight. */
  async promptly<Row extends unknown[]>(
    sql: Statement,
    values: unknown[] = [],
    timeoutMs = SILENCE_MS,
  ): Promise<Row[]> {
    const deadline = performance.now() + PATIENCE_MS;
    for (let pause = 1; ; pause = Math.min(pause * 2, 100)) {
      if (this.#outage) await this.#outlast(this.#outage);
      const began = performance.now();
      const outcome = await this.#connections.run(() => this.#send<Row>(sql, values, timeoutMs));
      if (!(outcome instanceof Error)) return outcome;
      if (!this.#started || this.#pool.closed) throw unavailable(outcome);
      // Any statement may be too slow. Only when the probe is too slow does that say something of the whole store.
      if (isRefusal(outcome) || (isCancelled(outcome) && sql !== this.#started.probe.sql)) throw this.#refused(outcome);
      if (!isDeadlock(outcome)) this.#lost(outcome, began);
      if (performance.now() > deadline) throw unavailable(outcome);
      await sleep(pause);
    }
  }

  ping(): Promise<void> {
    const { probe } = this.#started!;
    return this.#pings.join("", async () => probe.heard((await this.promptly(probe.sql))[0]!));
  }

  close(): Promise<void> {
    clearInterval(this.#started?.timer);
    return this.#pool.close();
  }

  async #send<Row>(sql: Statement, values: unknown[], timeoutMs: number): Promise<Row[] | Error> {
    if (this.#pool.closed) return new Error("The store is closed.");
    return this.#pool.run<Row>(sql, values, timeoutMs).catch((error: Error) => error);
  }

  /** Waits for an outage to end, while it is still young. */
  async #outlast({ since, cause, ended }: { since: number; cause: Error; ended: Promise<void> }): Promise<void> {
    const left = since + PATIENCE_MS - performance.now();
    if (left <= 0 || (await Promise.race([ended, sleep(left, "late", { ref: false })]))) throw unavailable(cause);
  }

  /** Runs retry in silence, so nothing else would log a refusal such as a full disk. */
  #refused(cause: NodeJS.ErrnoException): Error {
    if (cause.code === "53100") this.#fullAt = performance.now();
    if (performance.now() - this.#warnedAt > WARN_EVERY_MS) {
      this.#warnedAt = performance.now();
      this.#started?.log.warn({ address: this.#address, cause: causeOf(cause) }, "Postgres refuses commands");
    }
    return unavailable(cause);
  }

  #lost(cause: Error, since: number): void {
    if (this.#outage) return;
    const { log, probe } = this.#started!;
    log.warn({ address: this.#address, cause: causeOf(cause) }, "the Postgres connection failed; reconnecting");
    this.#outage = { since, cause, ended: this.#awaitReturn(cause, probe, log) };
  }

  async #awaitReturn(first: Error, probe: Probe, log: PostgresLog): Promise<void> {
    for (let [cause, pause] = [first, 1]; !this.#pool.closed; pause *= 4) {
      // If one connection went silent, the others would each take as long to show it. And after a failover the name leads to
      // the new primary, which only a new connection finds.
      if (!isCancelled(cause)) this.#pool.dropIdle();
      await sleep((pause = Math.min(pause, isReadOnly(cause) ? RETRY_MS.readOnly : RETRY_MS.unreachable)));
      const outcome = await this.#send<unknown[]>(probe.sql, [], SILENCE_MS);
      if (outcome instanceof Error && !isRefusal(outcome)) {
        cause = outcome;
        continue;
      }
      // The format may have been raised meanwhile, and then no waiting statement must get through.
      if (!(outcome instanceof Error)) probe.heard(outcome[0]!);
      this.#outage = undefined;
      return log.info({ address: this.#address }, "the Postgres connection is back");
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
