import { AIMessage } from "@langchain/core/messages";
import { getWriter, MessagesAnnotation } from "@langchain/langgraph";
import { createAgent } from "langchain";
import { describe, expect, test } from "vitest";
import { CANCELLED, cast, strictModel, toolLoop } from "../../support/agents.ts";
import { connect } from "../../support/client.ts";
import { answer, completes, fork, lasting, reloaded, stop } from "../../support/controls.ts";
import { chain, gate, never, toolCalls } from "../../support/graphs.ts";
import { startGateway, threadOf } from "../../support/pods.ts";
import { deepRoot, delegating, outline, team } from "../../support/subagents.ts";
import { afterTurn, payloads, saying, toolOf, wire } from "../../support/turns.ts";

const hanging = (thread, count = 1) =>
  thread.until(({ messages }) => messages.filter(({ text }) => text === "so far ").length === count);

const BUILDS = {
  createAgent: {},
  "a ToolNode loop": { build: ({ name, ...parts }) => toolLoop(parts, MessagesAnnotation, { name }) },
  deepagents: { root: deepRoot },
};

describe.each(Object.entries(BUILDS))("sub-agents of %s", (_, how) => {
  const served = async (rules = { subagents: true }) => {
    const { graph, ...parts } = team(how);
    return { thread: await threadOf({ graph, ...rules }), ...parts };
  };

  test("run side by side with the same call ids, and each speaks inside its own call", async () => {
    const { thread, rootPrompts } = await served();
    await completes(thread, thread.say("ann(quick)+bob(quick,pay)"));
    expect(outline(thread.view)).toEqual([
      "user: ann(quick)+bob(quick,pay)",
      "boss: tool task ok",
      "  ann: tool quick ok",
      "  ann: answer: ann did quick",
      "boss: tool task ok",
      "  bob: tool quick ok",
      "  bob: tool pay ok",
      "  bob: answer: bob did quick,pay",
      "boss: answer: boss is done",
    ]);
    expect(rootPrompts.at(-1).slice(1)).toEqual([
      "ai: [task] [task]",
      "tool: ann did quick",
      "tool: bob did quick,pay",
    ]);
    const calls = thread.view.messages.filter(({ name }) => name === "task").map(({ id }) => id);
    const parents = payloads(thread, "node.started").map(({ parent_id }) => parent_id);
    expect(new Set(parents)).toEqual(new Set([undefined, ...calls]));
    expect((await reloaded(thread)).view).toEqual(thread.view);
  });

  test.each([{}, { show: "all" }])("show their calls, and no text or node, under %o", async (rules) => {
    const { thread } = await served(rules);
    await completes(thread, thread.say("ann(quick)+bob(quick)"));
    expect(outline(thread.view).slice(1)).toEqual([
      "boss: tool task ok",
      "  ann: tool quick ok",
      "boss: tool task ok",
      "  bob: tool quick ok",
      "boss: answer: boss is done",
    ]);
    expect(thread.view.run.nodes.filter(({ parent_id }) => parent_id)).toEqual([]);
  });

  test("are stopped with the run, and the root's model gets nothing that they said", async () => {
    const { thread, rootPrompts } = await served();
    const run = await thread.say("ann(quick,hang)+bob(stuck)");
    await hanging(thread);
    await thread.event("tool.start", run, ({ name }) => name === "stuck");
    await stop(thread, run);
    expect(outline(thread.view).slice(1)).toEqual([
      "boss: tool task cancelled",
      "  ann: tool quick ok",
      "  ann: answer (partial): so far ",
      "boss: tool task cancelled",
      "  bob: tool stuck cancelled",
    ]);
    await completes(thread, thread.say("thanks"));
    const prompt = rootPrompts.at(-1);
    expect(prompt.slice(1, 4)).toEqual(["ai: [task] [task]", CANCELLED, CANCELLED]);
    expect(prompt.join()).not.toMatch(/so far|\[quick]|\[stuck]/);
  });

  test("ask inside their own calls, and repeat nothing when they go on", async () => {
    const { thread, ran } = await served();
    const run = await thread.say("ann(pay,ask)");
    const [approval] = await thread.paused(run);
    await answer(thread, approval, "yes");
    await completes(thread, run);
    expect(outline(thread.view).slice(1)).toEqual([
      "boss: tool task ok",
      "  ann: tool pay ok",
      "  ann: tool ask ok",
      "    approval answered",
      "  ann: answer: ann did pay,ask",
      "boss: answer: boss is done",
    ]);
    expect(ran).toEqual(["pay"]);
  });

  test("are regenerated from the root's call, which goes to the new branch with all inside it", async () => {
    const { thread, rootPrompts } = await served();
    await completes(thread, thread.say("ann(quick)"));
    const before = outline(thread.view);
    const nested = thread.view.messages.find(({ kind, parent_id }) => kind === "text" && parent_id);
    const again = await fork(thread, nested);
    await completes(thread, again);
    expect(outline(thread.view)).toEqual(before);
    expect(thread.view.messages.slice(1).filter(({ run_id }) => run_id !== again)).toEqual([]);
    expect(rootPrompts.slice(2)).toEqual(rootPrompts.slice(0, 2));
  });

  test("go on where they were when another pod takes over, and show nothing twice", async () => {
    const options = lasting({});
    const held = gate();
    const { graph, ran } = team({ ...how, hang: held.opened });
    const first = await startGateway({ graph: { graph, subagents: true } }, options);
    const before = await (await connect(first.url)).create("graph");
    const run = await before.say("ann(pay,hang)+bob(quick,hang)");
    await hanging(before, 2);
    await first.close();
    held.open();
    const second = await startGateway({ graph: { graph, subagents: true } }, options);
    const thread = await (await connect(second.url)).follow(before.id, { after_seq: 0 });
    await completes(thread, run);
    expect(outline(thread.view).slice(1)).toEqual([
      "boss: tool task ok",
      "  ann: tool pay ok",
      "  ann: answer: so far so good",
      "boss: tool task ok",
      "  bob: tool quick ok",
      "  bob: answer: so far so good",
      "boss: answer: boss is done",
    ]);
    expect(ran.sort()).toEqual(["pay", "quick"]);
  });
});

