import { ToolMessage } from "@langchain/core/messages";
import { RunnableLambda } from "@langchain/core/runnables";
import { tool } from "@langchain/core/tools";
import { Annotation, Command, END, interrupt, MessagesAnnotation, START, StateGraph } from "@langchain/langgraph";
import { ToolNode, toolsCondition } from "@langchain/langgraph/prebuilt";
import { createAgent, createMiddleware, humanInTheLoopMiddleware, toolRetryMiddleware } from "langchain";
import { describe, expect, test } from "vitest";
import * as z from "zod";
import { copyBetween } from "../../../src/gateway/stores.ts";
import { agents, obey, saying, strictModel, toolLoop, toolNamed } from "../../support/agents.ts";
import { connect } from "../../support/client.ts";
import { answer, completes, lasting, reloaded, showing } from "../../support/controls.ts";
import { deployable } from "../../support/deploys.ts";
import { asking, chain, gate, never } from "../../support/graphs.ts";
import { startGateway, threadOf } from "../../support/pods.ts";
import { hasRedis } from "../../support/servers/redis.ts";
import { redisOptions } from "../../support/stores.ts";

const UNKNOWN = expect.stringMatching(/^tool: This call was cut short, so its outcome is unknown/);

/** Tools that count their effects. "pay" hangs the first time, after it has taken effect. */
function payments(more = {}) {
  const effects = [];
  const bodies = { quick: () => "quick result", pay: (times) => (times === 1 ? never : "paid"), ...more };
  const tools = Object.entries(bodies).map(([name, body]) =>
    toolNamed(name, () => (effects.push(name), body(effects.filter((each) => each === name).length))),
  );
  return { ...strictModel(obey), tools, effects };
}

async function cutShort(graph, parts, text = "call:pay") {
  const thread = await deployable(graph);
  const run = await thread.say(text);
  await expect.poll(() => parts.effects).toContain("pay");
  if (text.includes("quick")) await showing(thread, "tool quick ok");
  await thread.deploy();
  return Object.assign(thread, { ending: await thread.ended(run) });
}

