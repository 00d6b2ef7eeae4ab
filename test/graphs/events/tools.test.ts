import { AIMessage, ToolMessage } from "@langchain/core/messages";
import { Command, getWriter, writer } from "@langchain/langgraph";
import { createReactAgent, ToolNode } from "@langchain/langgraph/prebuilt";
import * as langchain from "langchain";
import { describe, expect, test } from "vitest";
import * as z from "zod";
import { asking, chain, ScriptedModel, toolCalls } from "../../support/graphs.ts";
import { threadOf } from "../../support/pods.ts";
import { afterTurn, payloads, replying, saying, shown, toolOf, wire } from "../../support/turns.ts";

const { createAgent, createMiddleware } = langchain;
const args = { order_id: "7", card: "SECRET" };
const find = toolOf("find", () => ({ items: [1, 2], note: "SECRET" }));
const calling = (name = "find") => replying([toolCalls({ name, args, id: "call_1" })], ["Done."]);
const agentWith = (tool, middleware = []) => createAgent({ model: calling(), tools: [tool], middleware });
const theCall = (thread) => thread.view.messages.find((message) => message.kind === "tool");

describe("a tool's rule", () => {
  test.each([
    ["createAgent", () => agentWith(find)],
    ["createReactAgent", () => createReactAgent({ llm: calling(), tools: [find] })],
    [
      "a ToolNode",
      (model = calling()) => chain({ ask: asking(model), tools: new ToolNode([find]), tell: asking(model) }),
    ],
  ])("with none, %s shows only its name and status", async (_, make) => {
    const thread = await afterTurn(make());
    expect(thread.events.map((event) => event.type).filter((type) => type.startsWith("tool."))).toEqual([
      "tool.call",
      "tool.start",
      "tool.result",
    ]);
    expect(shown(thread)).toEqual(["tool find ok", "answer: Done."]);
    expect(wire(thread)).not.toMatch(/SECRET|order_id|items/);
  });

  test("lists arguments and sums up the result", async () => {
    const rule = { args: ["order_id", "absent", "toString"], summary: (result) => `${result.items.length} items` };
    const thread = await afterTurn(agentWith(find), { tools: { find: rule } });
    expect([theCall(thread).args, theCall(thread).summary]).toEqual([{ order_id: "7" }, "2 items"]);
    expect(wire(thread)).not.toContain("SECRET");
  });

  test('show: "all" shows everything, but for what a rule narrows', async () => {
    const all = await afterTurn(agentWith(find), { show: "all" });
    expect(theCall(all)).toMatchObject({ args, summary: { items: [1, 2], note: "SECRET" } });
    const narrowed = await afterTurn(agentWith(find), { show: "all", tools: { find: { args: [], summary: () => 1 } } });
    expect(wire(narrowed)).not.toContain("SECRET");
  });

  test.each([
    ["throws", (result) => result.no.such],
    ["rejects", () => Promise.reject(new Error("no"))],
  ])("a summary that %s is left out, and the run goes on", async (_, summary) => {
    const thread = await afterTurn(agentWith(find), { tools: { find: { summary } } });
    expect(shown(thread)).toEqual(["tool find ok", "answer: Done."]);
    expect(theCall(thread)).not.toHaveProperty("summary");
  });
});

describe("a call ends in an error, whose text is not shown, when", () => {
  const failing = toolOf("find", () => Promise.reject(new Error("SECRET")));
  const strict = toolOf("find", () => "", z.object({ order_id: z.number() }));
  const garbled = { tool_call_chunks: [{ index: 0, id: "call_1", name: "find", args: "SECRET" }] };

  test.each([
    ["the tool throws", () => agentWith(failing)],
    ["its arguments do not fit", () => agentWith(strict)],
    ["its arguments are not JSON", () => createAgent({ model: saying(garbled), tools: [find] })],
    ["there is no such tool", () => createAgent({ model: calling("constructor"), tools: [find] })],
  ])("%s", async (_, make) => {
    const thread = await afterTurn(make(), { tools: { find: { summary: (result) => result } } });
    expect(theCall(thread).status).toBe("error");
    expect(wire(thread)).not.toContain("SECRET");
  });
});

