import type { Server } from "node:http";
import type { BaseStore } from "@langchain/langgraph";
import type { Hono } from "hono";
import type { Logger } from "pino";
import * as z from "zod/mini";
import { handlersOf } from "../engines/js/internals/auth.ts";
import type { GraphSource } from "../engines/js/graph.ts";
import { callback, rulesSchema, type GraphRules } from "../graphs/rules.ts";
import type { Embedder, MemoryOptions } from "../memory/memory.ts";
import { splitEntry } from "../project/config.ts";
import { isFields, parseWith } from "../protocol/parse.ts";
import type {
  Authorize,
  AuthorizeMetadata,
  BudgetHook,
  CredentialsHook,
  LangGraphAuth,
  RefreshUser,
  TitleHook,
} from "../sessions/hooks.ts";
import { webhooksSchema, type Webhook } from "../sessions/webhooks/receivers.ts";
import type { Authenticate } from "./auth/authenticate.ts";
import { DEFAULT_LIMITS, type Limits } from "./limits/limits.ts";
import { LOOPBACK_ORIGINS } from "./auth/origin-guard.ts";

export interface GatewayOptions {
  /** By name: a graph, or an object that has the graph beside its rules. */
  graphs: Record<string, GraphSource | (GraphRules & { graph: GraphSource })>;
  /** The application's own server. Without one, the gateway listens on `host` and `port`. */
  server?: Server;
  /** The address to listen on. The default is 127.0.0.1, and any but loopback needs auth or `noAuth`. */
  host?: string;
  /** The default is 8787. With 0, the system chooses a free port. */
  port?: number;
  /** A Redis URL, for many pods. With neither this nor `postgres`, threads are kept in the SQLite file `data`. */
  redis?: string;
  /** What every Redis key starts with. The default is "threadwire:". */
  redisPrefix?: string;
  /** A Postgres URL, for many pods. With `redis` too, Redis holds only the threads in use. */
  postgres?: string;
  /** The schema of the tables in Postgres. The default is "threadwire". */
  postgresSchema?: string;
  /** If `postgres` names a pooler, give the server's own URL here. One connection uses it to listen for notifications. */
  postgresListen?: string;
  /** With Redis and Postgres: how long a thread is unused before it leaves Redis. The default is ten minutes. */
  offloadAfterMs?: number;
  /** Starts on a Redis that keeps nothing on disk, or that may evict keys. Threads can then be lost. */
  allowDataLoss?: boolean;
  /** Lets pods with Postgres alone take over a schema that pods with Redis have used. Stop those pods first. */
  leaveRedis?: boolean;
  /** The SQLite file that is used without Redis or Postgres, or ":memory:". The default is .threadwire/threads.db. */
  data?: string;
  /** A "gateway" runs no graphs, and a "worker" serves no clients. */
  role?: "all" | "gateway" | "worker";
  /** How many graphs one pod runs at once. The default is 500. Further runs wait for any pod with room. */
  maxRuns?: number;
  /** A run's text is stored and sent about this often. The default is 50 ms, and 0 sends each token at once. */
  paceMs?: number;
  /** How long a pod that has died keeps its runs, before another takes them over. The default is 10 s. */
  leaseMs?: number;
  /** How long running steps may take to finish at shutdown, before they are cut short. The default is 25 s. */
  drainMs?: number;
  /** How many of a thread's events are kept for clients that reconnect. The default is 10,000. */
  retainEvents?: number;
  /** How long events are kept for clients that reconnect. The default is a day. The conversation itself stays. */
  retainMs?: number;
  /** How long an idle thread is kept. The default is for ever. */
  threadTtlMs?: number;
  /** Origins, beside the gateway's own, whose pages may call it. "loopback" stands for all on this machine. */
  origins?: string[];
  /** A Hono app, whose routes are served and whose middleware sees every request. It is `http.app` in `langgraph.json`. */
  app?: object;
  /** The paths of `app` that need no auth, such as "/webhooks/*". */
  publicRoutes?: string[];
  /** The request headers that graphs find in `configurable`, such as "x-tenant-*". Credentials are never among them. */
  configurableHeaders?: { include: string[]; exclude?: string[] };
  /** Accept JSON Web Tokens, whose `sub` is the principal. */
  auth?: {
    /** The secret that signs them, of at least 32 bytes. */
    jwtSecret?: string;
    /** Where an identity provider publishes its keys. It needs `issuer`, and `audience` or `claims`. */
    jwksUrl?: string;
    /** The `iss` that tokens must have. */
    issuer?: string;
    /** The `aud` that tokens must have. */
    audience?: string;
    /** Claims that a token must have, each with the value or values that it may hold. */
    claims?: Record<string, string | string[]>;
  };
  /** The application's own way to tell who is calling. Returning nothing, or throwing, refuses the request. */
  authenticate?: Authenticate;
  /** An `Auth` object of `@langchain/langgraph-sdk/auth`. `threadwire serve` takes it from `langgraph.json`. */
  langgraphAuth?: object;
  /** Shares threads, and grants the debug view. */
  authorize?: Authorize;
  /** Decides on the metadata of a new thread, and on each change of it. Use it for any field that you share or list by. */
  authorizeMetadata?: AuthorizeMetadata;
  /** Fields of a thread's metadata, such as "org", by which threads can be listed whoever owns them. */
  listBy?: string[];
  /** Gives a user's budget of tokens for each UTC day or month, or nothing for no limit. */
  budget?: BudgetHook;
  /** Gives a run its secrets, anew for each attempt. The graph finds them in `configurable.credentials`. They are never stored. */
  credentials?: CredentialsHook;
  /** Gives a title to a thread that has none, after its first turn. Nothing waits for it. */
  title?: TitleHook;
  /** Gives the user of a schedule as they are now, before each firing. Giving nothing ends the schedule. */
  refreshUser?: RefreshUser;
  /** Fields of the user, beside its identity and permissions, that are stored with each run for its graph to read. */
  userFields?: string[];
  /** Serve the console. It is on by default when the gateway listens on loopback. */
  console?: boolean;
  /** What every route starts with, such as "/agent". */
  basePath?: string;
  /** Allows an address other than loopback without auth. */
  noAuth?: boolean;
  /**
   * The names that a gateway without auth answers to, beside `localhost` and IP addresses, such as "agent.internal" or
   * "*.example.com". It refuses any other `Host`, as a web page can point a name of its own at this machine.
   */
  hosts?: string[];
  /** Bounds on what one user may send, read and store. docs/limits.md lists them with their defaults. */
  limits?: Partial<Limits>;
  /** LangGraph's long-term store, for every graph. Without it, a graph that has none gets the gateway's memory. */
  store?: BaseStore;
  /** What users share of the gateway's memory, and its semantic search and expiry, which `langgraph.json` can also set. */
  memory?: MemoryOptions;
  /** Where to say that a run has ended or paused. */
  webhooks?: Webhook[];
  /** A pino logger of your own, in place of JSON lines on standard output. */
  logger?: Logger;
  /** The default is "info". "debug" adds a line for each connection and command. */
  logLevel?: "silent" | "error" | "warn" | "info" | "debug";
}

