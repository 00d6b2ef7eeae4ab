import { Redis } from "ioredis";
import { describe, expect, onTestFinished, test } from "vitest";
import { hintFor } from "../../../src/sessions/state/due.ts";
import { connect } from "../../support/client.ts";
import { asking, chain, echo, gate, ScriptedModel } from "../../support/graphs.ts";
import { startGateway } from "../../support/pods.ts";
import { hasRedis, startRedis } from "../../support/servers/redis.ts";
import { onBothStores, openRedisStore, redisOptions } from "../../support/stores.ts";
import { bearer, connectAs, withAuth } from "../../support/tokens.ts";
import { Auth } from "@langchain/langgraph-sdk/auth";
import { interrupt } from "@langchain/langgraph";

const framesOf = (client) => client.frames.filter(({ type }) => /listed|relist/.test(type));
const listed = (client, holds) => client.frame((frame) => frame.type === "listed" && holds(frame.thread));

async function watching(url, who) {
  const client = await (who ? connectAs(url, who) : connect(url));
  await client.send({ type: "subscribe_list" });
  return client;
}

onBothStores("the live list", ({ options }) => {
  /** Two pods where the store allows it. */
  async function pods(graphs, more) {
    const given = { ...options(), ...withAuth, ...more };
    const { url } = await startGateway(graphs, given);
    return [url, given.data ? url : (await startGateway(graphs, given)).url];
  }

  test("follows a thread from another pod through its life, and shows nobody another's", async () => {
    const ask = chain({ ask: () => (interrupt("Sure?"), {}) });
    const [here, there] = await pods({ ask });
    const [sidebar, stranger] = [await watching(here, "amy"), await watching(here, "bob")];
    const thread = await (await connectAs(there, "amy")).create("ask");
    await listed(sidebar, (row) => row.thread_id === thread.id && row.status === "idle" && row.preview === "");

    await thread.say("  Refund\norder 7 " + "😀".repeat(300));
    const { thread: row } = await listed(sidebar, ({ status }) => status === "paused");
    expect(row.preview).toBe("Refund order 7 " + "😀".repeat(105));
    expect((await sidebar.send({ type: "list" })).threads).toEqual([row]);

    await thread.send("update", { title: "Mine", archived: true });
    await listed(sidebar, ({ title, archived }) => title === "Mine" && archived);
    await thread.send("delete");
    await sidebar.frame(({ type, thread_id }) => type === "unlisted" && thread_id === thread.id);

    await stranger.send({ type: "create", graph: "ask", thread_id: "bobs" });
    await listed(stranger, () => true);
    expect(framesOf(stranger)).toMatchObject([{ thread: { thread_id: "bobs" } }]);
  });

  test("tokens send nothing, and after unsubscribe_list nothing does", async () => {
    const [started, finished] = [gate(), gate()];
    const model = new ScriptedModel(async function* () {
      await started.opened;
      for (let token = 0; token < 300; token++) yield `${token} `;
      await finished.opened;
    });
    const [here, there] = await pods({ chat: chain({ chat: asking(model) }) });
    const [sidebar, witness] = [await watching(here, "amy"), await watching(here, "amy")];
    const thread = await (await connectAs(there, "amy")).create("chat");
    await thread.say("count");
    await listed(sidebar, ({ status }) => status === "running");
    await sidebar.send({ type: "ping" });
    started.open();
    await thread.until((view) => view.messages.at(-1).text.endsWith("299 "));
    await sidebar.send({ type: "unsubscribe_list" });
    finished.open();
    await listed(witness, ({ status, preview }) => status === "idle" && preview === "count");

    await sidebar.send({ type: "ping" });
    expect(framesOf(sidebar).length).toBeLessThanOrEqual(2);
    expect(framesOf(sidebar).at(-1).thread.status).toBe("running");
  });

  test("after a burst of changes from two tabs, the last frame of each thread is its row", async () => {
    const urls = await pods({ chat: echo().graph });
    const sidebar = await watching(urls[0], "amy");
    const tabs = await Promise.all(urls.map(async (url) => connectAs(url, "amy")));
    const ids = Array.from({ length: 20 }, (_, index) => `t${index}`);
    await Promise.all(ids.map((thread_id) => tabs[0].send({ type: "create", graph: "chat", thread_id })));
    await Promise.all(
      [0, 1, 2, 3].flatMap((n) =>
        ids.map((thread_id) => tabs[n % 2].send({ type: "update", thread_id, title: `${n}` })),
      ),
    );

    const byId = (rows) => Object.fromEntries(rows.map((row) => [row.thread_id, row]));
    const { threads } = await sidebar.send({ type: "list" });
    await expect.poll(() => byId(framesOf(sidebar).map(({ thread }) => thread))).toEqual(byId(threads));
  });

  test("list finds every word of a query in the title and the first message, as text", async () => {
    const client = await connectAs((await pods({ chat: echo().graph }))[0], "amy");
    const trip = await client.create("chat", { thread_id: "trip", title: "Café 100%" });
    await trip.turn("Trains to ＯＢＡＮ 配送");
    await trip.turn("ferries");
    await client.create("chat", { thread_id: "other", title: "Cafeteria" });
    const found = async (query) => (await client.send({ type: "list", query })).threads.map((row) => row.thread_id);

    for (const query of ["oban", "CAFE\u0301  trains", "cafe trains", "100%", "配送"])
      expect(await found(query)).toEqual(["trip"]);
    for (const query of ["ferries", ".*", "oban cafeteria"]) expect(await found(query)).toEqual([]);
    expect((await found("caf")).toSorted()).toEqual(["other", "trip"]);

    await trip.ended((await trip.send("fork", { message_id: trip.view.messages[0].id, text: "Buses" })).run_id);
    expect([await found("buses"), await found("oban")]).toEqual([["trip"], []]);
  });
});

