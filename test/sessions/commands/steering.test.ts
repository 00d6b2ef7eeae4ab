import { END, MessagesAnnotation, START, StateGraph } from "@langchain/langgraph";
import { createReactAgent, ToolNode, toolsCondition } from "@langchain/langgraph/prebuilt";
import { createDeepAgent } from "deepagents";
import { createAgent, createMiddleware, humanInTheLoopMiddleware } from "langchain";
import { describe, expect, onTestFinished, test, vi } from "vitest";
import { SqliteStore } from "../../../src/store/sqlite/store.ts";
import { agents, CANCELLED, cast, saying, toolLoop, toolNamed } from "../../support/agents.ts";
import { connect } from "../../support/client.ts";
import { answer, completes, fork, hanging, lasting, reloaded, showing, stop } from "../../support/controls.ts";
import { asking, gate } from "../../support/graphs.ts";
import { startGateway, threadOf } from "../../support/pods.ts";
import { onBothStores } from "../../support/stores.ts";
import { connectAs, withAuth } from "../../support/tokens.ts";
import { payloads } from "../../support/turns.ts";

const STEER = { on_busy: "steer" };

/** The usual cast, and a tool "slow" that waits for `release`. */
function crew() {
  const { open: release, opened } = gate();
  const parts = cast();
  const slow = toolNamed("slow", async () => (parts.ran.push("slow"), await opened, "slow result"));
  const lastPrompt = () => parts.prompts.at(-1).filter((line) => !line.startsWith("system:"));
  return { ...parts, tools: [...parts.tools, slow], release, lastPrompt };
}

/** Starts a run, and resolves with it once its slow tool is running. */
async function working(thread, text = "call:slow") {
  const run = await thread.say(text);
  await thread.event("tool.start", run, ({ name }) => name === "slow");
  return run;
}

async function served(build = agents.createAgent, rules?, options?) {
  const parts = crew();
  return { ...parts, thread: await threadOf({ graph: build(parts), ...rules }, options) };
}

const RESULT = ["human: call:slow", "ai: [slow]", "tool: slow result"];

const STEERABLE = {
  createAgent: agents.createAgent,
  "a ToolNode loop": toolLoop,
  "a delta channel": agents["a delta channel"],
  "a delta channel with frequent snapshots": agents["a delta channel with frequent snapshots"],
  deepagents: ({ model, tools }) => createDeepAgent({ model, tools }),
  createReactAgent: ({ model, tools }) => createReactAgent({ llm: model, tools, preModelHook: () => ({}) }),
};

describe.each(Object.entries(STEERABLE))("a steer of %s", (_, build) => {
  test("comes after all results, in the same run, and can be edited and regenerated from", async () => {
    const { thread, release, ran, lastPrompt } = await served(build);
    const run = await working(thread, "call:quick+slow");
    const steer = await thread.say("only 2026", STEER);
    release();
    await completes(thread, run);
    const before = ["human: call:quick+slow", "ai: [quick] [slow]", "tool: quick result", "tool: slow result"];
    const shown = ["user: call:quick+slow", "tool quick ok", "tool slow ok"];
    expect(lastPrompt()).toEqual([...before, "human: only 2026"]);
    expect(thread.lines).toEqual([...shown, "user: only 2026", "answer: re: only 2026"]);
    expect((await thread.ended(steer)).payload).toEqual({ reason: "merged", into_run_id: run });
    const [message, reply] = thread.view.messages.slice(-2);
    expect(message).toMatchObject({ run_id: run, merged_from: steer });
    expect((await reloaded(thread)).view).toEqual(thread.view);

    await completes(thread, fork(thread, reply));
    expect(lastPrompt()).toEqual([...before, "human: only 2026"]);
    await completes(thread, fork(thread, message, { text: "only 2025" }));
    expect(lastPrompt()).toEqual([...before, "human: only 2025"]);
    expect(thread.lines).toEqual([...shown, "user: only 2025", "answer: re: only 2025"]);
    expect(thread.view.messages[3].alternatives).toEqual({ index: 1, ids: [message.id, thread.view.messages[3].id] });

    await thread.send("switch", { message_id: message.id });
    await completes(thread, thread.say("thanks"));
    expect(lastPrompt()).toEqual([...before, "human: only 2026", "ai: re: only 2026", "human: thanks"]);
    expect(ran.sort()).toEqual(["quick", "slow"]);
  });
});

