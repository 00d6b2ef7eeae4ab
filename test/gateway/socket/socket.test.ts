import { expect, onTestFinished, test, vi } from "vitest";
import { connect } from "../../support/client.ts";
import { echo } from "../../support/graphs.ts";
import { startGateway, threadOf } from "../../support/pods.ts";
import { hasRedis } from "../../support/servers/redis.ts";
import { onBothStores, redisOptions } from "../../support/stores.ts";

test("hello names the connection, the graphs and the limits", async () => {
  const client = await connect((await startGateway({ chat: echo().graph }, { limits: { queue_length: 3 } })).url);

  expect(await client.send({ type: "hello" })).toEqual({
    connection_id: expect.any(String),
    principal: "anonymous",
    steerable_graphs: ["chat"],
    graphs: ["chat"],
    limits: expect.objectContaining({ queue_length: 3, frame_bytes: 16 * 1024 * 1024, json_depth: 64 }),
  });
});

test("the subprotocol is accepted", async () => {
  const client = await connect((await startGateway({ chat: echo().graph })).url, ["other", "threadwire.v1"]);

  expect(client.socket.protocol).toBe("threadwire.v1");
});

test("a turn is these events, in this envelope", async () => {
  const thread = await threadOf(echo().graph);
  const { run_id, seq } = await thread.turn("hi");

  expect(thread.events.map(({ type }) => type).join(" ")).toMatch(
    /^thread.created run.queued run.started node.started text.start (text.delta )+text.end node.completed run.completed$/,
  );
  expect(thread.events[0]).toMatchObject({ id: `${thread.id}:1`, run_id: null });
  expect(thread.events.at(-1)).toEqual({
    id: `${run_id}:${seq}`,
    version: 1,
    type: "run.completed",
    run_id,
    thread_id: thread.id,
    seq: thread.events.length,
    occurred_at: expect.stringMatching(/^\d{4}-.*\.\d{3}Z$/),
    payload: {},
  });
});

test("text of any length and content arrives as it was sent", async () => {
  const thread = await threadOf(echo().graph);
  const texts = ['"\\\n\r\0\u2028', "lone \ud83d surrogate", "é😀".repeat(30), "😀".repeat(20_000)];
  for (const text of texts) await thread.turn(text);

  expect(thread.lines).toEqual(texts.flatMap((text) => [`user: ${text}`, `answer: re: ${text}`]));
});

test.each([
  ["{", null, /not JSON/],
  ["[1]", null, /one JSON object/],
  ['{"id": {}, "type": "ping"}', null, /"id"/],
  ['{"id": 0}', 0, /"type"/],
  ['{"id": "a", "type": "constructor"}', "a", /"type"/],
  ['{"id": 0, "type": "ping", "colour": "red"}', 0, /"colour" is unknown/],
  ['{"id": 0, "type": "cancel", "thread_id": "t"}', 0, /"run_id" is missing/],
  ['{"id": 0, "type": "subscribe", "thread_id": "a b"}', 0, /"thread_id" is wrong/],
  ['{"id": 0, "type": "create", "graph": "chat", "thread_id": "."}', 0, /"thread_id" is wrong.*a URL cannot hold/],
  ['{"id": 0, "type": "create", "graph": "chat", "thread_id": ".."}', 0, /"thread_id" is wrong.*a URL cannot hold/],
  [Buffer.from("{}"), null, /text/],
])("the frame %s is a bad request, and the socket goes on", async (frame, id, message) => {
  const client = await connect((await startGateway({ chat: echo().graph })).url);
  client.socket.send(frame);

  const reply = await client.frame(({ type }) => type === "reply");
  expect(reply).toMatchObject({
    id,
    ok: false,
    error: { code: "bad_request", message: expect.stringMatching(message) },
  });
  expect(await client.send({ type: "ping" })).toEqual({});
});

