import { entrypoint, interrupt, MessagesAnnotation, Send, START, StateGraph, task } from "@langchain/langgraph";
import { createAgent, humanInTheLoopMiddleware } from "langchain";
import { describe, expect, test } from "vitest";
import * as z from "zod";
import { agents, cast, fan, saying, toolLoop, toolNamed } from "../../support/agents.ts";
import { answer, completes, fork, stop } from "../../support/controls.ts";
import { asking, chain } from "../../support/graphs.ts";
import { HAS } from "../../support/langgraph.ts";
import { threadOf } from "../../support/pods.ts";

/** Answers each pause of a run as it comes, and returns the values that were asked. */
async function answerAll(thread, run, answerFor = () => true) {
  const asked = [];
  for (let nth = 1; ; nth++) {
    const pending = await Promise.race([thread.paused(run, nth), thread.ended(run)]);
    if (!Array.isArray(pending)) return (await completes(thread, run), asked);
    for (const approval of pending) {
      asked.push(approval.value);
      await answer(thread, approval, answerFor(approval.value));
    }
  }
}

const asks =
  (...questions) =>
  () =>
    saying(JSON.stringify(questions.map((question) => interrupt(question))))();
const upper = (value) => value.toUpperCase();

test.each(Object.entries(agents))("a tool in %s asks in turn after turn", async (_, build) => {
  const parts = cast();
  const thread = await threadOf(build(parts));
  for (const word of ["yes", "no"]) {
    expect(await answerAll(thread, await thread.say("call:quick call:ask"), () => word)).toEqual(["May I?"]);
    expect(parts.prompts.at(-1).at(-1)).toBe(`tool: answered "${word}"`);
    expect(thread.lines.slice(-4, -1)).toEqual(["tool quick ok", "tool ask ok", "approval answered"]);
  }
  expect(parts.ran).toEqual(["quick", "quick"]);
});

test.each(["a ToolNode loop", "createAgent"])("two parallel calls in %s get an answer each", async (name) => {
  const parts = cast();
  const thread = await threadOf(agents[name](parts));
  let count = 0;
  await answerAll(thread, await thread.say("call:ask+ask"), () => ++count);
  expect(parts.prompts.at(-1).slice(2).sort()).toEqual(["tool: answered 1", "tool: answered 2"]);
  expect(thread.lines.filter((line) => line.startsWith("tool"))).toEqual(["tool ask ok", "tool ask ok"]);
});

test.each([
  ["the root", (graph) => graph],
  ["a subgraph", (graph) => chain({ inner: graph })],
])("in %s, an answer never answers its node's next question", async (_, wrap) => {
  const thread = await threadOf(wrap(fan({ long: asks("a", "b", "c"), short: asks("x") })));
  expect((await answerAll(thread, await thread.say("hi"), upper)).sort()).toEqual(["a", "b", "c", "x"]);
  expect(thread.lines.filter((line) => line.startsWith("answer")).sort()).toEqual([
    'answer: ["A","B","C"]',
    'answer: ["X"]',
  ]);
});

test.each([
  ["a subgraph", {}],
  ["a subgraph with checkpointer: true", { checkpointer: true }],
])("%s that a node invokes twice asks both times", async (_, options) => {
  const inner = chain({ ask: ({ messages }) => asks(messages.at(-1).text)() }, MessagesAnnotation, options);
  const results = [];
  const outer = async () => {
    const first = await inner.invoke({ messages: ["a"] });
    const second = await inner.invoke({ messages: ["b"] });
    results.push(first.messages.at(-1).text, second.messages.at(-1).text);
  };
  const thread = await threadOf(chain({ outer }));
  for (let turn = 0; turn < 2; turn++)
    expect(await answerAll(thread, await thread.say("hi"), upper)).toEqual(["a", "b"]);
  expect(results).toEqual(['["A"]', '["B"]', '["A"]', '["B"]']);
  expect(thread.lines.filter((line) => line.startsWith("answer"))).toHaveLength(4);
});

test.each(["a ToolNode loop", "createAgent"])(
  "in %s, a call beside one that asks runs once, and knows its ids",
  async (name) => {
    const keys = [];
    const { model, tools } = cast();
    const keyed = toolNamed(
      "keyed",
      (_, config) => (keys.push(`${config.configurable.run_id}:${config.toolCall.id}`), "ok"),
    );
    const thread = await threadOf(agents[name]({ model, tools: [keyed, ...tools] }));
    const run = await thread.say("call:keyed+ask");
    await answerAll(thread, run);
    expect(keys).toEqual([`${run}:${thread.view.messages[1].tool_call_id}`]);
  },
);

