import { readdirSync, readFileSync } from "node:fs";
import { join } from "node:path";
import { Redis } from "ioredis";
import { expect, onTestFinished, test } from "vitest";
import { connect } from "../../support/client.ts";
import { asking, chain, echo, gate, ScriptedModel } from "../../support/graphs.ts";
import { startGateway, threadOf } from "../../support/pods.ts";
import { scratchFolder } from "../../support/programs.ts";
import { hasRedis } from "../../support/servers/redis.ts";
import { onBothStores, redisOptions } from "../../support/stores.ts";

onBothStores("the directory", ({ options }) => {
  async function withThreads(count) {
    const client = await connect((await startGateway({ chat: echo().graph }, options())).url);
    const ids = Array.from({ length: count }, (_, index) => `t${String(index).padStart(3, "0")}`);
    for (const [index, thread_id] of ids.entries())
      await client.send({ type: "create", graph: "chat", thread_id, metadata: { tens: index % 10 === 0 } });
    const list = async (filter) => {
      const pages = [];
      let cursor;
      do {
        const page = await client.send({ type: "list", ...filter, cursor });
        pages.push(page.threads.map(({ thread_id }) => thread_id));
        cursor = page.cursor;
      } while (cursor);
      return pages;
    };
    return { client, latestFirst: ids.toReversed(), list };
  }

  test("pages through every thread once, and filters by metadata", async () => {
    const { latestFirst, list } = await withThreads(60);

    expect(await list({ limit: 20 })).toEqual([0, 20, 40].map((start) => latestFirst.slice(start, start + 20)));
    expect(await list({ limit: 4, metadata: { tens: true } })).toEqual([
      ["t050", "t040", "t030", "t020"],
      ["t010", "t000"],
    ]);
  });

  test("activity moves a thread to the top, with its status", async () => {
    const { client } = await withThreads(30);
    await client.send({ type: "update", thread_id: "t000", title: "Mine" });
    await client.send({ type: "enqueue", thread_id: "t000", text: "hang" });

    expect((await client.send({ type: "list", limit: 1 })).threads).toMatchObject([
      { thread_id: "t000", graph: "chat", title: "Mine", status: "running" },
    ]);
  });

  test("archiving moves a thread between the lists, and changes nothing else", async () => {
    const { client, list } = await withThreads(2);
    const thread = await client.follow("t000");
    await thread.send("update", { archived: true, metadata: { a: 1 } });
    await thread.turn("hi");

    expect([await list(), await list({ archived: true })]).toEqual([[["t001"]], [["t000"]]]);
    expect([thread.view.archived, thread.view.metadata]).toEqual([true, { a: 1 }]);
    await thread.send("update", { archived: false });
    expect([await list(), await list({ archived: true })]).toEqual([[["t000", "t001"]], [[]]]);
  });
});

/** Deletes a thread whose model is still writing, and resolves once the model has been stopped. */
async function deleteWhileWriting(options) {
  const stopped = gate();
  const model = new ScriptedModel(async function* (messages) {
    try {
      do yield await new Promise((resolve) => setImmediate(resolve, "CONTENT "));
      while (messages.length > 1);
    } finally {
      if (messages.length > 1) stopped.open();
    }
  });
  const gateway = await startGateway({ chat: { graph: chain({ chat: asking(model) }), debug: true } }, options);
  const thread = await (await connect(gateway.url)).create("chat", { title: "CONTENT", metadata: { a: "CONTENT" } });
  await thread.turn("CONTENT ".repeat(20), { key: "CONTENT" });
  await thread.event("text.delta", await thread.say("CONTENT"));
  await thread.say("CONTENT in the queue");

  await thread.send("delete");
  await stopped.opened;

  expect(await thread.client.frame(({ type }) => type === "unsubscribed")).toMatchObject({ code: "not_found" });
  expect(await thread.refused("history")).toMatchObject({ code: "not_found" });
  expect(await thread.refused("create", { graph: "chat" })).toMatchObject({ code: "conflict" });
  expect((await thread.client.send({ type: "list" })).threads).toEqual([]);
  await gateway.close();
}

test("delete leaves nothing of the content in the data file", async () => {
  const folder = scratchFolder();
  onTestFinished(folder.remove);
  await deleteWhileWriting({ data: join(folder.path, "threads.db") });

  const files = readdirSync(folder.path).map((name) => readFileSync(join(folder.path, name), "latin1"));
  expect(files.join()).toContain("deleted");
  expect(files.join().includes("CONTENT")).toBe(false);
});

test.skipIf(!hasRedis)("delete leaves nothing of the content in Redis, and what is left expires", async () => {
  const options = redisOptions();
  await deleteWhileWriting(options);
  const redis = new Redis(options.redis);
  onTestFinished(() => redis.disconnect());
  const readers = {
    hash: (key) => redis.hgetall(key),
    stream: (key) => redis.xrange(key, "-", "+"),
    string: (key) => redis.get(key),
  };

  const keys = await redis.keys(`${options.redisPrefix}{*`);
  const left = JSON.stringify(await Promise.all(keys.map(async (key) => readers[await redis.type(key)](key))));
  expect(left).toContain("deleted");
  expect(left).not.toContain("CONTENT");
  const state = keys.find((key) => key.endsWith(":state") && !key.includes("/"));
  expect(Number(await redis.hget(state, "expires"))).toBeGreaterThan(Date.now());
});

test("a data file is for one process at a time, and holds its threads for the next", async () => {
  const folder = scratchFolder();
  onTestFinished(folder.remove);
  const options = { data: join(folder.path, "new", "threads.db") };
  const graphs = { graph: echo().graph };
  const first = await startGateway(graphs, options);
  const thread = await (await connect(first.url)).create("graph");
  await thread.turn("hi");

  await expect(threadOf(graphs.graph, options)).rejects.toThrow(/another process is using it/);
  await first.close();
  expect((await (await connect((await startGateway(graphs, options)).url)).follow(thread.id)).view).toEqual(
    thread.view,
  );
});

test("a deleted thread's text leaves the write-ahead log while the gateway runs", async () => {
  const folder = scratchFolder();
  onTestFinished(folder.remove);
  const thread = await threadOf(echo().graph, { data: join(folder.path, "threads.db") });
  const holders = () =>
    readdirSync(folder.path).filter((file) => readFileSync(join(folder.path, file)).includes("my secret"));
  await thread.turn("my secret");
  expect(holders()).not.toEqual([]);

  await thread.send("delete");
  await expect.poll(holders).toEqual([]);
});

test("a folder is not a data file", async () => {
  const folder = scratchFolder();
  onTestFinished(folder.remove);

  await expect(threadOf(echo().graph, { data: folder.path })).rejects.toThrow(/it is a folder/);
});
