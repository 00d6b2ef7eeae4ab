import { Redis } from "ioredis";
import { StoreUnavailable } from "../store/store.ts";
import { scripts, type ScriptName } from "./scripts.ts";

const COMMAND_TIMEOUT_MS = 5000;

export interface RedisLog {
  warn(fields: object, message: string): void;
}

type Argument = string | number;
type Scripted = Record<`threadwire_${ScriptName}`, (keyCount: number, ...rest: Argument[]) => Promise<unknown>>;

/** Connects, or throws one sentence that names the address without its password. */
export async function connect(url: string, log: RedisLog): Promise<Redis> {
  const client = new Redis(url, {
    lazyConnect: true,
    commandTimeout: COMMAND_TIMEOUT_MS,
    socketTimeout: COMMAND_TIMEOUT_MS,
    connectTimeout: COMMAND_TIMEOUT_MS,
    retryStrategy: (attempt) => Math.min(attempt * 50, 500),
    autoResubscribe: false,
  });
  let cause: Error | undefined;
  const remember = (error: Error) => (cause ??= error);
  client.on("error", remember);
  try {
    await client.connect();
  } catch (error) {
    client.disconnect();
    const { message, code } = (cause ?? error) as NodeJS.ErrnoException;
    throw new Error(`Cannot reach Redis at ${client.options.host}:${client.options.port}: ${message || code}`, {
      cause: error,
    });
  }
  let reported = false;
  client.off("error", remember);
  client.on("ready", () => (reported = false));
  client.on("error", (error: Error) => {
    if (!reported) log.warn({ cause: error.message }, "the Redis connection failed; reconnecting");
    reported = true;
  });
  return client;
}

/** The connection that carries commands. */
export class Connection {
  readonly #client: Redis;
  #corked = false;

  constructor(client: Redis) {
    this.#client = client;
    for (const [name, lua] of Object.entries(scripts("PUBLISH"))) client.defineCommand(`threadwire_${name}`, { lua });
  }

  script<Reply>(name: ScriptName, keys: string[], args: Argument[]): Promise<Reply> {
    const client = this.#client as unknown as Scripted;
    return this.send(() => client[`threadwire_${name}`](keys.length, ...keys, ...args) as Promise<Reply>);
  }

  send<Reply>(command: (client: Redis) => Promise<Reply>): Promise<Reply> {
    this.#cork();
    return command(this.#client).catch(unavailable);
  }

  /** All commands of one turn of the event loop leave in one write. */
  #cork(): void {
    if (this.#corked || this.#client.status !== "ready") return;
    const { stream } = this.#client;
    this.#corked = true;
    stream.cork();
    setImmediate(() => {
      this.#corked = false;
      stream.uncork();
    });
  }

  close(): void {
    this.#client.disconnect();
  }
}

export function unavailable(cause: Error): never {
  const full = cause.message.startsWith("OOM");
  throw new StoreUnavailable(full ? "Redis is out of memory." : "Redis is out of reach.", { cause });
}