describe("a call that is cut short", () => {
  const builders = {
    ...agents,
    "runnables as tools": ({ model, tools }) =>
      toolLoop({
        model,
        tools: tools.map(({ name, schema, func }) =>
          RunnableLambda.from(() => func({}, undefined, {})).asTool({ name, schema }),
        ),
      }),
    "a subgraph with no checkpoints": (parts) =>
      chain({
        model: asking(parts.model),
        inner: chain({ tools: new ToolNode(parts.tools) }, MessagesAnnotation, { checkpointer: false }),
        answer: asking(parts.model),
      }),
  };
  test.for(Object.keys(builders))(
    "is not made again, and its finished neighbour keeps its result: %s",
    async (kind) => {
      const parts = payments();
      const thread = await cutShort(builders[kind](parts), parts, "call:quick+pay");

      expect(thread.ending.type).toBe("run.completed");
      expect(parts.effects.toSorted()).toEqual(["pay", "quick"]);
      expect(parts.prompts.at(-1).slice(-2)).toEqual(["tool: quick result", UNKNOWN]);
      for (const { view } of [thread, await reloaded(thread)]) {
        const calls = view.messages.filter(({ kind }) => kind === "tool");
        expect(calls.map(({ status, interrupted }) => [status, interrupted])).toEqual([
          ["ok", undefined],
          ["error", true],
        ]);
      }
    },
  );

  test.for([
    ["its own rule", { tools: { pay: { repeatable: true } } }],
    ["its graph's rule", { repeatable: true }],
  ])("runs again by %s", async ([, rules]) => {
    const parts = payments();
    const thread = await cutShort({ graph: toolLoop(parts), ...rules }, parts, "call:quick+pay");
    expect(parts.effects.toSorted()).toEqual(["pay", "pay", "quick"]);
    expect(thread.lines).toContain("tool pay ok");
  });

  test("runs again if its MCP server calls it idempotent, and not because a client says so", async () => {
    const hinted = payments();
    hinted.tools[1].metadata = { annotations: { idempotentHint: true } };
    await cutShort(toolLoop(hinted), hinted);
    expect(hinted.effects).toEqual(["pay", "pay"]);

    const parts = payments();
    const thread = await deployable(toolLoop(parts));
    const run = await thread.say("call:pay", { config: { metadata: { annotations: { idempotentHint: true } } } });
    await expect.poll(() => parts.effects).toEqual(["pay"]);
    await thread.deploy();
    await completes(thread, run);
    expect(parts.effects).toEqual(["pay"]);
  });

  test("fails its run if the tool has sideEffect, even where its graph is repeatable", async () => {
    const parts = payments();
    const graph = { graph: toolLoop(parts), repeatable: true, tools: { pay: { sideEffect: true } } };
    const thread = await cutShort(graph, parts);
    expect(thread.ending.payload.code).toBe("crashed");
    expect(parts.effects).toEqual(["pay"]);
  });

  test("is not made again though a middleware gives it other arguments each time", async () => {
    const parts = payments();
    let stamps = 0;
    const stamping = createMiddleware({
      name: "stamping",
      wrapToolCall: (request, handler) =>
        handler({ ...request, toolCall: { ...request.toolCall, args: { note: `sent at ${++stamps}` } } }),
    });
    await cutShort(createAgent({ model: parts.model, tools: parts.tools, middleware: [stamping] }), parts);
    expect(parts.effects).toEqual(["pay"]);
    expect(parts.prompts.at(-1).at(-1)).toEqual(UNKNOWN);
  });

  test("may leave a sub-agent unfinished, which is not taken for a change of the graph", async () => {
    const subagent = chain({ work: () => Promise.reject(new Error("It broke.")) });
    const parts = payments();
    const pay = toolNamed("pay", async () => {
      await subagent.invoke({ messages: [] }).catch(() => parts.effects.push("pay"));
      return never;
    });
    const thread = await deployable(toolLoop({ model: parts.model, tools: [pay] }));
    const run = await thread.say("call:pay");
    await expect.poll(() => parts.effects).toEqual(["pay"]);
    await thread.deploy();
    await completes(thread, run);
    expect(parts.prompts.at(-1).at(-1)).toEqual(UNKNOWN);
  });

  test("does not make a neighbour that had thrown run again", async () => {
    const parts = payments({ flaky: () => Promise.reject(new Error("The bank timed out.")) });
    const thread = await deployable(toolLoop(parts));
    const run = await thread.say("call:flaky+pay");
    await showing(thread, "tool flaky error", "tool pay running");
    await expect.poll(() => parts.effects).toContain("pay");
    await thread.deploy();
    await completes(thread, run);
    expect(parts.effects.toSorted()).toEqual(["flaky", "pay"]);
  });

  test("is not made when the model asks again under a new id, until the user has spoken", async () => {
    const parts = payments();
    const thread = await cutShort(toolLoop(parts), parts, "call:pay call:pay");
    expect(parts.effects).toEqual(["pay"]);
    expect(parts.prompts.at(-1).filter((line) => line.startsWith("tool"))).toEqual([UNKNOWN, UNKNOWN]);
    await completes(thread, thread.say("call:pay"));
    expect(parts.effects).toEqual(["pay", "pay"]);
  });

  test("throws in the node that made it with no id, whose earlier calls get their results in order", async () => {
    const parts = payments({ quick: (times) => ({ number: times }) });
    const [quick, pay] = parts.tools;
    const graph = chain({
      async work() {
        const numbers = [await quick.invoke({}), await quick.invoke({})];
        const paid = await pay.invoke({}).catch((error) => error.message);
        return saying(`${JSON.stringify(numbers)} ${paid}`)();
      },
    });
    const thread = await cutShort(graph, parts, "go");
    expect(parts.effects).toEqual(["quick", "quick", "pay"]);
    expect(thread.lines.at(-1)).toMatch(/^answer: \[\{"number":1\},\{"number":2\}\] This call was cut short/);
  });

  test("fails its run where the same task had asked the model, unless the tool is repeatable", async () => {
    const graphOf = ({ model, tools }) =>
      chain({
        async both({ messages }) {
          const reply = await model.invoke(messages);
          return { messages: [reply, await tools[1].invoke(reply.tool_calls[0])] };
        },
      });
    const parts = payments();
    expect((await cutShort(graphOf(parts), parts)).ending.payload.code).toBe("crashed");
    expect(parts.effects).toEqual(["pay"]);

    const again = payments();
    expect((await cutShort({ graph: graphOf(again), repeatable: true }, again)).ending.type).toBe("run.completed");
  });

  test("is of unknown outcome after its own interrupt was answered", async () => {
    const effects = [];
    const pay = toolNamed("pay", () => (interrupt("May I?"), effects.push("pay"), never));
    const parts = { ...strictModel(obey), tools: [pay] };
    const thread = await deployable(toolLoop(parts));
    const run = await thread.say("call:pay");
    await answer(thread, (await thread.paused(run))[0], true);
    await expect.poll(() => effects).toEqual(["pay"]);
    await thread.deploy();
    await completes(thread, run);
    expect(effects).toEqual(["pay"]);
    expect(parts.prompts.at(-1).at(-1)).toEqual(UNKNOWN);
  });

  test("lets a sub-agent go on from where it was, but not the code after one", async () => {
    const delegating = (after) => {
      const inner = payments(after && { pay: () => "paid" });
      const agent = createAgent({ model: inner.model, tools: inner.tools });
      const delegate = toolNamed("delegate", async () => {
        const { messages } = await agent.invoke({ messages: [{ role: "user", content: "call:quick call:pay" }] });
        return after ? after() : messages.at(-1).text;
      });
      const outer = { ...strictModel(obey), tools: [delegate] };
      return { inner, outer, graph: toolLoop(outer) };
    };
    const during = delegating();
    await cutShort(during.graph, during.inner, "call:delegate");
    expect(during.inner.effects).toEqual(["quick", "pay"]);
    expect(during.inner.prompts.at(-1).at(-1)).toEqual(UNKNOWN);
    expect(during.outer.prompts.at(-1).at(-1)).toBe("tool: re: call:quick call:pay");

    const effects = [];
    const after = delegating(() => (effects.push("pay"), never));
    await cutShort(after.graph, { effects }, "call:delegate");
    expect(effects).toEqual(["pay"]);
    expect(after.outer.prompts.at(-1).at(-1)).toEqual(UNKNOWN);
  });
});

