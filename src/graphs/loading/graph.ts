import type { BaseStore, LangGraphRunnableConfig } from "@langchain/langgraph";
import type { Fields } from "../../protocol/view.ts";
import { InputFilter } from "../input/input.ts";
import { toJson } from "../events/json.ts";
import { storesOf } from "../memory/long-term-store.ts";
import type { Log } from "../port.ts";
import type { GraphRules } from "./rules.ts";
import { compiledFrom, shapeOf, type Compiled, type Shape } from "../internals/shape.ts";

/** A compiled graph, a builder, a `createAgent` result, a promise of one, or a function of the run's config. */
export type GraphSource = object;

export interface GraphSetting {
  /** The gateway is on loopback and has no auth. */
  local: boolean;
  /** The option `store`, which every graph gets. */
  store: BaseStore | undefined;
  /** The gateway's own long-term store, for a graph that has none. */
  memory?: BaseStore;
  log: Log;
}

/** One of the graphs that a gateway serves, with its rules. */
export class Graph {
  readonly name: string;
  readonly rules: GraphRules;
  readonly shape: Shape;
  readonly filter: InputFilter;
  /** The long-term store that runs are lent, which takes the place of the graph's own and its subgraphs'. */
  readonly store: BaseStore | undefined;
  readonly ownStores: BaseStore[];
  /** The state fields that clients see. Messages reach them as the transcript instead. */
  readonly shown: string[];
  readonly #source: unknown;

  static async prepare(name: string, source: GraphSource, rules: GraphRules, setting: GraphSetting): Promise<Graph> {
    const value: unknown = await Promise.resolve(source);
    const compiled = await compile(name, value, {
      configurable: { graph_id: name },
      store: setting.store ?? setting.memory,
    });
    const shape = { ...(await shapeOf(compiled)), stores: await storesOf(compiled) };
    return new Graph(name, typeof value === "function" ? value : compiled, rules, shape, setting);
  }

  private constructor(
    name: string,
    source: unknown,
    rules: GraphRules,
    shape: Shape & { stores: BaseStore[] },
    setting: GraphSetting,
  ) {
    this.name = name;
    // Every tool that was found gets a rule, if only an empty one, so that the rules also say which tools exist.
    this.rules = { ...rules, tools: { ...Object.fromEntries(shape.tools.map((tool) => [tool, {}])), ...rules.tools } };
    this.shape = shape;
    this.ownStores = shape.stores.filter((store) => store !== setting.memory);
    this.store = setting.store ?? (this.ownStores.length > 0 ? undefined : setting.memory);
    this.#source = source;
    this.#checkRules();
    this.filter = new InputFilter(name, rules, shape, setting);
    const all = shape.state.filter((field) => field !== "messages" && !field.startsWith("_"));
    this.shown = rules.show === "all" ? all : (rules.values ?? []);
  }

  get hasSideEffects(): boolean {
    return Object.values(this.rules.tools ?? {}).some((tool) => tool.sideEffect);
  }

  /** A factory is called for every attempt of a run. */
  compiled(config: LangGraphRunnableConfig): Promise<Compiled> {
    return compile(this.name, this.#source, config);
  }

  /** The shown fields of `state` that differ from what clients have, if any do. */
  changedValues(state: Fields, known: Fields): Fields | undefined {
    const changed = this.shown
      .filter((field) => state[field] !== undefined)
      .map((field) => [field, toJson(state[field])] as const)
      .filter(([field, value]) => JSON.stringify(value) !== JSON.stringify(known[field]));
    return changed.length > 0 ? Object.fromEntries(changed) : undefined;
  }

  #checkRules(): void {
    const { rules, shape } = this;
    const check = (option: string, what: string, named: string[], known: string[], hint = "") => {
      const unknown = named.find((name) => !known.includes(name));
      if (unknown === undefined) return;
      const has = known.length > 0 ? [...new Set(known)].join(", ") : "none";
      throw new Error(
        `graphs.${this.name}.${option} names the ${what} "${unknown}", but the graph has: ${has}.${hint}`,
      );
    };
    const findable = (entries: Record<string, { dynamic?: boolean }> = {}) =>
      Object.keys(entries).filter((name) => !entries[name]!.dynamic);
    const hint = " If a function invokes it, add dynamic: true to its rule.";

    if (shape.functional) return;
    check("values", "field", rules.values ?? [], shape.state);
    check("input", "field", rules.input ?? [], shape.input);
    check("nodes", "node", findable(rules.nodes), shape.nodes, hint);
    check("tools", "tool", findable(rules.tools), shape.tools, hint);
    const withAgents = Array.isArray(rules.subagents) ? rules.subagents : [];
    check(
      "subagents",
      "tool",
      withAgents,
      Object.keys(rules.tools!),
      " If a function invokes it, give it a rule in tools with dynamic: true.",
    );
  }
}

async function compile(name: string, source: unknown, config: LangGraphRunnableConfig): Promise<Compiled> {
  const made: unknown = typeof source === "function" ? await (source as (config: object) => unknown)(config) : source;
  const graph = compiledFrom(made);
  if (!graph) {
    throw new Error(`The graph "${name}" is not a compiled graph, a builder, an agent or a function that makes one.`);
  }
  // The gateway lends each run its own saver, which a graph compiled with `checkpointer: false` would refuse.
  return graph.checkpointer === false ? Object.assign(graph.withConfig({}), { checkpointer: undefined }) : graph;
}