onBothStores("one socket", ({ options }) => {
  test("carries many threads at once, and each one's commands take effect in order", async () => {
    const client = await connect((await startGateway({ chat: echo().graph }, options())).url);
    const ids = Array.from({ length: 10 }, (_, index) => `t${index}`);

    const threads = await Promise.all(
      ids.map(async (thread_id) => {
        const sent = [
          client.send({ type: "create", graph: "chat", thread_id }),
          client.follow(thread_id, { after_seq: 0 }),
          ...["a", "b", "c"].map((text) => client.send({ type: "enqueue", thread_id, text: thread_id + text })),
        ];
        const [, thread, ...runs] = await Promise.all(sent);
        await thread.ended(runs.at(-1).run_id);
        return thread;
      }),
    );

    for (const { id, lines } of threads)
      expect(lines).toEqual(["a", "b", "c"].flatMap((text) => [`user: ${id}${text}`, `answer: re: ${id}${text}`]));
  });

  test("after unsubscribe, a thread's events stop and its runs go on", async () => {
    const thread = await threadOf(echo().graph, options());
    const other = await (await connect(thread.url)).follow(thread.id);
    await thread.send("unsubscribe");
    await other.ended(await thread.say("hi"));
    await thread.client.send({ type: "ping" });

    expect(thread.events).toHaveLength(1);
    expect(other.lines).toEqual(["user: hi", "answer: re: hi"]);
  });

  test("a key makes a command happen once", async () => {
    const thread = await threadOf(echo().graph, options());
    const input = { messages: [{ role: "user", content: "hi" }] };
    const first = await thread.send("enqueue", { key: "k", input });
    await thread.ended(first.run_id);

    expect(await thread.send("enqueue", { input: { messages: [{ content: "hi", role: "user" }] }, key: "k" })).toEqual(
      first,
    );
    expect(await thread.refused("enqueue", { key: "k", text: "other" })).toMatchObject({ code: "conflict" });
    expect(thread.events.filter(({ type }) => type === "run.queued")).toMatchObject([{ payload: { key: "k" } }]);
  });

  test("a refusal does not use up its key, and create and delete have keys too", async () => {
    const { client } = await threadOf(echo().graph, options());
    await client.refused({ type: "create", key: "k", graph: "nope" });
    const { thread_id } = await client.send({ type: "create", key: "k", graph: "graph" });

    expect(await client.send({ type: "create", key: "k", graph: "graph" })).toEqual({ thread_id });
    await client.send({ type: "delete", key: "d", thread_id });
    expect(await client.send({ type: "delete", key: "d", thread_id })).toEqual({});
    expect(await client.refused({ type: "delete", thread_id })).toMatchObject({ code: "not_found" });
  });
});

test.skipIf(!hasRedis)("a key sent to two pods at once makes one run", async () => {
  const shared = redisOptions();
  const thread = await threadOf(echo().graph, shared);
  const other = await connect((await startGateway({ graph: echo().graph }, shared)).url);
  const command = { type: "enqueue", thread_id: thread.id, key: "k", text: "hi" };

  const results = await Promise.all([thread.client, other, thread.client, other].map((client) => client.send(command)));
  await thread.ended(results[0].run_id);

  expect(new Set(results.map(({ run_id }) => run_id)).size).toBe(1);
  expect(thread.lines).toEqual(["user: hi", "answer: re: hi"]);
});

test("a peer that misses two pings is dropped, unless it is busy sending", async () => {
  vi.useFakeTimers({ toFake: ["setInterval", "clearInterval"] });
  onTestFinished(() => void vi.useRealTimers());
  const { url } = await startGateway({ chat: echo().graph });
  const [silent, sending] = await Promise.all([1, 2].map(() => connect(url, { autoPong: false })));

  for (let pings = 0; pings < 3; pings++) {
    await Promise.race([sending.send({ type: "ping" }), sending.closed]);
    vi.advanceTimersByTime(20_000);
  }

  expect(await silent.closed).toBe(1006);
  expect(await Promise.race([sending.send({ type: "ping" }), sending.closed])).toEqual({});
});