test("each task of a fan-out asks for itself", async () => {
  const graph = new StateGraph(MessagesAnnotation)
    .addNode("each", ({ item }) => asks(item)())
    .addConditionalEdges(START, () => ["a", "b", "c"].map((item) => new Send("each", { item })));
  const thread = await threadOf(graph);
  await answerAll(thread, await thread.say("hi"), upper);
  expect(thread.lines.slice(4).sort()).toEqual(['answer: ["A"]', 'answer: ["B"]', 'answer: ["C"]']);
});

test.each([[null], [false], [0], [""], [[]], [[1, [2]]], [{}]])("%j is an answer like any other", async (value) => {
  const thread = await threadOf(chain({ ask: asks("a", "b") }));
  await answerAll(thread, await thread.say("hi"), () => value);
  expect(thread.lines.at(-1)).toBe(`answer: ${JSON.stringify([value, value])}`);
  expect(thread.view.messages[1].answer).toEqual(value);
});

test("what a node said before it asked is shown once", async () => {
  const { model } = cast();
  const node = async (state) => {
    const update = await asking(model)(state);
    interrupt("Send it?");
    return update;
  };
  const thread = await threadOf(chain({ node }));
  await answerAll(thread, await thread.say("hi"));
  expect(thread.lines).toEqual(["user: hi", "approval answered", "answer: re: hi"]);
});

test.each(["a ToolNode loop", "createAgent"])("agents inside the tools of %s can ask", async (name) => {
  const inner = cast();
  const agent = agents.createAgent(inner);
  const delegate = toolNamed(
    "delegate",
    async () => (await agent.invoke({ messages: ["call:quick call:ask"] })).messages.at(-2).text,
  );
  const { model, prompts } = cast();
  const thread = await threadOf(agents[name]({ model, tools: [delegate] }));
  let count = 0;
  await answerAll(thread, await thread.say("call:delegate+delegate"), () => ++count);
  expect(prompts.at(-1).slice(2).sort()).toEqual(["tool: answered 1", "tool: answered 2"]);
  expect(inner.ran).toEqual(["quick", "quick"]);
});

test("tasks of the functional API ask, and finished ones do not run again", async () => {
  const ran = [];
  const step = task("step", (name) => (ran.push(name), name === "plain" ? name : interrupt(name)));
  let result;
  const graph = entrypoint("flow", async () => {
    result = [await step("plain"), await step("a"), interrupt("b"), ...(await Promise.all([step("c"), step("d")]))];
  });
  const thread = await threadOf(graph);
  expect((await answerAll(thread, await thread.say("hi"), upper)).sort()).toEqual(["a", "b", "c", "d"]);
  expect(result).toEqual(["plain", "A", "B", "C", "D"]);
  expect(ran.filter((name) => name === "plain")).toHaveLength(1);
});

describe.each(HAS.responseSchema ? ["responseSchema"] : [])("an interrupt with a %s", () => {
  const responseSchema = z.object({
    seats: z
      .int()
      .min(1)
      .refine((seats) => seats !== 13, "Not 13."),
  });
  const book = () => saying(`${interrupt("How many?", { responseSchema }).seats} seats`)();

  test("shows the schema, and refuses an answer that breaks it", async () => {
    const thread = await threadOf(chain({ book }));
    const [approval] = await thread.paused(await thread.say("hi"));
    expect(approval.response_schema).toMatchObject({ properties: { seats: { type: "integer" } } });
    expect(
      await thread.refused("resume", { run_id: approval.run_id, answers: { [approval.id]: { seats: 0 } } }),
    ).toMatchObject({
      code: "bad_request",
      details: { field: `answers.${approval.id}.seats` },
    });
    await answerAll(thread, approval.run_id, () => ({ seats: 2 }));
    expect(thread.lines.at(-1)).toBe("answer: 2 seats");
  });

  test.each([
    ["the root", chain({ book })],
    ["a subgraph", chain({ inner: chain({ book }) })],
  ])("asks again in %s when an answer breaks a rule that JSON Schema cannot state", async (_, graph) => {
    const thread = await threadOf(graph);
    const seats = [13, 2];
    const run = await thread.say("hi");
    expect(await answerAll(thread, run, () => ({ seats: seats.shift() }))).toEqual(["How many?", "How many?"]);
    expect((await thread.event("error", run)).payload).toEqual({
      code: "invalid_answer",
      message: expect.stringContaining("Not 13."),
      approval_ids: [`${run}.1`],
    });
    const refusals = thread.view.messages.filter(({ kind }) => kind === "approval").map(({ refusal }) => refusal);
    expect(refusals).toEqual(["The answer was not accepted. Not 13.", undefined]);
    expect(thread.lines.at(-1)).toBe("answer: 2 seats");
  });
});

