import { ChatAnthropic } from "@langchain/anthropic";
import { ChatOpenAI } from "@langchain/openai";
import { createAgent, providerStrategy, toolStrategy } from "langchain";
import { describe, expect, test } from "vitest";
import * as z from "zod";
import { asking, chain, gate, never } from "../../support/graphs.ts";
import { threadOf } from "../../support/pods.ts";
import {
  anthropicEvents,
  block,
  callDelta,
  completion,
  responseEvents,
  startProvider,
} from "../../support/servers/providers.ts";
import { afterTurn, payloads, shown, toolOf, wire } from "../../support/turns.ts";

const weather = toolOf("weather", ({ city }) => `Sunny in ${city}`, z.object({ city: z.string() }));
const verdict = z.object({ verdict: z.string() });
const allArgs = { tools: { weather: { args: "all" } } };

function openai({ url }, fields?) {
  return new ChatOpenAI({ model: "test", apiKey: "none", maxRetries: 0, configuration: { baseURL: url }, ...fields });
}

function anthropic({ url }, fields?) {
  return new ChatAnthropic({ model: "test", apiKey: "none", maxRetries: 0, anthropicApiUrl: url, ...fields });
}

function providerOf(...answers) {
  return startProvider((_, number) => answers[number - 1]);
}

function argsText(thread, id) {
  const pieces = payloads(thread, "tool.call").filter((call) => call.tool_call_id === id);
  return pieces.map((call) => call.args_text ?? "").join("");
}

describe("ChatOpenAI, with chat completions", () => {
  test("a node that only invokes it is streamed before the provider has finished", async () => {
    const rest = gate();
    const provider = await startProvider(async function* () {
      const events = completion("Hello", " there");
      yield* events.slice(0, 2);
      await rest.opened;
      yield* events.slice(2);
    });
    const thread = await threadOf(chain({ chat: asking(openai(provider)) }));
    const run = await thread.say("hi");
    await thread.event("text.delta", run);
    expect(shown(thread)).toEqual(["answer (streaming): Hello"]);
    rest.open();
    expect((await thread.ended(run)).payload.usage).toMatchObject({
      input_tokens: 10,
      output_tokens: 5,
      total_tokens: 15,
    });
    expect(shown(thread)).toEqual(["answer: Hello there"]);
  });

  test("the chunks of parallel tool calls interleave, and usage adds up over the run", async () => {
    const provider = await providerOf(
      completion(
        callDelta(0, "", "weather"),
        callDelta(1, '{"ci', "weather"),
        callDelta(0, '{"city":'),
        callDelta(1, 'ty":"Oslo"}'),
        callDelta(0, '"Rome"}'),
      ),
      completion("Both sunny."),
    );
    const thread = await afterTurn(createAgent({ model: openai(provider), tools: [weather] }), allArgs);
    expect([argsText(thread, "call_0"), argsText(thread, "call_1")]).toEqual(['{"city":"Rome"}', '{"city":"Oslo"}']);
    expect(thread.view.messages.slice(1)).toMatchObject([
      { tool_call_id: "call_0", args: { city: "Rome" }, status: "ok" },
      { tool_call_id: "call_1", args: { city: "Oslo" }, status: "ok" },
      { text: "Both sunny." },
    ]);
    expect(payloads(thread, "run.completed")[0].usage.total_tokens).toBe(30);
  });

  test("a compatible server's reasoning_content is thinking", async () => {
    const provider = await providerOf(
      completion({ reasoning_content: "Let me " }, { reasoning_content: "see." }, "Yes."),
    );
    const thread = await afterTurn(chain({ chat: asking(openai(provider)) }));
    expect(shown(thread)).toEqual(["thinking: Let me see.", "answer: Yes."]);
  });

  test("with streaming disabled, the answer comes whole", async () => {
    const message = { role: "assistant", content: "All at once." };
    const provider = await providerOf({ id: "c1", choices: [{ index: 0, message, finish_reason: "stop" }] });
    const thread = await afterTurn(chain({ chat: asking(openai(provider, { disableStreaming: true })) }));
    expect(provider.requests[0].body.stream).toBe(false);
    expect(shown(thread)).toEqual(["answer: All at once."]);
  });

  test("after a stop, the provider is sent the partial answer", async () => {
    const provider = await startProvider(async function* (_, number) {
      yield* number === 1 ? completion("So far").slice(0, 2) : completion("Again.");
      if (number === 1) await never;
    });
    const thread = await threadOf(chain({ chat: asking(openai(provider)) }));
    const run_id = await thread.say("one");
    await thread.event("text.delta", run_id);
    await thread.send("cancel", { run_id });
    await thread.turn("two");
    expect(provider.requests[1].body.messages.map((message) => message.content)).toEqual(["one", "So far", "two"]);
  });
});

