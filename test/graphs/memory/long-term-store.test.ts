import { join } from "node:path";
import { InMemoryStore, MessagesAnnotation } from "@langchain/langgraph";
import { expect, onTestFinished, test } from "vitest";
import { embedderOf, memoryOption } from "../../../src/project/store-settings.ts";
import { letters } from "../../memory/contract.ts";
import { write } from "../../package/project.ts";
import { onLastingStores, sqliteFile } from "../../pods/project.ts";
import { connect } from "../../support/client.ts";
import { chain } from "../../support/graphs.ts";
import { warnings } from "../../support/logs.ts";
import { startGateway, startPod } from "../../support/pods.ts";
import { ROOT, scratchFolder } from "../../support/programs.ts";
import { startProvider } from "../../support/servers/providers.ts";
import { hasRedis } from "../../support/servers/redis.ts";
import { redisOptions } from "../../support/stores.ts";
import { connectAs, withAuth } from "../../support/tokens.ts";

/** Remembers each message, and answers with all that it has remembered. */
async function note({ messages }, { store }) {
  await store.put(["notes"], messages.at(-1).text, {});
  return { messages: [{ role: "assistant", content: (await store.search(["notes"])).map(({ key }) => key).join() }] };
}
const noting = (store?) => chain({ note }, MessagesAnnotation, { store });

async function ask({ url }, text, graph = "graph", user?) {
  const thread = await (await (user ? connectAs(url, user) : connect(url))).create(graph);
  expect((await thread.turn(text)).type).toBe("run.completed");
  return thread.view.messages.at(-1).text;
}

const keysIn = async (store) => (await store.search(["notes"])).map(({ key }) => key);

/** As a project fills one at import, which makes it the graph's own. */
async function filledStore() {
  const store = new InMemoryStore();
  await store.put(["handbook"], "hours", {});
  return store;
}

onLastingStores("config.store", (newStore) => {
  test("remembers across threads and graphs, and after a restart", async () => {
    const [graphs, options] = [{ graph: noting(), other: chain({ inner: noting() }) }, newStore()];
    const first = await startGateway(graphs, options);
    await ask(first, "one");
    expect(await ask(first, "two", "other")).toBe("one,two");
    await first.close();
    expect(await ask(await startGateway(graphs, options), "three")).toBe("one,two,three");
  });
});

test("an empty InMemoryStore becomes the gateway's memory, for a tool that holds it too, and keeps its index", async () => {
  function project() {
    const store = new InMemoryStore({ index: { embeddings: letters, dims: 26, fields: ["text"] } });
    async function recall({ messages }) {
      const { text } = messages.at(-1);
      const [nearest] = await store.search(["notes"], { query: text });
      await store.put(["notes"], text, { text, other: "zzz jazz jazz" });
      return { messages: [{ role: "assistant", content: nearest?.key ?? "nothing" }] };
    }
    return { graph: chain({ recall }, MessagesAnnotation, { store }) };
  }
  const options = { ...sqliteFile(), ...withAuth };
  const first = await startGateway(project(), options);
  for (const text of ["green tea", "jazz"]) await ask(first, text, "graph", "ada");
  await first.close();

  const restarted = await startGateway(project(), options);
  expect([await ask(restarted, "jazzy", "graph", "ada"), await ask(restarted, "jazzy", "graph", "bob")]).toEqual([
    "jazz",
    "nothing",
  ]);
});

test("with auth, runs that go side by side each have their own user's items, and what was stored without auth", async () => {
  const held = new InMemoryStore();
  const graphs = {
    graph: noting(),
    inner: chain({ inner: noting() }),
    held: chain({ note: (state) => note(state, { store: held }) }, MessagesAnnotation, { store: held }),
    factory: ({ store }) => noting(store),
  };
  const options = sqliteFile();
  const before = await startGateway(graphs, options);
  await ask(before, "older");
  await before.close();

  const gateway = await startGateway(graphs, { ...options, ...withAuth });
  const users = Object.keys(graphs).flatMap((graph) => [1, 2, 3].map((number) => [graph, `${graph}${number}`]));
  const answers = await Promise.all(users.map(([graph, user]) => ask(gateway, user, graph, user)));
  expect(answers).toEqual(users.map(([, user]) => `older,${user}`));
});

test("a node finds items by a date", async () => {
  async function recent(_, { store }) {
    for (const year of [2024, 2026]) await store.put(["events"], `${year}`, { at: new Date(year, 0) });
    const found = await store.search(["events"], { filter: { at: { $gt: new Date(2025, 0) } } });
    return { messages: [{ role: "assistant", content: found.map(({ key }) => key).join() }] };
  }
  expect(await ask(await startGateway({ graph: chain({ recent }) }), "hi")).toBe("2026");
});

