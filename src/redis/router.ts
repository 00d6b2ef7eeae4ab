import { setTimeout as sleep } from "node:timers/promises";
import type { Redis } from "ioredis";
import { cannotUse, causeOf, isPassing, isRefusal, unavailable } from "./faults.ts";
import { ServerLink, type RedisLog, type RedisCall } from "./server-link.ts";
import { announced, type Topology } from "./topology.ts";
import type { Login } from "./url.ts";

/** How long a command is tried again. Once its server has been gone for this long, it fails without waiting. */
const PATIENCE_MS = 2000;
const KEYS_PER_SCAN = 1000;
const WARN_EVERY_MS = 60_000;

/**
 * Keeps a link to each master, and sends a command to the one that has its key.
 *
 * ioredis's own Cluster client gets through the same failovers, but a pod that relays tokens with it uses about twice the CPU.
 * It writes each command to its socket alone, where a link sends all of one turn of the event loop in one write. Its Sentinel
 * client costs the same as this one, and would only be a second way to do what takes a few lines in `Topology`.
 */
export class Router {
  readonly #topology: Topology;
  readonly #login: Login;
  readonly #log: RedisLog;
  readonly #prepare: (link: ServerLink) => void;
  readonly #links = new Map<string, ServerLink>();
  /** When each kind of refusal, such as OOM, was last logged. */
  readonly #warnedAt = new Map<string, number>();
  #state: "opening" | "open" | "closed" = "opening";

  constructor(topology: Topology, login: Login, log: RedisLog, prepare: (link: ServerLink) => void) {
    this.#topology = topology;
    this.#login = login;
    this.#log = log;
    this.#prepare = prepare;
    topology.onSurvey(() => {
      this.#keepOnly(topology.masters);
      if (this.#state === "open") for (const address of topology.masters) this.#link(address);
    });
  }

  /** Connects to every master and checks it, or rejects with one line that names the cause. */
  async open(check?: (client: Redis, master: string) => Promise<void>): Promise<void> {
    await Promise.all(
      this.#topology.masters.map(async (address) => {
        try {
          const link = this.#link(address);
          await link.opened;
          await check?.(link.client, address);
        } catch (error) {
          throw cannotUse(`Redis at ${address}`, error);
        }
      }),
    );
    this.#state = "open";
    for (const link of this.#links.values()) link.report(this.#log);
  }

  /** The request may reach Redis more than once. */
  send<Reply>(key: string, call: RedisCall<Reply>): Promise<Reply> {
    const link = this.#links.get(this.#topology.locate(key));
    if (!link?.ready) return this.#retry(key, call);
    return link.send(key, call).catch((error: Error) => this.#retry(key, call, this.#heed(error, link)));
  }

  get masters(): readonly string[] {
    return this.#topology.masters;
  }

  /** For each key that begins and ends so, what is between, some at a time. A key may come twice. */
  async *scan(start: string, end: string): AsyncIterable<string[]> {
    const pattern = [start, end].map((text) => text.replace(/[\\*?[\]]/g, "\\$&")).join("*");
    for (const master of this.masters) {
      const link = this.#link(master);
      let cursor = "0";
      do {
        const [next, found] = await link
          .send("", (redis) => redis.scan(cursor, "MATCH", pattern, "COUNT", KEYS_PER_SCAN))
          .catch((error: Error) => Promise.reject(this.#giveUp(error, link)));
        yield found.map((key) => key.slice(start.length, key.length - end.length));
        cursor = next;
      } while (cursor !== "0");
    }
  }

  close(): void {
    this.#state = "closed";
    this.#keepOnly([]);
  }

  async #retry<Reply>(key: string, call: RedisCall<Reply>, failure?: FailedTry): Promise<Reply> {
    const deadline = performance.now() + PATIENCE_MS;
    for (let pause = 1; ; pause = Math.min(pause * 2, 100)) {
      if (this.#state === "closed") throw unavailable(new Error("The store is closed."));
      const importer = failure?.importer;
      const link = this.#link(importer ?? this.#topology.locate(key));
      if (link.ready) {
        try {
          return await link.send(key, importer ? asking(call) : call);
        } catch (error) {
          failure = this.#heed(error as Error, link);
        }
      } else {
        this.#topology.doubt();
        failure = { cause: link.fault, importer };
      }
      if (link.downMs > PATIENCE_MS || performance.now() > deadline) throw this.#giveUp(failure.cause, link);
      await sleep(pause);
    }
  }

  /** Acts on what an error says of the topology. Throws if trying again would not help. */
  #heed(cause: Error, link: ServerLink): FailedTry {
    if (isRefusal(cause) && !isPassing(cause)) throw this.#giveUp(cause, link);
    const [kind, slot, address = ""] = cause.message.split(" ");
    if (kind === "ASK") return { cause, importer: announced(address, link.address) };
    if (kind === "MOVED") this.#topology.moved(Number(slot), announced(address, link.address));
    else if (kind !== "TRYAGAIN") this.#topology.doubt();
    // The master became a replica. A managed service has by now pointed its name at the new one.
    if (kind === "READONLY") link.reconnect();
    return { cause };
  }

  /**
   * Logs a refusal such as OOM, which nothing else would: runs retry silently, and a link only logs its own outages.
   */
  #giveUp(cause: Error, link: ServerLink): Error {
    const kind = cause.message.split(" ", 1)[0]!;
    const now = performance.now();
    if (isRefusal(cause) && link.ready && now - (this.#warnedAt.get(kind) ?? -Infinity) > WARN_EVERY_MS) {
      this.#warnedAt.set(kind, now);
      this.#log.warn({ address: link.address, cause: causeOf(cause) }, "Redis refuses commands");
    }
    return unavailable(cause);
  }

  #link(address: string): ServerLink {
    let link = this.#links.get(address);
    if (link) return link;
    link = new ServerLink(address, this.#login);
    this.#links.set(address, link);
    this.#prepare(link);
    if (this.#state === "open") link.report(this.#log);
    return link;
  }

  #keepOnly(addresses: readonly string[]): void {
    for (const [address, link] of this.#links) {
      if (addresses.includes(address)) continue;
      this.#links.delete(address);
      link.close();
    }
  }
}

interface FailedTry {
  cause: Error;
  /** The node to ask next: it is taking over the key's slot, and the key is no longer with the slot's master. */
  importer?: string;
}

function asking<Reply>(call: RedisCall<Reply>): RedisCall<Reply> {
  return async (client, key) => (await Promise.all([client.asking(), call(client, key)]))[1];
}
