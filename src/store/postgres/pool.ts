import { setTimeout as sleep } from "node:timers/promises";
import type pg from "pg";
import { connect, hangUp, run, type Statement } from "./connection.ts";
import { keepsConnection } from "./faults.ts";
import type { Server } from "./url.ts";

const IDLE_MS = 60_000;
/** How long statements that are under way get to finish when the pool closes. */
const CLOSING_MS = 2000;

/**
 * Keeps connections open between statements; its caller limits how many run at once. The driver's own pool would not do: it
 * reports a long queue as a failure to connect, closes a connection after any error, and cannot do `sslmode=prefer`.
 */
export class Pool {
  readonly #server: Server;
  /** The one that was used last is at the end and is used next, so that spare ones age. */
  #idle: { client: pg.Client; since: number }[] = [];
  readonly #busy = new Map<pg.Client, Promise<unknown>>();
  #closed = false;

  constructor(server: Server) {
    this.#server = server;
  }

  get closed(): boolean {
    return this.#closed;
  }

  async run<Row>(statement: Statement, values: unknown[], timeoutMs: number): Promise<Row[]> {
    const client = this.#idle.pop()?.client ?? (await this.#connect());
    const rows = run<Row>(client, statement, values, timeoutMs);
    const usable = rows.then(() => true, keepsConnection);
    this.#busy.set(client, usable);
    if ((await usable) && !this.#closed) this.#idle.push({ client, since: performance.now() });
    else hangUp(client);
    this.#busy.delete(client);
    if (performance.now() - (this.#idle[0]?.since ?? Infinity) > IDLE_MS) hangUp(this.#idle.shift()!.client);
    return rows;
  }

  dropIdle(): void {
    for (const { client } of this.#idle.splice(0)) hangUp(client);
  }

  async close(): Promise<void> {
    this.#closed = true;
    this.dropIdle();
    await Promise.race([Promise.all(this.#busy.values()), sleep(CLOSING_MS, undefined, { ref: false })]);
    for (const client of this.#busy.keys()) hangUp(client);
  }

  async #connect(): Promise<pg.Client> {
    const client = await connect(this.#server);
    // An idle connection that fails is only dropped. The next statement finds out whether that was an outage.
    const forget = () => {
      this.#idle = this.#idle.filter((idle) => idle.client !== client);
      client.connection.stream.destroy();
    };
    return client.on("error", forget);
  }
}