test("a sub-agent's sub-agent is nested in the innermost call, and pages join up to the whole transcript", async () => {
  const thread = await threadOf({ graph: team().graph, subagents: true });
  await completes(thread, thread.say("ann(bob(quick)+bob(pay),quick)"));
  expect(outline(thread.view).slice(1)).toEqual([
    "boss: tool task ok",
    "  ann: tool task ok",
    "    bob: tool quick ok",
    "    bob: answer: bob did quick",
    "  ann: tool task ok",
    "    bob: tool pay ok",
    "    bob: answer: bob did pay",
    "  ann: tool quick ok",
    "  ann: answer: ann did bob(quick)+bob(pay),quick",
    "boss: answer: boss is done",
  ]);
  const paged = [];
  for (let page = { has_earlier: true }; page.has_earlier; paged.unshift(...page.messages))
    page = await thread.send("history", { before: paged[0]?.id, limit: 3 });
  expect(paged).toEqual(thread.view.messages);
});

test("two deep agents' reviews each name their own call", async () => {
  const root = (parts) => deepRoot(parts, { interruptOn: { pay: true } });
  const { graph, ran } = team({ root });
  const thread = await threadOf({ graph, subagents: ["task"] });
  const run = await thread.say("ann(pay)+bob(pay)");
  const approvals = await thread.paused(run);
  const of = (name) => thread.view.messages.find(({ agent }) => agent === name).parent_id;
  const decide = (name, type) =>
    answer(
      thread,
      approvals.find(({ parent_id }) => parent_id === of(name)),
      { decisions: [{ type }] },
    );
  await decide("ann", "reject");
  await decide("bob", "approve");
  await completes(thread, run);
  expect(outline(thread.view).filter((line) => line.includes("tool pay"))).toEqual([
    "  ann: tool pay error",
    "  bob: tool pay ok",
  ]);
  expect(ran).toEqual(["pay"]);
});

