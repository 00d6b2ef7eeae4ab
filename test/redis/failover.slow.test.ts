import { describe, expect, onTestFinished, test } from "vitest";
import { connect } from "../support/client.ts";
import { hasRedis } from "../support/servers/redis.ts";
import { openRedisStore } from "../support/stores.ts";
import { countingRun, insist, THREAD } from "./counting.ts";
import { caughtUp, eventually, fleetForTest, stallReplica } from "./deployments.ts";

const CHANNEL = `threadwire:{${THREAD}}:user`;
const DUE = "threadwire:due:runs";
/** Its key is on the same shard as `DUE`. */
const DIRECTORY = "me";

/** Pods also check heads now and then, so events would arrive in the end even with no subscription. */
function listensAt({ admin }) {
  return expect.poll(() => admin.pubsub("SHARDNUMSUB", CHANNEL)).toEqual([CHANNEL, 1]);
}

/** Whether the snapshot comes before the run is recovered, or holds that too, depends on how long the failover takes. */
function diverges({ client }) {
  return client.frame(({ reason }) => reason === "diverged");
}

/** The first two of the deltas and recoveries in the log. */
async function keptBy({ url }) {
  const { events } = await (await connect(url)).follow(THREAD, { after_seq: 0 });
  const told = events.filter(({ type }) => type === "text.delta" || type === "run.recovered");
  return told.slice(0, 2).map(({ type, payload }) => payload.text ?? type);
}

/** The client sees "two", which the replica never does. */
async function losesTheTail(counting, master, replica, crash) {
  await stallReplica(master, replica);
  counting.two();
  await counting.hears("two");

  await crash(master);

  await diverges(counting);
  await counting.completes();
  expect(await keptBy(counting)).toEqual(["one ", "run.recovered"]);
}

describe.skipIf(!hasRedis)("Sentinel", () => {
  async function group(options) {
    const redis = await fleetForTest().sentinel();
    const [counting] = await Promise.all([countingRun(redis.url, options), redis.acquainted()]);
    return { ...redis, counting, crash: () => redis.master.kill().then(redis.hurry) };
  }

  test("replaces a master that dies along with a sentinel, and the run goes on", async () => {
    const { counting, master, replica, sentinels, crash } = await group();
    await caughtUp(master, replica);

    await crash();
    await sentinels[0].kill();
    counting.two();

    await insist(counting.client, { type: "update", thread_id: THREAD, title: "Renamed", key: "k" });
    await listensAt(replica);
    await counting.completesUnharmed();
  });

  test("replaces a master that freezes with a token on its way, and the run goes on", async () => {
    const { counting, master, replica, hurry } = await group();
    await caughtUp(master, replica);

    master.process.signal("SIGSTOP");
    counting.two();
    await hurry();

    await counting.completesUnharmed();
  });

  test("replaces a master that is alive, and pods leave it", async () => {
    const { counting, master, replica, sentinels } = await group();
    await caughtUp(master, replica);

    await eventually(() => sentinels[0].admin.call("sentinel", "failover", "main").catch(() => false));

    await listensAt(replica);
    await expect.poll(() => master.admin.client("LIST")).not.toMatch(/cmd=(eval|ssubscribe)/);
    await expect.poll(() => replica.admin.client("LIST")).toMatch(/cmd=eval/);
    await counting.completes();
  });

  test("loses events that a client saw: it gets a diverged snapshot, and the run one ending", async () => {
    const { counting, master, replica, crash } = await group({ leaseMs: 8000 });

    await losesTheTail(counting, master, replica, crash);
  });
});

