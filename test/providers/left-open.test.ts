import { tool } from "@langchain/core/tools";
import { createAgent } from "langchain";
import { Annotation, MessagesAnnotation } from "@langchain/langgraph";
import { expect, test } from "vitest";
import * as z from "zod";
import { cast, CANCELLED, saying, strictModel, toolLoop } from "../support/agents.ts";
import { completes, showing, stop } from "../support/controls.ts";
import { chain, toolCalls } from "../support/graphs.ts";
import { threadOf } from "../support/pods.ts";
import { startReplying } from "./servers.ts";

test("a thread goes on after Anthropic has paused a turn in the middle of its own search", async () => {
  const provider = await startReplying("Anthropic", { text: ["Looking."], searches: true });
  const thread = await threadOf(createAgent({ model: provider.model }));
  await completes(thread, thread.say("What is new?"));
  await completes(thread, thread.say("Well?"));
  expect([provider.refused, thread.lines.at(-1)]).toEqual([[], "answer: Fine."]);
  expect(JSON.stringify(provider.accepted.at(-1))).toContain("Looking.");
});

test.each(["OpenAI", "Mistral"])("a thread goes on after %s has refused a block that a tool returned", async (name) => {
  const link = tool(() => [{ type: "resource_link", uri: "file:///report.pdf", name: "report" }], {
    name: "link",
    description: "link",
    schema: z.object({}),
  });
  const provider = await startReplying(name, { calls: [["link", "{}"]] });
  const thread = await threadOf(createAgent({ model: provider.model, tools: [link] }));
  await thread.turn("Find the report.");
  await completes(thread, thread.say("Go on."));
  expect(JSON.stringify(provider.accepted.at(-1))).toContain("file:///report.pdf");
});

test("two calls with one id each have a result after a Stop", async () => {
  const { model, prompts } = strictModel((messages) =>
    messages.length === 1 ? [toolCalls({ name: "quick", id: "same" }, { name: "stuck", id: "same" })] : ["Fine."],
  );
  const thread = await threadOf(toolLoop({ model, tools: cast().tools }));
  const run = await thread.say("go");
  await showing(thread, "tool quick ok", "tool stuck running");
  await stop(thread, run);
  await thread.turn("again");
  expect(prompts.at(-1).filter((line) => line.startsWith("tool"))).toEqual(["tool: quick result", CANCELLED]);
});

test("a value that cannot be stored fails its run by the name of its field, and the thread goes on", async () => {
  const state = Annotation.Root({ ...MessagesAnnotation.spec, cart: Annotation() });
  const add = ({ messages }) => (messages.at(-1).text === "add" ? { cart: [{ total: 10n }] } : saying("Fine.")());
  const thread = await threadOf({ graph: chain({ add }, state), open: true });
  expect((await thread.turn("add")).payload.message).toMatch(/^The field "cart" holds something that cannot be stored/);
  await completes(thread, thread.say("hello"));
});
