import { AIMessage } from "@langchain/core/messages";
import { tool } from "@langchain/core/tools";
import { Annotation, MessagesAnnotation, START, StateGraph } from "@langchain/langgraph";
import { createAgent } from "langchain";
import { expect, test } from "vitest";
import { z } from "zod";
import { chain, echo, ScriptedModel, toolCalls } from "../../support/graphs.ts";
import { startGateway, threadOf } from "../../support/pods.ts";
import { connectAs, tokenFor, withAuth } from "../../support/tokens.ts";

const State = Annotation.Root({ ...MessagesAnnotation.spec, plan: Annotation(), _draft: Annotation() });

test("clients of an open graph see every argument, result and error, and of a closed one none", async () => {
  const schema = z.object({ city: z.string() });
  const weather = tool(({ city }) => (city === "Oban" ? { sky: "grey" } : Promise.reject(new Error("No such city."))), {
    name: "weather",
    schema,
  });
  const model = new ScriptedModel(async function* (messages) {
    if (messages.at(-1).type === "tool") throw new Error("The key sk-1 has expired.");
    yield toolCalls(...["Oban", "Atlantis"].map((city) => ({ name: "weather", args: { city } })));
  });
  const graph = createAgent({ model, tools: [weather] });

  const open = await threadOf({ graph, open: true });
  expect((await open.turn("go")).payload).toEqual({
    code: "graph_error",
    message: "The key sk-1 has expired.",
    name: "Error",
  });
  expect(open.view.messages.slice(1, 3)).toMatchObject([
    { args: { city: "Oban" }, status: "ok", summary: { sky: "grey" } },
    { args: { city: "Atlantis" }, status: "error", summary: expect.stringContaining("No such city.") },
  ]);

  const closed = await threadOf(graph);
  await closed.turn("go");
  expect(JSON.stringify(closed.events)).not.toMatch(/Oban|grey|No such|sk-1/);
});

test("an open graph takes any field of its state, ignores the others, and shows all of it", async () => {
  const graph = chain({ note: ({ plan }) => ({ _draft: `for ${plan}` }) }, State);
  const thread = await threadOf({ graph, open: true });
  const { run_id } = await thread.send("enqueue", { input: { plan: "gold", tools: [] } });
  await thread.ended(run_id);
  expect(thread.view.values).toEqual({ plan: "gold", _draft: "for gold" });
  expect(thread.view.messages[0].input).toEqual({ plan: "gold" });
});

test("a closed graph's refusal of a field that it lacks does not advise a rule that would stop the start", async () => {
  const thread = await threadOf(chain({ note: () => ({}) }, State));
  const refusal = async (input) => (await thread.refused("enqueue", { input })).message;
  expect(await refusal({ plan: "gold" })).toContain("list it in graphs.graph.input");
  expect(await refusal({ tools: [] })).toMatch(/takes no such field. Leave it out, .* graphs.graph.open/);
});

const HISTORY = [
  { role: "system", content: "Be brief." },
  { role: "user", content: "Weather?", id: "u1" },
  { role: "assistant", content: "Looking.", id: "a1", tool_calls: [{ id: "c1", name: "weather", args: { at: 1 } }] },
  { role: "tool", content: "Grey", id: "t1", tool_call_id: "c1" },
  { role: "assistant", content: "Grey." },
  { role: "user", content: "Thanks" },
];

test("an open graph takes messages of any role, which the transcript shows and an edit keeps", async () => {
  const { graph, prompts } = echo();
  const thread = await threadOf({ graph, open: true });
  await thread.ended((await thread.send("enqueue", { input: { messages: HISTORY } })).run_id);
  const before = ["system: Be brief.", "human: Weather?", "ai: Looking. [weather]", "tool: Grey", "ai: Grey."];
  expect(prompts).toEqual([[...before, "human: Thanks"]]);
  expect(thread.lines).toEqual([
    "custom system",
    "user: Weather?",
    "answer: Looking.",
    "tool weather ok",
    "answer: Grey.",
    "user: Thanks",
    "answer: re: Thanks",
  ]);

  await thread.ended((await thread.send("fork", { message_id: thread.view.messages[5].id, text: "Ta" })).run_id);
  expect(prompts[1]).toEqual([...before, "human: Ta"]);
  await thread.ended(
    (await thread.send("enqueue", { input: { messages: [{ role: "remove", id: "u1" }, HISTORY[5]] } })).run_id,
  );
  expect(prompts[2]).not.toContain("human: Weather?");
});