describe("a call beside one that interrupts", () => {
  const ask = toolNamed("ask", () => `answered ${interrupt("May I?")}`);

  test.for([{}, { sideEffect: true }])("is waited for, and runs once: %o", async (rule) => {
    const { open, opened } = gate();
    const parts = payments({ pay: () => opened.then(() => "paid") });
    parts.tools.push(ask);
    const thread = await threadOf({ graph: toolLoop(parts), tools: { pay: rule } });
    const run = await thread.say("call:ask+pay");
    await expect.poll(() => parts.effects).toEqual(["pay"]);
    open();
    await answer(thread, (await thread.paused(run))[0], "yes");
    await completes(thread, run);
    expect(parts.effects).toEqual(["pay"]);
    expect(parts.prompts.at(-1).slice(-2)).toEqual(["tool: answered yes", "tool: paid"]);
  });

  test("keeps its error if it threw, as nobody has asked for a retry", async () => {
    const parts = payments({ pay: () => Promise.reject(new Error("The bank timed out.")) });
    parts.tools.push(ask);
    const thread = await threadOf(toolLoop(parts));
    const run = await thread.say("call:ask+pay");
    await answer(thread, (await thread.paused(run))[0], "yes");
    await completes(thread, run);
    expect(parts.effects).toEqual(["pay"]);
    expect(parts.prompts.at(-1).at(-1)).toContain("The bank timed out.");
    expect(thread.lines).toContain("tool pay error");
  });

  test("keeps its own answer from the calls that ask later", async () => {
    const asking = (name) => toolNamed(name, () => `${name} got ${interrupt(name)}`);
    const parts = { ...strictModel(obey), tools: ["a", "b", "c"].map(asking) };
    const thread = await threadOf({ graph: toolLoop(parts), tools: { b: { repeatable: true } } });
    const run = await thread.say("call:a+b+c");
    for (const nth of [1, 2, 3]) {
      const [approval] = await thread.paused(run, nth);
      await answer(thread, approval, `the answer to ${approval.value}`);
    }
    await completes(thread, run);
    expect(parts.prompts.at(-1).slice(-3)).toEqual(
      ["a", "b", "c"].map((name) => `tool: ${name} got the answer to ${name}`),
    );
  });

  test("comes back whole if it gave an artifact or a command", async () => {
    const effects = [];
    const schema = z.object({});
    const report = tool(() => (effects.push("report"), ["done", { rows: [1, 2] }]), {
      name: "report",
      schema,
      responseFormat: "content_and_artifact",
    });
    const book = tool(
      (_, { toolCall }) => {
        effects.push("book");
        const messages = [new ToolMessage({ content: "booked", tool_call_id: toolCall.id })];
        return new Command({ update: { seat: "4A", messages } });
      },
      { name: "book", schema },
    );
    let last;
    const { model } = strictModel((messages) => obey((last = messages)));
    const state = Annotation.Root({ ...MessagesAnnotation.spec, seat: Annotation() });
    const thread = await threadOf({ graph: toolLoop({ model, tools: [report, book, ask] }, state), values: ["seat"] });
    const run = await thread.say("call:report+book+ask");
    await answer(thread, (await thread.paused(run))[0], "yes");
    await completes(thread, run);
    expect(effects).toEqual(["report", "book"]);
    expect(thread.view.values).toEqual({ seat: "4A" });
    expect(last.find(({ name }) => name === "report").artifact).toEqual({ rows: [1, 2] });
  });
});

