import { setTimeout as sleep } from "node:timers/promises";
import pg from "pg";
import { connect, hangUp, isDirect } from "./connection.ts";
import type { Database, PostgresLog } from "./database.ts";
import { cannotUse } from "./faults.ts";
import type { Server } from "./url.ts";

const PING_MS = 1000;
const RECONNECT_MS = 200;
const POLL_MS = 25;
/** A pod that polls asks the others to use the table for this long, and asks again after a third of it. */
const POLLED_MS = 30_000;

export interface NoticeListener {
  notice(body: string): void;
  /** Notices may have been lost. */
  gap(): void;
}

/**
 * Hears what `post` tells all pods, through LISTEN. A pooler that lends a connection for one transaction cannot pass
 * notifications on, so behind one the notices are read from a table.
 */
export class Notices {
  readonly #database: Database;
  readonly #server: Server;
  readonly #listener: NoticeListener;
  #client: pg.Client | undefined;
  /** Which transactions had ended when the table was last read. Ids would not do: a lower one can commit later. */
  #snapshot = "";
  #reading: Promise<void> = Promise.resolve();
  #closed = false;

  constructor(database: Database, server: Server, listener: NoticeListener) {
    this.#database = database;
    this.#server = server;
    this.#listener = listener;
  }

  /** The channel's name is a secret of the schema, as Postgres lets any user of the database listen and notify. */
  async open(channel: string, trusted: boolean, log: PostgresLog): Promise<void> {
    this.#snapshot = (await this.#database.rows<[string]>("SELECT pg_current_snapshot()::text"))[0]![0];
    const listens = await this.#listen(channel, trusted).catch((error: unknown) => {
      throw cannotUse(this.#server.address, error);
    });
    if (listens) return void this.#keepListening(channel);
    log.info({ every_ms: POLL_MS }, "Postgres is behind a pooler, so this pod polls; --postgres-listen spares that");
    await this.#askForTable();
    void this.#poll();
  }

  close(): void {
    this.#closed = true;
    this.#hangUp();
  }

  async #listen(channel: string, trusted: boolean): Promise<boolean> {
    const client = (this.#client = await connect(this.#server));
    if (this.#closed) this.#hangUp();
    client.on("notification", ({ payload }) => {
      if (payload) this.#listener.notice(payload);
      else this.#reading = this.#reading.then(() => this.#readTable()).catch(() => this.#listener.gap());
    });
    const direct = trusted || isDirect(client);
    if (direct) await client.query(`LISTEN ${pg.escapeIdentifier(channel)}`);
    else this.#hangUp();
    return direct;
  }

  async #keepListening(channel: string): Promise<void> {
    for (let listening = true; ;) {
      await sleep(listening ? PING_MS : RECONNECT_MS, undefined, { ref: false });
      if (this.#closed) return;
      try {
        if (listening) await this.#client!.query("SELECT 1");
        else {
          listening = await this.#listen(channel, true);
          this.#listener.gap();
        }
      } catch {
        listening = false;
        this.#hangUp();
      }
    }
  }

  async #poll(): Promise<void> {
    let askedAt = performance.now();
    let missed = false;
    while (!this.#closed) {
      try {
        if (performance.now() - askedAt > POLLED_MS / 3) {
          missed ||= performance.now() - askedAt > POLLED_MS;
          await this.#askForTable();
          askedAt = performance.now();
        }
        await this.#readTable();
        if (missed) this.#listener.gap();
        missed = false;
      } catch {
        // A crash of Postgres empties the table.
        missed = true;
      }
      await sleep(POLL_MS, undefined, { ref: false });
    }
  }

  async #askForTable(): Promise<void> {
    const { schema } = this.#database;
    await this.#database.promptly(`UPDATE ${schema}.deployment SET polled_until = ${schema}.now_ms() + ${POLLED_MS}`);
  }

  async #readTable(): Promise<void> {
    const [[snapshot, bodies]] = (await this.#database.promptly(
      `SELECT pg_current_snapshot()::text, (SELECT json_agg(body ORDER BY id) FROM ${this.#database.schema}.notices
         WHERE writer >= pg_snapshot_xmin($1) AND NOT pg_visible_in_snapshot(writer, $1))`,
      [this.#snapshot],
    )) as [[string, string[] | null]];
    this.#snapshot = snapshot;
    for (const body of bodies ?? []) this.#listener.notice(body);
  }

  #hangUp(): void {
    if (this.#client) hangUp(this.#client);
    this.#client = undefined;
  }
}