test("over HTTP it is an event stream", async () => {
  const { url } = await startGateway({ chat: echo().graph }, withAuth);
  expect((await fetch(`${url}/v1/list/events`)).status).toBe(401);
  const response = await fetch(`${url}/v1/list/events`, { headers: await bearer("amy") });
  await (await connectAs(url, "amy")).create("chat", { title: "New" });

  let text = "";
  for await (const chunk of response.body.pipeThrough(new TextDecoderStream()))
    if ((text += chunk).endsWith("}\n\n")) break;
  expect(text).toMatch(/^: open.*\n\nevent: listed\ndata: \{"type":"listed","thread":\{.*"title":"New"/);
});

test("an Auth object's search handler filters the frames as it filters list, and can end them", async () => {
  let allowed = true;
  const langgraphAuth = new Auth().authenticate(() => "amy").on("threads:search", () => allowed && { shown: true });
  const { url } = await startGateway({ chat: echo().graph }, { langgraphAuth });
  const sidebar = await watching(url);
  await sidebar.create("chat", { thread_id: "hidden", title: "secret" });
  const thread = await sidebar.create("chat", { metadata: { shown: true } });
  await listed(sidebar, (row) => row.thread_id === thread.id);
  allowed = false;
  await thread.send("update", { title: "secret too" });
  await sidebar.frame(({ type }) => type === "relist");

  expect(JSON.stringify(framesOf(sidebar))).not.toContain("secret");
  expect((await sidebar.refused({ type: "subscribe_list" })).code).toBe("forbidden");
});

describe.skipIf(!hasRedis)("on Redis", () => {
  test("a change whose pod died before announcing it still arrives", async () => {
    const options = redisOptions();
    const sidebar = await watching((await startGateway({ chat: echo().graph }, options)).url);
    await sidebar.send({ type: "create", graph: "chat", thread_id: "t" });
    await listed(sidebar, () => true);

    const store = await openRedisStore(options);
    onTestFinished(() => store.close());
    const { revision, record, now } = await store.read("t");
    const changed = JSON.stringify({ ...JSON.parse(record), title: "Unannounced", activeAt: now + 1 });
    const commit = { id: "c", revision, record: changed, events: [], documents: new Map(), hints: [] };
    await store.commit("t", { ...commit, listed: { directory: "open:anonymous", at: now + 1 } });

    expect((await listed(sidebar, ({ title }) => title)).thread.title).toBe("Unannounced");
  });

  test("a pod that takes a run over announces its row, which the pod that died may never have done", async () => {
    const options = redisOptions();
    const { url } = await startGateway({ chat: echo().graph }, options);
    const thread = await (await connect(url)).create("chat", { thread_id: "t" });
    await thread.event("text.delta", await thread.say("hang"));
    const sidebar = await watching(url);

    const store = await openRedisStore(options);
    onTestFinished(() => store.close());
    const { revision, record, now } = await store.read("t");
    const hints = [{ ...hintFor("runs", "t", revision + 1, JSON.parse(record).writtenAt), at: now }];
    const lease = { token: "of a dead pod", ms: 1, ifExpired: false };
    await store.commit("t", { id: "c", revision, record, events: [], documents: new Map(), hints, lease });

    expect((await listed(sidebar, () => true)).thread).toMatchObject({ thread_id: "t", status: "running" });
  });

  test("a pod listens only for those who follow their list there, and tells them when it has missed some", async () => {
    const server = await startRedis();
    onTestFinished(server.stop);
    const redis = new Redis(server.url);
    onTestFinished(() => redis.disconnect());
    const { url } = await startGateway({ chat: echo().graph }, { redis: server.url, ...withAuth });
    const sidebar = await watching(url, "amy");
    await (await connectAs(url, "bob")).create("chat");
    const topics = () => redis.pubsub("SHARDCHANNELS", "*topic*");
    expect(await topics()).toEqual(["threadwire:topic:list%3Aamy"]);

    await redis.client("KILL", "TYPE", "pubsub");
    await sidebar.frame(({ type }) => type === "relist");
    sidebar.socket.close();
    await expect.poll(topics).toEqual([]);
  });
});
