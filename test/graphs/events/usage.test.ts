import { createAgent, modelFallbackMiddleware, modelRetryMiddleware } from "langchain";
import { expect, test } from "vitest";
import { hanging, stop } from "../../support/controls.ts";
import { asking, chain, echo, gate, never, ScriptedModel, toolCalls } from "../../support/graphs.ts";
import { threadOf } from "../../support/pods.ts";
import { completion, startProvider } from "../../support/servers/providers.ts";
import { replying, saying, toolOf } from "../../support/turns.ts";
import { ChatOpenAI } from "@langchain/openai";

const using = (input_tokens, output_tokens) => ({
  usage_metadata: { input_tokens, output_tokens, total_tokens: input_tokens + output_tokens },
});
const budget = (tokens) => ({ budget: () => ({ tokens, period: "day" }) });

test("usage is by the provider's name for the model, with cached and reasoning tokens", async () => {
  const events = completion("Hello.");
  Object.assign(events.at(-1).usage, {
    prompt_tokens_details: { cached_tokens: 4 },
    completion_tokens_details: { reasoning_tokens: 3 },
  });
  const { url } = await startProvider(() => events);
  const model = new ChatOpenAI({ model: "a-model", apiKey: "none", configuration: { baseURL: url } });
  const thread = await threadOf(chain({ chat: asking(model), route: asking(saying("Hm.", using(1, 2))) }));
  expect((await thread.turn("hi")).payload.usage).toEqual({
    input_tokens: 11,
    output_tokens: 7,
    total_tokens: 18,
    models: {
      "a-model": { input_tokens: 10, output_tokens: 5, total_tokens: 15, cached_tokens: 4, reasoning_tokens: 3 },
      ScriptedModel: { input_tokens: 1, output_tokens: 2, total_tokens: 3 },
    },
  });
});

test("hidden calls and sub-agents count, once each", async () => {
  const inner = createAgent({ model: saying("Inner.", using(10, 0)) });
  const hidden = saying("Hidden.", using(100, 0));
  const delegate = toolOf("delegate", async (_, config) => {
    await hidden.invoke("?", { tags: ["nostream"] });
    return (await inner.invoke({ messages: ["Go."] }, config)).messages.at(-1).text;
  });
  const model = replying([toolCalls({ name: "delegate" }), using(1, 0)], ["Done.", using(1000, 0)]);
  const thread = await threadOf(chain({ outer: createAgent({ model, tools: [delegate] }).graph }));
  expect((await thread.turn("hi")).payload.usage.total_tokens).toBe(1111);
});

test("a call that is stopped is estimated from its prompt and its text", async () => {
  const thread = await threadOf(echo().graph);
  const run = await thread.say("hang");
  await hanging(thread, run);
  await stop(thread, run);
  expect((await thread.ended(run)).payload.usage).toMatchObject({ input_tokens: 1, output_tokens: 2, estimated: true });
});

test("so is a hidden call that is stopped", async () => {
  const spoken = gate();
  const model = new ScriptedModel(async function* () {
    yield "x".repeat(400);
    spoken.open();
    await never;
  });
  const thread = await threadOf({ graph: chain({ chat: asking(model) }), nodes: { chat: { text: "hidden" } } });
  const run = await thread.say("y".repeat(40));
  await spoken.opened;
  await stop(thread, run);
  expect((await thread.ended(run)).payload.usage).toMatchObject({ input_tokens: 10, output_tokens: 100 });
});

test("a call that breaks off is estimated, and one that the provider refuses costs nothing", async () => {
  const model = replying([new Error("Busy.")], ["12345678", new Error("Cut.")], ["Done.", using(100, 10)]);
  const thread = await threadOf(createAgent({ model, middleware: [modelRetryMiddleware({ initialDelayMs: 1 })] }));
  expect((await thread.turn("four")).payload.usage).toMatchObject({
    input_tokens: 101,
    output_tokens: 12,
    estimated: true,
  });
});

test("past the budget no model is called, and no retry or fallback turns that into an answer", async () => {
  let calls = 0;
  const model = new ScriptedModel(() => (calls++, [toolCalls({ name: "find" }), using(10, 10)]));
  const middleware = [modelRetryMiddleware({ initialDelayMs: 1 }), modelFallbackMiddleware(model)];
  const thread = await threadOf(
    createAgent({ model, tools: [toolOf("find", () => "Found.")], middleware }),
    budget(30),
  );
  const { type, payload } = await thread.turn("hi");
  expect({ type, calls, ...payload }).toMatchObject({ type: "run.failed", calls: 2, code: "budget" });
  expect([payload.usage.total_tokens, payload.usage.estimated]).toEqual([40, undefined]);
  expect(thread.lines).toEqual(["user: hi", "tool find ok", "tool find ok"]);
});

test("a budget holds for a model that reports no usage", async () => {
  const thread = await threadOf(chain({ chat: asking(saying("x".repeat(400))) }), budget(50));
  expect((await thread.turn("hi")).payload.usage).toMatchObject({ output_tokens: 100, estimated: true });
  expect(await thread.refused("enqueue", { text: "again" })).toMatchObject({ code: "limit" });
});
