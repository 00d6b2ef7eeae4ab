import { Redis } from "ioredis";
import { expect, onTestFinished, test } from "vitest";
import { Database as Postgres } from "../../src/store/postgres/database.ts";
import { PostgresMemory } from "../../src/store/postgres/memory.ts";
import { parseUrl } from "../../src/store/postgres/url.ts";
import { Database } from "../../src/store/sqlite/database.ts";
import { SqliteMemory } from "../../src/store/sqlite/memory.ts";
import { hasPostgres, startPostgres } from "../support/servers/postgres.ts";
import { hasRedis, startRedis } from "../support/servers/redis.ts";
import { openPostgresStore, openRedisStore } from "../support/stores.ts";
import { letters, storeOn } from "./contract.ts";

// Each backend has a meter: a count of the work that the server says it has done, which no load on the machine changes.

/** The instructions that SQLite's virtual machine has run. */
async function sqlite() {
  const db = await Database.open(":memory:");
  onTestFinished(() => db.close());
  const meter = () => db.row("SELECT sum(nstep) FROM sqlite_stmt WHERE sql LIKE '%FROM memory%' AND NOT busy");
  return { backend: new SqliteMemory(db), meter };
}

/** The commands that Redis has run, scripts' included, and the keys that they looked up. */
async function redis() {
  const { url, stop } = await startRedis();
  const store = await openRedisStore({ redis: url });
  const client = new Redis(url);
  onTestFinished(() => (client.disconnect(), store.close().then(stop)));
  async function meter() {
    const info = await client.info("everything");
    const calls = [...info.matchAll(/^cmdstat_(?!info|ping)\S+?:calls=(\d+)/gm)];
    return [calls.reduce((sum, [, count]) => sum + Number(count), 0), Number(/keyspace_hits:(\d+)/.exec(info)[1])];
  }
  return { backend: store.memory, meter };
}

/** The rows that each step of Postgres's plans has produced or thrown away. */
async function postgres() {
  const { url, stop } = await startPostgres();
  await (await openPostgresStore({ postgres: url })).close();
  const db = new Postgres(parseUrl(url), "threadwire");
  onTestFinished(() => db.close().then(stop));
  const rowsOf = (step) =>
    (step["Actual Rows"] + (step["Rows Removed by Filter"] ?? 0)) * step["Actual Loops"] +
    (step.Plans ?? []).reduce((sum, inner) => sum + rowsOf(inner), 0);
  let count = 0;
  async function rows(sql, values) {
    if (!sql.startsWith("INSERT"))
      count += rowsOf((await db.rows(`EXPLAIN (ANALYZE, FORMAT JSON) ${sql}`, values))[0][0][0].Plan);
    return db.rows(sql, values);
  }
  const backend = new PostgresMemory({ schema: db.schema, rows });
  // One statement adds what would be many thousands of transactions, and does what autovacuum soon would.
  const fill = (from, to) =>
    db
      .rows(
        `INSERT INTO threadwire.memory SELECT 'users:' || n / 10 + 6 || ':', n, n, 0, NULL, NULL, '{}', ''
       FROM generate_series(${from}, ${to - 1}) AS n`,
        [],
        60_000,
      )
      .then(() => db.rows("ANALYZE", [], 60_000));
  return { backend, meter: () => [count], fill };
}

const BACKENDS = [
  { name: "SQLite", open: sqlite, present: true },
  { name: "Redis", open: redis, present: hasRedis },
  { name: "Postgres", open: postgres, present: hasPostgres },
];

for (const { name, open, present } of BACKENDS) {
  test.skipIf(!present)(
    `on ${name}, one user's reads do the same work beside 100,000 items of others as beside 10,000`,
    { timeout: 180_000 },
    async () => {
      const { backend, meter, fill = addOthers } = await open();
      const store = storeOn(backend, { embeddings: letters, sweepMs: 3_600_000 });
      const own = ["users", "5"];
      for (let index = 0; index < 30; index++) await store.put(own, `${index}`, { index, text: "tea" });

      /** Ten items each, under names such as 4, 50 and 51, which sort on both sides of the user's. */
      async function addOthers(from, to) {
        for (let start = from; start < to; start += 1000) {
          const namespaces = Array.from({ length: 1000 }, (_, at) => ["users", `${Math.floor((start + at) / 10) + 6}`]);
          await store.batch(namespaces.map((namespace, at) => ({ namespace, key: `${at}`, value: {}, index: false })));
        }
      }
      const reads = {
        get: async () => [await store.get(own, "7")],
        search: () => store.search(own),
        filter: () => store.search(own, { filter: { index: { $gte: 28 } } }),
        query: () => store.search(own, { query: "tea" }),
        namespaces: () => store.listNamespaces({ prefix: own }),
        top: () => store.listNamespaces({ maxDepth: 1 }),
      };
      async function work() {
        const done = {};
        for (const [read, run] of Object.entries(reads)) {
          const before = await meter();
          expect(await run()).not.toEqual([]);
          done[read] = (await meter()).map((count, at) => count - before[at]);
        }
        return done;
      }

      await fill(0, 10_000);
      // The first use of a statement or script also prepares it.
      await work();
      const few = await work();
      await fill(10_000, 100_000);
      expect(await work()).toEqual(few);
      expect(Object.values(few).flat()).not.toContain(0);

      await expect(store.search(["users"], { query: "tea" })).rejects.toThrow("ranks at most 10000 items");
      await expect(store.search([], { filter: { index: -1 } })).rejects.toThrow("reads at most 100000 items");
    },
  );
}
