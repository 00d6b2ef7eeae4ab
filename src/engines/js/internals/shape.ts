import type { Pregel } from "@langchain/langgraph/pregel";
import { checksOf, type Checks, type Schemas } from "./schemas.ts";
import type { Shape } from "../../shape.ts";
import { isReservedName, START } from "../../channels.ts";
import { AGENT_JUMP, AGENT_MODEL } from "./create-agent.ts";

// oxlint-disable-next-line no-explicit-any -- any node and channel types will do
export type Compiled = Pregel<any, any>;

interface ToolHolder {
  tools?: { name?: string; schema?: unknown; returnDirect?: boolean }[];
  bound?: ToolHolder;
  runnable?: ToolHolder;
}

/** The parts of a `StateGraph` that a compiled graph keeps and LangGraph does not make public. */
interface Builder extends Schemas {
  nodes: Record<string, ToolHolder>;
  channels?: object;
  edges?: Set<[from: string, to: string]>;
  branches?: Record<string, unknown>;
  _schemaDefinition?: object;
  _inputDefinition?: object;
}

/** What can be learned of a graph without running it. */
export interface Inspection {
  shape: Omit<Shape, "ownStore">;
  /** What the graph's own schemas ask of input and of context. */
  checks: Checks;
  /** What each tool asks of its arguments: a Standard Schema or a JSON Schema. Subgraphs may reuse a name. */
  toolSchemas: { name: string; schema: unknown }[];
}

const DEFAULT_RECURSION_LIMIT = 25;

/** Finds the compiled graph in an export, which may be a graph, an agent or a builder. */
export function compiledFrom(value: unknown): Compiled | undefined {
  const given = (value ?? {}) as { graph?: unknown; compile?: () => Compiled };
  return [given, given.graph].find(isCompiled) ?? given.compile?.();
}

/** Unlike `instanceof`, this holds for a graph from another copy of LangGraph. */
function isCompiled(value: unknown): value is Compiled {
  return Boolean((value as { lg_is_pregel?: boolean } | undefined)?.lg_is_pregel);
}

/** The subgraphs, by their namespaces. A `RemoteGraph` is left out, because it runs on another server. */
export function localSubgraphs(graph: Compiled, recurse: boolean): [string, Compiled][] {
  // LangGraph's own recursion throws when it meets a `RemoteGraph`.
  const local = [...graph.getSubgraphs()].filter(([, subgraph]) => "channels" in subgraph);
  return local.flatMap(([name, subgraph]): [string, Compiled][] => [
    [name, subgraph],
    ...(recurse ? localSubgraphs(subgraph, true) : []).map(([inner, each]): [string, Compiled] => [
      `${name}|${inner}`,
      each,
    ]),
  ]);
}

/** The graph and its local subgraphs at any depth. */
export function withSubgraphs(graph: Compiled): Compiled[] {
  return [graph, ...localSubgraphs(graph, true).map(([, subgraph]) => subgraph)];
}

export function inspect(graph: Compiled): Inspection {
  const graphs = withSubgraphs(graph);
  const builder = builderOf(graph);
  const all = Object.keys(builder?.channels ?? {});
  // `createAgent` makes an input schema of all its state. The author did not choose it, so it must not open those fields.
  const agent = all.includes(AGENT_JUMP) && AGENT_MODEL in graph.nodes;
  const tools = graphs.flatMap((each) => Object.values(builderOf(each)?.nodes ?? {})).flatMap(toolsOf);
  const checks = checksOf(builder ?? {});
  const shape = {
    functional: !builder,
    state: all.filter((field) => !isReservedName(field) && !(agent && field === AGENT_JUMP)),
    untracked: untrackedIn(graph),
    input: Object.keys(builder?._inputDefinition ?? {}),
    declaresInput:
      !agent &&
      builder?._inputDefinition !== builder?._schemaDefinition &&
      builder?._inputRuntimeDefinition !== builder?._schemaRuntimeDefinition,
    contextNeeds: checks.context({}),
    rootNodes: Object.keys(graph.nodes as object),
    entry: builder?.branches?.[START]
      ? undefined
      : [...(builder?.edges ?? [])].flatMap(([from, to]) => (from === START ? to : [])),
    modelNode: agent ? AGENT_MODEL : undefined,
    nodes: graphs.flatMap((each) => Object.keys(each.nodes as object)).filter((node) => !isReservedName(node)),
    tools: tools.map(({ name }) => name),
    directTools: tools.filter(({ returnDirect }) => returnDirect).map(({ name }) => name),
    recursionLimit: graph.config?.recursionLimit ?? DEFAULT_RECURSION_LIMIT,
    bindsContext: graph.config?.context !== undefined,
    ownCheckpointer: typeof graph.checkpointer === "object",
    staticInterrupts: graphs.some((each) => each.interruptBefore?.length || each.interruptAfter?.length),
  };
  return { shape, checks, toolSchemas: tools };
}

/** Whether a write to the field is merged with its value, and does not replace it. */
export function hasReducer(graph: Compiled, field: string): boolean {
  const channel = (graph.channels as Record<string, { lc_graph_name?: string } | undefined>)[field];
  return channel?.lc_graph_name === "BinaryOperatorAggregate" || channel?.lc_graph_name === "DeltaChannel";
}

/** Looks through what `withConfig`, `withRetry` and `withFallbacks` wrap around a `ToolNode`. */
function toolsOf({ tools, bound, runnable }: ToolHolder): { name: string; schema: unknown; returnDirect?: boolean }[] {
  if (Array.isArray(tools))
    return tools.flatMap(({ name, schema, returnDirect }) => (name ? { name, schema, returnDirect } : []));
  const inner = bound ?? runnable;
  return inner ? toolsOf(inner) : [];
}

function builderOf(graph: Compiled): Builder | undefined {
  return (graph as { builder?: Builder }).builder;
}

/** The fields that LangGraph keeps out of checkpoints. */
export function untrackedIn({ channels }: Compiled): string[] {
  return Object.entries(channels as Record<string, { lc_graph_name?: string }>).flatMap(([name, channel]) =>
    channel.lc_graph_name === "UntrackedValue" ? name : [],
  );
}
