import type { Pregel } from "@langchain/langgraph/pregel";
import { checksOf, type Checks, type Schemas } from "./schemas.ts";
import { isReservedName } from "./channels.ts";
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
  /** What the graph's own schemas ask of input and of context. */
  checks: Checks;
  nodes: string[];
  tools: string[];
  /** What each tool asks of its arguments: a Standard Schema or a JSON Schema. Subgraphs may reuse a name. */
  toolSchemas: { name: string; schema: unknown }[];
  staticInterrupts: boolean;
  /** The tools whose result ends the run, in place of an answer. */
  directTools: string[];
  recursionLimit: number;
  /** `withConfig` gave it a context. */
  bindsContext: boolean;
  ownCheckpointer: boolean;
  /** The graph could not be made at start, so this is a guess. */
  assumed?: true;
}

const DEFAULT_RECURSION_LIMIT = 25;

/** What is taken for a graph that cannot be looked at: a chat that also has these fields. */
export function assumedShape(fields: string[]): Shape {
  const state = [...new Set(["messages", ...fields])];
  const lists = { state, input: state, nodes: [], tools: [], toolSchemas: [], directTools: [] };
  const flags = { functional: false, declaresInput: false, bindsContext: false, ownCheckpointer: false };
  const checks = checksOf({});
  return { ...lists, ...flags, checks, staticInterrupts: true, recursionLimit: DEFAULT_RECURSION_LIMIT, assumed: true };
}

/** The compiled graph that the value is, that an agent holds, or that a builder makes. */
export function compiledFrom(value: unknown): Compiled | undefined {
  const given = (value ?? {}) as { graph?: unknown; compile?: () => Compiled };
  return [given, given.graph].find(isCompiled) ?? given.compile?.();
}

/** Unlike `instanceof`, this holds for a graph from another copy of LangGraph. */
function isCompiled(value: unknown): value is Compiled {
  return Boolean((value as { lg_is_pregel?: boolean } | undefined)?.lg_is_pregel);
}

export async function shapeOf(graph: Compiled): Promise<Shape> {
  const graphs = [graph];
  for await (const [, subgraph] of graph.getSubgraphsAsync(undefined, true)) graphs.push(subgraph);
  const builder = builderOf(graph);
  const all = Object.keys(builder?.channels ?? {});
  // `createAgent` makes an input schema of all its state. The author did not choose it, so it must not open those fields.
  const agent = all.includes(AGENT_JUMP) && AGENT_MODEL in graph.nodes;
  const tools = graphs.flatMap((each) => Object.values(builderOf(each)?.nodes ?? {})).flatMap(toolsOf);
  return {
    functional: !builder,
    state: all.filter((field) => !isReservedName(field) && !(agent && field === AGENT_JUMP)),
    input: Object.keys(builder?._inputDefinition ?? {}),
    declaresInput:
      !agent &&
      builder?._inputDefinition !== builder?._schemaDefinition &&
      builder?._inputRuntimeDefinition !== builder?._schemaRuntimeDefinition,
    checks: checksOf(builder ?? {}),
    nodes: graphs.flatMap((each) => Object.keys(each.nodes as object)).filter((node) => !isReservedName(node)),
    tools: tools.map(({ name }) => name),
    toolSchemas: tools,
    directTools: tools.filter(({ returnDirect }) => returnDirect).map(({ name }) => name),
    recursionLimit: graph.config?.recursionLimit ?? DEFAULT_RECURSION_LIMIT,
    bindsContext: graph.config?.context !== undefined,
    ownCheckpointer: typeof graph.checkpointer === "object",
    staticInterrupts: graphs.some((each) => each.interruptBefore?.length || each.interruptAfter?.length),
  };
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
