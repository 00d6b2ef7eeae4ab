import type { BaseStore, InMemoryStore } from "@langchain/langgraph";
import type { Embedder } from "../../../memory/memory.ts";

// What `InMemoryStore` does not make public. It is known by its class's name, as a project can have a second copy of it.

/** Whether it is an `InMemoryStore`, or of a class that is derived from that. */
export function isInMemory(store: object | null | undefined): boolean {
  return store
    ? store.constructor?.name === "InMemoryStore" || isInMemory(Object.getPrototypeOf(store) as object)
    : false;
}

/** A class of the author's own may do more than keep items, so only LangGraph's two classes count. */
export function isEmptyInMemoryStore(store: BaseStore): boolean {
  if (!["InMemoryStore", "MemoryStore"].includes(store.constructor.name)) return false;
  const { data } = store as unknown as { data?: Map<string, Map<string, unknown>> };
  return data instanceof Map && [...data.values()].every((items) => items.size === 0);
}

export function indexOf(store: BaseStore): { embeddings: Embedder; fields: string[] | undefined } | undefined {
  const { embeddings, fields } = (store as InMemoryStore).indexConfig ?? {};
  return embeddings && { embeddings, fields };
}
