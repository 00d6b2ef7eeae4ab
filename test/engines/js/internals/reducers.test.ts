import { Annotation, MessagesAnnotation, START, StateGraph } from "@langchain/langgraph";
import { expect, test } from "vitest";
import { hasReducer, inspect } from "../../../../src/engines/js/internals/shape.ts";
import { DeltaState, fan } from "../../../support/agents.ts";
import { chain } from "../../../support/graphs.ts";

const nothing = () => ({});

test("a field with a reducer is told from one whose writes replace it", () => {
  const graph = chain({ nothing }, Annotation.Root({ ...MessagesAnnotation.spec, last: Annotation() }));
  expect(["messages", "last", "absent"].map((field) => hasReducer(graph, field))).toEqual([true, false, false]);
  expect(hasReducer(chain({ nothing }, DeltaState), "messages")).toBe(true);
});

test("the nodes that a graph begins with are known, unless an edge chooses them", () => {
  const routed = new StateGraph(MessagesAnnotation).addNode("a", nothing).addConditionalEdges(START, () => "a");
  const graphs = [chain({ a: nothing, b: nothing }), fan({ a: nothing, b: nothing }), routed.compile()];
  const entries = graphs.map((graph) => inspect(graph).shape.entry);
  expect(entries).toEqual([["a"], ["a", "b"], undefined]);
});
