import { MessagesValue, START, StateGraph, StateSchema } from "@langchain/langgraph";
import { expect, test } from "vitest";
import * as z from "zod";
import { onLastingStores } from "../../../pods/project.ts";
import { chain } from "../../../support/graphs.ts";
import { startGateway } from "../../../support/pods.ts";
import { clientOf, saying } from "../gateway.ts";
import { refusal } from "../sdk.ts";
import { clientsOf } from "./support.ts";

const ID = "0b0e7f5c-3c1d-4c56-9d6e-1f2a3b4c5d6e";

const state = new StateSchema({
  messages: MessagesValue,
  topic: z.string().describe("What it is about").optional(),
  notes: z.string().default("a private default"),
});
const context = z.object({ tone: z.string().default("a private prompt"), model: z.string().optional() });
const inner = chain({ step: () => ({}), next: () => ({}) }, state);
const graph = new StateGraph(state, context)
  .addNode("inner", inner)
  .addNode("reply", (_, { context, configurable }) => ({
    messages: [{ role: "assistant", content: `${configurable.assistant_id} ${context.tone} ${context.model}` }],
  }))
  .addEdge(START, "inner")
  .addEdge("inner", "reply")
  .compile();
const graphs = { open: { graph, open: true }, closed: { graph, input: ["topic"], context: ["tone"] } };

async function answer(client, assistant, payload = {}) {
  const { thread_id } = await client.threads.create();
  return (await client.runs.wait(thread_id, assistant, { input: saying("hi"), ...payload })).messages.at(-1).content;
}
const names = (assistants) => assistants.map(({ name }) => name);

onLastingStores("a saved assistant", (newStore) => {
  test("gives its runs its context, can be changed, and outlives a restart", async () => {
    const options = newStore();
    const first = await startGateway(graphs, options);
    const saved = {
      graphId: "open",
      name: "Terse",
      context: { tone: "terse" },
      config: { configurable: { model: "small" } },
    };
    const { assistant_id: id } = await clientOf(first.url).assistants.create({ ...saved, metadata: { a: 1 } });
    await first.close();

    const client = clientOf((await startGateway(graphs, options)).url);
    expect(await answer(client, id)).toBe(`${id} terse small`);
    expect(await answer(client, id, { context: { model: "large" } })).toBe(`${id} terse large`);
    const changed = await client.assistants.update(id, { context: { tone: "warm" }, metadata: { b: 2 } });
    expect(changed).toMatchObject({ name: "Terse", version: 2, metadata: { a: 1, b: 2 } });
    expect(await answer(client, id)).toBe(`${id} warm small`);

    const [kept, gone] = await Promise.all(
      [{}, { assistant_id: id }].map((metadata) => client.threads.create({ metadata })),
    );
    await client.assistants.delete(id, { deleteThreads: true });
    await expect(answer(client, id)).rejects.toMatchObject(refusal(404, "no assistant"));
    await client.threads.get(kept.thread_id);
    await expect(client.threads.get(gone.thread_id)).rejects.toMatchObject({ status: 404 });
  });
});

test("assistants are searched, sorted, paged and counted, with the graphs last", async () => {
  const { assistants } = clientOf((await startGateway(graphs)).url);
  for (const name of ["Beta", "Alpha", "Gamma"])
    await assistants.create({
      graphId: name === "Gamma" ? "closed" : "open",
      name,
      metadata: { short: name.length < 5 },
    });
  expect(names(await assistants.search())).toEqual(["Gamma", "Alpha", "Beta", "open", "closed"]);
  expect(names(await assistants.search({ graphId: "open", sortBy: "name", sortOrder: "asc" }))).toEqual([
    "Alpha",
    "Beta",
    "open",
  ]);
  expect(await assistants.search({ metadata: { short: true }, select: ["name"] })).toEqual([{ name: "Beta" }]);
  expect(await assistants.search({ limit: 2, offset: 1, includePagination: true })).toMatchObject({ next: "3" });
  expect([await assistants.count(), await assistants.count({ name: "A" })]).toEqual([5, 3]);
});