describe("a call is one message", () => {
  test("when the tool returns a Command", async () => {
    const message = new ToolMessage({ content: "found", tool_call_id: "call_1" });
    const tool = toolOf("find", () => new Command({ update: { messages: [message] } }));
    const thread = await afterTurn(agentWith(tool), { show: "all" });
    expect(theCall(thread)).toMatchObject({ status: "ok", summary: "found" });
  });

  test("when a node runs the tool with no model", async () => {
    const thread = await afterTurn(chain({ look: () => find.invoke(args).then(() => ({})) }), { show: "all" });
    expect(thread.view.messages.slice(1)).toMatchObject([{ name: "find", args, summary: { items: [1, 2] } }]);
  });

  test("when a node answers it without a tool", async () => {
    const answer = () => ({ messages: [new ToolMessage({ content: "found", tool_call_id: "call_1" })] });
    const thread = await afterTurn(chain({ ask: asking(calling()), answer }));
    expect(thread.view.messages.slice(1)).toMatchObject([{ name: "find", status: "ok", missing_start: true }]);
  });

  test("when the node that asked is hidden", async () => {
    const thread = await afterTurn(agentWith(find), { nodes: { model_request: { text: "hidden" } } });
    expect(shown(thread)).toEqual(["tool find ok"]);
  });

  test("when the model gives every call the same id", async () => {
    const call = (n) => [toolCalls({ name: "echo", args: { n }, id: "same" })];
    const agent = createAgent({ model: replying(call(1), call(2), ["Done."]), tools: [toolOf("echo", ({ n }) => n)] });
    const thread = await afterTurn(agent, { show: "all" });
    expect(thread.view.messages.slice(1, 3)).toMatchObject([
      { args: { n: 1 }, summary: 1 },
      { args: { n: 2 }, summary: 2 },
    ]);
  });

  test("when the provider gives every call the same index", async () => {
    const call = (n) => toolCalls({ name: "find", args: { n }, id: `call_${n}` });
    const thread = await afterTurn(chain({ ask: asking(saying(call(1), call(2))) }), { show: "all" });
    expect(thread.view.messages.slice(1).map((message) => message.args_text)).toEqual(['{"n":1}', '{"n":2}']);
  });
});

test.each([undefined, Command.PARENT])(
  "a tool that hands on the whole history to %s repeats none of it",
  async (graph) => {
    const handOver = toolOf("hand_over", (_, { state, toolCallId }) => {
      const messages = [
        ...state.messages,
        new ToolMessage({ name: "hand_over", content: "", tool_call_id: toolCallId }),
      ];
      return new Command({ graph, update: { messages } });
    });
    const model = replying(["First."], ["Handing over.", toolCalls({ name: "hand_over" })]);
    const agent = createAgent({ model, tools: [Object.assign(handOver, { returnDirect: true })] });
    const thread = await afterTurn(graph ? chain({ agent: agent.graph }) : agent);
    expect((await thread.turn("again")).type).toBe("run.completed");
    expect(shown(thread)).toEqual(["answer: First.", "answer: Handing over.", "tool hand_over ok"]);
  },
);

test("a turn that ends with a tool's result is closed, even if text followed the call", async () => {
  let given;
  const model = new ScriptedModel((messages) => ((given = messages), [toolCalls({ name: "find" }), "Looking."]));
  const direct = Object.assign(
    toolOf("find", () => "Found."),
    { returnDirect: true },
  );
  await (await afterTurn(createAgent({ model, tools: [direct] }))).turn("again");
  expect(given.map(({ type }) => type)).toEqual(["human", "ai", "tool", "ai", "human"]);
});

test("an agent's answers stay when its provider gives every message the same id", async () => {
  const model = replying([{ id: "same", ...toolCalls({ name: "find" }) }], [{ id: "same", content: "Done." }]);
  const thread = await afterTurn(chain({ agent: createAgent({ model, tools: [find] }).graph }));
  expect(shown(thread)).toEqual(["tool find ok", "answer: Done."]);
});

describe("inside a tool", () => {
  test("a model call is not shown, and its tokens are counted", async () => {
    const model = saying("SECRET", { usage_metadata: { input_tokens: 1, output_tokens: 2, total_tokens: 3 } });
    const thread = await afterTurn(agentWith(toolOf("find", async () => (await model.invoke("?")).text)));
    expect(shown(thread)).toEqual(["tool find ok", "answer: Done."]);
    expect(payloads(thread, "run.completed")[0].usage.total_tokens).toBe(3);
  });

  test("getWriter() and writer() are heard", async () => {
    const tool = toolOf("find", () => [getWriter()({ name: "got" }), writer({ name: "imported" })].length);
    const thread = await afterTurn(agentWith(tool));
    expect(shown(thread)).toEqual(["tool find ok", "custom got", "custom imported", "answer: Done."]);
  });

  test("an agent shows its tools and custom writes, and neither its nodes nor its text", async () => {
    const search = toolOf("search", (_, { writer }) => (writer({ type: "progress" }), "SECRET"));
    const model = replying(["SECRET", toolCalls({ name: "search", id: "call_1" })], ["SECRET"]);
    const inner = createAgent({ model, tools: [search] });
    const delegate = toolOf(
      "find",
      async (_, config) => (await inner.invoke({ messages: ["Go."] }, config)).messages.at(-1).text,
    );
    const thread = await afterTurn(agentWith(delegate));
    expect(shown(thread)).toEqual(["tool find ok", "tool search ok", "custom progress", "answer: Done."]);
    expect(thread.view.run.nodes.map(({ node }) => node)).toEqual(["model_request", "tools", "model_request"]);
    expect(wire(thread)).not.toContain("SECRET");
  });
});