describe("a tool's own function", () => {
  const calling = (...tools) =>
    createAgent({
      name: "boss",
      tools,
      model: strictModel((messages) => [messages.length > 1 ? "Done." : toolCalls(...tools)]).model,
    });

  test("has its custom writes and its model calls nested, and only a listed tool's text is shown", async () => {
    const working = (name) =>
      toolOf(name, async () => {
        getWriter()({ type: name });
        await saying("Hidden.").invoke("hi", { tags: ["nostream"] });
        return (await saying("Inside ", name).invoke("hi")).text;
      });
    const thread = await afterTurn(calling(working("loud"), working("quiet")), { subagents: ["loud"] });
    expect(outline(thread.view).slice(1)).toEqual([
      "boss: tool loud ok",
      "  custom loud",
      "  answer: Inside loud",
      "boss: tool quiet ok",
      "  custom quiet",
      "boss: answer: Done.",
    ]);
    expect(wire(thread)).not.toMatch(/Hidden|Inside quiet/);
  });

  test("leaves no call waiting when it ends", async () => {
    const extract = toolOf("extract", async () => (await saying(toolCalls({ name: "shape" })).invoke("hi"), "ok"));
    const thread = await afterTurn(calling(extract), { subagents: true });
    expect(payloads(thread, "tool.result").map(({ status }) => status)).toEqual(["cancelled", "ok"]);
  });

  test("holds a static interrupt of the graph that it runs", async () => {
    const inner = chain({ first: () => ({}) }, MessagesAnnotation, { interruptBefore: ["first"] });
    const thread = await threadOf(calling(toolOf("inner", async () => (await inner.invoke({ messages: [] }), "ok"))));
    await thread.paused(await thread.say("hi"));
    expect(outline(thread.view).slice(1)).toEqual(["boss: tool inner running", "  approval pending"]);
  });
});

test("a node that gives a sub-agent's words as its own answer shows them at the root too", async () => {
  const task = delegating(() => createAgent({ model: saying("At six."), tools: [] }));
  const graph = chain({
    ask: async () => ({ messages: [new AIMessage(await task.invoke({ subagent_type: "ann", description: "When?" }))] }),
  });
  const thread = await afterTurn(graph, { subagents: true });
  expect(outline(thread.view).slice(1)).toEqual(["tool task ok", "  answer: At six.", "answer: At six."]);
});

test("a call that is taken back takes what happened inside it along", async () => {
  const { tools } = cast();
  const script = (messages) => [messages.length > 1 ? "Paid." : toolCalls({ name: "pay" })];
  const task = delegating(() => createAgent({ model: strictModel(script).model, tools }));
  let tries = 0;
  const work = async () => {
    await task.invoke({ subagent_type: "ann", description: "Pay." });
    return ++tries === 1 ? never : {};
  };
  const options = lasting({});
  const graphs = { graph: { graph: chain({ work }), subagents: true } };
  const first = await startGateway(graphs, options);
  const before = await (await connect(first.url)).create("graph");
  const run = await before.say("hi");
  await before.until(({ messages }) => messages[1]?.status === "ok");
  await first.close();
  const thread = await (await connect((await startGateway(graphs, options)).url)).follow(before.id, { after_seq: 0 });
  await completes(thread, run);
  expect(thread.lines.slice(1)).toEqual(["tool task ok"]);
});

test("a list that names no tool of the graph is refused at start", async () => {
  await expect(startGateway({ g: { graph: team().graph, subagents: ["tusk"] } })).rejects.toThrow(
    /graphs.g.subagents names the tool "tusk", but the graph has: .*task/,
  );
});
