import { once } from "node:events";
import { AIMessage } from "@langchain/core/messages";
import { Annotation, END, MessagesAnnotation, StateGraph } from "@langchain/langgraph";
import { expect, test } from "vitest";
import { ScriptedModel } from "../../examples/scripted-model.ts";
import { connect } from "../support/client.ts";
import { completes, fork, reloaded, stop } from "../support/controls.ts";
import { inline, looking, photo, saying } from "../support/files.ts";
import { asking, chain, echo, gate, never } from "../support/graphs.ts";
import { startGateway, threadOf } from "../support/pods.ts";
import { connectAs, withAuth } from "../support/tokens.ts";

const MIB = 1024 * 1024;
const unpaced = { bytes_per_second: 2 ** 30, sent_bytes_per_second: 2 ** 30 };
const words = (bytes, seed) => `${seed} ${"word ".repeat(bytes / 5)}`;
const writing =
  (data) =>
  (_, { writer }) => {
    for (let count = 0; count < 10_000; count++) writer(data());
    return {};
  };

test("snapshots and pages of history are cut by size, and together have every message", async () => {
  const thread = await threadOf(looking(), { limits: unpaced });
  for (let turn = 0; turn < 5; turn++) await thread.turn(words(2 * MIB, turn));

  const pages = [(await reloaded(thread)).view];
  while (pages[0].has_earlier) pages.unshift(await thread.send("history", { before: pages[0].messages[0].id }));

  expect(pages.map(({ messages }) => messages.length)).toEqual([1, 4, 5]);
  expect(pages.flatMap(({ messages }) => messages.map(({ id }) => id))).toEqual(
    thread.view.messages.map(({ id }) => id),
  );
});

test("the queue is bounded in bytes", async () => {
  const thread = await threadOf(echo().graph, { limits: { queue_bytes: 100_000 } });
  await thread.say("hang");
  const first = await thread.say(words(60_000, 1));

  expect(await thread.refused("enqueue", { text: words(60_000, 2) })).toMatchObject({
    code: "limit",
    message: "The queue is full: queue_bytes is 100000.",
  });
  await thread.send("dequeue", { run_id: first });
  await thread.say(words(60_000, 2));
});

test("small commands without end neither grow a log nor get round stored_bytes, and a stop still works", async () => {
  const limits = { ...unpaced, commands_per_second: 1_000_000, stored_bytes: 100_000 };
  const { url } = await startGateway({ graph: echo().graph }, { ...withAuth, limits });
  const client = await connectAs(url, "ann");
  const threads = [await client.create("graph"), await client.create("graph"), await client.create("graph")];
  const run = await threads[2].say("hang");
  const metadata = { notes: words(15_000, 0) };
  async function firstRefusal({ id }, count) {
    await client.send({ type: "unsubscribe", thread_id: id });
    let error;
    while (count-- > 0 && !error) ({ error } = await client.reply({ type: "update", thread_id: id, metadata }));
    return error;
  }

  expect(await firstRefusal(threads[0], 500)).toBeUndefined();
  await threads[0].send("subscribe", { after_seq: 0 });
  await client.frame(({ type }) => type === "snapshot");
  expect(await firstRefusal(threads[1], 270)).toBeUndefined();
  expect(await firstRefusal(threads[2], 270)).toMatchObject({ details: { limit: "stored_bytes" } });
  await threads[2].send("cancel", { run_id: run });
  await threads[2].send("delete");
});

test("thousands of custom writes fold to the same view for a follower and a new tab", async () => {
  const write = (_, { writer }) => {
    for (let count = 0; count < 1500; count++) writer(count % 3 === 0 ? { id: count % 7, count } : { count });
    return { messages: [new AIMessage("done")] };
  };
  const thread = await threadOf(chain({ write }));

  await thread.turn("go");

  const { messages } = thread.view;
  const earlier = await thread.send("history", { before: messages.at(-100).id, limit: 1000 });
  expect(messages).toHaveLength(1009);
  expect([...earlier.messages, ...(await reloaded(thread)).view.messages]).toEqual(messages);
});