test("steers wait ahead of ordinary entries, can be edited, removed and promoted, and come in order", async () => {
  const { thread, release, prompts } = await served();
  const run = await working(thread);
  const later = await thread.say("later");
  const promoted = await thread.say("third");
  const first = await thread.say("frist", STEER);
  const dropped = await thread.say("never mind", STEER);
  const second = await thread.say("second", STEER);
  await thread.send("edit", { run_id: first, text: "first" });
  await thread.send("dequeue", { run_id: dropped });
  await thread.send("steer", { run_id: promoted });
  await thread.event("run.promoted", promoted);
  expect(thread.view.queue.map(({ run_id, steer }) => [run_id, steer])).toEqual([
    [first, true],
    [second, true],
    [promoted, true],
    [later, undefined],
  ]);
  release();
  await completes(thread, later);
  expect(prompts[1]).toEqual([...RESULT, "human: first", "human: second", "human: third"]);
  expect(payloads(thread, "run.started")).toHaveLength(2);
  for (const run_id of [first, run]) expect((await thread.refused("steer", { run_id })).code).toBe("conflict");

  await completes(thread, fork(thread, thread.view.messages[3], { text: "2nd" }));
  expect(prompts.at(-1)).toEqual([...RESULT, "human: first", "human: 2nd"]);
});

test("a steer that is sent before a result shows comes with it, however slow the store", async () => {
  const [reached, slow] = [gate(), gate()];
  const append = Reflect.get(SqliteStore.prototype, "append");
  const spy = vi.spyOn(SqliteStore.prototype, "append").mockImplementation(async function (id, batch) {
    if (batch.events.some((event) => event.startsWith("tool.result"))) await (reached.open(), slow.opened);
    return append.call(this, id, batch);
  });
  onTestFinished(() => spy.mockRestore());
  const { thread, release, prompts } = await served(toolLoop, {}, { data: ":memory:" });
  const run = await working(thread);
  release();
  await reached.opened;
  await thread.say("faster", STEER);
  slow.open();
  await completes(thread, run);
  expect(prompts[1]).toEqual([...RESULT, "human: faster"]);
});

test("an agent's start is not repeated, and each hook before its model sees the steer", async () => {
  const seen = [];
  const watching = (name) =>
    createMiddleware({
      name,
      beforeAgent: () => void seen.push(`${name} starts`),
      beforeModel: ({ messages }) => void seen.push(`${name}: ${messages.at(-1).text}`),
    });
  const middleware = [watching("a"), watching("b")];
  const { thread, release } = await served(({ model, tools }) => createAgent({ model, tools, middleware }), {
    steering: true,
  });
  const run = await working(thread);
  await thread.say("faster", STEER);
  release();
  await completes(thread, run);
  expect(seen).toEqual(["a starts", "b starts", "a: call:slow", "b: call:slow", "a: faster", "b: faster"]);
});

describe("a steer does not get past a check", () => {
  const isBlocked = ({ messages }) => messages.at(-1).text.includes("password");
  const refusal = () => saying("I cannot help with that.")();
  const guardedBy =
    (hook) =>
    ({ model, tools }) => {
      const guard = {
        canJumpTo: ["end"],
        hook: (state) => (isBlocked(state) ? { ...refusal(), jumpTo: "end" } : undefined),
      };
      return createAgent({ model, tools, middleware: [createMiddleware({ name: "guard", [hook]: guard })] });
    };
  const loopAfter =
    (enter) =>
    ({ model, tools }) =>
      enter(
        new StateGraph(MessagesAnnotation)
          .addNode("model", asking(model))
          .addNode("tools", new ToolNode(tools))
          .addNode("refuse", refusal),
      )
        .addConditionalEdges("model", toolsCondition, ["tools", END])
        .addEdge("tools", "model")
        .compile();
  const route = (state) => (isBlocked(state) ? "refuse" : "model");
  const guarded = {
    "a beforeAgent hook": guardedBy("beforeAgent"),
    "a beforeModel hook": guardedBy("beforeModel"),
    "a node before the loop": loopAfter((builder) =>
      builder
        .addNode("check", () => ({}))
        .addEdge(START, "check")
        .addConditionalEdges("check", route),
    ),
    "a conditional edge from the start": loopAfter((builder) => builder.addConditionalEdges(START, route)),
  };

  test.for(Object.keys(guarded))("in %s, even with another steer behind it", async (kind) => {
    const { thread, release, prompts } = await served(guarded[kind]);
    await working(thread);
    await thread.say("the password", STEER);
    const last = await thread.say("thanks", STEER);
    release();
    await completes(thread, last);
    expect(thread.lines.slice(-4)).toEqual([
      "user: the password",
      "answer: I cannot help with that.",
      "user: thanks",
      "answer: re: thanks",
    ]);
    expect(prompts.map((prompt) => prompt.at(-1))).not.toContain("human: the password");
  });
});

