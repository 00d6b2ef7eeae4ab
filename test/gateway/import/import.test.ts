import { once } from "node:events";
import { createServer } from "node:http";
import { json } from "node:stream/consumers";
import { Annotation, messagesStateReducer } from "@langchain/langgraph";
import { pino } from "pino";
import { expect, onTestFinished, test } from "vitest";
import { importFrom } from "../../../src/gateway/import/import.ts";
import { parseOptions } from "../../../src/gateway/options.ts";
import { clientOf } from "../../dialects/langgraph/gateway.ts";
import { graph } from "../../fixtures/moving/graph.ts";
import { onLastingStores, sqliteFile } from "../../pods/project.ts";
import { connect } from "../../support/client.ts";
import { chain } from "../../support/graphs.ts";
import { startGateway } from "../../support/pods.ts";
import { connectAs, withAuth } from "../../support/tokens.ts";

const graphs = { agent: graph };
const times = { created_at: "2025-03-01T10:00:00.123456+00:00", updated_at: "2025-03-02T10:00:00+00:00" };

/** A thread as Python's server gives it, with null for what a message lacks. */
function threadOf(thread_id, texts, fields?) {
  const messages = texts.map((content, index) => ({
    type: index % 2 ? "ai" : "human",
    id: `${thread_id}-${index}`,
    content,
    name: null,
    example: false,
    ...(index % 2 && { tool_calls: [], invalid_tool_calls: [], usage_metadata: null }),
  }));
  const state = { values: { messages, asked: texts.slice(0, 1) }, checkpoint: { checkpoint_id: `${texts.length}` } };
  return { thread_id, ...times, status: "idle", metadata: { graph_id: "agent" }, state, ...fields };
}

/** A server that has these threads and items, and gives at most two at a time. `answer` may take over a request. */
async function sourceWith(threads, items = [], answer?) {
  async function respond(request, response) {
    if (answer?.(request, response)) return;
    const { offset } = request.method === "POST" ? await json(request) : {};
    const [, resource, id] = request.url.split("/");
    if (request.url.startsWith("/store/items?")) {
      const key = new URLSearchParams(request.url.split("?")[1]).get("key");
      const item = items.find((each) => each.key === key) ?? null;
      return void response.setHeader("content-type", "application/json").end(JSON.stringify(item));
    }
    const page = (list) => list.slice(offset, offset + 2);
    const threadAnswer = () =>
      id === "search" ? page(threads) : threads.find(({ thread_id }) => thread_id === decodeURIComponent(id)).state;
    response
      .setHeader("content-type", "application/json")
      .end(
        JSON.stringify(
          resource === "store" ? { items: page(items.filter(({ unlisted }) => !unlisted)) } : threadAnswer(),
        ),
      );
  }
  const server = createServer((request, response) => void respond(request, response)).listen(0, "127.0.0.1");
  await once(server, "listening");
  onTestFinished(() => server.close().closeAllConnections());
  return `http://127.0.0.1:${server.address().port}`;
}

async function bring(from, options, settings?) {
  const failed = [];
  const report = { progress() {}, failed: (what, why) => failed.push(`${what}: ${why}`) };
  const given = { from, headers: new Headers(), ...settings };
  return {
    ...(await importFrom(given, parseOptions({ graphs, ...options }), pino({ level: "silent" }), report)),
    failed,
  };
}

onLastingStores("an import that is run again", (newStore) => {
  test("brings what is new, and leaves alone what has changed here", async () => {
    const threads = ["untouched", "used", "deleted"].map((id) => threadOf(id, ["hi", "hello"]));
    const items = ["old", "changed"].map((key) => ({ namespace: ["notes"], key, value: { from: "there" }, ...times }));
    const [from, options] = [await sourceWith(threads, items), newStore()];
    expect(await bring(from, options)).toMatchObject({ imported: 3, items: 2, failed: [] });
    expect(await bring(from, options)).toMatchObject({ imported: 0, same: 3, items: 0, knownItems: 2 });

    const open = { agent: { graph, open: true } };
    const first = await startGateway(open, options);
    const client = await connect(first.url);
    await (await client.follow("used")).turn("here");
    await client.send({ type: "delete", thread_id: "deleted" });
    await clientOf(first.url).store.putItem(["notes"], "changed", { from: "here" });
    await first.close();

    threads.splice(0, 3, ...threads.map(({ thread_id }) => threadOf(thread_id, ["hi", "hello", "more", "yes"])));
    expect(await bring(from, options)).toMatchObject({ imported: 1, kept: 2, items: 0, failed: [] });
    const { url } = await startGateway(open, options);
    const [untouched, used] = [
      await (await connect(url)).follow("untouched"),
      await (await connect(url)).follow("used"),
    ];
    await untouched.turn("now");
    expect(untouched.lines.join(" | ")).toBe(
      "user: hi | answer: hello | user: more | answer: yes | user: now | answer: 5 messages; asked hi; knows here",
    );
    expect(used.lines[2]).toBe("user: here");
    expect((await clientOf(url).store.searchItems(["notes"])).items).toMatchObject([
      { key: "changed", value: { from: "here" } },
      { key: "old", createdAt: "2025-03-01T10:00:00.123Z", updatedAt: "2025-03-02T10:00:00.000Z" },
    ]);
  });
});

