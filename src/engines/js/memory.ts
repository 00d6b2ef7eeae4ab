import { BaseStore, type Operation, type OperationResults } from "@langchain/langgraph";
import type { Embedder } from "../../memory/memory.ts";
import { throughJson } from "../../memory/plain.ts";
import type { Fields } from "../../protocol/view.ts";
import type { MemoryIndex } from "../engine.ts";
import { currentVisit, type CurrentVisit } from "./current.ts";
import { withSubgraphs, type Compiled } from "./internals/shape.ts";
import { indexOf, isEmptyInMemoryStore } from "./internals/stores.ts";

/** Who uses the gateway's memory, and how they reach it. */
export type MemoryUser = Pick<CurrentVisit, "gateway" | "owner">;

/** The gateway's memory as one user has it, in the form that graphs know. */
export class LongTermStore extends BaseStore {
  readonly #user: () => MemoryUser;
  readonly #index: MemoryIndex | undefined;

  constructor(user: () => MemoryUser, index?: MemoryIndex) {
    super();
    this.#user = user;
    this.#index = index;
  }

  batch<Operations extends Operation[]>(operations: Operations): Promise<OperationResults<Operations>> {
    const { gateway, owner } = this.#user();
    const ask = (plain: Operation[]) =>
      gateway("memory", { operations: plain as unknown as Fields[], owner, index: this.#index });
    return throughJson(operations, ask) as Promise<OperationResults<Operations>>;
  }
}

/** The memory of whichever user's run is using it. Outside any run, it has only the items that have no owner. */
export function sharedStore(gateway: MemoryUser["gateway"], index?: MemoryIndex): LongTermStore {
  return new LongTermStore(() => currentVisit.current ?? { gateway, owner: undefined }, index);
}

/** What a graph and its subgraphs were compiled with. */
export interface Stores {
  /** A store of the author's, which the graph keeps. */
  own: BaseStore | undefined;
  /** The index of an empty `InMemoryStore`, for the gateway's memory to use in its place. */
  index: { embeddings: Embedder; fields: string[] | undefined } | undefined;
}

/**
 * Makes each empty `InMemoryStore` of a graph pass its work on to the gateway's memory. The object itself is changed,
 * because the graph's tools may hold it. One that was filled at import stays as it is.
 */
export function adoptStores(name: string, graph: Compiled, gateway: MemoryUser["gateway"]): Stores {
  const all = withSubgraphs(graph).map(({ store }) => store);
  const given = all.filter((store): store is BaseStore => store !== undefined && !(store instanceof LongTermStore));
  const empty = given.filter(isEmptyInMemoryStore);
  const index = empty.map(indexOf).find(Boolean);
  const memory = sharedStore(gateway, index && { name, fields: index.fields });
  for (const store of empty) store.batch = (operations) => memory.batch(operations);
  return { own: given.find((store) => !empty.includes(store)), index };
}