describe("middleware", () => {
  const secret = saying("SECRET");
  const consult = () => secret.invoke("?").then(() => undefined);

  test("its nodes and their model calls are not shown", async () => {
    const watcher = createMiddleware({
      name: "Watcher",
      beforeAgent: consult,
      beforeModel: consult,
      afterModel: consult,
      afterAgent: consult,
      wrapToolCall: (request, handler) => consult().then(() => handler(request)),
      wrapModelCall: (request, handler) => secret.invoke("?", { tags: ["nostream"] }).then(() => handler(request)),
    });
    const thread = await afterTurn(agentWith(find, [watcher]));
    expect(shown(thread)).toEqual(["tool find ok", "answer: Done."]);
    expect(wire(thread)).not.toMatch(/SECRET|Watcher/);
  });

  test("an answer that a hook gives in the model's place is shown, without the hook's name", async () => {
    const hook = () => ({ messages: [new AIMessage("I cannot help with that.")], jumpTo: "end" });
    const guard = createMiddleware({ name: "Guard", beforeAgent: { hook, canJumpTo: ["end"] } });
    const thread = await afterTurn(agentWith(find, [guard]));
    expect(shown(thread)).toEqual(["answer: I cannot help with that."]);
    expect(wire(thread)).not.toContain("Guard");
  });

  test("a summary of the history is not shown, and the transcript stays whole", async () => {
    let summaries = 0;
    const model = replying(...[1, 2, 3].map((turn) => [`Answer ${turn}.`]));
    const summariser = saying("SECRET").withListeners({ onStart: () => summaries++ });
    const options = { model: summariser, trigger: { messages: 3 }, keep: { messages: 2 } };
    const thread = await afterTurn(createAgent({ model, middleware: [langchain.summarizationMiddleware(options)] }));
    await thread.turn("two");
    await thread.turn("three");
    expect(shown(thread)).toEqual(["answer: Answer 1.", "answer: Answer 2.", "answer: Answer 3."]);
    expect(wire(thread)).not.toContain("SECRET");
    await expect.poll(() => summaries).toBe(2);
  });

  test.each([
    ["modelRetryMiddleware", () => langchain.modelRetryMiddleware({ initialDelayMs: 1 })],
    ["modelFallbackMiddleware", () => langchain.modelFallbackMiddleware(saying("Whole."))],
  ])("%s leaves one answer", async (_, make) => {
    const model = replying(["Half", new Error("flaky")], ["Whole."]);
    expect(shown(await afterTurn(createAgent({ model, middleware: [make()] })))).toEqual(["answer: Whole."]);
  });

  test("a reply that wrapModelCall throws away is taken back", async () => {
    const twice = createMiddleware({
      name: "Twice",
      wrapModelCall: (request, handler) => handler(request).then(() => handler(request)),
    });
    const model = replying(["Poor.", toolCalls({ name: "find" })], ["Better."]);
    const thread = await afterTurn(createAgent({ model, tools: [find], middleware: [twice] }));
    expect(shown(thread)).toEqual(["answer: Better."]);
  });

  test("a copy that wrapModelCall makes of the reply is shown once", async () => {
    const wrapModelCall = async (request, handler) => new AIMessage((await handler(request)).text);
    const middleware = [createMiddleware({ name: "Copying", wrapModelCall })];
    expect(shown(await afterTurn(createAgent({ model: saying("Once."), middleware })))).toEqual(["answer: Once."]);
  });

  test("toolRetryMiddleware leaves one call", async () => {
    let calls = 0;
    const flaky = toolOf("find", () => (calls++ === 0 ? Promise.reject(new Error("flaky")) : "found"));
    const thread = await afterTurn(agentWith(flaky, [langchain.toolRetryMiddleware({ initialDelayMs: 1 })]));
    expect(shown(thread)).toEqual(["tool find ok", "answer: Done."]);
  });

  test("a tool that it adds at run time is shown", async () => {
    const adding = createMiddleware({
      name: "Adding",
      wrapModelCall: (request, handler) => handler({ ...request, tools: [find] }),
      wrapToolCall: (request, handler) => handler({ ...request, tool: find }),
    });
    const thread = await afterTurn(createAgent({ model: calling(), middleware: [adding] }));
    expect(shown(thread)).toEqual(["tool find ok", "answer: Done."]);
  });

  test("a call that a person rejects ends in an error and never starts", async () => {
    const thread = await threadOf(
      agentWith(find, [langchain.humanInTheLoopMiddleware({ interruptOn: { find: true } })]),
    );
    const run_id = await thread.say("hi");
    const [approval] = await thread.paused(run_id);
    await thread.send("resume", { run_id, answers: { [approval.id]: { decisions: [{ type: "reject" }] } } });
    await thread.ended(run_id);
    expect(shown(thread)).toEqual(["tool find error", "approval answered", "answer: Done."]);
    expect(payloads(thread, "tool.start")).toEqual([]);
  });
});
