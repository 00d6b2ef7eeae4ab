import { Option } from "commander";

/** What was given on the command line, with `config` as an absolute path. */
export type Flags = Record<string, string | boolean | undefined> & { config: string };

interface Flag {
  flag: string;
  help: string;
  /** Reads the flag's text. A flag without this is a switch. */
  parse?: (text: string) => unknown;
  /** The option of `createGateway` that it sets, where the names differ. */
  option?: string;
  /** A variable that counts when the flag's own is not set. */
  fallback?: string;
}

const text = (value: string) => value;
const list = (value: string) => value.split(",").map((item) => item.trim());

function whole(value: string): number {
  if (!/^\d+$/.test(value)) throw new Error("a whole number");
  return Number(value);
}

function duration(value: string): number {
  const [, count, unit] = /^(\d+)(ms|s|m|h|d)$/.exec(value) ?? [];
  if (!unit) throw new Error("a duration such as 90m, 12h or 30d");
  return Number(count) * { ms: 1, s: 1000, m: 60_000, h: 3_600_000, d: 86_400_000 }[unit as "ms"];
}

function claims(value: string): Record<string, string[]> {
  const found = new Map<string, string[]>();
  for (const item of list(value)) {
    const [, name, wanted] = /^([^=]+?)\s*=\s*(.+)$/.exec(item) ?? [];
    if (!name || !wanted) throw new Error("pairs such as token_use=access,client_id=abc");
    found.set(name, [...(found.get(name) ?? []), wanted]);
  }
  return Object.fromEntries(found);
}

function onOrOff(value: string): boolean {
  if (!/^(1|true|0|false)$/i.test(value)) throw new Error("true or false");
  return /^(1|true)$/i.test(value);
}

const FLAGS: Flag[] = [
  { flag: "--host <address>", help: "address to listen on (default: 127.0.0.1)", parse: text },
  { flag: "--port <number>", help: "port to listen on (default: 8787)", parse: whole, fallback: "PORT" },
  { flag: "--redis <url>", help: "keep threads in Redis, shared by many pods", parse: text, fallback: "REDIS_URL" },
  { flag: "--redis-prefix <text>", help: "start of every Redis key (default: threadwire:)", parse: text },
  { flag: "--postgres <url>", help: "keep threads in Postgres, shared by many pods", parse: text },
  { flag: "--postgres-schema <name>", help: "the schema of its tables (default: threadwire)", parse: text },
  { flag: "--postgres-listen <url>", help: "behind a pooler: a direct URL, which spares polling", parse: text },
  {
    flag: "--offload-after <duration>",
    help: "with both: how long a thread is unused before it leaves Redis (default: 10m)",
    parse: duration,
    option: "offloadAfterMs",
  },
  { flag: "--allow-data-loss", help: "start on a Redis that keeps nothing on disk, or that may evict keys" },
  { flag: "--leave-redis", help: "with Postgres alone: take over a schema that pods with Redis have used" },
  {
    flag: "--data <file>",
    help: "SQLite file, or :memory: (default: .threadwire/threads.db in the project)",
    parse: text,
  },
  { flag: "--role <role>", help: "all, gateway or worker (default: all)", parse: text },
  { flag: "--max-runs <count>", help: "graphs that this pod runs at once (default: 500)", parse: whole },
  {
    flag: "--engines <count>",
    help: "processes that run graphs; 0 keeps JavaScript in this one (default: by cores and memory, at most 4)",
    parse: whole,
  },
  { flag: "--python <path>", help: "the interpreter for Python graphs (default: the project's own)", parse: text },
  {
    flag: "--pace-ms <ms>",
    help: "send a run's text about this often; 0 for each token (default: 50)",
    parse: whole,
  },
  { flag: "--lease-ms <ms>", help: "how long a dead pod keeps its runs (default: 10000)", parse: whole },
  { flag: "--drain-ms <ms>", help: "how long steps may finish at shutdown (default: 25000)", parse: whole },
  { flag: "--retain-events <count>", help: "events kept for replay in each thread (default: 10000)", parse: whole },
  { flag: "--retain-ms <ms>", help: "how long events are kept for replay (default: one day)", parse: whole },
  {
    flag: "--thread-ttl <duration>",
    help: "delete threads idle for so long, such as 30d",
    parse: duration,
    option: "threadTtlMs",
  },
  {
    flag: "--stored-bytes <count>",
    help: "how much each principal's threads and memory may hold together (default: no limit)",
    parse: whole,
    option: "limits.stored_bytes",
  },
  { flag: "--origins <list>", help: "other origins whose pages may connect, separated by commas", parse: list },
  { flag: "--console", help: "serve the console at / (default: only on loopback)" },
  {
    flag: "--jwt-secret <secret>",
    help: "accept tokens signed with this; prefer the variable",
    parse: text,
    option: "auth.jwtSecret",
  },
  {
    flag: "--jwks-url <url>",
    help: "accept tokens signed with a key of this set",
    parse: text,
    option: "auth.jwksUrl",
  },
  { flag: "--jwt-issuer <issuer>", help: "the iss that tokens must have", parse: text, option: "auth.issuer" },
  { flag: "--jwt-audience <audience>", help: "the aud that tokens must have", parse: text, option: "auth.audience" },
  {
    flag: "--jwt-claims <pairs>",
    help: "other claims that tokens must have, such as azp=https://app.example.com",
    parse: claims,
    option: "auth.claims",
  },
  { flag: "--no-auth", help: "serve an address other than loopback without auth", option: "noAuth" },
  {
    flag: "--hosts <list>",
    help: "without auth: names to answer to, beside localhost and IP addresses, separated by commas",
    parse: list,
  },
  { flag: "--log-level <level>", help: "silent, error, warn, info or debug (default: info)", parse: text },
];

/** Kubernetes gives every pod a THREADWIRE_PORT like "tcp://10.0.0.1:80" once there is a service of that name. */
function isSet(variable: string, value = ""): boolean {
  return value !== "" && !(variable === "THREADWIRE_PORT" && value.startsWith("tcp://"));
}

function variableOf(option: Option): string {
  return `THREADWIRE_${option.name().replaceAll("-", "_").toUpperCase()}`;
}

export function flagOptions(): Option[] {
  return FLAGS.map(({ flag, help }) => new Option(flag, help));
}

/**
 * The options with what flags and variables set; a flag wins. Variables are read here, and not by commander, because a
 * project's env file may set them.
 */
export function withFlags(
  base: object,
  given: Record<string, string | boolean | undefined>,
  env: NodeJS.ProcessEnv,
): Record<string, unknown> {
  const entries = FLAGS.flatMap(({ flag, parse, fallback, option: name }) => {
    const option = new Option(flag);
    const value = given[option.attributeName()];
    const passed = parse ? value : value === !option.negate ? "true" : undefined;
    const variable = [variableOf(option), fallback].find((each) => each && isSet(each, env[each]));
    const [source, raw] = typeof passed === "string" ? [option.long, passed] : [variable, variable && env[variable]];
    if (raw === undefined) return [];
    try {
      return [[name ?? option.attributeName(), (parse ?? onOrOff)(raw)] as const];
    } catch (error) {
      throw new Error(`${source} must be ${(error as Error).message}, not "${raw}".`, { cause: error });
    }
  });
  const options: Record<string, unknown> = { ...base };
  for (const [path, value] of entries) {
    const [name, inner] = path.split(".") as [string, string?];
    options[name] = inner ? { ...(options[name] as object), [inner]: value } : value;
  }
  return options;
}
