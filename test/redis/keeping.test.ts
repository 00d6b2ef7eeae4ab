import { createServer } from "node:http";
import { describe, expect, onTestFinished, test } from "vitest";
import { commitOf } from "../store/postgres/pods.ts";
import { connect } from "../support/client.ts";
import { echo } from "../support/graphs.ts";
import { warnings } from "../support/logs.ts";
import { startGateway } from "../support/pods.ts";
import { hasRedis } from "../support/servers/redis.ts";
import { startProxy } from "../support/servers/proxy.ts";
import { openRedisStore } from "../support/stores.ts";
import { connectAs, withAuth } from "../support/tokens.ts";
import { DOCUMENTED_RULES, eventually, fleetForTest } from "./deployments.ts";
import { disguised } from "./disguised.ts";
import { refusal } from "./refusal.ts";

/** What a pod on that Redis warns of it. */
async function starts(redis, options) {
  const { lines, logger } = warnings();
  await (await startGateway({ graph: echo().graph }, { redis, logger, ...options })).close();
  return lines.filter((line) => line.includes("Redis"));
}

/** A master and its replica. What the master sends goes through a proxy, so that the replica can fall behind. */
async function replicated() {
  const fleet = fleetForTest();
  const [{ url, master }, { master: replica }] = [await fleet.standalone(), await fleet.standalone()];
  const link = await startProxy(master.port);
  await replica.admin.replicaof("127.0.0.1", link.port);
  // A new replica gets further writes only once it has reported, which it does each second.
  await eventually(async () => (await master.admin.set("written", 1)) && (await master.admin.wait(1, 100)) === 1);
  const waiting = () => expect.poll(() => master.admin.info("clients")).toContain("blocked_clients:1");
  return { url, master, replica, link, waiting };
}

async function storeOn(redis) {
  const store = await openRedisStore({ redis });
  onTestFinished(() => store.close());
  return store;
}

describe.skipIf(!hasRedis)("a Redis that evicts", () => {
  test("is refused once it has a limit, unless the loss is allowed", async () => {
    const { url, master } = await fleetForTest().standalone(["maxmemory-policy allkeys-lru"]);
    expect(await starts(url)).toEqual([expect.stringContaining("set maxmemory-policy to noeviction")]);

    await master.admin.config("SET", "maxmemory", "100mb");

    expect(await refusal(url)).toMatch(
      /its policy allkeys-lru evicts threads .* noeviction, or pass --allow-data-loss\.$/,
    );
    expect(await starts(url, { allowDataLoss: true })).toEqual([]);
  });

  test("only keys that expire loses no thread, no deletion and no commit's id", async () => {
    const { url, master } = await fleetForTest().standalone(["maxmemory-policy volatile-lru", "maxmemory 100mb"]);
    expect(await starts(url)).toEqual([]);
    const client = await connect((await startGateway({ graph: echo().graph }, { redis: url })).url);
    const [kept, deleted] = [await client.create("graph"), await client.create("graph")];
    await Promise.all([kept.turn("one"), deleted.turn("one")]);
    await deleted.send("delete");
    const [store, commit] = [await storeOn(url), commitOf(0)];
    await store.commit("bare", commit);

    await master.admin.config("SET", "maxmemory", "1");
    await expect.poll(() => master.admin.info("keyspace")).toContain("expires=0");
    await master.admin.config("SET", "maxmemory", "100mb");

    await kept.turn("two");
    expect(kept.lines).toEqual(["user: one", "answer: re: one", "user: two", "answer: re: two"]);
    expect(await client.refused({ type: "create", graph: "graph", thread_id: deleted.id })).toMatchObject({
      code: "conflict",
    });
    expect(await store.commit("bare", commit)).toBe("repeated");
  });
});