test("an id is taken once, and a graph's own assistant stays as it is", async () => {
  const { assistants } = clientOf((await startGateway({ agent: graphs.open })).url);
  const made = await assistants.create({ graphId: "agent", assistantId: ID, name: "First" });
  await expect(assistants.create({ graphId: "agent", assistantId: ID })).rejects.toMatchObject({ status: 409 });
  expect(await assistants.create({ graphId: "agent", assistantId: ID, ifExists: "do_nothing" })).toEqual(made);
  // This is the id that LangGraph's server gives a graph of that name.
  const known = "fe096781-5601-53d2-b2f6-0d3403f7e9ca";
  expect((await assistants.get(known)).assistant_id).toBe("agent");
  await expect(assistants.create({ graphId: "agent", assistantId: known })).rejects.toMatchObject({ status: 409 });
  await expect(assistants.create({ graphId: "agent", assistantId: "mine" })).rejects.toMatchObject(
    refusal(400, "UUID"),
  );
  await expect(assistants.create({ graphId: "other" })).rejects.toMatchObject(refusal(404, "no graph other"));
  await expect(assistants.update("agent", { name: "x" })).rejects.toMatchObject({ status: 403 });
  await expect(assistants.delete("agent")).rejects.toMatchObject({ status: 403 });
  await expect(assistants.update(ID, { description: "x".repeat(70_000) })).rejects.toMatchObject(refusal(413, "65536"));
});

test("with auth an assistant is its creator's, and so is its id once it is deleted", async () => {
  const [ada, bob] = await clientsOf(graphs);
  await ada.assistants.create({ graphId: "open", assistantId: ID, name: "Ada's" });
  for (const method of ["get", "update", "delete", "getSchemas", "getGraph", "getSubgraphs", "getVersions"])
    await expect(bob.assistants[method](ID, {})).rejects.toMatchObject({ status: 404 });
  await expect(answer(bob, ID)).rejects.toMatchObject({ status: 404 });
  expect(names(await bob.assistants.search())).toEqual(["open", "closed"]);
  const take = () => bob.assistants.create({ graphId: "open", assistantId: ID, ifExists: "do_nothing" });
  await expect(take()).rejects.toMatchObject({ status: 409 });
  await ada.assistants.delete(ID);
  await expect(take()).rejects.toMatchObject({ status: 409 });
  expect((await ada.assistants.create({ graphId: "open", assistantId: ID })).version).toBe(1);
});

test("the Auth object's handlers share assistants and refuse changes", async () => {
  function assistants({ user, value }) {
    if (value.metadata) value.metadata.team = user.team;
    return { team: user.team };
  }
  const [ada, bob, cy] = await clientsOf(graphs, {
    assistants,
    "assistants:delete": ({ user }) => user.identity === "ada",
  });
  const { assistant_id: id, metadata } = await ada.assistants.create({
    graphId: "open",
    name: "Red",
    context: { tone: "red" },
  });
  expect(metadata).toEqual({ team: "red" });
  expect(await answer(bob, id)).toContain("red");
  expect((await bob.assistants.update(id, { metadata: { team: "blue" } })).metadata).toEqual({ team: "red" });
  expect([names(await bob.assistants.search()), await cy.assistants.count()]).toEqual([["Red", "open", "closed"], 2]);
  await expect(cy.assistants.get(id)).rejects.toMatchObject({ status: 404 });
  await expect(bob.assistants.delete(id)).rejects.toMatchObject({ status: 404 });
  await ada.assistants.delete(id);
});

test("a handler that refuses all but threads leaves the graphs to be found and run", async () => {
  const [ada] = await clientsOf(graphs, { "*": () => false, threads: () => true });
  expect(names(await ada.assistants.search())).toEqual(["open", "closed"]);
  expect(await answer(ada, "closed")).toMatch(/^closed /);
  await expect(ada.assistants.create({ graphId: "open" })).rejects.toMatchObject({ status: 403 });
  await expect(ada.assistants.getSchemas("open")).rejects.toMatchObject({ status: 403 });
});

