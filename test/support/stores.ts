import { randomUUID } from "node:crypto";
import { describe, inject } from "vitest";
import { PostgresStore } from "../../src/store/postgres/store.ts";
import { RedisStore } from "../../src/redis/store.ts";
import { SqliteStore } from "../../src/store/sqlite/store.ts";
import { TieredStore } from "../../src/store/tiered/store.ts";
import { hasPostgres } from "./servers/postgres.ts";
import { hasRedis } from "./servers/redis.ts";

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

/** For records that are any text. Each thread is at rest, and a test's own hints and listings stay in Redis. */
export const OPAQUE = {
  implied: () => ({ hints: [], listings: [], counted: [], documents: new Map(), atRest: true }),
  isDeleted: (record) => record === "gone",
  unchanging: ["#"],
  purposeOf: () => "list",
};

/** A bare store, whose threads stay in Redis unless `tiers` says otherwise. */
export async function openTieredStore({ redis, redisPrefix, postgres, postgresSchema }, tiers) {
  return TieredStore.open({
    redis: await RedisStore.open({ url: redis, prefix: redisPrefix, use: "working set" }, QUIET),
    postgres: await PostgresStore.open({ url: postgres, schema: postgresSchema, use: "record" }, QUIET),
    interpreter: OPAQUE,
    offloadAfterMs: 600_000,
    log: QUIET,
    moved() {},
    ...tiers,
  });
}

/** Redis with Postgres, where threads leave Redis as soon as they can. */
export function tieredOptions(postgres) {
  return { ...redisOptions(), ...postgresOptions(postgres), offloadAfterMs: 1 };
}

/**
 * Declares the suite for SQLite and for Redis, or under `npm run test:postgres` for Postgres without and with Redis.
 * `options()` is for a gateway, and `open()` gives a bare store.
 */
export function onBothStores(name, suite) {
  if (inject("onPostgres")) {
    describe.skipIf(!hasPostgres)(`${name}, on Postgres`, () =>
      suite({ options: () => postgresOptions(), open: () => openPostgresStore(postgresOptions()) }),
    );
    describe.skipIf(!hasPostgres || !hasRedis)(`${name}, on Redis with Postgres`, () =>
      suite({ options: () => tieredOptions(), open: () => openTieredStore(tieredOptions()) }),
    );
    return;
  }
  describe(`${name}, on SQLite`, () =>
    suite({ options: () => ({ data: ":memory:" }), open: () => SqliteStore.open(":memory:") }));
  describe.skipIf(!hasRedis)(`${name}, on Redis`, () =>
    suite({ options: redisOptions, open: () => openRedisStore(redisOptions()) }),
  );
}