test("a rule's note comes between the results and the steer, also on a fork, and is not shown", async () => {
  const { thread, release, lastPrompt } = await served(undefined, { steering: { note: "Noted." } });
  const run = await working(thread);
  await thread.say("faster", STEER);
  release();
  await completes(thread, run);
  expect(lastPrompt()).toEqual([...RESULT, "ai: Noted.", "human: faster"]);
  await completes(thread, fork(thread, thread.view.messages[2], { text: "slower" }));
  expect(lastPrompt()).toEqual([...RESULT, "ai: Noted.", "human: slower"]);
  expect(thread.lines).toEqual(["user: call:slow", "tool slow ok", "user: slower", "answer: re: slower"]);
});

describe("a steer is the next turn, ahead of the queue,", () => {
  const readingResults = ({ model, tools }) =>
    new StateGraph(MessagesAnnotation)
      .addNode("model", asking(model))
      .addNode("tools", new ToolNode(tools))
      .addNode("report", ({ messages }) => ({ messages: [{ role: "assistant", content: messages.at(-1).text }] }))
      .addEdge(START, "model")
      .addConditionalEdges("model", ({ messages }) => (messages.at(-1).tool_calls.length > 0 ? "tools" : "__end__"))
      .addEdge("tools", "report")
      .compile();

  test.each([
    ["where the agent is a subgraph", agents["a subgraph"], {}, {}],
    ["where the tools do not lead back to the model", readingResults, {}, {}],
    ["where a rule turns steering off", undefined, { steering: false }, {}],
    ["if it has context", undefined, { context: ["locale"] }, { context: { locale: "de" } }],
  ])("%s", async (_, build, rules, fields) => {
    const { thread, release, ran } = await served(build, rules);
    const run = await working(thread);
    const later = await thread.say("later");
    const steer = await thread.say("faster", { ...STEER, ...fields });
    release();
    await completes(thread, later);
    const completed = thread.events.filter(({ type }) => type === "run.completed");
    expect(completed.map(({ run_id }) => run_id)).toEqual([run, steer, later]);
    expect(ran).toEqual(["slow"]);
  });

  test("if the run is stopped first", async () => {
    const { thread, lastPrompt } = await served();
    const run = await working(thread);
    const steer = await thread.say("faster", STEER);
    await stop(thread, run);
    await completes(thread, steer);
    expect(lastPrompt()).toEqual(expect.arrayContaining([CANCELLED, "human: faster"]));
    expect(payloads(thread, "run.steered")).toEqual([]);
  });

  test("and on an idle thread it is an ordinary message", async () => {
    const { thread } = await served();
    await completes(thread, thread.say("hi", STEER));
    expect(payloads(thread, "run.queued")[0].steer).toBeUndefined();
  });
});

test("a steer sent behind an interrupting message steers that one's run", async () => {
  const { thread, release, prompts } = await served();
  const stuck = await thread.say("call:stuck");
  await thread.event("tool.start", stuck);
  const [run] = await Promise.all([thread.say("call:slow", { on_busy: "interrupt" }), thread.say("faster", STEER)]);
  release();
  await completes(thread, run);
  expect(prompts.at(-1).slice(-4)).toEqual([...RESULT, "human: faster"]);
});