describe.skipIf(!hasRedis)("Cluster", () => {
  async function shard(options) {
    const cluster = await fleetForTest().cluster();
    const { owner } = await cluster.ownerOf(CHANNEL);
    const replica = await cluster.replicate(owner);
    return { ...cluster, owner, replica, counting: await countingRun(cluster.url, options) };
  }

  /** The steps that `redis-cli --cluster reshard` takes, with a halt once the keys have moved. */
  async function beginMigration({ masters, ownerOf }, key) {
    const { slot, owner } = await ownerOf(key);
    const target = masters.find((master) => master !== owner);
    await target.admin.cluster("SETSLOT", slot, "IMPORTING", owner.id);
    await owner.admin.cluster("SETSLOT", slot, "MIGRATING", target.id);
    const keys = await owner.admin.cluster("GETKEYSINSLOT", slot, 1000);
    if (keys.length > 0) await owner.admin.call("migrate", "127.0.0.1", target.port, "", 0, 30_000, "KEYS", ...keys);
    const finish = async () => {
      for (const { admin } of new Set([target, owner, ...masters]))
        await admin.cluster("SETSLOT", slot, "NODE", target.id);
    };
    return { target, finish };
  }

  test("moves a thread's slot during its run", async () => {
    const cluster = await fleetForTest().cluster();
    const counting = await countingRun(cluster.url);

    const { target, finish } = await beginMigration(cluster, CHANNEL);
    counting.two();
    await counting.hears("two");
    const renamed = insist(counting.client, { type: "update", thread_id: THREAD, title: "Renamed", key: "k" });
    await expect.poll(() => target.admin.info("errorstats")).toContain("TRYAGAIN");
    await finish();

    await renamed;
    await listensAt(target);
    await counting.completesUnharmed();
  });

  test("moves the slot of the signals, which are heard again after a gap", async () => {
    const cluster = await fleetForTest().cluster();
    const store = await openRedisStore({ redis: cluster.url });
    onTestFinished(() => store.close());
    const gap = new Promise((resolve) => store.onGap(resolve));
    const heard = new Promise((resolve) => store.onSignal(resolve));

    await (await beginMigration(cluster, "threadwire:signals")).finish();
    await gap;
    await store.signal("due");

    expect(await heard).toBe("due");
  });

  test("hands a shard to its replica and, when that dies, back; the run goes on", async () => {
    const { counting, owner, replica, crash } = await shard();

    await replica.admin.cluster("FAILOVER");
    await listensAt(replica);
    counting.two();
    await counting.hears("two");
    await eventually(async () => (await owner.admin.info("replication")).includes("master_link_status:up"));
    await caughtUp(replica, owner);
    await crash(replica);

    await listensAt(owner);
    await counting.completesUnharmed();
  });

  test("loses events that a client saw: it gets a diverged snapshot, and the run one ending", async () => {
    const { counting, owner, replica, crash } = await shard({ leaseMs: 8000 });

    await losesTheTail(counting, owner, replica, crash);
  });

  test("loses a run's ending, whose hint on another shard is gone; the run ends again", async () => {
    const { counting, owner, replica, crash, ownerOf } = await shard({ leaseMs: 5000 });
    const index = (await ownerOf(DUE)).owner;
    expect(index).not.toBe(owner);
    await stallReplica(owner, replica);
    await counting.completes();
    await expect.poll(() => index.admin.zcard(DUE)).toBe(0);

    await crash(owner);

    await diverges(counting);
    await counting.thread.until(({ status }) => status === "idle");
    await counting.completes();
    expect(await keptBy(counting)).toEqual(["one ", "run.recovered"]);
  });

  test("loses a hint and a listing, which the pod that wrote them writes again", async () => {
    const { url, ownerOf, replicate, crash } = await fleetForTest().cluster();
    const { owner } = await ownerOf(DUE);
    const replica = await replicate(owner);
    const store = await openRedisStore({ redis: url });
    onTestFinished(() => store.close());
    expect((await ownerOf(`threadwire:directory:${DIRECTORY}`)).owner).toBe(owner);
    await stallReplica(owner, replica);
    const indexed = { hints: [{ index: "runs", name: "h", at: 1 }], listed: { directory: DIRECTORY, at: 5 } };
    await store.commit("t", { id: "c", revision: 0, record: "r", events: [], documents: new Map(), ...indexed });

    await crash(owner);

    await expect.poll(() => store.takeDue("runs", 10, 0)).toEqual(["h"]);
    await expect.poll(() => store.listings(DIRECTORY, undefined, 10)).toEqual([{ thread: "t", at: 5 }]);
  });
});
