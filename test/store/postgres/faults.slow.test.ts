import { describe, expect, test } from "vitest";
import { connect } from "../../support/client.ts";
import { asking, chain, gate, ScriptedModel } from "../../support/graphs.ts";
import { startGateway } from "../../support/pods.ts";
import { hasPostgres, sql } from "../../support/servers/postgres.ts";
import { startProxy } from "../../support/servers/proxy.ts";
import { postgresOptions } from "../../support/stores.ts";
import { commitOf, storeOn } from "./pods.ts";
import { keptLog, ownPostgres } from "./servers.ts";

describe.skipIf(!hasPostgres)("faults of Postgres", () => {
  const postgres = ownPostgres();

  async function proxied(log) {
    const proxy = await startProxy(postgres.port);
    const options = postgresOptions(`postgres://admin@127.0.0.1:${proxy.port}/postgres`);
    return { proxy, store: await storeOn(options, log), direct: { ...options, postgres: postgres.url } };
  }

  test("while it is down commands are unavailable, sockets stay open, and the run then goes on", async () => {
    const held = gate();
    const model = new ScriptedModel(async function* () {
      yield "before ";
      await held.opened;
      yield "after";
    });
    const graph = chain({ chat: asking(model) });
    const options = { ...postgresOptions(postgres.url), leaseMs: 60_000 };
    const [a, b] = await Promise.all([startGateway({ graph }, options), startGateway({ graph }, options)]);
    const thread = await (await connect(a.url)).create("graph");
    const follower = await (await connect(b.url)).follow(thread.id, { after_seq: 0 });
    const run = await thread.say("one");
    await follower.event("text.delta", run);

    await postgres.crash();
    held.open();
    const second = { type: "enqueue", thread_id: thread.id, text: "two", key: "k" };
    expect(await thread.client.refused(second)).toMatchObject({ code: "unavailable" });
    expect((await fetch(`${a.url}/readyz`)).status).toBe(503);
    await postgres.start();
    await expect.poll(async () => (await thread.client.reply(second)).ok).toBe(true);
    const { run_id } = await thread.client.send(second);
    await Promise.all([thread.ended(run_id), follower.ended(run_id)]);

    expect(thread.lines).toEqual(["user: one", "answer: before after", "user: two", "answer: before after"]);
    expect(follower.events).toEqual(thread.events);
  });

  test("while it has no room commands are unavailable, a metric tells, and the run then goes on", async () => {
    const held = gate();
    const model = new ScriptedModel(async function* () {
      yield "before ";
      await held.opened;
      yield "after";
    });
    const options = postgresOptions(postgres.url);
    const { url } = await startGateway({ graph: chain({ chat: asking(model) }) }, options);
    const thread = await (await connect(url)).create("graph");
    const run = await thread.say("one");
    await thread.event("text.delta", run);

    // Postgres raises this error when a table's file cannot grow.
    const schema = `"${options.postgresSchema}"`;
    await sql(
      postgres.url,
      `CREATE FUNCTION ${schema}.no_room() RETURNS trigger LANGUAGE plpgsql AS $$ BEGIN RAISE disk_full; END $$;
      CREATE TRIGGER no_room BEFORE INSERT ON ${schema}.events EXECUTE FUNCTION ${schema}.no_room()`,
    );
    held.open();
    expect(await thread.refused("enqueue", { text: "two" })).toMatchObject({
      code: "unavailable",
      message: expect.stringContaining("out of disk space"),
    });
    expect(await (await fetch(`${url}/metrics`)).text()).toMatch(/^threadwire_store_full 1$/m);
    expect((await (await connect(url)).follow(thread.id)).lines).toEqual(["user: one", "answer (streaming): before "]);

    await sql(postgres.url, `DROP TRIGGER no_room ON ${schema}.events`);
    await thread.ended(run);
    expect(thread.lines).toEqual(["user: one", "answer: before after"]);
  });

  test("a write whose reply is lost happens once", async () => {
    const { proxy, store } = await proxied();
    const lease = { token: "l", ms: 60_000, ifExpired: false };
    const append = { lease: "l", number: 1, events: ["second"], debug: [], notes: [], documents: new Map() };

    void proxy.loseReply(/first/);
    expect(await store.commit("t", commitOf(0, { events: ["first"], lease }))).toBe("repeated");
    void proxy.loseReply(/second/);
    expect(await store.append("t", append)).toBe("repeated");

    expect((await store.range("t", "user", 0, 9)).entries.map(({ event }) => event)).toEqual(["first", "second"]);
  });

  test("connections that go silent are replaced, the gap is reported, and the log says so once", async () => {
    const log = keptLog();
    const { proxy, store, direct } = await proxied(log);
    const signals = [];
    store.onSignal((signal) => signals.push(signal));
    const gap = new Promise((resolve) => store.onGap(resolve));
    await Promise.all([1, 2, 3].map(() => store.ping()));

    proxy.silence();
    proxy.restore();
    await expect(store.ping()).rejects.toThrow("Postgres is out of reach.");
    await gap;
    await (await storeOn(direct)).signal("heard");

    await expect.poll(() => signals).toEqual(["heard"]);
    await expect
      .poll(() => log.messages)
      .toEqual(["the Postgres connection failed; reconnecting", "the Postgres connection is back"]);
    expect(await store.commit("t", commitOf(0, { events: ["e"] }))).toMatchObject({ seq: 1 });
  });

  test("tombstones, commit ids and notices do not stay for ever", async () => {
    const options = postgresOptions(postgres.url);
    const store = await storeOn(options);
    const inSchema = `${postgres.url}?options=-c%20search_path%3D${options.postgresSchema}`;
    await store.commit("t", commitOf(0, { events: ["deleted"], documents: new Map([["key", "1"]]), eraseFor: 0 }));
    await store.signal("x".repeat(9000));
    const tables = ["threads", "events", "documents", "commits", "notices"];
    const rows = () => sql(inSchema, tables.map((table) => `SELECT FROM ${table}`).join(" UNION ALL "));
    expect(await rows()).toHaveLength(tables.length);

    await sql(inSchema, "UPDATE commits SET at = 0; UPDATE notices SET at = 0; SELECT tidy()");

    expect(await rows()).toEqual([]);
  });
});