test("an assistant gives no way around a graph's rules, also once they have changed", async () => {
  const [ada, , cy] = await clientsOf({ ...graphs, staff: { graph, open: "admin" } });
  const unlisted = refusal(400, "graphs.closed.context");
  for (const saved of [{ context: { model: "large" } }, { config: { configurable: { model: "large" } } }]) {
    await expect(ada.assistants.create({ graphId: "closed", ...saved })).rejects.toMatchObject(unlisted);
    const { assistant_id } = await ada.assistants.create({ graphId: "open", ...saved });
    await expect(ada.assistants.update(assistant_id, { graphId: "closed" })).rejects.toMatchObject(unlisted);
  }
  const { assistant_id } = await ada.assistants.create({ graphId: "closed", context: { tone: "dry" } });
  expect(await answer(ada, assistant_id)).toBe(`${assistant_id} dry undefined`);
  await expect(ada.assistants.create({ graphId: "staff" })).rejects.toMatchObject({ status: 404 });
  await expect(ada.assistants.getSchemas("staff")).rejects.toMatchObject({ status: 404 });
  expect((await cy.assistants.getSchemas("staff")).graph_id).toBe("staff");
});

onLastingStores("a graph that was open", (newStore) => {
  test("refuses the context that was saved for it then", async () => {
    const options = newStore();
    const before = await startGateway({ graph: graphs.open }, options);
    await clientOf(before.url).assistants.create({ graphId: "graph", assistantId: ID, context: { model: "large" } });
    await before.close();
    const client = clientOf((await startGateway({ graph: graphs.closed }, options)).url);
    await expect(answer(client, ID)).rejects.toMatchObject(refusal(400, "context.model"));
  });
});

test("an open graph shows its schemas, drawing and subgraphs", async () => {
  const { assistants } = clientOf(
    (await startGateway({ ...graphs, chat: { graph: chain({ a: () => ({}) }), open: true } })).url,
  );
  const schemas = await assistants.getSchemas("open");
  expect(Object.keys(schemas.state_schema.properties)).toEqual(["messages", "topic", "notes"]);
  expect(schemas.context_schema.properties.tone.default).toBe("a private prompt");
  expect((await assistants.getSchemas("chat")).input_schema.properties).toEqual({ messages: {} });
  const nodes = async (options) => (await assistants.getGraph("open", options)).nodes.map(({ id }) => id);
  expect(await nodes({})).toEqual(expect.arrayContaining(["inner", "reply"]));
  expect(await nodes({ xray: true })).toContain("inner:step");
  expect(Object.keys(await assistants.getSubgraphs("open", { recurse: true }))).toEqual(["inner"]);
  expect(await assistants.getSubgraphs("open", { namespace: "reply" })).toEqual({});
});

test("a closed graph's schemas have only what clients may set or see, and its drawing is for debugging without auth", async () => {
  const served = { ...graphs, debugged: { graph, debug: true } };
  const { assistants } = clientOf((await startGateway(served)).url);
  const schemas = await assistants.getSchemas("closed");
  const fields = (name) => Object.keys(schemas[`${name}_schema`].properties);
  expect(["input", "output", "state", "context"].map(fields)).toEqual([
    ["messages", "topic"],
    ["messages"],
    ["messages"],
    ["tone"],
  ]);
  expect(schemas.input_schema.properties.topic).toMatchObject({ type: "string", description: "What it is about" });
  expect(JSON.stringify(schemas)).not.toMatch(/private|notes|model/);
  const nodesOf = async (drawing) => (await drawing).nodes.map(({ id }) => id);
  expect(await nodesOf(assistants.getGraph("closed"))).toEqual(["__start__", "closed", "__end__"]);
  await expect(assistants.getSubgraphs("debugged")).rejects.toMatchObject({ status: 403 });
  expect((await assistants.getGraph("debugged")).edges).toContainEqual(
    expect.objectContaining({ source: "inner", target: "reply" }),
  );
  const [ada] = await clientsOf(served);
  expect(await nodesOf(ada.assistants.getGraph("debugged"))).toEqual(["__start__", "debugged", "__end__"]);
});

test("an assistant keeps its latest versions, as far as they fit", async () => {
  const [{ assistants }] = await clientsOf(graphs);
  const { assistant_id: id } = await assistants.create({ graphId: "open" });
  for (let n = 2; n <= 7; n++) await assistants.update(id, { context: { text: `${n}`.repeat(60_000) } });
  expect((await assistants.getVersions(id)).map(({ version }) => version)).toEqual([7, 6, 5, 4]);
  await expect(assistants.setLatest(id, 3)).rejects.toMatchObject(refusal(404, "no version 3"));
  await assistants.setLatest(id, 4);
  const read = await assistants.get(id);
  expect([read.version, read.context.text[0], "versions" in read]).toEqual([4, "4", false]);
});
