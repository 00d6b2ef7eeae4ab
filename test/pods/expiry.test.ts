import { pino } from "pino";
import { describe, expect, test } from "vitest";
import { parseOptions } from "../../src/gateway/options.ts";
import { openStore } from "../../src/gateway/stores.ts";
import { createMetrics } from "../../src/telemetry/metrics.ts";
import { DOCUMENTED_RULES, fleetForTest } from "../redis/deployments.ts";
import { echo } from "../support/graphs.ts";
import { startGateway } from "../support/pods.ts";
import { hasRedis } from "../support/servers/redis.ts";
import { connectAs, withAuth } from "../support/tokens.ts";
import { onLastingStores } from "./project.ts";

const graphs = { chat: echo().graph };
const SHARED = { ...withAuth, authorize: () => true };

/** A pod without a time to live. Ann owns its threads; one is archived, and Bob has spoken in another. */
async function idleThreads(store, count) {
  const pod = await startGateway(graphs, { ...store, ...SHARED });
  const ann = await connectAs(pod.url, "ann");
  const threads = await Promise.all(Array.from({ length: count }, () => ann.create("chat")));
  await threads[0].turn("private");
  await threads[0].send("update", { archived: true });
  await (await (await connectAs(pod.url, "bob")).follow(threads[1].id)).turn("private");
  return { pod, threads };
}

/** Runs the pod for a moment, and then looks at its store, as only one process can hold a SQLite file. */
async function leftAfterPod(options, threads) {
  const pod = await startGateway(graphs, { ...options, threadTtlMs: 1000 });
  const until = Date.now() + 500;
  await expect.poll(Date.now).toBeGreaterThan(until);
  await pod.close();
  const store = await openStore(parseOptions({ graphs, ...options }), pino({ level: "silent" }), createMetrics());
  const left = (await Promise.all(threads.map(({ id }) => store.documentNames(id, "")))).flat();
  for (const { id } of threads) if ((await store.read(id)).record !== '{"deleted":true}') left.push(id);
  for await (const directories of store.directories()) left.push(...directories);
  await store.close();
  return left;
}

onLastingStores("a time to live that is turned on later", (newStore) => {
  test("erases idle threads unasked, and leaves no directory", async () => {
    const options = newStore();
    const { pod, threads } = await idleThreads(options, 40);
    await pod.close();

    await expect.poll(() => leftAfterPod(options, threads)).toEqual([]);
  });

  test("erases a thread that had not yet expired when the pod started", async () => {
    const options = newStore();
    const { pod, threads } = await idleThreads(options, 2);
    await pod.close();

    const { url } = await startGateway(graphs, { ...options, ...SHARED, threadTtlMs: 4000 });
    const thread = await (await connectAs(url, "ann")).follow(threads[1].id);

    expect(await thread.event("thread.deleted")).toMatchObject({ thread_id: thread.id });
  });
});

describe.skipIf(!hasRedis)("on Redis", () => {
  test("when a principal's last thread goes, no key of the principal stays", async () => {
    const { url, master } = await fleetForTest().standalone(["appendonly yes"]);
    const { threads } = await idleThreads({ redis: url }, 2);

    for (const thread of threads) await thread.send("delete");

    await expect.poll(async () => master.admin.keys("*directory*")).toEqual([]);
    // The index of tombstones is one key for all principals, and names only threads.
    await expect.poll(async () => master.admin.keys("*due*")).toEqual(["threadwire:due:tombstones"]);
  });

  test("a user without SCAN starts with a warning, and an expired thread is erased when it is asked for", async () => {
    const { url, master } = await fleetForTest().standalone(["appendonly yes"]);
    await master.admin.acl("SETUSER", "old", "on", ">secret", ...DOCUMENTED_RULES, "-scan");
    const redis = url.replace("//", "//old:secret@");
    const { pod, threads } = await idleThreads({ redis }, 2);
    await pod.close();
    const lines = [];
    const logger = pino({ level: "warn" }, { write: (line) => lines.push(line) });
    const next = await startGateway(graphs, { redis, ...SHARED, threadTtlMs: 1, logger });
    const ann = await connectAs(next.url, "ann");
    await expect.poll(() => lines.join()).toContain("+scan");
    expect(await master.admin.keys("*:documents")).toHaveLength(2);

    await ann.reply({ type: "delete", thread_id: threads[0].id });
    await ann.send({ type: "list" });

    await expect.poll(() => master.admin.keys("*:documents")).toEqual([]);
  });
});
