import { BaseStore, type Operation, type OperationResults } from "@langchain/langgraph";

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

/** By the names of its classes, since a project can have a second copy of LangGraph. */
export function isInMemory(store: object | undefined): boolean {
  if (!store) return false;
  return store.constructor?.name === "InMemoryStore" || isInMemory(Object.getPrototypeOf(store) as object | undefined);
}
