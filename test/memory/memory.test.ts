import { expect, onTestFinished, test } from "vitest";
import { textsAt } from "../../src/memory/vectors.ts";
import { SqliteStore } from "../../src/store/sqlite/store.ts";
import { allItems, letters, storeOn } from "./contract.ts";

async function backend() {
  const store = await SqliteStore.open(":memory:");
  onTestFinished(() => store.close());
  return store.memory;
}

test.for([
  ["a.b", ["deep"]],
  ["list[0]", ["x"]],
  ["list[-1]", ["3"]],
  ["list[*]", ["x", "3"]],
  ["a.*", ["deep", "false"]],
  ["{a.b, list[0], gone}", ["deep", "x"]],
  ["constructor", []],
  ["a[0]", []],
])("the path %s names the texts %j", ([path, texts]) => {
  expect(textsAt({ a: { b: "deep", c: false }, list: ["x", null, 3] }, path)).toEqual(texts);
});

test("a batch embeds each text once, in one call, and stores nothing if that fails", async () => {
  const calls = [];
  const embedDocuments = (texts) =>
    calls.push(texts) === 1 ? letters.embedDocuments(texts) : Promise.reject(new Error("The embedder is down."));
  const kept = await backend();
  const store = storeOn(kept, { embeddings: { embedDocuments }, fields: ["text"] });
  await store.batch(["tea", "", "tea", "jazz"].map((text, key) => ({ namespace: ["u"], key, value: { text } })));
  await expect(store.put(["u"], "more", { text: "more" })).rejects.toThrow("is down");
  expect(calls).toEqual([["tea", "jazz"], ["more"]]);
  expect(await allItems(kept)).toHaveLength(4);
});

test("an answer is bounded in bytes, and is refused rather than cut short", async () => {
  const store = storeOn(await backend());
  for (let key = 0; key < 5; key++) await store.put(["u"], key, { text: "x".repeat(7 * 2 ** 20) });
  await expect(store.search(["u"])).rejects.toThrow("at most 32 MiB at once");
  expect(await store.search(["u"], { offset: 4 })).toHaveLength(1);
});

test.for([
  [{ namespace: ["users", undefined], key: "k" }, "null is not"],
  [{ namespacePrefix: ["ada@example.com"] }, "no dot or colon"],
  [{ namespace: ["langgraph"], key: "k", value: {} }, "langgraph"],
  [{ namespace: ["u"], key: undefined, value: {} }, "key is a text"],
  [{ namespace: ["u"], key: "k", value: undefined }, "needs a value"],
  [{ namespacePrefix: [], limit: -1 }, "limit is a whole number"],
])("%j is refused", async ([operation, words]) => {
  await expect(storeOn(await backend()).batch([operation])).rejects.toThrow(words);
});