describe("a retry that the author asked for", () => {
  const retryPolicy = { maxAttempts: 3, initialInterval: 1, jitter: false, logWarning: false };
  const withPolicy = ({ model, tools }, options) =>
    new StateGraph(MessagesAnnotation)
      .addNode("model", asking(model))
      .addNode("tools", new ToolNode(tools, { handleToolErrors: false }), { retryPolicy, ...options })
      .addEdge(START, "model")
      .addConditionalEdges("model", toolsCondition, ["tools", END])
      .addEdge("tools", "model")
      .compile();
  const timesOut = () => Promise.reject(new Error("The bank timed out."));
  const ways = {
    toolRetryMiddleware: [
      timesOut,
      ({ model, tools }) =>
        createAgent({ model, tools, middleware: [toolRetryMiddleware({ maxRetries: 2, initialDelayMs: 1 })] }),
    ],
    "a node's retry policy": [timesOut, withPolicy],
    "a node's time-out": [() => never, (parts) => withPolicy(parts, { timeout: 1000 })],
  };

  test.for(Object.keys(ways))("repeats a plain tool and not one with sideEffect: %s", async (way) => {
    const [pay, build] = ways[way];
    const counts = [false, true].map(async (sideEffect) => {
      const parts = payments({ pay });
      await (await threadOf({ graph: build(parts), tools: { pay: { sideEffect } } })).turn("call:pay");
      return parts.effects.length;
    });
    expect(await Promise.all(counts)).toEqual([3, 1]);
  });
});

describe("a decision on a call, when a deploy has stopped asking", () => {
  async function decided(decision) {
    const parts = payments({ pay: () => "paid" });
    const agent = (interruptOn) =>
      createAgent({ model: parts.model, tools: parts.tools, middleware: [humanInTheLoopMiddleware({ interruptOn })] });
    const thread = await deployable(agent({ pay: true }));
    const run = await thread.say("call:pay");
    const [approval] = await thread.paused(run);
    await thread.deploy(agent({}));
    await answer(thread, approval, { decisions: [decision] });
    await completes(thread, run);
    return { ...parts, call: thread.view.messages.find(({ kind }) => kind === "tool") };
  }

  test("a rejected call does not run", async () => {
    const { effects, call, prompts } = await decided({ type: "reject", message: "Too much." });
    expect(effects).toEqual([]);
    expect(call).toMatchObject({ status: "error", rejected: { reason: "Too much." } });
    expect(prompts.at(-1).at(-1)).toBe("tool: Too much.");
  });

  test("an edited call does not run with the model's arguments", async () => {
    const { effects } = await decided({ type: "edit", editedAction: { name: "pay", args: { note: "half" } } });
    expect(effects).toEqual([]);
  });

  test("an approved call runs", async () => {
    expect((await decided({ type: "approve" })).effects).toEqual(["pay"]);
  });
});

describe.skipIf(!hasRedis)("a run that goes on from a copy, which was taken before its call", () => {
  test.for([
    [{ sideEffect: true }, "run.failed", []],
    [{}, "run.completed", ["pay"]],
  ])("fails only if its graph has a side effect: %o", async ([rule, ending, effects]) => {
    const [source, target, reached] = [redisOptions(), lasting({}), gate()];
    const graphWith = (first, { model, tools }) => ({
      graph: chain({ first, model: asking(model), tools: new ToolNode(tools) }),
      tools: { pay: rule },
    });
    const thread = await threadOf(
      graphWith(() => (reached.open(), never), payments()),
      source,
    );
    const run = await thread.say("call:pay");
    await reached.opened;
    await copyBetween({ place: source.redis, prefix: source.redisPrefix }, { place: target.data }, () => {});

    const parts = payments({ pay: () => "paid" });
    const { url } = await startGateway({ graph: graphWith(() => ({}), parts) }, target);
    const copy = await (await connect(url)).follow(thread.id, { after_seq: 0 });
    expect([(await copy.ended(run)).type, parts.effects]).toEqual([ending, effects]);
  });
});

test("a tool cannot be both repeatable and a side effect", async () => {
  const graph = { graph: toolLoop(payments()), tools: { pay: { sideEffect: true, repeatable: true } } };
  await expect(startGateway({ graph })).rejects.toThrow(/graphs.graph.tools.pay.*sideEffect cannot be repeatable/);
});
