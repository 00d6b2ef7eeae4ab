import * as schemas from "@langchain/langgraph/zod/schema";
import { isFields } from "../../protocol/parse.ts";
import type { Fields } from "../../protocol/view.ts";
import { shapeOf, type Compiled } from "../internals/shape.ts";
import type { Graph } from "./graph.ts";

type Schemas = Record<"input" | "output" | "state" | "config", Fields | undefined>;

/** A graph's JSON Schemas. Of a graph that is not open they have only the fields that clients may set or see. */
export async function schemasOf(graph: Graph): Promise<Fields> {
  let { input, output, state, config } = await wholeSchemas(await compiled(graph));
  const { rules, filter, shown } = graph;
  if (!rules.open) {
    input = filter.settable === "any" ? input : narrowed(input, filter.settable);
    config = narrowed(config, rules.context ?? []);
    const seen = (schema: Fields | undefined) =>
      narrowed(
        schema,
        Object.keys(propertiesOf(schema)).filter((field) => field === "messages" || shown.includes(field)),
      );
    [output, state] = [seen(output), seen(state)];
  }
  const named = { input_schema: input, output_schema: output, state_schema: state };
  return { graph_id: graph.name, ...named, config_schema: config, context_schema: config };
}

export async function drawingOf(graph: Graph, xray: boolean | number): Promise<Fields> {
  // A `StateGraph` reads `xray`, which the type of a bare `Pregel` lacks.
  const config = { xray } as object;
  return (await (await compiled(graph)).getGraphAsync(config)).toJSON();
}

export async function subgraphsOf(graph: Graph, namespace: string | undefined, recurse: boolean): Promise<Fields> {
  const found: Fields = {};
  for await (const [name, subgraph] of (await compiled(graph)).getSubgraphsAsync(namespace, recurse))
    found[name] = await wholeSchemas(subgraph);
  return found;
}

function compiled(graph: Graph): Promise<Compiled> {
  return graph.compiled({ configurable: { graph_id: graph.name }, store: graph.store }, "assistants.read");
}

/** A state made with `Annotation` has its types only in the source, so its schemas have the fields' names alone. */
async function wholeSchemas(graph: Compiled): Promise<Schemas> {
  const shape = await shapeOf(graph);
  const named = (fields: string[]) => ({
    type: "object",
    properties: Object.fromEntries(fields.map((field) => [field, {}])),
  });
  const state = tried(schemas.getStateTypeSchema, graph) ?? named(shape.state);
  const outputs = shape.state.filter((field) => [graph.outputChannels].flat().includes(field));
  const input = tried(schemas.getInputTypeSchema, graph) ?? named(shape.input);
  // LangGraph describes every field of an input as optional, also one without which it starts no run.
  const missed = shape.declaresInput ? shape.checks.input({}).map(({ path }) => path[0]) : [];
  const required = Object.keys(propertiesOf(input)).filter((field) => missed.includes(field));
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

function propertiesOf(schema: Fields | undefined): Fields {
  return isFields(schema?.properties) ? schema.properties : {};
}

/** An object of only these fields. Their defaults stay private, since one is often a prompt. */
function narrowed(schema: Fields | undefined, fields: string[]): Fields {
  const all = propertiesOf(schema);
  const properties = fields.map((field) => {
    const { default: _, ...rest } = isFields(all[field]) ? all[field] : {};
    return [field, rest];
  });
  const required = [schema?.required].flat().filter((field) => {
    const property = all[field as string];
    return fields.includes(field as string) && !(isFields(property) && "default" in property);
  });
  const result: Fields = { type: "object", properties: Object.fromEntries(properties), required };
  for (const key of ["$defs", "definitions"]) {
    const kept: Fields = {};
    // A definition that is kept can refer to another.
    const referred = ([name]: [string, unknown]) =>
      !(name in kept) && JSON.stringify([result, kept]).includes(`"#/${key}/${name}"`);
    for (let next; (next = Object.entries(schema?.[key] ?? {}).find(referred));) kept[next[0]] = next[1];
    if (Object.keys(kept).length > 0) result[key] = kept;
  }
  return result;
}
