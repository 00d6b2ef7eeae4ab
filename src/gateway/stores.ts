import { resolve } from "node:path";
import type { Logger } from "pino";
import { interpreter } from "../sessions/state/interpreter.ts";
import { copyStore, type Progress, type Side } from "../store/copy.ts";
import type { MemoryBackend } from "../store/memory.ts";
import type { Store } from "../store/store.ts";
import type { Metrics } from "../telemetry/metrics.ts";
import { isLoopback } from "./auth/origin-guard.ts";
import type { Options } from "./options.ts";

export type { Progress };

/** One side of a copy. `place` is a SQLite file, a Redis URL or a Postgres URL. */
interface Place {
  place: string;
  prefix: string | undefined;
  schema: string | undefined;
}

// Only the drivers that are asked for are loaded.
const sqliteStore = async () => (await import("../store/sqlite/store.ts")).SqliteStore;
const redisStore = async () => (await import("../redis/store.ts")).RedisStore;
const postgresStore = async () => (await import("../store/postgres/store.ts")).PostgresStore;

export async function openStore(
  options: Options,
  log: Logger,
  metrics: Metrics,
): Promise<Store & { memory: MemoryBackend }> {
  const {
    redis: redisUrl,
    redisPrefix: prefix,
    postgres: url,
    postgresSchema: schema,
    postgresListen,
    leaveRedis,
  } = options;
  // Where an application's own server listens is not known here, but `noAuth` says that it is beyond loopback.
  const inProduction = options.secured || (options.server ? options.noAuth : !isLoopback(options.host));
  const keeping = options.allowDataLoss ? "optional" : inProduction ? "required" : "trial";
  if (!url && !redisUrl) return (await sqliteStore()).open(options.data);
  if (!url) return (await redisStore()).open({ url: redisUrl!, prefix, keeping }, log);
  if (!redisUrl) return (await postgresStore()).open({ url, schema, listenUrl: postgresListen, leaveRedis }, log);

  const redis = await (await redisStore()).open({ url: redisUrl, prefix, use: "working set", keeping }, log);
  const postgres = await (
    await postgresStore()
  )
    .open({ url, schema, use: "record" }, log)
    .catch(async (error: unknown) => {
      await redis.close();
      throw error;
    });
  const { retainEvents, retainMs, threadTtlMs, offloadAfterMs, limits } = options;
  const store = await (
    await import("../store/tiered/store.ts")
  ).TieredStore.open({
    redis,
    postgres,
    interpreter: interpreter(
      { retention: { events: retainEvents, ms: retainMs }, threadTtlMs },
      limits.stored_bytes !== undefined,
    ),
    offloadAfterMs,
    log,
    moved: (how) => metrics.moves.inc({ how }),
  });
  for (const how of ["offloaded", "restored", "replaced"]) metrics.moves.inc({ how }, 0);
  metrics.beforeScrape(async () => metrics.copyLag.set((await store.copyLagMs().catch(() => NaN)) / 1000));
  return store;
}

export async function copyBetween(
  from: Place,
  to: Place,
  report: (progress: Progress) => void,
  { allowDataLoss = false } = {},
): Promise<Progress> {
  const source = await openSide(from, true);
  try {
    const target = await openSide(to, false, allowDataLoss);
    // The pods' settings are not known here, so each thread's chores are due at once, and the first sweep moves them on.
    const reader = interpreter({ retention: { events: 0, ms: 0 }, threadTtlMs: undefined }, false);
    const copying = { interpreter: reader, source: nameOf(from), counts: (thread: string) => !thread.includes("/") };
    return await copyStore(source, target, copying, report).finally(() => target.close());
  } finally {
    await source.close();
  }
}

/** A login and the parameters of a URL may change between two copies from one store. */
function nameOf({ place, prefix = "threadwire:", schema = "threadwire" }: Place): string {
  return place.includes("://")
    ? `${place.trim().replace(/^[^?]*@|^.*?:\/\/|\?.*/g, "")} ${prefix} ${schema}`
    : resolve(place);
}

async function openSide(
  { place: url, prefix, schema }: Place,
  isSource: boolean,
  allowDataLoss = false,
): Promise<Side & Pick<Store, "close">> {
  const log = { info() {}, warn: (fields: object, message: string) => console.error(message, JSON.stringify(fields)) };
  if (/^\s*postgres[^/]*:/.test(url))
    return (await postgresStore()).open({ url, schema, use: isSource ? "source" : "target" }, log);
  if (/^\s*redis[^/]*:/.test(url))
    return (await redisStore()).open(
      { url, prefix, use: isSource ? "source" : "alone", keeping: allowDataLoss ? "optional" : "required" },
      log,
    );
  if (url.includes("://")) throw new Error("A store is a SQLite file, a redis:// URL or a postgres:// URL.");
  return isSource ? (await sqliteStore()).source(url) : (await sqliteStore()).open(url);
}
