import { Redis } from "ioredis";
import { expect, onTestFinished } from "vitest";
import { sql } from "../../support/servers/postgres.ts";
import { startProxy } from "../../support/servers/proxy.ts";
import { tieredOptions } from "../../support/stores.ts";

export const NEVER = { offloadAfterMs: 600_000 };

/** Options for pods that reach both servers through proxies, and ways to look at and harm what the servers hold. */
export async function tiers(postgres, fields) {
  const direct = { ...tieredOptions(postgres.url), ...fields };
  const toRedis = await startProxy(Number(new URL(direct.redis).port));
  const toPostgres = await startProxy(postgres.port);
  const redis = new Redis(direct.redis);
  onTestFinished(() => redis.disconnect());
  const keys = () => redis.keys(`${direct.redisPrefix}*`);
  const rows = (text, ...values) =>
    sql(`${postgres.url}?options=-c%20search_path%3D${direct.postgresSchema}`, text, values);
  const revisionIn = async ({ id }) => Number(await redis.hget(`${direct.redisPrefix}{${id}}:state`, "revision"));
  const copyOf = async ({ id }) => (await rows("SELECT revision::int, record FROM threads WHERE id = $1", id))[0];

  /** As after a restart or a failover: Redis holds only this, and every connection to it is new. */
  async function becomes(snapshot) {
    toRedis.down();
    await expect.poll(async () => (await keys()).length > 0 && redis.del(await keys())).toBe(false);
    for (const [key, dump] of snapshot) await redis.restore(key, 0, dump, "REPLACE");
    toRedis.restore();
  }

  return {
    options: { ...direct, redis: toRedis.url, postgres: `postgres://admin@127.0.0.1:${toPostgres.port}/postgres` },
    direct,
    toPostgres,
    rows,
    becomes,
    loseRedis: () => becomes([]),
    async snapshot() {
      const dumps = await Promise.all((await keys()).map(async (key) => [key, await redis.dumpBuffer(key)]));
      return dumps.filter(([, dump]) => dump);
    },
    /** Without the prefix, and without those that expire. */
    async lastingKeys() {
      const all = await Promise.all((await keys()).map(async (key) => ((await redis.pttl(key)) === -1 ? key : [])));
      return all
        .flat()
        .map((key) => key.slice(direct.redisPrefix.length))
        .sort();
    },
    inRedis: async (thread) => (await revisionIn(thread)) > 0,
    left: (thread) => expect.poll(() => revisionIn(thread)).toBe(0),
    copied: (thread) =>
      expect.poll(async () => (await copyOf(thread))?.revision === (await revisionIn(thread))).toBe(true),
    copyOf,
  };
}

export async function metric({ url }, name) {
  const lines = (await (await fetch(`${url}/metrics`)).text()).split("\n");
  return Number(lines.find((line) => line.startsWith(`threadwire_${name} `)).split(" ")[1]);
}

export async function listed(client, fields) {
  return (await client.send({ type: "list", ...fields })).threads.map(({ thread_id }) => thread_id);
}
