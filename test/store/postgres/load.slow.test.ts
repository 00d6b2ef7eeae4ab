import pg from "pg";
import { describe, expect, onTestFinished, test } from "vitest";
import { atDistance } from "../../support/servers/distance.ts";
import { hasPostgres, sql } from "../../support/servers/postgres.ts";
import { postgresOptions } from "../../support/stores.ts";
import { commitOf, storeOn } from "./pods.ts";
import { keptLog, ownPostgres } from "./servers.ts";

const lease = { token: "l", ms: 60_000, ifExpired: false };
const UNAVAILABLE = { name: "StoreUnavailable" };

describe.skipIf(!hasPostgres)("a Postgres that is set up for speed", () => {
  const postgres = ownPostgres({ settings: { synchronous_commit: "off", wal_writer_delay: "10s" } });

  test("has every acknowledged write after a crash", async () => {
    const store = await storeOn(postgresOptions(postgres.url));
    await store.commit("t", commitOf(0, { events: ["first"], lease }));
    await store.append("t", { lease: "l", number: 1, events: ["second"], debug: [], notes: [], documents: new Map() });

    await postgres.crash();
    await postgres.start();

    await expect.poll(() => store.range("t", "user", 0, 9)).toMatchObject({ head: 2 });
  });
});

describe.skipIf(!hasPostgres)("a Postgres under strain", () => {
  const postgres = ownPostgres();
  const counted = async (from) => Number((await sql(postgres.url, `SELECT ${from}`))[0].count);
  const sessions = () => counted("sum(sessions) AS count FROM pg_stat_database");

  test("far away, thousands of reads share statements, and leases, tokens, commits and probes pass them", async () => {
    const far = await atDistance(postgres.url, 20);
    const log = keptLog();
    const store = await storeOn(postgresOptions(far.url), log);
    onTestFinished(() => store.close().then(far.stop));
    await store.commit("t", commitOf(0, { events: ["e"], documents: new Map([["d", "1"]]), lease }));
    await store.putView("t", 1, "view", { events: 9, ms: 60_000 });
    const kinds = [
      () => store.read("t").then(({ revision }) => revision === 1),
      () => store.getView("t").then((view) => view === "view"),
      () => store.range("t", "user", 1, 1).then(({ entries }) => entries[0].event === "e"),
      () => store.documents("t", ["d", "none"]).then((bodies) => bodies.join() === "1,"),
    ];
    // One at a time, these would take 50 s on all of the pod's connections.
    const reads = Array.from({ length: 20_000 }, (_, index) => kinds[index % kinds.length]());
    const unbatched = Array.from({ length: 300 }, () => store.memory.get({ namespace: "a:", key: "k" }));
    const ended = [];
    for (const line of [reads, unbatched]) void line.at(-1).then(() => ended.push(line.length));

    const append = { lease: "l", number: 1, events: ["token"], debug: [], notes: [], documents: new Map() };
    await Promise.all([
      store.renew("t", "l", 60_000),
      store.append("t", append),
      store.commit("u", commitOf(0)),
      store.ping(),
    ]);

    expect(ended).toEqual([]);
    expect(new Set(await Promise.all(reads))).toEqual(new Set([true]));
    await Promise.all(unbatched);
    expect(log.messages).toEqual([]);
  });

  test("reads too large for one answer are all answered", async () => {
    const store = await storeOn(postgresOptions(postgres.url));
    const names = ["a", "b", "c", "d", "e"];
    await store.commit("t", commitOf(0, { documents: new Map(names.map((name) => [name, name.repeat(3_000_000)])) }));

    const bodies = (await Promise.all(names.map((name) => store.documents("t", [name])))).flat();

    expect(bodies.map((body) => body[0] + body.length)).toEqual(names.map((name) => `${name}3000000`));
  });

  test("while our tables are locked it counts as down, and holds no more connections than the pool's", async () => {
    const options = postgresOptions(`${postgres.url}?application_name=locked`);
    const store = await storeOn(options);
    const locker = new pg.Client(postgres.url);
    await locker.connect();
    onTestFinished(() => locker.end());
    const tables = ["threads", "hints", "memory"].map((table) => `${options.postgresSchema}.${table}`);
    await locker.query(`BEGIN; LOCK ${tables.join()}`);
    const asked = () => [
      store.read("t"),
      store.commit("t", commitOf(0)),
      store.memory.get({ namespace: "a:", key: "k" }),
    ];

    const outcomes = await Promise.allSettled(Array.from({ length: 20 }, asked).flat());

    expect(outcomes).toMatchObject(outcomes.map(() => ({ reason: UNAVAILABLE })));
    await expect(store.ping()).rejects.toMatchObject(UNAVAILABLE);
    const ours = "count(*) FROM pg_stat_activity WHERE application_name = 'locked'";
    expect(await counted(ours)).toBeLessThanOrEqual(9);
    // Only the probe is left waiting.
    await expect.poll(() => counted(`${ours} AND wait_event_type = 'Lock'`)).toBeLessThanOrEqual(1);
    await locker.query("COMMIT");
    await expect.poll(() => store.commit("t", commitOf(0, { events: ["e"] }))).toMatchObject({ seq: 1 });
  });

  test("a primary that turns read-only counts as down, and is asked again at growing intervals", async () => {
    const log = keptLog();
    const store = await storeOn(postgresOptions(postgres.url), log);
    const readOnly = (value) =>
      sql(postgres.url, `ALTER SYSTEM SET default_transaction_read_only = ${value}`).then(() =>
        sql(postgres.url, "SELECT pg_reload_conf()"),
      );
    const before = await sessions();
    await readOnly("on");

    await expect.poll(() => store.away).toBe(true);
    await expect(store.ping()).rejects.toMatchObject(UNAVAILABLE);
    await expect(store.commit("t", commitOf(0))).rejects.toMatchObject(UNAVAILABLE);
    await readOnly("off");

    await expect.poll(() => store.commit("t", commitOf(0, { events: ["e"] }))).toMatchObject({ seq: 1 });
    expect((await sessions()) - before).toBeLessThan(25);
    expect(log.messages).toEqual(["the Postgres connection failed; reconnecting", "the Postgres connection is back"]);
  });
});