describe.each(["v0", "v1"])("with output version %s", (outputVersion) => {
  test("ChatOpenAI's Responses API streams reasoning, a call and text", async () => {
    const provider = await providerOf(
      responseEvents(
        { reasoning: [["First ", "this."], ["Then that."]] },
        { call: "weather", args: ['{"city"', ':"Rome"}'] },
      ),
      responseEvents({ text: ["It is ", "sunny."] }),
    );
    const model = openai(provider, { useResponsesApi: true, outputVersion });
    const thread = await afterTurn(createAgent({ model, tools: [weather] }), allArgs);
    expect(provider.requests[0].path).toBe("/responses");
    expect(shown(thread)).toEqual(["thinking: First this.\n\nThen that.", "tool weather ok", "answer: It is sunny."]);
    expect(argsText(thread, "call_1")).toBe('{"city":"Rome"}');
    expect(payloads(thread, "run.completed")[0].usage.total_tokens).toBe(30);
  });

  test("ChatAnthropic streams thinking, text and tool_use blocks", async () => {
    const provider = await providerOf(
      anthropicEvents(
        block.thinking("I should ", "look."),
        [{ type: "redacted_thinking", data: "SECRET" }],
        block.text("Looking", " it up."),
        block.tool("tool_use", "toolu_1", "weather", "", '{"city"', ':"Rome"}'),
      ),
      anthropicEvents(block.text("It is "), block.text("sunny.")),
    );
    const model = anthropic(provider, { thinking: { type: "enabled", budget_tokens: 1024 }, outputVersion });
    const thread = await afterTurn(createAgent({ model, tools: [weather] }), allArgs);
    expect(shown(thread)).toEqual([
      "thinking: I should look.",
      "answer: Looking it up.",
      "tool weather ok",
      "answer: It is sunny.",
    ]);
    const [thought, text, answer] = payloads(thread, "text.start");
    const replyIds = [thought, text, payloads(thread, "tool.call")[0], answer].map((opened) => opened.reply_id);
    expect(replyIds).toEqual([undefined, thought.message_id, thought.message_id, undefined]);
    expect(argsText(thread, "toolu_1")).toBe('{"city":"Rome"}');
    expect(wire(thread)).not.toMatch(/SECRET|signed/);
    expect(payloads(thread, "run.completed")[0].usage).toMatchObject({
      input_tokens: 20,
      output_tokens: 10,
      total_tokens: 30,
    });
  });

  test("a whole node shows each provider's reasoning and text once", async () => {
    const responses = await providerOf(responseEvents({ reasoning: [["A", "."]] }, { text: ["C", "."] }));
    const messages = await providerOf(anthropicEvents(block.thinking("D", "."), block.text("E", ".")));
    const graph = chain({
      first: asking(openai(responses, { useResponsesApi: true, outputVersion })),
      second: asking(anthropic(messages, { thinking: { type: "enabled", budget_tokens: 1024 }, outputVersion })),
    });
    const thread = await afterTurn(graph, { nodes: { first: { text: "whole" }, second: { text: "whole" } } });
    expect(payloads(thread, "text.delta").map(({ text }) => text)).toEqual(["A.", "C.", "D.", "E."]);
  });
});

test("ChatAnthropic without tools streams plain strings", async () => {
  const provider = await providerOf(anthropicEvents(block.text("Plain", " text.")));
  expect(shown(await afterTurn(chain({ chat: asking(anthropic(provider)) })))).toEqual(["answer: Plain text."]);
});

test("a tool that Anthropic runs itself leaves no call open", async () => {
  const search = block.tool("server_tool_use", "srvtoolu_1", "web_search", '{"query":', '"SECRET"}');
  const provider = await providerOf(anthropicEvents(search, block.text("Found.")));
  const model = anthropic(provider).bindTools([{ type: "web_search_20250305", name: "web_search" }]);
  const thread = await afterTurn(chain({ chat: asking(model) }));
  expect(shown(thread)).toEqual(["answer: Found."]);
  expect(wire(thread)).not.toContain("SECRET");
});

describe("structured output is neither text nor a tool", () => {
  const output = '{"verdict":"SECRET"}';

  test.each([
    ["ChatOpenAI", "jsonSchema", openai, completion(output)],
    ["ChatOpenAI", "functionCalling", openai, completion(callDelta(0, output, "extract"))],
    ["ChatAnthropic", "jsonSchema", anthropic, anthropicEvents(block.text(output))],
    ["ChatAnthropic", "functionCalling", anthropic, anthropicEvents(block.tool("tool_use", "t", "extract", output))],
  ])("%s.withStructuredOutput by %s", async (_, method, client, events) => {
    const model = client(await providerOf(events)).withStructuredOutput(verdict, { method });
    let result;
    const thread = await afterTurn(chain({ judge: async () => void (result = await model.invoke("Judge.")) }));
    expect(result).toEqual({ verdict: "SECRET" });
    expect(shown(thread)).toEqual([]);
  });

  const lookUp = completion(callDelta(0, '{"city":"Rome"}', "weather"));
  const asCall = (text) => (body) => completion(callDelta(1, text, body.tools.at(-1).function.name));

  test.each([
    ["the provider's own", providerStrategy(verdict), [() => completion(output)]],
    ["a tool", toolStrategy(verdict), [asCall(output)]],
    ["a tool with a title", toolStrategy(verdict.meta({ title: "Verdict" })), [asCall(output)]],
    ["a tool, at the second try", toolStrategy(verdict), [asCall('{"verdict":1}'), asCall(output)]],
  ])("createAgent's responseFormat, as %s", async (_, responseFormat, answers) => {
    const provider = await startProvider((body, number) => (number === 1 ? lookUp : answers[number - 2](body)));
    const agent = createAgent({ model: openai(provider), tools: [weather], responseFormat });
    const thread = await afterTurn(agent, { values: ["structuredResponse"] });
    expect(shown(thread)).toEqual(["tool weather ok"]);
    expect(thread.view.values).toEqual({ structuredResponse: { verdict: "SECRET" } });
  });

  test("also from an agent that is a subgraph", async () => {
    const provider = await startProvider(asCall(output));
    const agent = createAgent({ model: openai(provider), responseFormat: toolStrategy(verdict) });
    const thread = await afterTurn(chain({ judge: agent.graph }));
    expect(shown(thread)).toEqual([]);
    expect(wire(thread)).not.toMatch(/SECRET|extract/);
  });
});
