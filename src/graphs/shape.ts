import type { Pregel } from "@langchain/langgraph/pregel";

// oxlint-disable-next-line no-explicit-any -- any node and channel types will do
export type Compiled = Pregel<any, any>;

/** The parts of a `StateGraph` that a compiled graph keeps and LangGraph does not make public. */
interface Builder {
  nodes: Record<string, { runnable?: { tools?: { name?: string }[] } }>;
  _schemaDefinition?: object;
  _inputDefinition?: object;
}

/** What can be learned of a graph without running it. */
export interface Shape {
  /** Written with the functional API: it has no state fields, and its tasks are not known in advance. */
  functional: boolean;
  state: string[];
  /** The fields that the graph reads from its input. */
  input: string[];
  /** The author declared an input schema apart from the state. */
  declaresInput: boolean;
  nodes: string[];
  tools: string[];
  staticInterrupts: boolean;
}

export async function shapeOf(graph: Compiled): Promise<Shape> {
  const graphs = [graph];
  for await (const [, subgraph] of graph.getSubgraphsAsync(undefined, true)) graphs.push(subgraph);
  const builder = builderOf(graph);
  const state = Object.keys(builder?._schemaDefinition ?? {}).filter((field) => !field.startsWith("__"));
  const input = Object.keys(builder?._inputDefinition ?? {});
  // createAgent derives an input schema from all of its state and its middleware's, which is no choice of the author.
  const derived = graph.config?.metadata?.ls_integration === "langchain_create_agent";
  return {
    functional: !builder,
    state,
    input,
    declaresInput: !derived && builder?._inputDefinition !== builder?._schemaDefinition,
    nodes: graphs.flatMap((each) => Object.keys(each.nodes as object)).filter((node) => !node.startsWith("__")),
    tools: graphs
      .flatMap((each) => Object.values(builderOf(each)?.nodes ?? {}))
      .flatMap((node) => node.runnable?.tools ?? [])
      .flatMap((tool) => tool.name ?? []),
    staticInterrupts: graphs.some((each) => each.interruptBefore?.length || each.interruptAfter?.length),
  };
}

function builderOf(graph: Compiled): Builder | undefined {
  return (graph as { builder?: Builder }).builder;
}
