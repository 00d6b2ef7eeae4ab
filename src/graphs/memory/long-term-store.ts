import { BaseStore, type Operation, type OperationResults } from "@langchain/langgraph";
import type { Compiled } from "../internals/shape.ts";

export interface Batching {
  batch(operations: Operation[]): Promise<unknown[]>;
}

/** The gateway's own memory, as the `BaseStore` that graphs know. */
export class LongTermStore extends BaseStore {
  readonly #memory: Batching;

  constructor(memory: Batching) {
    super();
    this.#memory = memory;
  }

  batch<Operations extends Operation[]>(operations: Operations): Promise<OperationResults<Operations>> {
    return this.#memory.batch(operations) as Promise<OperationResults<Operations>>;
  }
}

/** The long-term stores that a graph and its subgraphs were compiled with. */
export async function storesOf(graph: Compiled): Promise<BaseStore[]> {
  const stores = [graph.store];
  for await (const [, subgraph] of graph.getSubgraphsAsync(undefined, true)) stores.push(subgraph.store);
  return stores.flatMap((store) => store ?? []);
}

/** By the names of its classes, since a project can have a second copy of LangGraph. */
function isInMemory(store: object | undefined): boolean {
  if (!store) return false;
  return store.constructor?.name === "InMemoryStore" || isInMemory(Object.getPrototypeOf(store) as object | undefined);
}

export interface StoreSetting {
  /** The option `store`. */
  given: BaseStore | undefined;
  /** Other pods serve the same threads. */
  shared: boolean;
  /** The gateway's own memory has settings, such as an embedder. */
  configured: boolean;
}

/** What will surprise about the stores that take the place of the gateway's memory, each with its fix. */
export function storeWarnings(
  graphs: { name: string; ownStores: BaseStore[] }[],
  { given, shared, configured }: StoreSetting,
): string[] {
  const chosen = given
    ? [{ who: 'the option "store" is', fix: "leave the option out", stores: [given] }]
    : graphs.map(({ name, ownStores }) => ({
        who: `the graph "${name}" has`,
        fix: "compile the graph without a store",
        stores: ownStores,
      }));
  return chosen.flatMap(({ who, fix, stores }) => {
    const instead = `${fix}, and it gets the gateway's memory`;
    if (shared && stores.some(isInMemory))
      return `${who} an InMemoryStore, so each pod remembers other things and a restart forgets them; ${instead}`;
    if (!configured || stores.length === 0) return [];
    return `${who} a store of its own, to which the settings for memory ("store" in langgraph.json) do not apply; ${instead}`;
  });
}