test.skipIf(!hasRedis)("what one pod remembers, another knows", async () => {
  const options = redisOptions();
  const pods = [await startGateway({ graph: noting() }, options), await startGateway({ graph: noting() }, options)];
  await ask(pods[0], "one");
  expect(await ask(pods[1], "two")).toBe("one,two");
});

test("a graph keeps its own store, or a subgraph's, unless the option names one", async () => {
  const [own, inner, given] = [await filledStore(), await filledStore(), new InMemoryStore()];
  const graphs = {
    graph: noting(),
    own: noting(own),
    outer: chain({ inner: noting(inner) }),
    factory: ({ store }) => noting(store),
  };
  const plain = await startGateway(graphs);
  for (const name of ["graph", "own", "outer"]) expect(await ask(plain, name, name)).toBe(name);
  expect(await ask(plain, "factory", "factory")).toBe("graph,factory");
  const overruled = await startGateway(graphs, { store: given });
  for (const name of Object.keys(graphs)) await ask(overruled, `${name}!`, name);
  expect([await keysIn(own), await keysIn(inner)]).toEqual([["own"], ["outer"]]);
  expect(await keysIn(given)).toEqual(["graph!", "own!", "outer!", "factory!"]);
});

test("a store that a factory gives only to a run's graph is that graph's own too", async () => {
  const own = await filledStore();
  await ask(await startGateway({ graph: ({ configurable }) => noting(configurable.thread_id && own) }), "one");
  expect(await keysIn(own)).toEqual(["one"]);
});

async function warningsOf(graphs, options) {
  const { lines, logger } = warnings();
  await startGateway(graphs, { ...options, logger });
  return [...lines];
}

test.skipIf(!hasRedis)("an in-memory store beside Redis gets a warning that says what to remove", async () => {
  class Mine extends InMemoryStore {}
  const graphs = { plain: noting(), own: noting(new Mine()) };
  expect(await warningsOf(graphs, redisOptions())).toEqual([expect.stringMatching(/"own".*InMemoryStore.*without/)]);
  expect(await warningsOf(graphs, { ...redisOptions(), store: new InMemoryStore() })).toEqual([
    expect.stringMatching(/option "store".*InMemoryStore/),
  ]);
  expect(await warningsOf(graphs, {})).toEqual([]);
});

test("settings for a memory that a graph does not use get a warning", async () => {
  expect(await warningsOf({ own: noting(await filledStore()) }, { memory: { ttlMs: 1000 } })).toEqual([
    expect.stringMatching(/"own".*do not apply/),
  ]);
});

test("store.index in langgraph.json names a provider's embedder, and a node's query is ranked by it", async () => {
  const provider = await startProvider(({ input, encoding_format }) => ({
    data: [input].flat().map((text, index) => {
      const vector = Float32Array.of(Number(/tea|drink/.test(text)), Number(/jazz|music/.test(text)));
      return {
        index,
        embedding: encoding_format === "base64" ? Buffer.from(vector.buffer).toString("base64") : [...vector],
      };
    }),
  }));
  const { path, remove } = scratchFolder();
  onTestFinished(remove);
  const graph = `${join(ROOT, "test/fixtures/memory/graph.ts")}:graph`;
  const store = { index: { embed: "openai:small", dims: 2, fields: ["text"] }, ttl: { default_ttl: 60 } };
  write(path, { "langgraph.json": { graphs: { graph }, store } });
  const env = { OPENAI_API_KEY: "a-key", OPENAI_BASE_URL: `${provider.url}/v1` };
  const pod = await startPod(["--config", join(path, "langgraph.json")], { env });
  for (const text of ["I like jazz", "I like tea"]) await ask(pod, text);
  expect([await ask(pod, "Which drink?"), await ask(pod, "Which music?")]).toEqual(["I like tea", "I like jazz"]);
  expect(provider.requests[0]).toMatchObject({
    path: "/v1/embeddings",
    body: { model: "small", input: ["I like jazz"] },
  });
});

test("store.index may name embeddings or a function in a file, and times are in minutes", async () => {
  const ttl = { default_ttl: 1.5, refresh_on_read: false, sweep_interval_minutes: 2 };
  for (const exported of [letters, letters.embedDocuments]) {
    const embed = "./src/embed.ts:embed";
    const option = memoryOption({ index: { embed }, ttl }, await embedderOf(embed, async () => exported));
    expect(option).toMatchObject({ ttlMs: 90_000, refreshOnRead: false, sweepMs: 120_000 });
    expect((await option.embeddings.embedQuery("baa")).slice(0, 3)).toEqual([2, 1, 0]);
  }
});

test.for([
  ["text-embedding-3-small", '"provider:model" with one of: openai'],
  ["cohere:embed", "npm install @langchain/cohere"],
  ["./embed.ts:name", "neither LangChain embeddings nor a function"],
])("the embedder %s is refused with what to do", async ([embed, words]) => {
  await expect(embedderOf(embed, async () => "a text")).rejects.toThrow(words);
});
