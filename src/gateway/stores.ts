import type { Logger } from "pino";
import type { MemoryBackend } from "../store/memory.ts";
import type { Store } from "../store/store.ts";
import type { Options } from "./options.ts";

/** Loads only the driver that the options ask for. */
export async function openStore(options: Options, log: Logger): Promise<Store & { memory: MemoryBackend }> {
  const { redis, redisPrefix, postgres, postgresSchema, postgresListen, data } = options;
  if (postgres && redis) throw new Error("Give Redis or Postgres, not both.");
  if (postgres) {
    const { PostgresStore } = await import("../postgres/store.ts");
    return PostgresStore.open({ url: postgres, schema: postgresSchema, listenUrl: postgresListen }, log);
  }
  if (!redis) return (await import("../store/sqlite.ts")).SqliteStore.open(data);
  return (await import("../redis/store.ts")).RedisStore.open({ url: redis, prefix: redisPrefix }, log);
}