test("a long imported thread pages, and a message in its middle can be edited", async () => {
  const options = sqliteFile();
  await bring(
    await sourceWith([
      threadOf(
        "t",
        Array.from({ length: 600 }, (_, index) => `m${index}`),
      ),
    ]),
    options,
  );
  const thread = await (await connect((await startGateway(graphs, options)).url)).follow("t");
  expect(thread.lines.at(-1)).toBe("answer: m599");
  const { messages } = await thread.send("history", { before: thread.view.messages.at(-10).id, limit: 2 });
  expect(messages.map(({ text }) => text)).toEqual(["m588", "m589"]);
  await thread.ended((await thread.send("fork", { message_id: messages[0].id, text: "other" })).run_id);
  expect(thread.lines.slice(-3)).toEqual(["answer: m587", "user: other", expect.stringContaining("589 messages")]);
});

test("values arrive as they were, whatever the reducers and defaults, and a thread that would differ does not", async () => {
  const State = Annotation.Root({
    messages: Annotation({ reducer: (all, more) => messagesStateReducer(all, more).slice(-2), default: () => [] }),
    credit: Annotation({ reducer: (sum, change) => sum + change, default: () => 100 }),
    steps: Annotation({ reducer: (all, step) => [...all, step], default: () => ["start"] }),
    note: Annotation(),
    side: Annotation({ reducer: messagesStateReducer, default: () => [] }),
  });
  const spending = {
    agent: { graph: chain({ spend: ({ side }) => ({ credit: -1, steps: side[0].text }) }, State), open: true },
  };
  const photo = [{ type: "image_url", image_url: { url: `data:image/png;base64,${"QUJD".repeat(50_000)}` } }];
  const withValues = (id, texts, values) => {
    const thread = threadOf(id, texts);
    const { messages } = thread.state.values;
    return { ...thread, state: { ...thread.state, values: { messages, ...values } } };
  };
  const from = await sourceWith([
    withValues("same", [photo, "a cat"], {
      credit: 98,
      steps: ["start", "a"],
      note: null,
      side: [{ type: "human", id: "s", content: "b" }],
    }),
    withValues("trimmed", ["one", "two", "three"], {}),
  ]);
  const options = sqliteFile();
  expect(await bring(from, { ...options, graphs: spending })).toMatchObject({
    imported: 1,
    failed: [expect.stringMatching(/trimmed.*not hold the same messages/)],
  });

  const client = await connect((await startGateway(spending, options)).url);
  expect((await client.send({ type: "list" })).threads).toMatchObject([{ thread_id: "same" }]);
  const thread = await client.follow("same");
  expect(thread.view.values).toMatchObject({ credit: 98, steps: ["start", "a"] });
  await thread.turn("go on");
  expect(thread.view.values).toMatchObject({ credit: 97, steps: ["start", "a", "b"] });
});

test("a chat message's role is read in any case, and a block may be a bare text", async () => {
  const options = sqliteFile();
  const messages = ["Human", "AI", "USER", "Assistant"].map((role) => ({ type: "chat", role, content: [role] }));
  const state = { values: { messages }, checkpoint: { checkpoint_id: "1" } };
  expect((await bring(await sourceWith([threadOf("t", [], { state })]), options)).failed).toEqual([]);
  const thread = await (await connect((await startGateway(graphs, options)).url)).follow("t");
  expect(thread.lines).toEqual(["user: Human", "answer: AI", "user: USER", "answer: Assistant"]);
});

test("with auth, each thread needs an owner; what cannot come is named, and the rest does", async () => {
  const by = (user) => ({ metadata: { graph_id: "agent", user } });
  const reviving = threadOf("reviving", [[{ lc: 1, type: "constructor", id: ["a"], kwargs: {} }]], by("ada"));
  const threads = [
    threadOf("orphan", ["hi"]),
    threadOf("busy", ["hi"], { ...by("ada"), status: "busy" }),
    threadOf("other", ["hi"], { metadata: { graph_id: "gone", user: "ada" } }),
    threadOf("a b", ["hi"], by("ada")),
    threadOf("taken", ["hi"], by("ada")),
    reviving,
    threadOf("fine", ["hi"], by(7)),
  ];
  const items = [["a:b"], ["ab"]].map((namespace) => ({ namespace, key: "k", value: {}, ...times }));
  const [from, options] = [await sourceWith(threads, items), { ...sqliteFile(), ...withAuth }];
  const before = await startGateway(graphs, options);
  await (await connectAs(before.url, "bob")).create("agent", { thread_id: "taken" });
  await before.close();

  expect(await bring(from, options, { ownerKey: "user" })).toMatchObject({
    imported: 1,
    items: 1,
    failed: [
      /orphan.*--owner/,
      /busy.*running/,
      /other.*gone/,
      /a b.*thread_id/,
      /taken.*Another thread/,
      /reviving.*lc/,
      /a:b.*colon/,
    ].map((words) => expect.stringMatching(words)),
  });
  expect(await bring(from, options, { ownerKey: "user", owner: "ops" })).toMatchObject({ imported: 1, same: 1 });
  const { url } = await startGateway(graphs, options);
  const listed = async (user) =>
    (await (await connectAs(url, user)).send({ type: "list" })).threads.map(({ thread_id }) => thread_id);
  expect(await Promise.all(["ada", "7", "ops"].map(listed))).toEqual([[], ["fine"], ["orphan"]]);
});

