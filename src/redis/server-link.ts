import { isIP } from "node:net";
import { Redis } from "ioredis";
import { causeOf } from "./faults.ts";
import { splitAddress, type Login } from "./url.ts";

/** Half of the default lease, so that a run outlives a connection that went silent. */
const SILENCE_MS = 5000;
const PING_MS = 1000;

export interface RedisLog {
  info(fields: object, message: string): void;
  warn(fields: object, message: string): void;
}

export type RedisCall<Reply> = (client: Redis, key: string) => Promise<Reply>;

/** One connection to one server. It reconnects until it is closed, and neither queues nor resends a command. */
export class ServerLink {
  readonly address: string;
  readonly client: Redis;
  /** The outcome of the first attempt to connect. */
  readonly opened: Promise<void>;
  readonly #pinger: NodeJS.Timeout;
  #fault: Error | undefined;
  #downSince: number | undefined = performance.now();
  #corked = false;

  constructor(address: string, { tls, ...login }: Login) {
    const { host, port } = splitAddress(address);
    this.address = address;
    this.client = new Redis({
      host,
      port,
      ...login,
      tls: tls && { ...tls, servername: tls.servername ?? (isIP(host) ? undefined : host) },
      lazyConnect: true,
      connectTimeout: SILENCE_MS,
      socketTimeout: SILENCE_MS,
      disconnectTimeout: 0,
      retryStrategy: () => Math.min(20 + this.downMs / 4, 500),
      maxRetriesPerRequest: 0,
      enableOfflineQueue: false,
      autoResubscribe: false,
      enableReadyCheck: false,
      disableClientInfo: true,
      maintNotifications: "disabled",
    });
    this.client.on("error", (error: Error) => {
      this.#fault = error;
      this.reconnect();
    });
    this.client.on("close", () => (this.#downSince ??= performance.now()));
    this.client.on("connect", () => (this.#fault = undefined));
    this.client.on("ready", () => {
      // When SELECT fails, ioredis only emits the error, and goes on in database 0.
      if (this.#fault) this.reconnect();
      else this.#downSince = undefined;
    });
    this.opened = this.#open();
    // Only the checks at start await `opened`. A link that is made later keeps trying, so its rejection is ignored.
    this.opened.catch(() => {});
    // An idle connection never finds out that it went silent. An unanswered ping makes it reconnect.
    this.#pinger = setInterval(() => {
      if (this.ready) this.client.ping().catch(() => {});
    }, PING_MS);
  }

  get ready(): boolean {
    return this.client.status === "ready" && !this.#fault;
  }

  get downMs(): number {
    return this.#downSince === undefined ? 0 : performance.now() - this.#downSince;
  }

  /** Why it is not ready. */
  get fault(): Error {
    return this.#fault ?? new Error("Connection is closed.");
  }

  /** All commands of one turn of the event loop leave in one write. */
  send<Reply>(key: string, request: RedisCall<Reply>): Promise<Reply> {
    if (!this.#corked) {
      const { stream } = this.client;
      this.#corked = true;
      stream.cork();
      setImmediate(() => {
        this.#corked = false;
        stream.uncork();
      });
    }
    return request(this.client, key);
  }

  /** Logs each cause of an outage once, and its end. */
  report(log: RedisLog): void {
    const causes = new Set<string>();
    const { address } = this;
    this.client.on("error", (error: Error) => {
      const cause = causeOf(error);
      if (!causes.has(cause)) log.warn({ address, cause }, "the Redis connection failed; reconnecting");
      causes.add(cause);
    });
    this.client.on("ready", () => {
      if (!this.ready) return;
      if (causes.size > 0) log.info({ address }, "the Redis connection is back");
      causes.clear();
    });
  }

  reconnect(): void {
    if (this.client.status === "ready") this.client.disconnect(true);
  }

  close(): void {
    clearInterval(this.#pinger);
    this.client.disconnect();
  }

  async #open(): Promise<void> {
    await this.client.connect().catch((error: Error) => (this.#fault ??= error));
    if (this.#fault) throw this.#fault;
  }
}
