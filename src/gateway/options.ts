import type { Server } from "node:http";
import type { BaseStore } from "@langchain/langgraph";
import type { Logger } from "pino";
import * as z from "zod/mini";
import type { GraphSource } from "../graphs/graph.ts";
import { rulesSchema, type GraphRules } from "../graphs/rules.ts";
import { parseWith } from "../protocol/parse.ts";
import { DEFAULT_LIMITS, type Limits } from "./limits.ts";

export interface GatewayOptions {
  /** By name: a graph, or an object that has the graph beside its rules. */
  graphs: Record<string, GraphSource | (GraphRules & { graph: GraphSource })>;
  /** The application's own server. Without one, the gateway listens on `host` and `port`. */
  server?: Server;
  host?: string;
  port?: number;
  /** A Redis URL, for many pods. Without one, threads are kept in the SQLite file `data`. */
  redis?: string;
  redisPrefix?: string;
  data?: string;
  /** A "gateway" runs no graphs, and a "worker" serves no clients. */
  role?: "all" | "gateway" | "worker";
  /** How many graphs one pod runs at once. */
  maxRuns?: number;
  leaseMs?: number;
  drainMs?: number;
  retainEvents?: number;
  retainMs?: number;
  /** How long an idle thread is kept. The default is for ever. */
  threadTtlMs?: number;
  /** Origins, beside the gateway's own, whose pages may call it. */
  origins?: string[];
  /** Allows an address other than loopback without auth. */
  noAuth?: boolean;
  limits?: Partial<Limits>;
  /** LangGraph's long-term store, for every graph. */
  store?: BaseStore;
  logger?: Logger;
  logLevel?: "silent" | "error" | "warn" | "info" | "debug";
}

/** What a user's `threadwire.config` exports. Its graphs come from `langgraph.json`, so here they need only rules. */
export type Config = Omit<GatewayOptions, "graphs"> & { graphs?: Record<string, GraphRules & { graph?: GraphSource }> };

/** Timers cannot wait longer. */
const positive = z.int().check(z.gte(1), z.lte(2 ** 31 - 1));
const instance = <Type>() =>
  z.optional(z.custom<Type>((value) => typeof value === "object" && value !== null, "expected an object"));

const optionsSchema = z.strictObject({
  graphs: z.record(z.string(), z.unknown()),
  server: instance<Server>(),
  host: z._default(z.string().check(z.minLength(1)), "127.0.0.1"),
  port: z._default(z.int().check(z.gte(0), z.lte(65535)), 8787),
  redis: z.optional(z.string()),
  redisPrefix: z._default(z.string().check(z.regex(/^[^{}]*$/, "braces are not allowed")), "threadwire:"),
  data: z._default(z.string().check(z.minLength(1)), ".threadwire/threads.db"),
  role: z._default(z.enum(["all", "gateway", "worker"]), "all"),
  maxRuns: z._default(positive, 500),
  leaseMs: z._default(positive.check(z.gte(100)), 10_000),
  drainMs: z._default(z.int().check(z.gte(0)), 25_000),
  retainEvents: z._default(positive, 10_000),
  retainMs: z._default(z.int().check(z.gte(1)), 86_400_000),
  threadTtlMs: z.optional(z.int().check(z.gte(1))),
  origins: z._default(z.array(z.string()), []),
  noAuth: z._default(z.boolean(), false),
  limits: z.optional(
    z.partial(z.strictObject(Object.fromEntries(Object.keys(DEFAULT_LIMITS).map((name) => [name, positive])))),
  ),
  store: instance<BaseStore>(),
  logger: instance<Logger>(),
  logLevel: z._default(z.enum(["silent", "error", "warn", "info", "debug"]), "info"),
});

export type Options = Omit<z.infer<typeof optionsSchema>, "graphs" | "limits"> & {
  graphs: { name: string; source: GraphSource; rules: GraphRules }[];
  limits: Limits;
};

export function parseOptions(given: unknown): Options {
  const refuse = (problem: string) => new Error(`The option ${problem}.`);
  const options = parseWith(optionsSchema, given, refuse);
  if (options.role !== "all" && !options.redis)
    throw new Error(`The role "${options.role}" needs Redis, to share threads with other pods.`);
  const graphs = Object.entries(options.graphs).map(([name, entry]) => {
    const withRules = typeof entry === "object" && entry !== null && Object.getPrototypeOf(entry) === Object.prototype;
    const { graph: source, ...rest } = (withRules ? entry : { graph: entry }) as { graph?: GraphSource };
    if (!source) throw new Error(`The option "graphs.${name}" has no graph. Is that its name in langgraph.json?`);
    const schema = z.object({ graphs: z.record(z.string(), rulesSchema) });
    return { name, source, rules: parseWith(schema, { graphs: { [name]: rest } }, refuse).graphs[name]! };
  });
  return { ...options, graphs, limits: { ...DEFAULT_LIMITS, ...options.limits } };
}