describe.each([
  ["batched", (decision) => ({ decisions: [decision] }), "editedAction", ".decisions.0"] as const,
  ...(HAS.richReviews ? ([["per_call", (decision) => decision, "edited_action", ""]] as const) : []),
])("humanInTheLoopMiddleware, %s", (interruptMode, wrap, edited, path) => {
  async function review(config = true) {
    const { model, tools, prompts, ran } = cast();
    const middleware = [humanInTheLoopMiddleware({ interruptOn: { quick: config }, interruptMode })];
    const thread = await threadOf(createAgent({ model, tools, middleware }));
    const [approval] = await thread.paused(await thread.say("call:quick"));
    return { thread, approval, prompts, ran };
  }

  test.each([
    [{ type: "approve" }, "ok", "quick result", ["quick"]],
    [{ type: "edit", [edited]: { name: "quick", args: { note: "edited" } } }, "ok", "edited", ["quick"]],
    [{ type: "reject", message: "Not now." }, "error", "Not now.", []],
    ...(HAS.richReviews ? ([[{ type: "respond", message: "It is 4." }, "ok", "It is 4.", []]] as const) : []),
  ])("carries out %j", async (decision, status, result, calls) => {
    const { thread, approval, prompts, ran } = await review();
    await answerAll(thread, approval.run_id, () => wrap(decision));
    expect(thread.lines.slice(1)).toEqual([
      `tool quick ${status as string}`,
      "approval answered",
      "answer: re: call:quick",
    ]);
    expect(prompts.at(-1).at(-1).endsWith(result)).toBe(true);
    expect(ran).toEqual(calls);
  });

  test("refuses a malformed decision, names its field, and stays open", async () => {
    const { thread, approval, ran } = await review({ allowedDecisions: ["approve", "edit"] });
    for (const [value, field] of [
      [true, ""],
      [wrap({ type: "reject" }), `${path}.type`],
      [wrap({ type: "edit" }), `${path}.${edited}`],
      [wrap({ type: "edit", [edited]: { name: "pay", args: {} } }), `${path}.${edited}.name`],
      [wrap({ type: "edit", [edited]: { name: "quick", args: 1 } }), `${path}.${edited}.args`],
    ]) {
      const error = await thread.refused("resume", { run_id: approval.run_id, answers: { [approval.id]: value } });
      expect(error).toMatchObject({ code: "bad_request", details: { field: `answers.${approval.id}${field}` } });
    }
    await answerAll(thread, approval.run_id, () => wrap({ type: "approve" }));
    expect(ran).toEqual(["quick"]);
  });
});

test("a batched review needs one decision for each call", async () => {
  const { model, tools, ran } = cast();
  const middleware = [humanInTheLoopMiddleware({ interruptOn: { quick: true, pay: true } })];
  const thread = await threadOf(createAgent({ model, tools, middleware }));
  const [{ id, run_id }] = await thread.paused(await thread.say("call:quick+pay"));
  const approve = { type: "approve" };
  for (const decisions of [[], [approve], [approve, approve, approve]]) {
    expect((await thread.refused("resume", { run_id, answers: { [id]: { decisions } } })).code).toBe("bad_request");
  }
  await answerAll(thread, run_id, () => ({ decisions: [approve, { type: "reject" }] }));
  expect(ran).toEqual(HAS.richReviews ? ["quick"] : []);
  expect(thread.lines.slice(1, 3)).toEqual([
    HAS.richReviews ? "tool quick ok" : "tool quick cancelled",
    "tool pay error",
  ]);
});