/** What a user's `threadwire.config` exports. Its graphs come from `langgraph.json`, so here they need only rules. */
export interface Config extends Omit<GatewayOptions, "graphs"> {
  /** By name, the rules of each graph. */
  graphs?: Record<string, GraphRules & { graph?: GraphSource }>;
  /**
   * How many processes take new runs, for each language. With 0, JavaScript graphs run in the gateway's own process. The
   * default is one for each core, up to four and as far as the memory holds them.
   */
  engines?: number;
  /** The interpreter that runs Python graphs. The default is the project's own. */
  python?: string;
}

/** Stands in for an `Auth` object that is in another process. */
export class RemoteAuth {
  readonly handlers: LangGraphAuth;

  constructor(handlers: LangGraphAuth) {
    this.handlers = handlers;
  }
}

const handlersIn = (auth: unknown) => (auth instanceof RemoteAuth ? auth.handlers : handlersOf(auth));

/** HS256 asks for a key that is as long as its hash. */
const SECRET_BYTES = 32;

/** Timers cannot wait longer. */
const positive = z.int().check(z.gte(1), z.lte(2 ** 31 - 1));
const text = z.string().check(z.minLength(1));
const isOrigin = (value: string) => value === LOOPBACK_ORIGINS || /^[a-z][a-z\d+.-]*:\/\/[^/*\s]+$/.test(value);
const instance = <Type>() =>
  z.optional(z.custom<Type>((value) => typeof value === "object" && value !== null, "expected an object"));

const limitsShape = Object.fromEntries(
  Object.entries(DEFAULT_LIMITS).map(([name, value]) => [name, z._default(positive, value)]),
);

const optionsSchema = z.strictObject({
  graphs: z.record(z.string(), z.unknown()),
  server: instance<Server>(),
  host: z._default(z.string().check(z.minLength(1)), "127.0.0.1"),
  port: z._default(z.int().check(z.gte(0), z.lte(65535)), 8787),
  redis: z.optional(z.string()),
  redisPrefix: z._default(z.string().check(z.regex(/^[^{}]*$/, "braces are not allowed")), "threadwire:"),
  postgres: z.optional(z.string()),
  postgresSchema: z._default(
    z.string().check(z.regex(/^[\w-]{1,63}$/, "expected up to 63 letters, digits, _ and -")),
    "threadwire",
  ),
  postgresListen: z.optional(z.string()),
  offloadAfterMs: z._default(z.int().check(z.gte(1)), 600_000),
  allowDataLoss: z._default(z.boolean(), false),
  leaveRedis: z._default(z.boolean(), false),
  data: z._default(z.string().check(z.minLength(1)), ".threadwire/threads.db"),
  role: z._default(z.enum(["all", "gateway", "worker"]), "all"),
  maxRuns: z._default(positive, 500),
  paceMs: z._default(z.int().check(z.gte(0), z.lte(10_000)), 50),
  leaseMs: z._default(positive.check(z.gte(100)), 10_000),
  drainMs: z._default(z.int().check(z.gte(0)), 25_000),
  retainEvents: z._default(positive, 10_000),
  retainMs: z._default(z.int().check(z.gte(1)), 86_400_000),
  threadTtlMs: z.optional(z.int().check(z.gte(1))),
  origins: z._default(
    z.array(z.string().check(z.refine(isOrigin, "expected an origin such as https://app.example.com"))),
    [],
  ),
  app: z.optional(z.custom<Hono>((value) => isFields(value) && Array.isArray(value.routes), "expected a Hono app")),
  publicRoutes: z._default(z.array(z.string().check(z.startsWith("/"))), []),
  configurableHeaders: z.optional(z.strictObject({ include: z.array(text), exclude: z.optional(z.array(text)) })),
  auth: z.optional(
    z.partial(
      z.strictObject({
        jwtSecret: text,
        jwksUrl: z.url({ protocol: /^https?$/ }),
        issuer: text,
        audience: text,
        claims: z.record(text, z.union([text, z.array(text).check(z.minLength(1))])),
      }),
    ),
  ),
  authenticate: z.optional(callback as z.ZodMiniType<Authenticate>),
  langgraphAuth: z.optional(
    z.pipe(
      z.unknown().check(z.refine(handlersIn, "expected an Auth object")),
      z.transform((auth) => handlersIn(auth) as LangGraphAuth),
    ),
  ),
  authorize: z.optional(callback as z.ZodMiniType<Authorize>),
  authorizeMetadata: z.optional(callback as z.ZodMiniType<AuthorizeMetadata>),
  listBy: z._default(z.array(text), []),
  budget: z.optional(callback as z.ZodMiniType<BudgetHook>),
  credentials: z.optional(callback as z.ZodMiniType<CredentialsHook>),
  title: z.optional(callback as z.ZodMiniType<TitleHook>),
  refreshUser: z.optional(callback as z.ZodMiniType<RefreshUser>),
  userFields: z._default(z.array(z.string()), []),
  console: z.optional(z.boolean()),
  basePath: z._default(z.string().check(z.regex(/^(\/[\w.-]+)*$/, "expected a path such as /agent")), ""),
  noAuth: z._default(z.boolean(), false),
  hosts: z._default(
    z.array(
      z
        .string()
        .check(
          z.regex(/^(\*|(\*\.)?[\w.-]+)$/, "expected a name such as agent.internal, with no scheme or port"),
          z.toLowerCase(),
        ),
    ),
    [],
  ),
  limits: z.prefault(z.strictObject({ ...limitsShape, stored_bytes: z.optional(z.int().check(z.gte(1))) }), {}),
  store: instance<BaseStore>(),
  memory: z.prefault(
    z.partial(
      z.strictObject({
        shared: z.array(z.array(text.check(z.regex(/^[^.:]+$/, "a label holds no dot or colon")))),
        embeddings: z.custom<Embedder>((value) => isFields(value) && "embedQuery" in value, "expected embeddings"),
        fields: z.array(text),
        ttlMs: z.int().check(z.gte(1)),
        refreshOnRead: z.boolean(),
        sweepMs: positive,
      }),
    ),
    {},
  ),
  webhooks: z._default(webhooksSchema, []),
  logger: z.optional(z.custom<Logger>((value) => isFields(value) && "child" in value, "expected a pino logger")),
  logLevel: z._default(z.enum(["silent", "error", "warn", "info", "debug"]), "info"),
});

export type Options = Omit<z.infer<typeof optionsSchema>, "graphs" | "limits"> & {
  /** A graph has no `source` if it runs in another process. */
  graphs: { name: string; source: GraphSource | undefined; rules: GraphRules }[];
  limits: Limits;
  /** Callers must prove who they are. */
  secured: boolean;
};

