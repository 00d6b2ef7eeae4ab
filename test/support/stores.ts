import { randomUUID } from "node:crypto";
import { describe, inject } from "vitest";
import { PostgresStore } from "../../src/postgres/store.ts";
import { RedisStore } from "../../src/redis/store.ts";
import { SqliteStore } from "../../src/store/sqlite.ts";
import { hasPostgres } from "./postgres.ts";
import { hasRedis } from "./redis.ts";

const QUIET = { info() {}, warn() {} };

/** Gateway options for an empty corner of the shared Redis. Pods that get the same ones share threads. */
export function redisOptions() {
  return { redis: inject("redisUrl"), redisPrefix: `${randomUUID().slice(0, 8)}:` };
}

export function openRedisStore({ redis, redisPrefix }) {
  return RedisStore.open({ url: redis, prefix: redisPrefix }, console);
}

/** Gateway options for a new schema, by default on the Postgres that `npm run test:postgres` shares. */
export function postgresOptions(postgres = inject("postgresUrl")) {
  return { postgres, postgresSchema: `test_${randomUUID().slice(0, 8)}` };
}

export function openPostgresStore({ postgres, postgresSchema, postgresListen }, log = QUIET) {
  return PostgresStore.open({ url: postgres, schema: postgresSchema, listenUrl: postgresListen }, log);
}

/**
 * Declares the suite for SQLite and Redis, or under `npm run test:postgres` for Postgres. `options()` is for a gateway,
 * and `open()` gives a bare store.
 */
export function onBothStores(name, suite) {
  if (inject("onPostgres")) {
    describe.skipIf(!hasPostgres)(`${name}, on Postgres`, () =>
      suite({ options: () => postgresOptions(), open: () => openPostgresStore(postgresOptions()) }),
    );
    return;
  }
  describe(`${name}, on SQLite`, () =>
    suite({ options: () => ({ data: ":memory:" }), open: () => SqliteStore.open(":memory:") }));
  describe.skipIf(!hasRedis)(`${name}, on Redis`, () =>
    suite({ options: redisOptions, open: () => openRedisStore(redisOptions()) }),
  );
}
