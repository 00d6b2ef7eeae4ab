import { Annotation, entrypoint, MessagesAnnotation, ReducedValue, START, StateGraph } from "@langchain/langgraph";
import { StateSchema, UntrackedValue } from "@langchain/langgraph";
import { ToolNode } from "@langchain/langgraph/prebuilt";
import { withLangGraph } from "@langchain/langgraph/zod";
import { createAgent } from "langchain";
import { expect, test } from "vitest";
import * as z from "zod";
import { compiledFrom, inspect } from "../../../../src/engines/js/internals/shape.ts";
import { chain } from "../../../support/graphs.ts";
import { saying, toolOf } from "../../../support/turns.ts";

const nothing = () => ({});
const tools = [toolOf("work", () => "ok")];
function shapeOf(graph) {
  const { shape, checks } = inspect(graph);
  return { ...shape, checks };
}
const shapeWith = (state) => shapeOf(chain({ a: nothing }, state));
const paths = (problems) => problems.map(({ path }) => path.join("."));

test("a graph is found in a compiled graph, an agent and a builder", () => {
  const graph = chain({ a: nothing });
  const agent = createAgent({ model: saying() });
  expect(compiledFrom(graph)).toBe(graph);
  expect(compiledFrom(agent)).toBe(agent.graph);
  expect(compiledFrom(new StateGraph(MessagesAnnotation).addNode("a", nothing).addEdge(START, "a"))).toHaveProperty(
    "nodes.a",
  );
  expect(compiledFrom({})).toBeUndefined();
});

test("nodes, wrapped tools and static interrupts are found in subgraphs", () => {
  const inner = chain({ tools: new ToolNode(tools).withRetry() }, MessagesAnnotation, { interruptBefore: ["tools"] });
  const shape = { functional: false, nodes: ["inner", "tools"], tools: ["work"], staticInterrupts: true };
  expect(shapeOf(chain({ inner }))).toMatchObject(shape);
  expect(shapeOf(entrypoint("main", nothing))).toMatchObject({ functional: true });
});

test("an agent's own fields are not taken for an input schema", () => {
  const shape = shapeOf(createAgent({ model: saying(), tools }).graph);
  expect(shape).toMatchObject({ declaresInput: false, tools: ["work"] });
  expect(shape.state.filter((field) => !field.startsWith("_") && field !== "structuredResponse")).toEqual(["messages"]);
});

test.for([
  ["annotations", (...names) => Annotation.Root(Object.fromEntries(names.map((name) => [name, Annotation()])))],
  ["zod", (...names) => z.object(Object.fromEntries(names.map((name) => [name, z.string()])))],
  ["StateSchema", (...names) => new StateSchema(Object.fromEntries(names.map((name) => [name, z.string()])))],
])("with %s, an input schema is told from the state", ([, schema]) => {
  const state = ["a1", "a2"];
  expect(shapeWith(schema(...state))).toMatchObject({ state, input: state, declaresInput: false });
  const declared = shapeWith({ state: schema(...state), input: schema("a1") });
  expect(declared).toMatchObject({ state, input: ["a1"], declaresInput: true });
});

test("the schemas that LangGraph checks input and context with are found", () => {
  const total = withLangGraph(z.number(), { reducer: { schema: z.string(), fn: (sum, text) => sum + text.length } });
  const zod = shapeWith({
    state: z.object({ total, name: z.string() }),
    context: z.object({ tier: z.string() }),
  });
  expect(paths(zod.checks.input({ total: "added" }))).toEqual([]);
  expect(paths(zod.checks.input({ total: 1, name: 1 }))).toEqual(["total", "name"]);
  expect(paths(zod.checks.context({ tier: 1 }))).toEqual(["tier"]);

  const reduced = new ReducedValue(z.number(), { inputSchema: z.string(), reducer: (sum) => sum });
  const { checks } = shapeWith(new StateSchema({ plain: z.string(), reduced, loose: new UntrackedValue(z.string()) }));
  expect(paths(checks.input({ plain: 1, reduced: 1, loose: 1 }))).toEqual(["plain", "reduced", "loose"]);
});
