import { AIMessage } from "@langchain/core/messages";
import { tool } from "@langchain/core/tools";
import { Annotation, interrupt, MemorySaver, MessagesAnnotation, START, StateGraph } from "@langchain/langgraph";
import { createAgent } from "langchain";
import { expect, test } from "vitest";
import { z } from "zod";
import { connect } from "../../support/client.ts";
import { chain, ScriptedModel, toolCalls } from "../../support/graphs.ts";
import { warnings } from "../../support/logs.ts";
import { startGateway, threadOf } from "../../support/pods.ts";
import { bearer, connectAs, tokenFor, withAuth } from "../../support/tokens.ts";

const say = (text) => ({ messages: [new AIMessage(text)] });

/** A graph that keeps the config of each of its runs. */
function watched() {
  const seen = [];
  return { seen, graph: chain({ look: (_, config) => (seen.push(config), say("ok")) }) };
}

test("a graph that is sent no context finds an empty one, unless it has its own or its schema asks for more", async () => {
  const node = (_, { context }) => say(context ? (context.tone ?? "plain") : "none");
  // Without a context, LangGraph checks `configurable` against the schema.
  const strict = new StateGraph(MessagesAnnotation, z.object({ thread_id: z.string() }))
    .addNode("say", node)
    .addEdge(START, "say");
  const answerOf = async (graph) => {
    const thread = await threadOf(graph);
    await thread.turn("hi");
    return thread.lines[1];
  };
  expect(await answerOf(chain({ say: node }))).toBe("answer: plain");
  expect(await answerOf(chain({ say: node }).withConfig({ context: { tone: "own" } }))).toBe("answer: own");
  expect(await answerOf(strict)).toBe("answer: none");
});

test("a graph is told its user, its assistant and the thread's metadata, which replaces no id", async () => {
  const { graph, seen } = watched();
  const { url } = await startGateway({ shop: { graph, context: ["user_id", "run_id"] } }, withAuth);
  const forged = {
    thread_id: "x",
    run_id: "x",
    graph_id: "x",
    assistant_id: "x",
    langgraph_node: "x",
    lc_agent_name: "x",
  };
  const thread = await (await connectAs(url, "ann")).create("shop", { metadata: { topic: "boots", ...forged } });
  const { run_id } = await thread.turn("hi", { config: { metadata: { source: "mail" } } });
  const ids = { thread_id: thread.id, run_id, graph_id: "shop", assistant_id: "shop" };
  expect(seen[0].configurable).toMatchObject({ ...ids, user_id: "ann" });
  expect(seen[0].metadata).toMatchObject({ ...ids, topic: "boots", source: "mail", run_attempt: 1 });
  expect(Object.values(seen[0].metadata)).not.toContain("x");

  const second = await thread.turn("hi", { context: { user_id: "listed", run_id: "x" } });
  expect(seen[1].configurable).toMatchObject({ user_id: "listed", run_id: second.run_id });
});

test("a graph gets the headers that are listed, never a credential, also where the token comes in hello", async () => {
  const { graph, seen } = watched();
  const configurableHeaders = { include: ["X-*", "x-model-key", "authorization", "cookie"], exclude: ["x-trace-*"] };
  const listed = { "x-locale": "nb", "x-model-key": "named" };
  const others = { "x-trace-id": "1", "x-api-key": "k", "x-auth-token": "t", cookie: "a=b", referer: "r" };
  const headers = { ...listed, ...others };
  const headersOf = async (options) => {
    const client = await connect((await startGateway({ graph }, { ...withAuth, ...options })).url, { headers });
    await client.send({ type: "hello", token: await tokenFor("ann") });
    await (await client.create("graph")).turn("hi");
    return Object.fromEntries(Object.entries(seen.at(-1).configurable).filter(([key]) => key in headers));
  };
  expect(await headersOf({ configurableHeaders })).toEqual(listed);
  expect(await headersOf({})).toEqual({});

  const { url } = await startGateway({ graph }, { ...withAuth, configurableHeaders });
  await (await (await connect(url, { headers: await bearer("ann") })).create("graph")).turn("hi");
  expect(seen.at(-1).configurable).not.toHaveProperty("authorization");
});

test("an open graph's context replaces no header, user, id or key of LangGraph's", async () => {
  const { graph, seen } = watched();
  const options = { ...withAuth, configurableHeaders: { include: ["x-tenant"] } };
  const { url } = await startGateway({ shop: { graph, open: true } }, options);
  const client = await connect(url, { headers: { ...(await bearer("ann")), "x-tenant": "acme" } });
  const keys = "x-tenant user_id assistant_id thread_id run_id langgraph_auth_user checkpoint_id thread_ts".split(" ");
  const context = { tone: "dry", ...Object.fromEntries(keys.map((key) => [key, "forged"])) };
  await (await client.create("shop")).turn("hi", { context });
  expect(seen[0].configurable).toMatchObject({ tone: "dry", "x-tenant": "acme", user_id: "ann" });
  expect(keys.filter((key) => seen[0].configurable[key] === "forged")).toEqual([]);
});

