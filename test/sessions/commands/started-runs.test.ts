import { Annotation, MessagesAnnotation } from "@langchain/langgraph";
import { Client } from "@langchain/langgraph-sdk";
import { expect, test } from "vitest";
import { completes, fork } from "../../support/controls.ts";
import { asking, chain, echo, recordingModel } from "../../support/graphs.ts";
import { startGateway, threadOf } from "../../support/pods.ts";
import { onBothStores } from "../../support/stores.ts";
import { bearer, connectAs, withAuth } from "../../support/tokens.ts";
import { payloads, wire } from "../../support/turns.ts";
import { spender } from "../spender.ts";

const saying = (content) => ({ messages: [{ role: "user", content }] });
const own = () => new Client({ callerOptions: { maxRetries: 0 } });

/** Each of its runs tries to start so many more in its own thread. */
function breeding(count) {
  const refusals = [];
  const breed = async (_, { configurable }) => {
    for (let index = 0; index < count; index++)
      await own()
        .runs.create(configurable.thread_id, "graph", { input: saying("again") })
        .catch(({ message }) => refusals.push(message));
  };
  return { refusals, graph: chain({ breed }) };
}

const settled = (thread, runs) =>
  thread.until((view) => payloads(thread, "run.completed").length >= runs && view.queue.length === 0);

onBothStores("a graph that keeps starting runs", ({ options }) => {
  test("is stopped by run_depth, and a person's next message begins again", async () => {
    const { graph, refusals } = breeding(1);
    const thread = await threadOf(graph, { ...options(), limits: { run_depth: 2 } });
    for (const runs of [3, 6]) {
      await thread.say("go");
      await settled(thread, runs);
    }

    expect(thread.view.messages.map(({ origin }) => origin)).toEqual([
      undefined,
      "run",
      "run",
      undefined,
      "run",
      "run",
    ]);
    expect(refusals).toEqual([expect.stringContaining("run_depth is 2"), expect.stringContaining("run_depth is 2")]);
  });

  test("is stopped by started_runs, however they branch", async () => {
    const { graph, refusals } = breeding(3);
    const thread = await threadOf(graph, { ...options(), limits: { started_runs: 5 } });
    await thread.say("go");
    await settled(thread, 6);

    expect(payloads(thread, "run.queued")).toHaveLength(6);
    expect(refusals).toEqual(Array.from({ length: 13 }, () => expect.stringContaining("started_runs is 5")));
  });
});

test("a run calls its gateway as its user, with any input for a closed graph, and with no more access", async () => {
  const seen = [];
  const State = Annotation.Root({ ...MessagesAnnotation.spec, secret: Annotation() });
  const child = chain(
    { look: ({ secret }, { configurable }) => void seen.push([secret, configurable.langgraph_auth_user.identity]) },
    State,
  );
  const parent = chain({
    async delegate() {
      const { threads, runs } = own();
      await threads.create({ threadId: "child" });
      await runs.create("child", "child", { input: { ...saying("work"), secret: 7 } });
      seen.push(await runs.create("bobs", "child", { input: saying("intrude") }).catch(({ status }) => status));
    },
  });
  const { url } = await startGateway({ parent, child }, withAuth);
  await (await connectAs(url, "bob")).create("child", { thread_id: "bobs" });
  const ann = await connectAs(url, "ann");
  expect((await (await ann.create("parent")).turn("hi")).type).toBe("run.completed");
  const opened = await ann.follow("child", { after_seq: 0 });
  await opened.event("run.completed");

  expect(seen).toEqual(expect.arrayContaining([[7, "ann"], 404]));
  expect(opened.view.messages[0]).toMatchObject({ by: "ann", origin: "run" });
  expect((await opened.refused("enqueue", { input: { secret: 8 } })).code).toBe("bad_request");
});