describe.skipIf(!hasRedis)("a Redis that keeps nothing", () => {
  test("is refused by a pod with auth or beyond loopback on a new prefix, and warned of on one in use", async () => {
    const { url, master } = await fleetForTest().standalone();

    await expect(starts(url, withAuth)).rejects.toThrow(
      "it has no append-only file and no replica, so a restart would lose threads; set appendonly to yes, give it a replica, add --postgres, or pass --allow-data-loss.",
    );
    for (const where of [{ host: "0.0.0.0" }, { server: createServer(), port: undefined }])
      await expect(starts(url, { ...where, noAuth: true })).rejects.toThrow("no append-only file");
    expect(await master.admin.keys("*")).toEqual([]);
    expect(await starts(url, { redisPrefix: "trial:" })).toEqual([]);
    expect(await starts(url, { ...withAuth, allowDataLoss: true })).toEqual([]);
    expect(await starts(url, withAuth)).toEqual([expect.stringContaining("would lose threads in a restart")]);
  });

  test("is warned of if it does not tell", async () => {
    const { master } = await fleetForTest().standalone();
    const url = await disguised(master.port, { reply: (text) => text.replace("aof_enabled", "aof_unknown") });

    expect(await starts(url, withAuth)).toEqual([expect.stringContaining("does not say whether it keeps threads")]);
  });

  test("will do with an append-only file, and has the turn after it is killed", async () => {
    const { url, master } = await fleetForTest().standalone(["appendonly yes"]);
    const pod = await startGateway({ graph: echo().graph }, { redis: url, ...withAuth });
    const thread = await (await connectAs(pod.url, "alice")).create("graph");
    await thread.turn("one");
    await pod.close();
    await expect.poll(() => master.admin.info("persistence")).toContain("aof_buffer_length:0");

    await master.kill();
    await master.start();

    const next = await startGateway({ graph: echo().graph }, { redis: url, ...withAuth });
    expect((await (await connectAs(next.url, "alice")).follow(thread.id)).lines).toEqual(thread.lines);
  });
});

describe.skipIf(!hasRedis)("a Redis with a replica", () => {
  test("will do for a pod with auth, whose user then needs +wait", async () => {
    const { url, master } = await replicated();
    await master.admin.acl("SETUSER", "u", "on", ">hunter2", ...DOCUMENTED_RULES, "-wait");

    expect(await starts(url, withAuth)).toEqual([]);
    expect(await refusal(url.replace("//", "//u:hunter2@"))).toContain("its user lacks +wait");
  });

  test("holds a commit and a durable append for it, but no token, and for no longer than a moment", async () => {
    const { url, replica, link, waiting } = await replicated();
    const store = await storeOn(url);
    await store.commit("run", commitOf(0, { lease: { token: "l", ms: 60_000, ifExpired: false } }));
    expect(await replica.admin.hget("threadwire:{run}:state", "revision")).toBe("1");
    link.silence();
    const append = { lease: "l", number: 1, events: ["token"], debug: [], notes: [], documents: new Map() };
    const done = [];

    const waits = [store.commit("t", commitOf(0, { events: ["e"] })), store.makeDurable("run", append)];
    for (const wait of waits) void wait.then(() => done.push(wait));
    await waiting();
    expect([await store.append("run", append), done]).toMatchObject([{ seq: 1 }, []]);

    expect(await Promise.all(waits)).toMatchObject([{ seq: 1 }, true]);
  });

  test("does not bring back a deleted thread when a replica that never heard of that is promoted", async () => {
    const { master, replica, link, waiting } = await replicated();
    const endpoint = await startProxy(master.port);
    const { url } = await startGateway({ graph: echo().graph }, { redis: endpoint.url });
    const client = await connect(url);
    const thread = await client.create("graph");
    await thread.turn("secret");
    await expect.poll(() => master.admin.info("clients")).toContain("blocked_clients:0");
    link.silence();

    const command = { type: "delete", thread_id: thread.id, key: "k" };
    const reply = client.reply(command);
    await waiting();
    await replica.admin.replicaof("NO", "ONE");
    endpoint.moveTo(replica.port);
    await master.kill();

    if (!(await reply).ok) await expect.poll(async () => (await client.reply(command)).ok).toBe(true);
    expect(await (await connect(url)).refused({ type: "history", thread_id: thread.id })).toMatchObject({
      code: "not_found",
    });
  });
});
