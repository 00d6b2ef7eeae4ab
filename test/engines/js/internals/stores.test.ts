import { InMemoryStore } from "@langchain/langgraph";
import { expect, test } from "vitest";
import { indexOf, isEmptyInMemoryStore, isInMemory } from "../../../../src/engines/js/internals/stores.ts";

test("an InMemoryStore is empty until an item is put, and reading it does not fill it", async () => {
  const store = new InMemoryStore();
  await store.get(["notes"], "a");
  await store.search(["notes"]);
  expect(isEmptyInMemoryStore(store)).toBe(true);
  await store.put(["notes"], "a", { text: "Hi." });
  expect(isEmptyInMemoryStore(store)).toBe(false);
});

test("a class that is derived from it is in memory, but never counts as empty", () => {
  const own = new (class Own extends InMemoryStore {})();
  expect([isInMemory(own), isEmptyInMemoryStore(own), isInMemory({})]).toEqual([true, false, false]);
});

test("its index is read back", () => {
  const embeddings = { embedDocuments: async () => [], embedQuery: async () => [] };
  const store = new InMemoryStore({ index: { dims: 2, embeddings, fields: ["text"] } });
  expect([indexOf(store), indexOf(new InMemoryStore())]).toEqual([{ embeddings, fields: ["text"] }, undefined]);
});
