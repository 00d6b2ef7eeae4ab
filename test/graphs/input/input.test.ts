import { Annotation, entrypoint, MessagesAnnotation, MessagesValue, ReducedValue } from "@langchain/langgraph";
import { START, StateGraph, StateSchema } from "@langchain/langgraph";
import { ToolNode } from "@langchain/langgraph/prebuilt";
import { createAgent, createMiddleware, todoListMiddleware } from "langchain";
import { describe, expect, test } from "vitest";
import * as z from "zod";
import { loadJsEngine } from "../../../src/engines/js/engine.ts";
import { Graph } from "../../../src/graphs/loading/graph.ts";
import { chain } from "../../support/graphs.ts";
import { startGateway, threadOf } from "../../support/pods.ts";
import { saying, toolOf } from "../../support/turns.ts";

const load = async (name, source, rules, setting) =>
  new Graph(name, await loadJsEngine({ graphs: { [name]: source } }), rules, setting);

const state = Annotation.Root({ ...MessagesAnnotation.spec, topic: Annotation(), admin: Annotation() });
const user = (content, more?) => ({ messages: [{ role: "user", content, ...more }] });

/** A thread of a one-node graph, with the state and config that the node was given in each run. */
async function probing(schema, rules?) {
  const runs = [];
  const node = (values, config) => void runs.push({ values, config });
  const graph = new StateGraph(schema).addNode("node", node).addEdge(START, "node");
  return { thread: await threadOf({ graph, ...rules }), runs };
}

async function run(thread, fields) {
  expect((await thread.ended((await thread.send("enqueue", fields)).run_id)).type).toBe("run.completed");
}

async function refusedField(thread, fields) {
  const { seq } = await thread.send("subscribe", { after_seq: thread.view.seq });
  const error = await thread.refused("enqueue", fields);
  expect(error.code).toBe("bad_request");
  expect(await thread.send("subscribe", { after_seq: seq })).toEqual({ seq });
  return error.details.field;
}

test("what no rule lets through is refused by name, and changes nothing", async () => {
  const { thread, runs } = await probing(state, { input: ["topic"], context: ["locale"] });
  const first = "input.messages.0";
  const cases = [
    [{}, "text"],
    [{ text: " \n" }, "text"],
    [{ text: "hi", input: user("hi") }, "input"],
    [{ input: {} }, "input"],
    [{ input: { admin: true } }, "input.admin"],
    [{ input: { messages: "hi" } }, "input.messages"],
    [{ input: { messages: [] } }, "input.messages"],
    [{ input: { messages: ["hi"] } }, first],
    ...["system", "assistant", "tool"].map((role) => [{ input: user("hi", { role }) }, `${first}.role`]),
    ...["id", "name", "tool_calls", "additional_kwargs", "lc"].map((key) => [
      { input: user("hi", { [key]: 1 }) },
      `${first}.${key}`,
    ]),
    ...["", [], 7, undefined].map((content) => [{ input: user(content) }, `${first}.content`]),
    ...[
      "tool_result",
      "tool_use",
      "tool_call",
      "function_call_output",
      "mcp_approval_response",
      "non_standard",
      "thinking",
    ].map((type) => [{ input: user([{ type: "text", text: "hi" }, { type }]) }, `${first}.content.1.type`]),
    [{ input: user([{ type: "text" }]) }, `${first}.content.0.text`],
    [{ input: user([{ type: "image", functionResponse: {} }]) }, `${first}.content.0.functionResponse`],
    ...["lc", "lg_name", "__overwrite__"].map((key) => [{ input: { topic: [{ [key]: 1 }] } }, `input.topic.0.${key}`]),
    [{ input: { topic: { type: "__overwrite__", value: 1 } } }, "input.topic.type"],
    [{ text: "hi", context: { interruptOn: {} } }, "context.interruptOn"],
    [{ text: "hi", context: { locale: { lc: 1 } } }, "context.locale.lc"],
  ];
  for (const [fields, field] of cases) expect([fields, await refusedField(thread, fields)]).toEqual([fields, field]);
  expect(runs).toEqual([]);
  const { message } = await thread.refused("enqueue", { input: { admin: true } });
  expect(message).toContain("list it in graphs.graph.input");
});