test.each([
  [{ input: { messages: [{ role: "user", content: "x", lc: 1 }] } }, "input.messages.0.lc"],
  [{ input: { plan: { __overwrite__: 1 } } }, "input.plan.__overwrite__"],
  [{ text: "x", context: { a: { lg_name: "Command" } } }, "context.a.lg_name"],
  [{ input: { messages: [{ role: "tool", content: "x" }] } }, "input.messages.0.tool_call_id"],
  [{ input: { messages: [{ role: "king", content: "x" }] } }, "input.messages.0.role"],
])("an open graph refuses %j", async (command, field) => {
  const thread = await threadOf({ graph: chain({ note: () => ({}) }, State), open: true });
  expect(await thread.refused("enqueue", command)).toMatchObject({ code: "bad_request", details: { field } });
});

test("an open graph's context never replaces the user, the ids or LangGraph's private keys", async () => {
  let seen;
  const graph = chain({ look: (_, config) => ((seen = config), { messages: [new AIMessage("ok")] }) });
  const { url } = await startGateway({ graph: { graph, open: true } }, withAuth);
  const thread = await (await connectAs(url, "ann")).create("graph");
  const taken =
    "user_id assistant_id thread_id run_id graph_id checkpoint_id checkpoint_ns writer __pregel_checkpointer";
  const keys = [...taken.split(" "), "langgraph_auth_user", "langgraph_auth_user_id", "langgraph_auth_permissions"];
  const ended = await thread.turn("hi", { context: { tone: "dry", ...Object.fromEntries(keys.map((k) => [k, "x"])) } });
  expect(ended.type).toBe("run.completed");
  expect(seen.configurable).toMatchObject({ tone: "dry", user_id: "ann", thread_id: thread.id, run_id: ended.run_id });
  expect(keys.filter((key) => seen.configurable[key] === "x")).toEqual([]);
});

test("an open graph honours a recursion limit, and a closed one only a lower one", async () => {
  const graph = new StateGraph(Annotation.Root({ ...MessagesAnnotation.spec, n: Annotation() }))
    .addNode("step", ({ n = 0 }) => ({ n: n + 1 }))
    .addEdge(START, "step")
    .addConditionalEdges("step", ({ n }) => (n % 30 === 0 ? "__end__" : "step"));
  const open = await threadOf({ graph, open: true });
  expect((await open.turn("go", { config: { recursion_limit: 200 } })).type).toBe("run.completed");

  const closed = await threadOf({ graph, values: ["n"] });
  const refusal = await closed.refused("enqueue", { text: "go", config: { recursion_limit: 200 } });
  expect(refusal.message).toContain('may only lower this graph\'s "recursion_limit", which is 25');
  expect((await closed.refused("enqueue", { text: "go", config: { tags: ["a"] } })).details.field).toBe("config.tags");
  expect((await closed.turn("go", { config: { recursion_limit: 3 } })).type).toBe("run.failed");
  expect(closed.view.values.n).toBe(3);
});

test("with a permission's name, only callers who have it may use the graph at all", async () => {
  const { graph } = echo();
  const { url } = await startGateway({ chat: graph, backend: { graph, open: "agents:admin" } }, withAuth);
  const admin = await connectAs(url, "ann", { permissions: ["agents:admin"] });
  expect(await admin.send({ type: "hello" })).toMatchObject({ graphs: ["chat", "backend"], open_graphs: ["backend"] });
  const thread = await admin.create("backend");
  await thread.turn("hi");

  const demoted = await connectAs(url, "ann");
  expect((await demoted.send({ type: "hello" })).graphs).toEqual(["chat"]);
  expect((await demoted.refused({ type: "create", graph: "backend" })).code).toBe("forbidden");
  expect((await demoted.refused({ type: "create", graph: "typo" })).message).toMatch(/serves: chat\.$/);
  for (const command of [{ type: "subscribe" }, { type: "history" }, { type: "enqueue", text: "x" }])
    expect((await demoted.refused({ ...command, thread_id: thread.id })).code).toBe("not_found");
  expect((await demoted.send({ type: "list" })).threads).toEqual([]);

  await admin.send({ type: "hello", token: await tokenFor("ann") });
  await admin.frame((frame) => frame.type === "unsubscribed");
});
