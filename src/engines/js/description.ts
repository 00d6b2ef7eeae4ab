import * as schemas from "@langchain/langgraph/zod/schema";
import { isFields } from "../../protocol/parse.ts";
import type { Fields } from "../../protocol/view.ts";
import type { Schemas } from "../shape.ts";
import { inspect, localSubgraphs, type Compiled } from "./internals/shape.ts";

export async function drawingOf(graph: Compiled, xray: boolean | number): Promise<Fields> {
  // A `StateGraph` reads `xray`, which the type of a bare `Pregel` lacks.
  const config = { xray } as object;
  return (await graph.getGraphAsync(config)).toJSON();
}

export function subgraphsOf(graph: Compiled, namespace: string | undefined, recurse: boolean): Record<string, Schemas> {
  const found = localSubgraphs(graph, recurse).filter(([name]) => name === (namespace ?? name));
  return Object.fromEntries(found.map(([name, subgraph]) => [name, schemasOf(subgraph)]));
}

/** A state made with `Annotation` has its types only in the source, so its schemas have the fields' names alone. */
export function schemasOf(graph: Compiled): Schemas {
  const { shape, checks } = inspect(graph);
  const named = (fields: string[]) => ({
    type: "object",
    properties: Object.fromEntries(fields.map((field) => [field, {}])),
  });
  const state = tried(schemas.getStateTypeSchema, graph) ?? named(shape.state);
  const outputs = shape.state.filter((field) => [graph.outputChannels].flat().includes(field));
  const input: Fields = tried(schemas.getInputTypeSchema, graph) ?? named(shape.input);
  // LangGraph describes every field of an input as optional, also one without which it starts no run.
  const missed = shape.declaresInput ? checks.input({}).map(({ path }) => path[0]) : [];
  const required = Object.keys(isFields(input.properties) ? input.properties : {}).filter((field) =>
    missed.includes(field),
  );
  return {
    input: required.length > 0 ? { ...input, required } : input,
    output: tried(schemas.getOutputTypeSchema, graph) ?? named(outputs),
    state,
    config: tried(schemas.getConfigTypeSchema, graph),
  };
}

/** Zod throws for a type that JSON Schema cannot say, such as a date or a class. */
function tried(schemaOf: (graph: unknown) => object | undefined, graph: Compiled): Fields | undefined {
  try {
    return schemaOf(graph) as Fields | undefined;
  } catch {
    return undefined;
  }
}
