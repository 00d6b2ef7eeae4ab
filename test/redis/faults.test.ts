import { randomUUID } from "node:crypto";
import { describe, expect, onTestFinished, test } from "vitest";
import { RedisStore } from "../../src/redis/store.ts";
import { connect } from "../support/client.ts";
import { echo } from "../support/graphs.ts";
import { startGateway } from "../support/pods.ts";
import { startProxy } from "../support/servers/proxy.ts";
import { hasRedis } from "../support/servers/redis.ts";
import { countingRun, insist, THREAD } from "./counting.ts";
import { fleetForTest } from "./deployments.ts";

/** With `everysec`, Redis may reply before it has written to the file, and a kill then loses that. */
const DURABLE = ["appendonly yes", "appendfsync always"];
const LEASE = { token: "a", ms: 60_000, ifExpired: false };
const commitOf = (revision, fields) => ({
  id: randomUUID(),
  revision,
  record: "r",
  events: [],
  documents: new Map(),
  hints: [],
  ...fields,
});

async function proxied() {
  const redis = await fleetForTest().standalone();
  return { ...redis, proxy: await startProxy(redis.master.port) };
}

async function openStore(url) {
  const logged = [];
  const note = ({ cause }, message) => logged.push(cause ?? message);
  const store = await RedisStore.open({ url }, { info: note, warn: note });
  onTestFinished(() => store.close());
  return { store, logged };
}

describe.skipIf(!hasRedis)("a connection to Redis", () => {
  test("loses the replies to a command and to a token, and each happens once", async () => {
    const { proxy } = await proxied();
    const counting = await countingRun(proxy.url);

    await Promise.all([proxy.loseReply(/two /), counting.two()]);
    await Promise.all([proxy.loseReply(/Renamed/), counting.thread.send("update", { title: "Renamed" })]);

    await counting.completesUnharmed();
    expect(counting.thread.events.filter(({ type }) => type === "thread.updated")).toHaveLength(1);
  });

  test("for events is gone while that for commands works, and the pod is not ready until it is back", async () => {
    const { url: redis, master } = await fleetForTest().standalone();
    const { url } = await startGateway({ graph: echo().graph }, { redis });
    const ready = async () => (await fetch(`${url}/readyz`)).status;

    await master.admin.config("SET", "maxclients", 2);
    await master.admin.client("KILL", "TYPE", "pubsub");
    await expect.poll(ready).toBe(503);
    await master.admin.config("SET", "maxclients", 100);

    await expect.poll(ready).toBe(200);
    expect((await (await (await connect(url)).create("graph")).turn("one")).type).toBe("run.completed");
  });

  test("is cut again and again during a run, which goes on", async () => {
    const { proxy } = await proxied();
    const counting = await countingRun(proxy.url);

    proxy.cut();
    counting.two();
    await counting.hears("two");
    proxy.cut();

    await counting.completesUnharmed();
  });

  test("goes silent; the pod notices, reconnects and fills the gap", async () => {
    const { url, proxy, master } = await proxied();
    const graphs = { chat: echo().graph };
    const writer = await (await connect((await startGateway(graphs, { redis: url })).url)).create("chat");
    const reader = await connect((await startGateway(graphs, { redis: proxy.url, role: "gateway" })).url);
    const thread = await reader.follow(writer.id, { after_seq: 0 });

    await master.admin.config("RESETSTAT");
    proxy.silence();
    proxy.restore();
    await thread.ended((await writer.turn("hi")).run_id);

    expect(thread.events).toEqual(writer.events);
    // Once for the signals and once for the thread.
    await expect.poll(() => master.admin.info("commandstats")).toContain("cmdstat_ssubscribe:calls=2,");
  });

  test("reports a gap only once it listens again, and not to a watch that stopped meanwhile", async () => {
    const { proxy, master } = await proxied();
    const { store } = await openStore(proxy.url);
    const heard = [];
    await store.watch("kept", "user", ({ entries }) => heard.push(entries[0].event));
    const stop = await store.watch("left", "user", () => {});
    const gap = new Promise((resolve) => store.onGap(resolve));

    proxy.down();
    await expect(store.ping()).rejects.toThrow("out of reach");
    stop();
    proxy.restore();
    await gap;

    expect((await master.admin.pubsub("SHARDCHANNELS")).sort((a, b) => a.localeCompare(b))).toEqual([
      "threadwire:{kept}:user",
      "threadwire:signals",
    ]);
    await expect.poll(() => store.ping()).toBeUndefined();
    await store.commit("kept", commitOf(0, { events: ["after"] }));
    await expect.poll(() => heard).toEqual(["after"]);
  });
});