test("a run that is stopped after it took a steer remembers it once", async () => {
  const { thread, release, lastPrompt } = await served();
  const run = await working(thread);
  await thread.say("hang", STEER);
  release();
  await hanging(thread, run);
  await stop(thread, run);
  await completes(thread, thread.say("go on"));
  expect(lastPrompt()).toEqual([...RESULT, "human: hang", "ai: so far ", "human: go on"]);
});

test.each([
  ["approve", "tool: paid"],
  ["reject", "tool: No."],
])("a steer waits through an approval, and follows the result when the user says %s", async (type, result) => {
  const middleware = [humanInTheLoopMiddleware({ interruptOn: { pay: true } })];
  const { thread, prompts } = await served(({ model, tools }) => createAgent({ model, tools, middleware }));
  const run = await thread.say("call:pay");
  const [approval] = await thread.paused(run);
  await thread.say("in euros", STEER);
  await answer(thread, approval, { decisions: [{ type, message: "No." }] });
  await completes(thread, run);
  expect(prompts.slice(1)).toEqual([["human: call:pay", "ai: [pay]", result, "human: in euros"]]);
});

test.each([{ interruptAfter: ["tools"] }, { interruptBefore: ["tools"] }])(
  "%o asks once beside a steer",
  async (options) => {
    const { thread, prompts } = await served((parts) => toolLoop(parts, MessagesAnnotation, options));
    const run = await thread.say("call:pay");
    const [approval] = await thread.paused(run);
    await thread.say("in euros", STEER);
    await answer(thread, approval, true);
    await completes(thread, run);
    expect(prompts.at(-1).slice(-2)).toEqual(["tool: paid", "human: in euros"]);
  },
);

onBothStores("a steer", ({ options }) => {
  /** A thread whose first pod can be replaced by a second. */
  async function onPods(parts, first?) {
    const graphs = { graph: agents.createAgent(parts) };
    const store = lasting(options());
    const pod = await startGateway(graphs, { ...store, ...first });
    const thread = await (await connect(pod.url)).create("graph");
    const next = async () =>
      (await connect((await startGateway(graphs, store)).url)).follow(thread.id, { after_seq: 0 });
    return { pod, thread, next };
  }

  test("that waits while its pod drains is taken by the next pod", async () => {
    const parts = crew();
    const { pod, thread: before, next } = await onPods(parts, { drainMs: 30_000 });
    const run = await working(before);
    await before.say("faster", STEER);
    const closed = pod.close();
    parts.release();
    await closed;
    const thread = await next();
    await completes(thread, run);
    expect(parts.prompts.slice(1)).toEqual([[...RESULT, "human: faster"]]);
    expect(parts.ran).toEqual(["slow"]);
  });

  test("that was taken is given once more only to the model call that is redone", async () => {
    const parts = crew();
    const { pod, thread: before, next } = await onPods(parts);
    const run = await working(before);
    await before.say("hang", STEER);
    parts.release();
    await hanging(before, run);
    await pod.close();
    const thread = await next();
    await thread.event("message.discarded", run);
    await showing(thread, "answer (streaming): so far ");
    expect(parts.prompts.slice(1)).toEqual([1, 2].map(() => [...RESULT, "human: hang"]));
    expect(thread.lines.filter((line) => line === "user: hang")).toHaveLength(1);
  });
});

describe("on a shared thread", () => {
  test.each([
    ["another user's steer", "bob", {}],
    ["a steer with other permissions", "alice", { permissions: ["read-only"] }],
  ])("%s runs as its own turn", async (_, sender, claims) => {
    const parts = crew();
    const { url } = await startGateway({ graph: agents.createAgent(parts) }, { ...withAuth, authorize: () => true });
    const thread = await (await connectAs(url, "alice")).create("graph");
    const other = await (await connectAs(url, sender, claims)).follow(thread.id);
    await working(thread);
    const own = await thread.say("mine", STEER);
    const theirs = await other.say("theirs", STEER);
    parts.release();
    await completes(thread, theirs);
    expect((await thread.ended(own)).payload.reason).toBe("merged");
    expect(parts.prompts[1]).toEqual([...RESULT, "human: mine"]);
  });
});