test("a factory is told why it is called", async () => {
  const calls = [];
  const graph = (_, runtime) => (calls.push(runtime), chain({ say: () => say("ok") }));
  await (await threadOf({ graph, context: ["tone"] })).turn("hi", { context: { tone: "dry" } });
  expect(calls).toEqual([
    { accessContext: "assistants.read", executionRuntime: null },
    { accessContext: "threads.create_run", executionRuntime: { context: { tone: "dry" } } },
  ]);
});

test("a factory that needs the user starts, says so, and its graph is learned from the first run", async () => {
  const State = Annotation.Root({ ...MessagesAnnotation.spec, greeted: Annotation() });
  const graph = ({ configurable }) => {
    const { identity } = configurable.langgraph_auth_user;
    return chain({ greet: () => ({ ...say(`Hello ${identity}`), greeted: identity }) }, State);
  };
  const { lines, logger } = warnings();
  const { url } = await startGateway({ shop: { graph, show: "all" } }, { ...withAuth, logger });
  const thread = await (await connectAs(url, "ann")).create("shop");
  await thread.turn("hi");
  expect(thread.lines[1]).toBe("answer: Hello ann");
  expect(thread.view.values).toEqual({ greeted: "ann" });
  expect(lines).toEqual([expect.stringContaining("graphs.shop.input")]);
});

test("the root of a run's trace has the run's id, and what follows an approval has another", async () => {
  const roots = [];
  const tracer = { handleChainStart: (_chain, _input, id, parent) => parent ?? roots.push(id) };
  const thread = await threadOf(chain({ ask: () => say(interrupt("?")) }).withConfig({ callbacks: [tracer] }));
  const run_id = await thread.say("hi");
  const [{ id }] = await thread.paused(run_id);
  await thread.send("resume", { run_id, answers: { [id]: "yes" } });
  await thread.ended(run_id);
  expect(run_id).toMatch(/^[\da-f]{8}-[\da-f]{4}-7[\da-f]{3}-[89ab][\da-f]{3}-[\da-f]{12}$/);
  await expect.poll(() => roots.map((root) => root === run_id)).toEqual([true, false]);
});

test.each([
  ["in a list", ["a", () => 1]],
  ["by itself", () => 1],
  ["beside a symbol, deep down", { tools: [1, 2, Symbol("s"), { run: () => 1 }] }],
])("a thread whose state holds a function %s goes on, as with MemorySaver", async (_, value) => {
  const State = Annotation.Root({ ...MessagesAnnotation.spec, held: Annotation() });
  const nodes = { hold: ({ held }) => ({ ...say(JSON.stringify({ held })), held: value }) };
  const direct = chain(nodes, State, { checkpointer: new MemorySaver() });
  const invoke = () => direct.invoke({ messages: ["hi"] }, { configurable: { thread_id: "t" } });
  await invoke();
  const thread = await threadOf(chain(nodes, State));
  await thread.turn("hi");
  await thread.turn("hi");
  expect(thread.lines.at(-1)).toBe(`answer: ${(await invoke()).messages.at(-1).text}`);
});

test("the result of a returnDirect tool stays private, and the start names the rule that shows it", async () => {
  const lookup = tool(() => "Order 7 has shipped.", { name: "lookup", schema: z.object({}), returnDirect: true });
  const model = new ScriptedModel(async function* () {
    yield toolCalls({ name: "lookup" });
  });
  const graph = createAgent({ model, tools: [lookup] });
  const closed = warnings();
  const thread = await threadOf(graph, { logger: closed.logger });
  await thread.turn("Where is it?");
  expect(JSON.stringify(thread.events)).not.toContain("shipped");
  expect(closed.lines).toEqual([
    expect.stringContaining("set graphs.graph.tools.lookup.summary to (result) => result"),
  ]);

  const ruled = warnings();
  const shown = await threadOf({ graph, tools: { lookup: { summary: (result) => result } } }, { logger: ruled.logger });
  await shown.turn("Where is it?");
  expect([shown.view.messages[1].summary, ruled.lines]).toEqual(["Order 7 has shipped.", []]);
});

test("the start says what else will surprise", async () => {
  const builder = new StateGraph(MessagesAnnotation, z.object({ tenant: z.string() }))
    .addNode("say", () => say("ok"))
    .addEdge(START, "say");
  const noticesOf = async (graph, options) => {
    const { lines, logger } = warnings();
    await startGateway({ graph }, { logger, ...options });
    return lines.join("\n");
  };
  expect(await noticesOf(builder)).toContain(
    'needs "tenant", which clients may not set; list it in graphs.graph.context',
  );
  const saved = builder.compile({ checkpointer: new MemorySaver() });
  expect(await noticesOf({ graph: saved, context: ["tenant"] })).toMatch(
    /^the graph's own checkpointer is not used.*$/,
  );
  expect(await noticesOf({ graph: builder, open: true })).toBe("");
  expect(await noticesOf({ graph: builder, open: true }, withAuth)).toContain("every signed-in user");
  expect(await noticesOf({ graph: builder, open: "admin" })).toContain("nobody can use this graph");
});
