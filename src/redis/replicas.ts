import type { Redis } from "ioredis";
import { Rounds } from "../store/rounds.ts";
import { causeOf, isPassing, isRefusal } from "./faults.ts";
import { readInfo } from "./requirements.ts";
import { Router } from "./router.ts";
import type { RedisLog } from "./server-link.ts";
import type { Topology } from "./topology.ts";
import type { Login } from "./url.ts";

/** A replica that is slower than this does not hold commands up any longer. */
const WAIT_MS = 1000;
/** How long a pod goes by a master's answer on whether it has a replica. */
const KNOWN_MS = 1000;

/**
 * WAIT covers the writes of its own connection and all that the master took before them. So the connection that waits first
 * makes a write of its own, which a full Redis must take too.
 */
const MARK = `#!lua flags=allow-oom
return redis.call('SET', KEYS[1], 1, 'PX', ${WAIT_MS})`;

/** What a master has said of its replicas. `alone` is set once the answer has come. */
interface Answer {
  at: number;
  hasReplica: Promise<boolean>;
  alone?: boolean;
}

/** Waits for a master's replica to have what was written. WAIT holds up its connection, so it has one of its own. */
export class Replicas {
  readonly #topology: Topology;
  readonly #commands: Router;
  /** It connects to a master only once that has a replica. */
  readonly #waiting: Router;
  readonly #log: RedisLog;
  readonly #rounds = new Rounds<boolean>();
  readonly #known = new Map<string, Answer>();
  #connections = 0;
  #warned = false;

  constructor(topology: Topology, commands: Router, login: Login, log: RedisLog) {
    this.#topology = topology;
    this.#commands = commands;
    this.#log = log;
    this.#waiting = new Router(topology, login, log, ({ client }) => client.on("ready", () => this.reconnected()));
  }

  /** A restart or a failover always comes with a new connection. */
  reconnected(): void {
    this.#connections++;
    this.#known.clear();
  }

  /**
   * Waits until a replica has all that the master of this scratch key has taken so far. Resolves with false if that is in
   * doubt: the replica took too long, or the master may have changed. The caller should then see whether its write is still there.
   */
  async confirm(key: string): Promise<boolean> {
    const master = this.#topology.locate(key);
    if (this.#lately(master)?.alone) return true;
    const connections = this.#connections;
    const confirmed = async () =>
      !(await this.#hasReplica(master, key)) || this.#rounds.join(master, () => this.#wait(key));
    let timer: NodeJS.Timeout | undefined;
    const late = new Promise<false>((resolve) => (timer = setTimeout(resolve, WAIT_MS, false)));
    const inTime = await Promise.race([confirmed().catch(() => false), late]);
    clearTimeout(timer);
    return inTime && connections === this.#connections;
  }

  close(): void {
    this.#waiting.close();
  }

  #lately(master: string): Answer | undefined {
    const known = this.#known.get(master);
    return known && performance.now() - known.at < KNOWN_MS ? known : undefined;
  }

  #hasReplica(master: string, key: string): Promise<boolean> {
    const known = this.#lately(master);
    if (known) return known.hasReplica;
    // A replica that is still loading its first copy cannot answer yet, and is not waited for.
    const hasReplica = this.#commands
      .send(key, (redis) => readInfo(redis, "replication"))
      .then((info) => {
        answer.alone = !Object.values(info).some((value) => value?.includes("state=online"));
        return !answer.alone;
      });
    const answer: Answer = { at: performance.now(), hasReplica };
    this.#known.set(master, answer);
    return hasReplica;
  }

  #wait(key: string): Promise<boolean> {
    return this.#waiting.send(key, async (redis) => {
      const [, replicas] = await Promise.all([redis.eval(MARK, 1, key), this.#count(redis)]);
      return replicas > 0;
    });
  }

  /** Some managed services report a replica and have no WAIT. */
  async #count(redis: Redis): Promise<number> {
    try {
      return await redis.wait(1, WAIT_MS);
    } catch (error) {
      if (!isRefusal(error as Error) || isPassing(error as Error)) throw error;
      if (!this.#warned) this.#log.warn({ cause: causeOf(error as Error) }, "cannot wait for Redis's replica");
      this.#warned = true;
      return 1;
    }
  }
}