const engineOptionsSchema = z.object({
  engines: z.optional(z.int().check(z.gte(0), z.lte(256))),
  python: z.optional(text),
  paceMs: optionsSchema.shape.paceMs,
  logger: optionsSchema.shape.logger,
  logLevel: optionsSchema.shape.logLevel,
});

const refuse = (problem: string) => new Error(`The option ${problem}.`);

/** The options that engines' processes are started with. The others can only be checked once those have loaded the project. */
export function parseEngineOptions(given: unknown): z.infer<typeof engineOptionsSchema> {
  return parseWith(engineOptionsSchema, given, refuse);
}

/** `elsewhere` names the graphs that other processes have loaded. */
export function parseOptions(given: unknown, elsewhere: string[] = []): Options {
  const options = parseWith(optionsSchema, given, refuse);
  if (options.role !== "all" && !options.redis && !options.postgres)
    throw new Error(`The role "${options.role}" needs Redis or Postgres, to share threads with other pods.`);
  const graphs = Object.entries(options.graphs).map(([name, entry]) => {
    const { graph, rules } = splitEntry(entry);
    const source = graph as GraphSource | undefined;
    if (!source && !elsewhere.includes(name))
      throw new Error(`The option "graphs.${name}" has no graph. Is that its name in langgraph.json?`);
    const schema = z.object({ graphs: z.record(z.string(), rulesSchema) });
    return { name, source, rules: parseWith(schema, { graphs: { [name]: rules } }, refuse).graphs[name]! };
  });
  return { ...options, secured: isSecured(options), graphs, limits: options.limits as Limits };
}

