import { Client } from "@langchain/langgraph-sdk";
import { createAgent } from "langchain";
import { expect, onTestFinished, test } from "vitest";
import { chatOn, chatWith, expectHistoryToAgree } from "../dialects/ai-sdk/chat.ts";
import { cast } from "../support/agents.ts";
import { completes, showing, stop } from "../support/controls.ts";
import { asking, chain } from "../support/graphs.ts";
import { CLI, startGateway, threadOf } from "../support/pods.ts";
import { launch } from "../support/programs.ts";
import { afterTurn, shown } from "../support/turns.ts";
import { PROVIDERS, startReplying } from "./servers.ts";

const chatOf = ({ model }) => chain({ chat: asking(model) });
const agentOf = ({ model }) => createAgent({ model, tools: cast().tools });

test.each(PROVIDERS)("an answer that %s cuts off is marked, and a whole one is not", async (name) => {
  const cuts = ["Ollama", "Mistral"].includes(name) ? ["length"] : ["length", "content_filter"];
  const thread = await threadOf(
    chatOf(await startReplying(name, ...cuts.map((cut) => ({ text: ["It ", "is"], cut })))),
  );
  for (const text of [...cuts, "whole"]) await completes(thread, thread.say(text));
  const answers = thread.view.messages.filter(({ kind }) => kind === "text");
  expect(answers.map(({ text, status, finish_reason }) => [text, status, finish_reason])).toEqual([
    ...cuts.map((cut) => ["It is", "complete", cut]),
    ["Fine.", "complete", undefined],
  ]);
});

test("an answer that is cut off before its first word is marked too", async () => {
  const thread = await afterTurn(chatOf(await startReplying("OpenAI", { cut: "length" })));
  expect(thread.view.messages.slice(1)).toMatchObject([{ channel: "answer", text: "", finish_reason: "length" }]);
});

test("useChat, LangGraph's SDK and the terminal are told that an answer was cut off", async () => {
  const cut = { text: ["It is"], cut: "length" };
  const { url } = await startGateway({ agent: chatOf(await startReplying("OpenAI", cut, cut, cut)) });
  const chat = chatOn(url);
  await chat.sendMessage({ text: "When?" });
  expect([chat.finishes, chat.lastMessage.parts[0].providerMetadata.threadwire.finishReason]).toEqual([
    ["length"],
    "length",
  ]);
  await expectHistoryToAgree(chat);

  const sdk = new Client({ apiUrl: `${url}/langgraph` });
  const { thread_id } = await sdk.threads.create();
  const input = { messages: [{ type: "human", content: "When?" }] };
  const marked = [];
  for await (const { event, data } of sdk.runs.stream(thread_id, "agent", { input, streamMode: "messages-tuple" }))
    if (event === "messages") marked.push(data[0].response_metadata?.finish_reason);
  const { values } = await sdk.threads.getState(thread_id);
  expect([marked.at(-1), values.messages[1].response_metadata.finish_reason]).toEqual(["length", "length"]);

  const terminal = launch(process.execPath, [CLI, "chat"], { env: { THREADWIRE_URL: url } });
  onTestFinished(() => terminal.kill());
  terminal.child.stdin.end("When?\n");
  await terminal.prints(/It is\nCut off: the answer reached the model's limit on length/);
});

test("once DeepSeek's call ends, a thought that it streamed in tags is thinking", async () => {
  const thread = await afterTurn(
    chatOf(await startReplying("DeepSeek", { text: ["<think>Hm", ".</think>At ", "six."] })),
  );
  expect(shown(thread)).toEqual(["thinking: Hm.", "answer: At six."]);
  const [, thought, answer] = thread.view.messages;
  expect([thought.reply_id, answer.reply_id]).toEqual([undefined, thought.id]);
});

test.each(PROVIDERS.filter((name) => name !== "Mistral"))("%s's thought comes before its answer", async (name) => {
  const thread = await afterTurn(chatOf(await startReplying(name, { thought: "Hm.", text: ["At ", "six."] })));
  expect(shown(thread)).toEqual(["thinking: Hm.", "answer: At six."]);
  expect(thread.events.map(({ type }) => type)).not.toContain("message.discarded");
});

test("a call whose arguments are not JSON gets a result that says so", async () => {
  const provider = await startReplying("vLLM", { calls: [["quick", '{"city": Oban}']] });
  const thread = await afterTurn(agentOf(provider));
  await completes(thread, thread.say("Well?"));
  expect(shown(thread)).toEqual(["tool quick error", "answer: Fine."]);
  expect(provider.accepted[1].messages.slice(1, 3)).toMatchObject([
    { tool_calls: [{ function: { name: "quick", arguments: "{}" } }] },
    { role: "tool", content: "The arguments were not valid JSON." },
  ]);
});

test("after a stop in a tool, a note that clients do not see closes the turn", async () => {
  const provider = await startReplying("Mistral", { calls: [["stuck", "{}"]] });
  const thread = await threadOf(agentOf(provider));
  const run = await thread.say("hi");
  await showing(thread, "tool stuck running");
  await stop(thread, run);
  await completes(thread, thread.say("go on"));
  expect(provider.accepted[1].messages.map(({ role }) => role)).toEqual([
    "user",
    "assistant",
    "tool",
    "assistant",
    "user",
  ]);
  expect(shown(thread)).toEqual(["tool stuck cancelled", "answer: Fine."]);
});

test("useChat's history says how a run that showed nothing ended", async () => {
  const chat = await chatWith(chatOf(await startReplying("OpenAI", { status: 503 })));
  await chat.sendMessage({ text: "one" });
  await chat.sendMessage({ text: "two" });
  const endings = (await chat.history()).map(({ metadata }) => metadata?.endings);
  expect(endings).toMatchObject([[{ status: "failed", error: { code: "graph_error" } }], undefined, undefined]);
});

test("a turn that times out in a tool is closed too", async () => {
  const provider = await startReplying("vLLM", { calls: [["stuck", "{}"]] });
  const thread = await threadOf(agentOf(provider), { limits: { run_ms: 1500 } });
  expect((await thread.turn("hi")).payload.code).toBe("timeout");
  await thread.turn("go on");
  expect([provider.refused, provider.accepted.at(-1).messages.at(-1).content]).toEqual([[], "go on"]);
});
