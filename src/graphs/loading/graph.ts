import type { BaseStore, LangGraphRunnableConfig } from "@langchain/langgraph";
import type { Fields } from "../../protocol/view.ts";
import { InputFilter } from "../input/input.ts";
import { toJson } from "../events/json.ts";
import { storesOf } from "../memory/long-term-store.ts";
import type { Log } from "../port.ts";
import type { GraphRules } from "./rules.ts";
import { assumedShape, compiledFrom, shapeOf, type Compiled, type Shape } from "../internals/shape.ts";

/** A compiled graph, a builder, a `createAgent` result, a promise of one, or a function of the run's config. */
export type GraphSource = object;

type Factory = (config: LangGraphRunnableConfig, runtime: object) => unknown;

/** Why a factory is asked for its graph. */
export type AccessContext = "threads.create_run" | "threads.update" | "threads.read" | "assistants.read";

/** The rules that `open` brings with it. Those of single nodes and tools still count. */
const OPEN = { show: "all", subagents: true } as const;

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
  readonly filter: InputFilter;
  /** The long-term store that runs are lent, which takes the place of the graph's own and its subgraphs'. */
  readonly store: BaseStore | undefined;
  readonly ownStores: BaseStore[];
  readonly #source: unknown;
  readonly #memory: BaseStore | undefined;
  #shape: Shape;

  static async prepare(name: string, source: GraphSource, rules: GraphRules, setting: GraphSetting): Promise<Graph> {
    const value: unknown = await Promise.resolve(source);
    const config = { configurable: { graph_id: name }, store: setting.store ?? setting.memory };
    let made = value;
    try {
      if (typeof value === "function") made = await (value as Factory)(config, runtimeFor("assistants.read", config));
    } catch (err) {
      // LangGraph's own server calls a factory only for a request, so it may count on a user or a context.
      const fix = `If it is no chat, list its fields in graphs.${name}.input, or return a graph when runtime.accessContext is "assistants.read".`;
      setting.log.warn(
        { graph: name, err },
        `the graph's factory fails without a run, so its rules are not checked. ${fix}`,
      );
      const shape = assumedShape([...(rules.input ?? []), ...(rules.values ?? [])]);
      return new Graph(name, value, rules, { ...shape, stores: [] }, setting);
    }
    const compiled = compile(name, made);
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
    this.rules = { ...(rules.open && OPEN), ...rules, tools: { ...emptyRules(shape.tools), ...rules.tools } };
    this.#shape = shape;
    this.ownStores = shape.stores.filter((store) => store !== setting.memory);
    this.store = setting.store ?? (this.ownStores.length > 0 ? undefined : setting.memory);
    this.#source = source;
    this.#memory = setting.memory;
    this.#checkRules();
    this.filter = new InputFilter(name, rules, shape, setting);
  }

  get shape(): Shape {
    return this.#shape;
  }

  /** The state fields that clients see. Messages reach them as the transcript instead. */
  get shown(): string[] {
    const { show, open, values = [] } = this.rules;
    if (show !== "all") return values;
    return this.shape.state.filter((field) => field !== "messages" && (open || !field.startsWith("_")));
  }

  get hasSideEffects(): boolean {
    return Object.values(this.rules.tools ?? {}).some((tool) => tool.sideEffect);
  }

  /**
   * A factory is called for every attempt of a run. If it gives its graph a store that it did not give it at start,
   * the gateway's memory is taken out of `config`, where it would override that store.
   */
  async compiled(config: LangGraphRunnableConfig, purpose: AccessContext = "threads.create_run"): Promise<Compiled> {
    if (typeof this.#source !== "function") return this.#source as Compiled;
    const compiled = compile(this.name, await (this.#source as Factory)(config, runtimeFor(purpose, config)));
    if (config.store === this.#memory && (await storesOf(compiled)).some((own) => own !== this.#memory))
      delete config.store;
    if (this.#shape.assumed) {
      this.#shape = await shapeOf(compiled);
      Object.assign(this.rules.tools!, { ...emptyRules(this.#shape.tools), ...this.rules.tools });
    }
    return compiled;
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

    if (shape.functional || shape.assumed) return;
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

function emptyRules(tools: string[]): GraphRules["tools"] {
  return Object.fromEntries(tools.map((tool) => [tool, {}]));
}

/** A factory's second argument, as LangGraph's own server gives it. */
function runtimeFor(accessContext: AccessContext, { context }: LangGraphRunnableConfig): object {
  const runs = accessContext === "threads.create_run";
  return { accessContext, executionRuntime: runs ? { context: (context as unknown) ?? {} } : null };
}

function compile(name: string, made: unknown): Compiled {
  const graph = compiledFrom(made);
  if (!graph) {
    throw new Error(`The graph "${name}" is not a compiled graph, a builder, an agent or a function that makes one.`);
  }
  // The gateway lends each run its own saver, which a graph compiled with `checkpointer: false` would refuse.
  return graph.checkpointer === false ? Object.assign(graph.withConfig({}), { checkpointer: undefined }) : graph;
}