test("a message is rebuilt from its content, and its client_id only comes back", async () => {
  const { thread, runs } = await probing(state, { input: ["topic"] });
  const content = [
    { type: "text", text: "What is this?" },
    { type: "image", mimeType: "image/png", data: "AAAA" },
    { type: "image_url", image_url: { url: "data:image/png;base64,AAAA" } },
  ];
  await run(thread, { input: { ...user(content, { client_id: "mine" }), topic: "art" } });
  const [message] = thread.view.messages;
  expect(message).toMatchObject({ text: "What is this?", client_id: "mine", input: { topic: "art" } });
  expect(runs[0].values).toMatchObject({ topic: "art", messages: [{ type: "human", id: message.id, content }] });
  expect(JSON.stringify(runs[0].values)).not.toContain("mine");
});

test("a graph reads its ids and the listed context from its config", async () => {
  const { thread, runs } = await probing(state, { context: ["locale", "thread_id"] });
  await run(thread, { text: "hi", context: { locale: "nb", thread_id: "other" } });
  const ids = { thread_id: thread.id, run_id: thread.view.run.run_id, graph_id: "graph" };
  expect(runs[0].config).toMatchObject({
    configurable: { ...ids, locale: "nb" },
    metadata: ids,
    context: { locale: "nb" },
  });
  expect(runs[0].config.configurable).not.toHaveProperty("langgraph_auth_user");
});

describe("an input schema", () => {
  const fields = { topic: z.string(), admin: z.boolean().optional() };

  test.each([
    ["Annotation", { state, input: Annotation.Root({ topic: Annotation() }) }],
    ["StateSchema", { state: new StateSchema(fields), input: new StateSchema({ topic: fields.topic }) }],
    ["zod", { state: z.object(fields), input: z.object({ topic: fields.topic }) }],
  ])("of %s opens its own fields and no others", async (_, schema) => {
    const { thread, runs } = await probing(schema);
    expect(await refusedField(thread, { input: { topic: "art", admin: true } })).toBe("input.admin");
    expect(await refusedField(thread, { text: "hi" })).toBe("text");
    await run(thread, { input: { topic: "art" } });
    expect(runs[0].values.topic).toBe("art");
    expect(thread.view.messages).toMatchObject([{ kind: "user", text: "", input: { topic: "art" } }]);
  });

  test("that is the state itself opens nothing", async () => {
    const whole = new StateSchema({ messages: MessagesValue, ...fields });
    const { thread } = await probing({ state: whole, input: whole });
    expect(await refusedField(thread, { input: { admin: true } })).toBe("input.admin");
  });

  test.each(["agent", "graph", "builder"])("that createAgent derives opens nothing, given as its %s", async (form) => {
    const agent = createAgent({ model: saying("Done."), stateSchema: z.object(fields).partial() });
    const graph = { agent, graph: agent.graph, builder: agent.graph.builder }[form];
    const thread = await threadOf({ graph, input: ["topic"] });
    expect(await refusedField(thread, { input: { ...user("hi"), admin: true } })).toBe("input.admin");
    await run(thread, { input: { ...user("hi"), topic: "art" } });
  });
});

describe("what the graph's own schema rejects is refused by name", () => {
  const order = z.object({ count: z.number() });
  const reduced = new ReducedValue(z.array(order).default([]), {
    inputSchema: order,
    reducer: (all, one) => [...all, one],
  });

  test.each([
    ["zod", z.object({ order, other: z.string() })],
    ["StateSchema", new StateSchema({ order, other: z.string() })],
    ["a reducer's input", new StateSchema({ order: reduced })],
  ])("%s", async (_, schema) => {
    const { thread } = await probing(schema, { input: ["order"] });
    expect(await refusedField(thread, { input: { order: { count: "two" } } })).toBe("input.order.count");
    await run(thread, { input: { order: { count: 2 } } });
  });

  test("a field that is required, though a fork's edit may leave it out", async () => {
    const both = { a: z.string(), b: z.string() };
    const { thread, runs } = await probing({ state: z.object({ ...both, c: z.string() }), input: z.object(both) });
    expect(await refusedField(thread, { input: { a: "1" } })).toBe("input.b");
    await run(thread, { input: { a: "1", b: "2" } });
    const { run_id } = await thread.send("fork", { message_id: thread.view.messages[0].id, input: { a: "3" } });
    await thread.ended(run_id);
    expect(runs[1].values).toEqual({ a: "3", b: "2" });
  });

  test("context", async () => {
    const { thread } = await probing(
      { state, context: z.object({ locale: z.enum(["en", "nb"]) }) },
      { context: ["locale"] },
    );
    expect(await refusedField(thread, { text: "hi", context: { locale: "xx" } })).toBe("context.locale");
    expect(await refusedField(thread, { text: "hi" })).toBe("context.locale");
    await run(thread, { text: "hi", context: { locale: "nb" } });
  });
});