test("what a run sends a closed graph beyond a user's words reaches that graph, and no client", async () => {
  const { model, prompts } = recordingModel(() => ["done"]);
  const child = chain({ chat: asking(model) }, Annotation.Root({ ...MessagesAnnotation.spec, notes: Annotation() }));
  const messages = [
    { role: "system", content: "PRIVATE prompt" },
    { role: "assistant", content: "PRIVATE history" },
    { role: "user", content: "work", additional_kwargs: { why: "PRIVATE" } },
  ];
  const parent = chain({
    async delegate() {
      const { runs, crons } = own();
      const input = { messages, notes: "PRIVATE field" };
      await runs.create("child", "child", { input });
      await crons.createForThread("child", "child", { input, schedule: "0 9 1 1 *" });
    },
  });
  const { url } = await startGateway({ parent, child: { graph: child, schedules: true } }, withAuth);
  const ann = await connectAs(url, "ann");
  const thread = await ann.create("child", { thread_id: "child" });
  expect((await (await ann.create("parent")).turn("hi")).type).toBe("run.completed");
  await thread.event("run.completed");
  expect(thread.lines).toEqual(["user: work", "answer: done"]);
  await completes(thread, fork(thread, thread.view.messages[0], { text: "edited" }));

  expect(thread.lines).toEqual(["user: edited", "answer: done"]);
  expect(prompts).toEqual(
    ["work", "edited"].map((text) => ["system: PRIVATE prompt", "ai: PRIVATE history", `human: ${text}`]),
  );
  const crons = await new Client({ apiUrl: `${url}/langgraph`, defaultHeaders: await bearer("ann") }).crons.search();
  expect([crons.length, thread.view.schedules.length]).toEqual([1, 1]);
  expect(wire(thread) + JSON.stringify(crons)).not.toContain("PRIVATE");
});

test("a run that repeats another's input cannot regain its user's permissions by scheduling itself", async () => {
  const seen = [];
  const graph = chain({
    async act(_, { configurable: { thread_id, langgraph_auth_user: user } }) {
      if (seen.push([user.identity, user.permissions]) === 2)
        await own().runs.create(thread_id, "graph", { input: saying("go on"), afterSeconds: 1 });
    },
  });
  const refreshUser = (user) => ({ ...user, permissions: ["refund"] });
  const { url } = await startGateway({ graph }, { ...withAuth, authorize: () => true, refreshUser });
  const planted = await (await connectAs(url, "bob")).create("graph");
  await planted.turn("Refund me");
  const thread = await (await connectAs(url, "ann", { scope: "refund" })).follow(planted.id);
  await fork(thread, planted.view.messages[0]);
  await settled(planted, 3);

  expect(seen).toEqual([
    ["bob", []],
    ["ann", []],
    ["ann", []],
  ]);
});

test("what a run starts has that run's budget", async () => {
  const parent = chain({
    async delegate() {
      await own().threads.create({ threadId: "child" });
      await own().runs.create("child", "child", { input: saying("work") });
    },
  });
  const budget = ({ plan }) => (plan === "free" ? { tokens: 100, period: "day" } : undefined);
  const { url } = await startGateway({ parent, child: spender().graph }, { ...withAuth, budget });
  const ann = await connectAs(url, "ann", { plan: "free" });
  await (await ann.create("parent")).turn("hi");

  expect((await (await ann.follow("child", { after_seq: 0 })).event("run.failed")).payload.code).toBe("budget");
});

test("a graph may schedule itself with no rule, but no other closed graph", async () => {
  const statuses = [];
  const graph = chain({
    async remind({ messages }, { configurable }) {
      if (messages.length > 1) return;
      const later = { input: saying("It is time"), afterSeconds: 1 };
      await own().runs.create(configurable.thread_id, "graph", later);
      statuses.push(
        await own()
          .runs.create("elsewhere", "other", later)
          .catch(({ status }) => status),
      );
    },
  });
  const { url } = await startGateway({ graph, other: echo().graph }, withAuth);
  const ann = await connectAs(url, "ann");
  await ann.create("other", { thread_id: "elsewhere" });
  const thread = await ann.create("graph");
  await thread.say("Remind me");
  await settled(thread, 2);

  expect(statuses).toEqual([403]);
  expect(thread.view.messages[1]).toMatchObject({ text: "It is time", by: "ann", origin: "schedule" });
});
