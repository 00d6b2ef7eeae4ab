import { afterAll, beforeAll, describe, expect, test } from "vitest";
import { storeContract } from "../contract.ts";
import { hasPostgres, PGBOUNCER, startPgBouncer } from "../../support/servers/postgres.ts";
import { hasRedis } from "../../support/servers/redis.ts";
import { openPostgresStore, openTieredStore, postgresOptions, tieredOptions } from "../../support/stores.ts";
import { betweenPods, storeOn } from "./pods.ts";
import { keptLog, ownPostgres } from "./servers.ts";

const bin = process.env.NEWEST_POSTGRES_BIN;

function poolerOf(postgres) {
  const pooler = {};
  beforeAll(async () => void Object.assign(pooler, await startPgBouncer(postgres)));
  afterAll(() => pooler.stop());
  return pooler;
}

describe.skipIf(!bin)("the newest Postgres", () => {
  const postgres = ownPostgres({ bin });
  describe("the store contract", () => storeContract(() => openPostgresStore(postgresOptions(postgres.url))));
  betweenPods(() => Array(2).fill(postgresOptions(postgres.url)));

  describe.skipIf(!PGBOUNCER || !hasRedis)("behind PgBouncer, and beside Redis", () => {
    const pooler = poolerOf(postgres);
    storeContract(() => openTieredStore(tieredOptions(pooler.url)));
  });
});

describe.skipIf(!hasPostgres || !PGBOUNCER)("behind PgBouncer in transaction mode", () => {
  const postgres = ownPostgres();
  const pooler = poolerOf(postgres);

  describe("the store contract", () => storeContract(() => openPostgresStore(postgresOptions(pooler.url))));
  describe("with no other way in", () => betweenPods(() => Array(2).fill(postgresOptions(pooler.url))));
  describe("where one pod listens past it", () =>
    betweenPods(() => {
      const options = postgresOptions(pooler.url);
      return [options, { ...options, postgresListen: postgres.url }];
    }));

  test("a pod says so if it has to poll", async () => {
    const [polling, listening] = [keptLog(), keptLog()];
    await storeOn(postgresOptions(pooler.url), polling);
    await storeOn({ ...postgresOptions(pooler.url), postgresListen: postgres.url }, listening);

    expect(polling.messages).toEqual([expect.stringContaining("--postgres-listen")]);
    expect(listening.messages).toEqual([]);
  });
});
