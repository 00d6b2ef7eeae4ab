import { AIMessage } from "@langchain/core/messages";
import { messagesStateReducer } from "@langchain/langgraph";
import { ChatOpenAI } from "@langchain/openai";
import { expect, test } from "vitest";
import * as z from "zod";
import * as models from "../../../../src/engines/js/internals/models.ts";
import { asking, chain, toolCalls } from "../../../support/graphs.ts";
import { saying } from "../../../support/turns.ts";
import { HELLO } from "./observe.ts";

const schema = z.object({ ok: z.boolean() });

test("a message keeps the id that it is given, in the state and when it is stored", () => {
  const message = new AIMessage("Hello.");
  const id = models.stateIdOf(message);
  const [kept] = messagesStateReducer([], [message]);
  expect([kept.id, kept.toJSON().kwargs.id, models.stateIdOf(kept)]).toEqual([id, id, id]);
});

test("a handler that prefers streaming hears the tokens of an invoke, and another does not", async () => {
  const tokensWith = async (prefers) => {
    const tokens = [];
    const handler = { awaitHandlers: true, handleLLMNewToken: (token) => tokens.push(token) };
    models.preferStreaming(handler, () => prefers);
    await saying("a", "b").invoke("hi", { callbacks: [handler] });
    return tokens;
  };
  expect([await tokensWith(true), await tokensWith(false)]).toEqual([["a", "b"], []]);
});

test("the chain around a structured output is known by its name", async () => {
  for (const includeRaw of [false, true]) {
    const names = [];
    const handler = { awaitHandlers: true, handleChainStart: (...args) => names.push(args[7]) };
    const model = saying(toolCalls({ name: "extract", args: { ok: true } }));
    await model.withStructuredOutput(schema, { includeRaw }).invoke("hi", { callbacks: [handler] });
    expect(models.isStructuredOutputChain(names[0])).toBe(true);
  }
});

test("a provider's model reports its name, and whether it is asked for structured output", async () => {
  const starts = [];
  const handler = {
    awaitHandlers: true,
    handleChatModelStart(model, _messages, _id, _parent, extra, _tags, metadata) {
      starts.push([models.modelName(model, metadata), models.asksForStructuredOutput(extra)]);
    },
  };
  const fetch = async () => Response.json({ choices: [{ message: { role: "assistant", content: '{"ok":true}' } }] });
  const model = new ChatOpenAI({ model: "a-model", apiKey: "a-key", configuration: { fetch } });
  for (const each of [model, model.withStructuredOutput(schema)]) await each.invoke("hi", { callbacks: [handler] });
  expect(starts).toEqual([
    ["a-model", false],
    ["a-model", true],
  ]);
});

test.for(["nostream", "langsmith:nostream", "other"])("the tag %s hides what LangGraph hides", async (tag) => {
  const model = saying("secret").withConfig({ tags: [tag] });
  const graph = chain({ think: async (state) => (await asking(model)(state), {}) });
  const chunks = [];
  for await (const chunk of await graph.stream(HELLO, { streamMode: "messages" })) chunks.push(chunk);
  expect(models.isTaggedNoStream([tag])).toBe(chunks.length === 0);
});