function isSecured(options: z.infer<typeof optionsSchema>): boolean {
  const { auth, authenticate, langgraphAuth, authorize, authorizeMetadata } = options;
  const ways = Object.entries({
    "a JWT secret": auth?.jwtSecret,
    "a JWKS URL": auth?.jwksUrl,
    "the option authenticate": authenticate,
    "the authenticate of an Auth object": langgraphAuth?.authenticate,
  }).flatMap(([way, given]) => (given ? way : []));
  if (ways.length > 1)
    throw new Error(`There are two ways to tell who is calling: ${ways[0]} and ${ways[1]}. Keep one.`);
  if (ways.length === 0 && (auth || langgraphAuth || authorize || authorizeMetadata)) {
    throw new Error(
      "Auth is half set up: nothing tells who is calling. Give a JWT secret, a JWKS URL or authenticate.",
    );
  }
  if (auth) checkTokenSettings(auth);
  return ways.length === 1;
}

function checkTokenSettings({
  jwtSecret,
  jwksUrl,
  issuer,
  audience,
  claims = {},
}: NonNullable<GatewayOptions["auth"]>) {
  if (jwtSecret !== undefined && Buffer.byteLength(jwtSecret) < SECRET_BYTES) {
    throw new Error(
      `The JWT secret is shorter than ${SECRET_BYTES} bytes, so it can be guessed from any token. Make one with: openssl rand -hex 32`,
    );
  }
  if (jwksUrl !== undefined && !(issuer && (audience || Object.keys(claims).length > 0))) {
    throw new Error(
      "With a JWKS URL alone, the provider's tokens for other applications would get in. Set --jwt-issuer, and --jwt-audience or --jwt-claims.",
    );
  }
}