test("a run that stores more than a thread may hold fails, and names the limit", async () => {
  const State = Annotation.Root({ ...MessagesAnnotation.spec, blob: Annotation(), steps: Annotation() });
  const graph = new StateGraph(State)
    .addNode("grow", ({ steps = 0 }) => ({ blob: photo(MIB, steps).toString("hex"), steps: steps + 1 }))
    .addEdge("__start__", "grow")
    .addConditionalEdges("grow", ({ steps }) => (steps < 20 ? "grow" : END));
  const thread = await threadOf(graph, { limits: { thread_bytes: 16 * MIB } });

  expect((await thread.turn("go")).payload).toEqual({
    code: "limit",
    message: `The run stored too much: thread_bytes is ${16 * MIB}.`,
  });
});

test.for([
  [
    "a 6 MB answer",
    "limit",
    asking(
      new ScriptedModel(async function* () {
        yield* Array(600).fill(words(10_000, 0));
      }),
    ),
  ],
  ["10,000 custom messages", "limit", writing(() => ({}))],
  ["10,000 writes to one message", undefined, writing(() => ({ id: "progress" }))],
])("what a run shows counts as all that its end would store: %s", async ([, code, show]) => {
  // The run must not be over before its appends have been counted.
  const hold = (_, { signal }) => (code && !signal.aborted ? once(signal, "abort").then(() => ({})) : {});
  const thread = await threadOf(chain({ show, hold }), { limits: { ...unpaced, thread_bytes: 16 * MIB } });

  expect((await thread.turn("go")).payload.code).toBe(code);
});

test("a long shown field is stored once for many turns, and comes back with its branch", async () => {
  const State = Annotation.Root({ ...MessagesAnnotation.spec, notes: Annotation() });
  const start = photo(100_000).toString("hex");
  const add = ({ notes = start, messages }) => ({ notes: `${notes} ${messages.at(-1).text}` });
  const thread = await threadOf({ graph: chain({ add }, State), values: ["notes"] }, { limits: { thread_bytes: MIB } });
  for (let turn = 0; turn < 10; turn++) await thread.turn(String(turn));
  const last = thread.view.messages.at(-1);

  await completes(thread, fork(thread, last, { text: "other" }));
  await thread.send("switch", { message_id: last.id });

  const { values } = await thread.until(({ messages }) => messages.at(-1).id === last.id);
  expect(values.notes === `${start} 0 1 2 3 4 5 6 7 8 9`).toBe(true);
});

test("one principal's large threads run in turn, can be stopped while they wait, and hold up nobody else", async () => {
  const release = gate();
  const began = [];
  async function wait({ messages }) {
    began.push(messages[0].text);
    await (messages[0].text === "bob" ? never : release.opened);
    return {};
  }
  const limits = { ...unpaced, thread_bytes: 7 * MIB };
  const { url } = await startGateway({ graph: chain({ wait }) }, { ...withAuth, limits });
  const block = inline(photo(3.2 * 1_000_000));
  async function start(who, text) {
    const thread = await (await connectAs(url, who)).create("graph");
    return { thread, run: await thread.say(undefined, saying({ type: "text", text }, block)) };
  }

  const runs = [await start("ann", "first"), await start("ann", "second"), await start("ann", "third")];
  await start("bob", "bob");
  await expect.poll(() => began).toEqual(["first", "bob"]);
  await stop(runs[1].thread, runs[1].run);
  release.open();

  await completes(runs[2].thread, runs[2].run);
  expect(began).toEqual(["first", "bob", "third"]);
});

test("the debug log does not store a conversation's files again for each step", async () => {
  const look = ({ messages }) => ({ messages });
  const { url } = await startGateway({ graph: { graph: chain({ look }), debug: true } });
  const client = await connect(url);
  const thread = await client.create("graph");
  await thread.send("subscribe", { view: "debug" });

  await thread.turn(undefined, saying(inline(photo(300_000))));

  const ended = JSON.stringify(await client.frame(({ type, log }) => log && type === "node.completed"));
  expect(ended).toContain("… (400000 characters)");
  expect(ended.length).toBeLessThan(10_000);
});