test("without auth, threads that have an owner are counted, as no client will see them", async () => {
  const threads = [threadOf("owned", ["hi"], { metadata: { graph_id: "agent", owner: "ada" } }), threadOf("t", ["hi"])];
  const tally = await bring(await sourceWith(threads), { data: ":memory:" }, { ownerKey: "owner" });
  expect(tally).toMatchObject({ imported: 2, unseen: 1 });
});

test("an owner is never guessed from metadata that a client could have written", async () => {
  const ranBy = (user, id, metadata) => {
    const thread = threadOf(id, ["hi"], { metadata: { graph_id: "agent", ...metadata } });
    return { ...thread, state: { ...thread.state, metadata: { langgraph_auth_user_id: user } } };
  };
  const from = await sourceWith([
    ranBy("alice", "misleading", { owner: "bob", user_id: "alice" }),
    ranBy(undefined, "unconfirmed", { owner: "bob", user_id: "alice" }),
    ranBy("admin", "helped", { user_id: "alice" }),
    ranBy("bob", "confirmed", { owner: "bob", user_id: "bob" }),
  ]);
  const options = { ...sqliteFile(), ...withAuth };
  expect(await bring(from, options, { owner: "ops" })).toMatchObject({
    imported: 1,
    failed: ["misleading", "unconfirmed", "helped"].map((id) => expect.stringMatching(`${id}.*--owner-key.*user_id`)),
  });
  expect(await bring(from, options, { ownerKey: "user_id" })).toMatchObject({ imported: 3, same: 1, failed: [] });
  expect((await bring(from, options, { ownerKey: "owner", owner: "ops" })).failed[0]).toMatch(
    /as alice's.*now be bob's/,
  );
  const { url } = await startGateway(graphs, options);
  const count = async (user) => (await (await connectAs(url, user)).send({ type: "list" })).threads.length;
  expect([await count("alice"), await count("bob")]).toEqual([3, 1]);
});

test("an item that was deleted on one side stays deleted after the next import, unless it has changed here", async () => {
  const keys = ["gone there", "changed here", "gone here", "missed"];
  const items = keys.map((key) => ({ namespace: ["notes"], key, value: {}, ...times }));
  const [from, options] = [await sourceWith([], items), sqliteFile()];
  async function withStore(use) {
    const gateway = await startGateway({ agent: { graph, open: true } }, options);
    return use(clientOf(gateway.url).store).finally(() => gateway.close());
  }
  await bring(from, options);
  await withStore((store) =>
    Promise.all([store.putItem(["notes"], "changed here", { n: 1 }), store.deleteItem(["notes"], "gone here")]),
  );
  items.splice(0, 2);
  items[1].unlisted = true;

  const held = items.splice(0);
  const others = { headers: new Headers({ "x-api-key": "sees nothing" }) };
  expect(await bring(from, options, others)).toMatchObject({ removedItems: 0 });
  items.push(...held);
  expect(await bring(from, options)).toMatchObject({ items: 0, removedItems: 1, failed: [] });
  const left = await withStore((store) => store.searchItems(["notes"]));
  expect(left.items.map(({ key }) => key)).toEqual(["changed here", "missed"]);
});

test("a source that is busy is asked again, and one with no store costs only the memory", async () => {
  let requests = 0;
  const from = await sourceWith([threadOf("t", ["hi"])], [], ({ url }, response) => {
    if (++requests === 1) return response.writeHead(429, { "retry-after": "0.01" }).end();
    return url.startsWith("/store") && response.writeHead(404).end("Not Found");
  });
  expect(await bring(from, { data: ":memory:" })).toMatchObject({
    imported: 1,
    failed: [expect.stringMatching(/^memory.*404/)],
  });
});

test.for([
  ["a web page", (response) => response.setHeader("content-type", "text/html").end("<p>"), "it is not JSON"],
  [
    "another API",
    (response) => response.setHeader("content-type", "application/json").end("[{}]"),
    '"0.thread_id" is missing',
  ],
  ["a redirect", (response) => response.writeHead(307, { location: "/elsewhere" }).end(), "307: /elsewhere"],
])("%s is refused in one sentence", async ([, answer, words]) => {
  const from = await sourceWith([], [], (_, response) => answer(response));
  await expect(bring(from, { data: ":memory:" })).rejects.toThrow(words);
});