describe.each([
  [
    "a graph with neither messages nor an input schema",
    () => chain({ node: () => ({}) }, Annotation.Root({ topic: Annotation(), admin: Annotation() })),
  ],
  ["an entrypoint", () => entrypoint({ name: "flow" }, (input) => input)],
])("%s", (_, make) => {
  test("takes every field on a local gateway, with a warning", async () => {
    const warnings = [];
    await load("graph", make(), {}, { local: true, log: { warn: (_, message) => warnings.push(message) } });
    expect(warnings).toEqual([expect.stringContaining("graphs.graph.input")]);
    await run(await threadOf(make()), { input: { topic: "art", admin: true } });
  });

  test("does not start on any other", async () => {
    await expect(load("graph", make(), {}, { local: false })).rejects.toThrow("graphs.graph.input");
  });

  test("takes only the fields that are listed", async () => {
    const thread = await threadOf({ graph: make(), input: ["topic"] });
    expect(await refusedField(thread, { input: { admin: true } })).toBe("input.admin");
    await run(thread, { input: { topic: "art" } });
  });
});

describe("at start", () => {
  const find = toolOf("find", () => "");
  const middleware = [todoListMiddleware(), createMiddleware({ name: "Mine", tools: [toolOf("added", () => "")] })];
  const agent = createAgent({ model: saying("Done."), tools: [find], middleware });
  const wrapped = new ToolNode([toolOf("wrapped", () => "")]).withConfig({ tags: ["a"] }).withFallbacks([]);
  const graph = chain({ agent: agent.graph, wrapped }, state);

  test.each([
    [{ nodes: { wirte: {} } }, 'graphs.shop.nodes names the node "wirte", but the graph has: agent, wrapped'],
    [{ tools: { fnid: {} } }, 'graphs.shop.tools names the tool "fnid"'],
    [{ values: ["topics"] }, 'graphs.shop.values names the field "topics"'],
    [{ input: ["topics"] }, 'graphs.shop.input names the field "topics"'],
    [{ nodes: { agent: { text: "loud" } } }, '"graphs.shop.nodes.agent.text" is wrong'],
    [{ tool: {} }, '"graphs.shop.tool" is unknown'],
  ])("the rules %j are an error", async (rules, message) => {
    await expect(startGateway({ shop: { graph, ...rules } })).rejects.toThrow(message);
  });

  test("a tool rule is an error where no tool can be found, and the error says how to allow it", async () => {
    const prepare = (source, rule) => load("shop", source, { tools: { find: rule } }, { local: true });
    const own = chain({ look: () => find.invoke({}) });
    await expect(prepare(createAgent({ model: saying("Done.") }), {})).rejects.toThrow('names the tool "find"');
    await expect(prepare(own, {})).rejects.toThrow("add dynamic: true");
    await expect(prepare(own, { dynamic: true })).resolves.toBeDefined();
  });

  test("rules find what is in subgraphs, wrappers and middleware, and may say that a name is dynamic", async () => {
    const nodes = { model_request: {}, later: { dynamic: true } };
    const tools = { find: {}, added: {}, write_todos: {}, wrapped: {}, later: { dynamic: true } };
    await expect(startGateway({ shop: { graph, nodes, tools } })).resolves.toBeDefined();
  });
});