describe("a static interrupt", () => {
  const places = [
    ["the root", (build) => build({})],
    ["a subgraph", (build) => chain({ inner: build({}) })],
    ["a subgraph of a subgraph", (build) => chain({ middle: chain({ inner: build({}) }) })],
    ["a subgraph with checkpointer: true", (build) => chain({ inner: build({ checkpointer: true }) })],
  ];

  test.each(places)("in %s asks each time that the graph comes to it", async (_, place) => {
    const parts = cast();
    const thread = await threadOf(
      place((options) => toolLoop(parts, MessagesAnnotation, { ...options, interruptBefore: ["tools"] })),
    );
    for (let turn = 0; turn < 2; turn++) {
      expect(await answerAll(thread, await thread.say("call:quick call:pay"))).toEqual([
        { before: ["tools"] },
        { before: ["tools"] },
      ]);
    }
    expect(parts.ran).toEqual(["quick", "pay", "quick", "pay"]);
  });

  test.each(places)("in %s asks after a node, also the last", async (_, place) => {
    const nodes = { one: saying("1"), two: saying("2") };
    const thread = await threadOf(
      place((options) => chain(nodes, MessagesAnnotation, { ...options, interruptAfter: "*" })),
    );
    for (let turn = 0; turn < 2; turn++) {
      expect(await answerAll(thread, await thread.say("hi"))).toEqual([{ after: ["one"] }, { after: ["two"] }]);
      expect(thread.lines.slice(-4)).toEqual(["answer: 1", "approval answered", "answer: 2", "approval answered"]);
    }
  });

  test.each(places)("in %s asks again on a regenerate, before the node runs", async (_, place) => {
    const { model, prompts } = cast();
    const thread = await threadOf(
      place((options) => chain({ chat: asking(model) }, MessagesAnnotation, { ...options, interruptBefore: ["chat"] })),
    );
    await answerAll(thread, await thread.say("hi"));
    const run = await fork(thread, thread.view.messages.at(-1));
    await thread.paused(run);
    expect(prompts).toHaveLength(1);
    expect(await answerAll(thread, run)).toEqual([{ before: ["chat"] }]);
    expect(thread.lines).toEqual(["user: hi", "approval answered", "answer: re: hi"]);
  });

  test("before a subgraph is not asked again by a regenerate inside it", async () => {
    const parts = cast();
    const thread = await threadOf(
      chain({ inner: toolLoop(parts) }, MessagesAnnotation, { interruptBefore: ["inner"] }),
    );
    await answerAll(thread, await thread.say("call:pay"));
    const { lines } = thread;
    expect(await answerAll(thread, await fork(thread, thread.view.messages.at(-1)))).toEqual([]);
    expect(thread.lines).toEqual(lines);
    expect(parts.ran).toEqual(["pay"]);
  });

  test("before a subgraph with checkpointer: true lets it take each turn's input", async () => {
    const inner = toolLoop(cast(), MessagesAnnotation, { checkpointer: true });
    const thread = await threadOf(chain({ inner }, MessagesAnnotation, { interruptBefore: ["inner"] }));
    for (const text of ["one", "two"]) {
      await answerAll(thread, await thread.say(text));
      expect(thread.lines.at(-1)).toBe(`answer: re: ${text}`);
    }
  });

  test("in a graph that a function invokes is an approval too", async () => {
    const parts = cast();
    const inner = toolLoop(parts, MessagesAnnotation, { interruptBefore: ["tools"] });
    const thread = await threadOf(chain({ outer: (state) => inner.invoke(state) }));
    expect(await answerAll(thread, await thread.say("call:quick call:pay"))).toEqual([
      { before: ["tools"] },
      { before: ["tools"] },
    ]);
    expect(thread.lines.slice(1, -1)).toEqual([
      "tool quick ok",
      "approval answered",
      "tool pay ok",
      "approval answered",
    ]);
  });

  test("and a question from a parallel subgraph are both asked before either goes on", async () => {
    const guarded = chain({ send: saying("sent") }, MessagesAnnotation, { interruptBefore: ["send"] });
    const thread = await threadOf(fan({ guarded, curious: chain({ ask: asks("a", "b") }) }));
    expect(await answerAll(thread, await thread.say("hi"))).toEqual(["a", { before: ["send"] }, "b"]);
    expect(thread.lines.filter((line) => line.startsWith("answer"))).toEqual(["answer: sent", "answer: [true,true]"]);
  });

  test("in a subgraph that a fan-out runs twice is asked for each", async () => {
    const guarded = chain({ send: saying("sent") }, MessagesAnnotation, { interruptBefore: ["send"] });
    const graph = new StateGraph(MessagesAnnotation)
      .addNode("guarded", guarded)
      .addConditionalEdges(START, (state) => [new Send("guarded", state), new Send("guarded", state)]);
    const thread = await threadOf(graph);
    expect(await answerAll(thread, await thread.say("hi"))).toHaveLength(2);
    expect(thread.lines.slice(3)).toEqual(["answer: sent", "answer: sent"]);
  });

  test("in a subgraph is asked in turn with questions that follow it", async () => {
    const inner = chain({ one: asks("a"), two: asks("b") }, MessagesAnnotation, { interruptBefore: ["two"] });
    const thread = await threadOf(chain({ inner }, MessagesAnnotation, { interruptBefore: ["inner"] }));
    const asked = [{ before: ["inner"] }, "a", { before: ["two"] }, "b"];
    expect(await answerAll(thread, await thread.say("hi"))).toEqual(asked);
  });

  test("takes only true, and is declined by a stop", async () => {
    const parts = cast();
    const thread = await threadOf(toolLoop(parts, MessagesAnnotation, { interruptBefore: ["tools"] }));
    const [{ id, run_id }] = await thread.paused(await thread.say("call:pay"));
    expect(await thread.refused("resume", { run_id, answers: { [id]: false } })).toMatchObject({
      code: "bad_request",
      message: expect.stringContaining("cancel the run"),
    });
    await stop(thread, run_id);
    await completes(thread, thread.say("hi"));
    expect(parts.ran).toEqual([]);
  });
});
