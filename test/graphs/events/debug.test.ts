import { Annotation, MessagesAnnotation } from "@langchain/langgraph";
import { createAgent } from "langchain";
import { expect, test } from "vitest";
import { fan } from "../../support/agents.ts";
import { chain, echo, toolCalls } from "../../support/graphs.ts";
import { threadOf } from "../../support/pods.ts";
import { afterTurn, replying, toolOf, wire } from "../../support/turns.ts";

function agent(run = () => "SECRET result") {
  const model = replying([toolCalls({ name: "find", args: { card: "SECRET" } })], ["Done."]);
  return createAgent({ model, tools: [toolOf("find", run)], systemPrompt: "SECRET prompt" });
}

/** The whole debug log, as it stands. */
async function debugLog(thread) {
  const { seq } = await thread.send("subscribe", { view: "debug", after_seq: 0 });
  if (seq > 0) await thread.client.frame((frame) => frame.log === "debug" && frame.seq === seq);
  return thread.client.frames.filter((frame) => frame.log === "debug");
}

const outline = (log) => log.map(({ type, payload }) => `${type} ${payload.name}`);

test("nothing is recorded unless the graph's rules ask for it", async () => {
  expect(await debugLog(await afterTurn(agent()))).toEqual([]);
});

test("the debug log has every node, model call and tool, numbered apart from what users see", async () => {
  const thread = await afterTurn(agent(), { debug: true, nodes: { tools: { key: "working" } } });
  expect(wire(thread)).not.toContain("SECRET");
  const log = await debugLog(thread);
  const modelStep = [
    "node.started model_request",
    "model.started ScriptedModel",
    "model.completed ScriptedModel",
    "node.completed model_request",
  ];
  expect(outline(log)).toEqual([
    ...modelStep,
    "node.started tools",
    "tool.started find",
    "tool.completed find",
    "node.completed tools",
    ...modelStep,
  ]);
  expect(log.map((event) => event.seq)).toEqual(log.map((_, index) => index + 1));
  expect(thread.events.map((event) => event.seq)).toEqual(thread.events.map((_, index) => index + 1));

  const [node, model, answered, , tools, tool, result] = log.map((event) => event.payload);
  const { run, messages } = thread.view;
  expect(log[0].run_id).toBe(run.run_id);
  expect(node).toEqual({
    span_id: expect.any(String),
    name: "model_request",
    task_id: run.nodes[0].task_id,
    input: expect.objectContaining({ messages: [expect.objectContaining({ type: "human", content: "hi" })] }),
  });
  expect(model).toMatchObject({
    parent_span_id: node.span_id,
    messages: [{ type: "system" }, { type: "human", content: "hi" }],
  });
  expect(JSON.stringify(model.messages[0].content)).toContain("SECRET prompt");
  expect(answered).toMatchObject({ span_id: model.span_id, output: { type: "ai", tool_calls: [{ name: "find" }] } });
  expect(tool).toMatchObject({ parent_span_id: tools.span_id, message_id: messages[1].id, args: { card: "SECRET" } });
  expect(result).toMatchObject({ duration_ms: expect.any(Number), output: { content: "SECRET result" } });
});

test("it has the text of errors, and says which task a subgraph's node runs in", async () => {
  const inner = () => Promise.reject(new Error("SECRET"));
  const thread = await threadOf({ graph: chain({ outer: chain({ inner }) }), debug: true });
  await thread.turn("hi");
  const log = await debugLog(thread);
  expect(outline(log)).toEqual(["node.started outer", "node.started inner", "node.failed inner", "node.failed outer"]);
  expect(log[1].payload).toMatchObject({
    parent_task_id: log[0].payload.task_id,
    parent_span_id: log[0].payload.span_id,
  });
  expect(log[2].payload.error).toBe("Error: SECRET");
});

async function logOf(graph, text = "hi") {
  const thread = await threadOf({ graph, debug: true });
  await thread.turn(text);
  expect(wire(thread)).not.toContain("SECRET");
  return debugLog(thread);
}

test("an error has its stack and its causes, and a thrown object is spelt out", async () => {
  const thrown = new Error("SECRET outer", { cause: new TypeError("SECRET inner", { cause: { status: 503 } }) });
  expect((await logOf(chain({ work: () => Promise.reject(thrown) }))).at(-1).payload).toMatchObject({
    error: "Error: SECRET outer",
    stack: expect.stringContaining("debug.test.ts"),
    cause: { error: "TypeError: SECRET inner", cause: { error: "{ status: 503 }" } },
  });
  const [, failed] = await logOf(chain({ work: () => Promise.reject({ code: "SECRET" }) }));
  expect(failed.payload.error).toContain("code: 'SECRET'");
});

test("a failure that is no node's has its reason too", async () => {
  const state = Annotation.Root({ ...MessagesAnnotation.spec, total: Annotation() });
  const log = await logOf(fan({ a: () => ({ total: "SECRET" }), b: () => ({ total: 2 }) }, state));
  expect(log.at(-1)).toMatchObject({ type: "run.failed", payload: { error: expect.stringContaining('"total"') } });
});

test("a node's input is abridged, so that a large state is not stored again for each node", async () => {
  const state = Annotation.Root({ ...MessagesAnnotation.spec, rows: Annotation() });
  const rows = Array.from({ length: 5000 }, (_, at) => at);
  const log = await logOf(chain({ fill: () => ({ rows }), read: () => ({}) }, state), "x".repeat(100_000));
  const { input } = log[2].payload;
  expect(input.rows).toEqual(["… (4990 earlier items)", ...rows.slice(-10)]);
  expect(input.messages[0].content).toBe(`${"x".repeat(1000)}… (100000 characters)`);
});

test("it is followed live, and a stop ends every span", async () => {
  const thread = await threadOf({ graph: echo().graph, debug: true });
  await thread.send("subscribe", { view: "debug", after_seq: 0 });
  const run_id = await thread.say("hang");
  await thread.client.frame((frame) => frame.type === "model.started");
  await thread.send("cancel", { run_id });
  await thread.client.frame((frame) => frame.type === "node.interrupted");
  expect(outline(thread.client.frames.filter((frame) => frame.log === "debug"))).toEqual([
    "node.started chat",
    "model.started ScriptedModel",
    "model.interrupted ScriptedModel",
    "node.interrupted chat",
  ]);
});
