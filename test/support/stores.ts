import { randomUUID } from "node:crypto";
import { describe, inject } from "vitest";
import { RedisStore } from "../../src/redis/store.ts";
import { SqliteStore } from "../../src/store/sqlite.ts";
import { hasRedis } from "./redis.ts";

/** Gateway options for an empty corner of the shared Redis. Pods that get the same ones share threads. */
export function redisOptions() {
  return { redis: inject("redisUrl"), redisPrefix: `${randomUUID().slice(0, 8)}:` };
}

export function openRedisStore({ redis, redisPrefix }) {
  return RedisStore.open({ url: redis, prefix: redisPrefix }, console);
}

/** Declares the suite once for each store. `options()` is for a gateway, and `open()` gives a bare store. */
export function onBothStores(name, suite) {
  describe(`${name}, on SQLite`, () =>
    suite({ options: () => ({ data: ":memory:" }), open: () => SqliteStore.open(":memory:") }));
  describe.skipIf(!hasRedis)(`${name}, on Redis`, () =>
    suite({ options: redisOptions, open: () => openRedisStore(redisOptions()) }),
  );
}
