import type { BaseStore, LangGraphRunnableConfig } from "@langchain/langgraph";
import type { GatewayRequests, LoadedGraph, MemoryIndex, Purpose, Requester } from "../engine.ts";
import type { Shape } from "../shape.ts";
import { fingerprintOf } from "./fingerprint.ts";
import { plainError } from "../errors.ts";
import { compiledFrom, inspect, type Compiled, type Inspection } from "./internals/shape.ts";
import { isInMemory } from "./internals/stores.ts";
import { adoptStores, sharedStore, type Stores } from "./memory.ts";

/** A compiled graph, a builder, a `createAgent` result, a promise of one, or a function of the run's config. */
export type GraphSource = object;

type Factory = (config: LangGraphRunnableConfig, runtime: object) => unknown;

export interface GraphSetting {
  /** The option `store`, which every graph gets. */
  store?: BaseStore | undefined;
  gateway: Requester<GatewayRequests>;
  /** Serves a request that a graph makes to its own gateway, as the `caller` of its visit. */
  fetch?: ((request: Request, caller: unknown) => Promise<Response>) | undefined;
}

/** A graph that is ready to run, and the long-term store that it is to use in place of the gateway's memory. */
export interface Made {
  compiled: Compiled;
  store: BaseStore | "its own" | undefined;
  index: MemoryIndex | undefined;
  /** Looks at the graph, which a visit does only if it is asked. */
  shape: () => Shape;
}

/** One of the engine's graphs, which a factory may make anew for each visit. */
export class JsGraph {
  readonly name: string;
  /** What was found in the graph when it was loaded, or else when a visit first made it. */
  inspection: Inspection | undefined;
  index: Stores["index"];
  readonly #setting: GraphSetting;
  readonly #factory: Factory | undefined;
  #made: Made | undefined;

  static async load(name: string, source: GraphSource, setting: GraphSetting): Promise<[JsGraph, LoadedGraph]> {
    const value: unknown = await Promise.resolve(source);
    const graph = new JsGraph(name, typeof value === "function" ? (value as Factory) : undefined, setting);
    let given = value;
    try {
      if (graph.#factory) given = await graph.#call(graph.#describing, "assistants.read");
    } catch (error) {
      // LangGraph's own server calls a factory only for a request, so it may count on a user or a context.
      return [graph, { error: plainError(error), fingerprint: fingerprintOf(name, source) }];
    }
    const made = graph.#prepare(given);
    if (!graph.#factory) graph.#made = made;
    return [graph, { shape: made.shape(), fingerprint: fingerprintOf(name, source) }];
  }

  private constructor(name: string, factory: Factory | undefined, setting: GraphSetting) {
    this.name = name;
    this.#factory = factory;
    this.#setting = setting;
  }

  /** `config.store` is the memory of the visit's user, which a factory may give to its graph. */
  async make(config: LangGraphRunnableConfig, purpose: Purpose | "assistants.read"): Promise<Made> {
    return this.#made ?? this.#prepare(await this.#call(config, purpose));
  }

  /** The graph for a request about the graph itself, which has no thread and no user. */
  async described(): Promise<Compiled> {
    return (await this.make(this.#describing, "assistants.read")).compiled;
  }

  get #describing(): LangGraphRunnableConfig {
    return { configurable: { graph_id: this.name }, store: sharedStore(this.#setting.gateway) };
  }

  /** The second argument is as LangGraph's own server gives it. */
  #call(config: LangGraphRunnableConfig, accessContext: string): unknown {
    const runs = accessContext === "threads.create_run";
    const executionRuntime = runs ? { context: (config.context as unknown) ?? {} } : null;
    return this.#factory!(
      { ...config, store: this.#setting.store ?? config.store },
      { accessContext, executionRuntime },
    );
  }

  #prepare(given: unknown): Made {
    const { name } = this;
    const compiled = compile(name, given);
    const { store, gateway } = this.#setting;
    const { own, index }: Partial<Stores> = store ? {} : adoptStores(name, compiled, gateway);
    this.index = index ?? this.index;
    const inspected = (): Shape => {
      const inspection = inspect(compiled);
      this.inspection ??= inspection;
      const ownStore = own && (isInMemory(own) ? "in memory" : "other");
      return { ...inspection.shape, ownStore };
    };
    let shape: Shape | undefined;
    const memory: Pick<Made, "store" | "index"> = {
      store: store ?? (own && "its own"),
      index: index && { name, fields: index.fields },
    };
    return { compiled, ...memory, shape: () => (shape ??= inspected()) };
  }
}

function compile(name: string, made: unknown): Compiled {
  const graph = compiledFrom(made);
  if (!graph) {
    throw new Error(`The graph "${name}" is not a compiled graph, a builder, an agent or a function that makes one.`);
  }
  // The gateway lends each run its own saver, which a graph compiled with `checkpointer: false` would refuse.
  return graph.checkpointer === false ? Object.assign(graph.withConfig({}), { checkpointer: undefined }) : graph;
}