describe.skipIf(!hasRedis)("Redis is down for a while", () => {
  test("commands get unavailable, sockets stay open, and the run goes on", async () => {
    const { url, master } = await fleetForTest().standalone(DURABLE);
    const counting = await countingRun(url);
    const rename = { type: "update", thread_id: THREAD, title: "Renamed", key: "k" };

    await master.kill();
    counting.two();
    expect((await counting.client.refused(rename)).code).toBe("unavailable");
    expect((await fetch(`${counting.url}/readyz`)).status).toBe(503);
    expect((await fetch(`${counting.url}/healthz`)).status).toBe(200);
    await master.start();

    await insist(counting.client, rename);
    await counting.completesUnharmed();
    expect(counting.thread.view.title).toBe("Renamed");
  });

  test("a run whose lease ran out meanwhile is recovered", async () => {
    const { url, master } = await fleetForTest().standalone(DURABLE);
    const counting = await countingRun(url, { leaseMs: 1500 });

    await master.kill();
    // A command is refused only after two seconds, which outlasts the lease.
    expect((await counting.thread.refused("history")).code).toBe("unavailable");
    await master.start();

    await counting.thread.event("run.recovered", counting.run);
    await counting.completes();
  });

  test("nothing is queued: writes are refused without waiting, and are not sent later", async () => {
    const { url, master } = await fleetForTest().standalone();
    const { store, logged } = await openStore(url);
    await master.kill();
    await expect(store.commit("first", commitOf(0))).rejects.toThrow("Redis is out of reach.");
    await expect(store.ping()).rejects.toThrow("Redis is out of reach.");

    const writes = Array.from({ length: 500 }, (_, index) => store.commit(`t${index}`, commitOf(0)));
    const nextTurn = new Promise((resolve) => setImmediate(resolve, []));
    const outcomes = await Promise.race([Promise.allSettled(writes), nextTurn]);
    expect(outcomes.filter(({ reason }) => reason?.name === "StoreUnavailable")).toHaveLength(500);

    await master.start();
    await expect.poll(() => store.ping()).toBeUndefined();
    await expect.poll(() => master.admin.keys("*")).toEqual(["threadwire:format"]);
    expect(logged.filter((line) => line === "the connection was refused").length).toBeLessThanOrEqual(2);
    expect(logged).toEqual(expect.arrayContaining(["the connection was refused", "the Redis connection is back"]));
  });
});

describe.skipIf(!hasRedis)("a standalone Redis", () => {
  test("forgets its scripts during a run", async () => {
    const { url, master } = await fleetForTest().standalone();
    const counting = await countingRun(url);

    await master.admin.script("FLUSH");

    await counting.completesUnharmed();
  });

  test("stops allowing the URL's database, and nothing is written to another", async () => {
    const { url, master } = await fleetForTest().standalone();
    const { store, logged } = await openStore(`${url}/3`);
    await master.admin.acl("SETUSER", "default", "-select");
    await master.admin.client("KILL", "USER", "default");

    await expect(store.commit("t", commitOf(0))).rejects.toThrow("Redis refused the command.");

    expect(await master.admin.keys("*")).toEqual([]);
    expect(logged).toContain("its user lacks +select");
  });

  test("refuses a commit's hint, and so nothing of the commit is stored", async () => {
    const { url, master } = await fleetForTest().standalone();
    const { store } = await openStore(url);
    await master.admin.set("threadwire:due:runs", "not a sorted set");

    const commit = commitOf(0, { lease: LEASE, hints: [{ index: "runs", name: "h", at: 1 }] });
    await expect(store.commit("t", commit)).rejects.toThrow("Redis refused the command.");

    expect(await master.admin.keys("*{t}*")).toEqual([]);
  });

  test("holds one damaged thread, and the appends that travel with its own are stored", async () => {
    const { url, master } = await fleetForTest().standalone();
    const { store, logged } = await openStore(url);
    const threads = ["before", "damaged", "after"];
    for (const thread of threads) await store.commit(thread, commitOf(0, { lease: LEASE }));
    await master.admin.set("threadwire:{damaged}:user", "not a stream");

    const append = { lease: LEASE.token, number: 1, events: ["e"], debug: [], notes: [], documents: new Map() };
    const outcomes = await Promise.allSettled(threads.map((thread) => store.append(thread, append)));

    expect(outcomes).toMatchObject([
      { value: { seq: 1 } },
      { reason: { message: "Redis refused the command." } },
      { value: { seq: 1 } },
    ]);
    expect(logged).toEqual([expect.stringMatching(/^WRONGTYPE /)]);
  });

  test.each([
    ["maxmemory", "OOM"],
    ["min-replicas-to-write", "NOREPLICAS"],
  ])("refuses a run's events because of %s, which is logged once", async (setting, refusal) => {
    const { url, master } = await fleetForTest().standalone();
    const { store, logged } = await openStore(url);
    await store.commit("t", commitOf(0, { lease: LEASE }));
    await master.admin.config("SET", setting, 1);

    const append = { lease: LEASE.token, number: 1, events: ["e"], debug: [], notes: [], documents: new Map() };
    await expect(store.append("t", append)).rejects.toThrow("Redis is out of");
    await expect(store.append("t", append)).rejects.toThrow("Redis is out of");

    expect(logged).toEqual([expect.stringMatching(`^${refusal} `)]);
  });

  test("is full: writes are refused whole, and reading and deleting make room for the run", async () => {
    const { url, master } = await fleetForTest().standalone();
    const counting = await countingRun(url);
    const { client, thread } = counting;
    const old = await client.create("count");
    await master.admin.hset(`threadwire:{${old.id}}:documents`, "ballast", "x".repeat(16_000_000));
    await master.admin.config("SET", "maxmemory", "12mb");
    const before = thread.view;

    counting.two();
    for (const command of [
      { type: "create", graph: "count", thread_id: "new" },
      { type: "enqueue", thread_id: THREAD, text: "more" },
    ]) {
      expect(await client.refused(command)).toMatchObject({
        code: "unavailable",
        message: expect.stringContaining("Redis is out of memory"),
      });
    }
    const latecomer = await connect((await startGateway({ count: echo().graph }, { redis: url, role: "gateway" })).url);
    expect((await latecomer.follow(THREAD)).view).toEqual(before);
    expect((await latecomer.send({ type: "list" })).threads).toHaveLength(2);
    expect((await thread.send("history")).messages[0].text).toBe("count");
    expect(await master.admin.keys("*{new}*")).toEqual([]);

    await old.send("delete");
    await counting.completesUnharmed();
  });
});
