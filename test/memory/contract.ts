import { BaseStore, InMemoryStore } from "@langchain/langgraph";
import fc from "fast-check";
import { afterEach, beforeEach, expect, onTestFinished, test, vi } from "vitest";
import { ITEM_BYTES, Memory } from "../../src/memory/memory.ts";
import { throughJson } from "../../src/memory/plain.ts";
import { PAGE_BYTES } from "../../src/store/store.ts";

/** Counts letters, so texts that share letters are near, and its numbers are exact as 32-bit floats. */
export const letters = {
  embedQuery: async (text) => Array.from("abcdefghijklmnopqrstuvwxyz", (letter) => text.split(letter).length - 1),
  embedDocuments: (texts) => Promise.all(texts.map(letters.embedQuery)),
};

/** Memory as a graph of that owner sees it. Operations and results pass through JSON, as they do to another process. */
export function storeOn(backend, options = {}, owner?) {
  const memory = new Memory(backend, options, console);
  onTestFinished(() => memory.close());
  const piped = (value) => JSON.parse(JSON.stringify(value));
  const batch = async (plain) => piped(await memory.batch(piped(plain), { owner }));
  return new (class extends BaseStore {
    batch = (operations) => throughJson(operations, batch);
  })();
}

export async function allItems(backend) {
  const items = [];
  for (let page; (page = await backend.page("", items.at(-1), 100)).length > 0;) items.push(...page);
  return items;
}

const label = fc.constantFrom("u", "u1", "u_1", "u 1", "%", "é", "{x}");
const namespace = fc.array(label, { minLength: 1, maxLength: 3, size: "xsmall" });
const key = fc.constantFrom("a", "b", "c:d", "", "/notes/1.md");
const scalar = fc.constantFrom(0, 1, 2, "1", "tea", true, null);
const words = fc.constantFrom("tea", "green tea", "coffee", "a walk", "hills and walks", "jazz");
const value = fc.record({ n: scalar, text: words, tags: fc.array(fc.record({ name: words }), { maxLength: 2 }) });
const condition = fc.oneof(
  scalar,
  fc.dictionary(fc.constantFrom("$eq", "$ne", "$gt", "$gte", "$lt", "$lte"), scalar, {
    maxKeys: 2,
    noNullPrototype: true,
  }),
  fc.dictionary(fc.constantFrom("$in", "$nin"), fc.array(scalar, { maxLength: 3 }), { noNullPrototype: true }),
);
const prefix = fc.array(label, { maxLength: 2 });
const path = fc.option(fc.array(fc.oneof(label, fc.constant("*")), { maxLength: 2 }), { nil: undefined });
const paging = { offset: fc.nat(3), limit: fc.nat(6) };
const filter = fc.option(fc.record({ n: condition, missing: condition }, { requiredKeys: ["n"] }), {
  nil: undefined,
  freq: 2,
});
const operation = fc.oneof(
  { weight: 5, arbitrary: fc.record({ put: namespace, key, value }) },
  fc.record({ remove: namespace, key }),
  fc.record({ get: namespace, key }),
  { weight: 2, arbitrary: fc.record({ search: prefix, filter, ...paging }) },
  fc.record({ rank: prefix, query: words, filter, ...paging }),
  fc.record({ list: path, suffix: path, maxDepth: fc.constantFrom(undefined, 1, 2), ...paging }),
);

const byBytes = (one, other) => Buffer.compare(Buffer.from(`${one.join(":")}:`), Buffer.from(`${other.join(":")}:`));
const plain = (item) => item && { namespace: item.namespace, key: item.key, value: structuredClone(item.value) };

/** What every backend of long-term memory must do. `open` gives an empty store that has one. */
export function memoryContract(open) {
  let opened, backend;
  beforeEach(async () => {
    opened = await open();
    backend = opened.memory;
  });
  afterEach(() => opened.close());

  /** Only `Date` is replaced, and `later` moves it. */
  function clock() {
    vi.useFakeTimers({ toFake: ["Date"] });
    onTestFinished(() => vi.useRealTimers());
    return (ms) => vi.setSystemTime(Date.now() + ms);
  }
  const keys = (items) => items.map((item) => item.key);

  test.for([["$"], ["text", "tags[*].name"]].map((fields) => ({ fields })))(
    "random operations give what InMemoryStore gives, with the fields $fields",
    async ({ fields }) => {
      const ours = storeOn(backend, { embeddings: letters, fields });
      const items = new Map();
      const theirs = new InMemoryStore({ index: { embeddings: letters, dims: 26, fields } });
      let found = 0;
      for (const each of fc.sample(operation, { seed: 12 + fields.length, numRuns: 500 })) {
        const { offset, limit, filter, query } = each;
        const window = (list) => list.slice(offset, offset + limit);
        const all = { limit: Infinity, filter };
        const why = JSON.stringify(each);
        if (each.put || each.remove) {
          const [labels, id] = [each.put ?? each.remove, JSON.stringify([each.put ?? each.remove, each.key])];
          // InMemoryStore keeps the vectors of an item's earlier values, and goes on ranking by them.
          theirs.vectors.get(labels.join(":"))?.delete(each.key);
          for (const store of [ours, theirs])
            await (each.put ? store.put(labels, each.key, each.value) : store.delete(labels, each.key));
          if (each.put) items.set(id, labels);
          else items.delete(id);
          // It also goes on listing a namespace that has lost its last item.
          if (theirs.data.get(labels.join(":")).size === 0) theirs.data.delete(labels.join(":"));
        } else if (each.get) {
          expect(plain(await ours.get(each.get, each.key)), why).toEqual(plain(await theirs.get(each.get, each.key)));
        } else if (each.search) {
          // Within a namespace the order is the same. InMemoryStore has the namespaces by age, and we by name.
          const expected = (await theirs.search(each.search, all)).sort((a, b) => byBytes(a.namespace, b.namespace));
          const got = await ours.search(each.search, { filter, offset, limit });
          expect(got.map(plain), why).toEqual(window(expected).map(plain));
          found += got.length;
        } else if (each.rank) {
          const expected = await theirs.search(each.rank, { ...all, query });
          const got = await ours.search(each.rank, { filter, query, offset, limit });
          // Items with one score may come in either order.
          expect(
            got.map(({ score }) => score),
            why,
          ).toEqual(window(expected).map(({ score }) => expect.closeTo(score, 9)));
          for (const item of got)
            expect(expected, why).toContainEqual(
              expect.objectContaining({ ...plain(item), score: expect.closeTo(item.score, 9) }),
            );
        } else {
          const asked = { prefix: each.list, suffix: each.suffix, maxDepth: each.maxDepth };
          const expected = (await theirs.listNamespaces({ ...asked, limit: Infinity })).sort(byBytes);
          expect(await ours.listNamespaces({ ...asked, offset, limit }), why).toEqual(window(expected));
        }
      }
      expect(found).toBeGreaterThan(30);
      expect(await allItems(backend)).toHaveLength(items.size);
    },
  );

  test("any text is a label, a key or a value, and no two of them meet", async () => {
    const store = storeOn(backend);
    const texts = [
      "\n",
      "\\n",
      "\ud800",
      "\ud801",
      "\ufffd",
      "\u{10FFFF}z",
      "😀",
      "\\own",
      "'; --",
      "*",
      "[a",
      "-",
      "A",
      "a",
    ];
    for (const text of texts) await store.put([text], `${text}\0`, { text: `${text}\0` });
    for (const text of texts) {
      const item = { namespace: [text], key: `${text}\0`, value: { text: `${text}\0` } };
      expect((await store.search([text])).map(plain)).toEqual([item]);
    }
    expect((await store.listNamespaces()).flat().sort()).toEqual(texts.toSorted());
    expect(await store.search([], { limit: 100 })).toHaveLength(texts.length);
  });

  test("bytes stay bytes, and a filter compares objects and lists by their content", async () => {
    const store = storeOn(backend);
    const value = { content: new Uint8Array([0, 255]), more: Buffer.from("a"), at: { city: "Oban" }, tags: ["a"] };
    await store.put(["files"], "a", value);
    await store.put(["files"], "b", { at: { city: "Leeds" }, tags: [] });
    expect((await store.get(["files"], "a")).value).toEqual({ ...value, more: new Uint8Array([97]) });
    expect(keys(await store.search(["files"], { filter: { at: { city: "Oban" } } }))).toEqual(["a"]);
    expect(keys(await store.search(["files"], { filter: { tags: [] } }))).toEqual(["b"]);
    expect(await store.search(["files"], { filter: { tags: undefined } })).toEqual([]);
  });

  test("a filter with a date, an infinity or an undefined finds what InMemoryStore finds", async () => {
    const stores = [storeOn(backend), new InMemoryStore()];
    const [early, middle, late] = ["2024-01-01", "2025-06-01T12:00Z", "2026-01-01"].map((text) => new Date(text));
    const values = { early: { at: early }, late: { at: late }, stamp: { at: late.getTime() }, none: {} };
    for (const store of stores) for (const [key, value] of Object.entries(values)) await store.put(["u"], key, value);
    for (const [at, expected] of [
      [{ $gt: middle }, ["late", "stamp"]],
      [{ $gte: early, $lt: late }, ["early"]],
      [{ $lte: middle.getTime() }, ["early"]],
      [{ $lt: Infinity }, ["early", "late", "stamp"]],
      [{ $ne: undefined }, ["early", "late", "stamp"]],
      [undefined, ["none"]],
    ]) {
      for (const store of stores)
        expect(keys(await store.search(["u"], { filter: { at }, limit: Infinity }))).toEqual(expected);
    }
  });

  test("each user's random operations give what a private copy of the ownerless items would give", async () => {
    const shared = [["%"], ["*", "é"]];
    const isShared = (labels) => labels[0] === "%" || labels[1] === "é";
    const users = ["ada", "bob"].map((owner) => ({
      ours: storeOn(backend, { shared }, owner),
      copy: new InMemoryStore(),
    }));
    const names = fc.sample(fc.record({ labels: namespace, key }), { seed: 3, numRuns: 40 });
    for (const { labels, key } of names.slice(0, 25))
      for (const store of [storeOn(backend), ...users.map(({ copy }) => copy)]) await store.put(labels, key, { n: -1 });
    const step = fc.record({
      user: fc.constantFrom(...users.keys()),
      name: fc.constantFrom(...names),
      removes: fc.boolean(),
      paging: fc.record(paging),
    });
    const byName = (one, other) => byBytes(one.namespace, other.namespace) || one.key.localeCompare(other.key);
    for (const [n, { user, name, removes, paging }] of fc.sample(step, { seed: 4, numRuns: 120 }).entries()) {
      const { labels, key } = name;
      const copies = (isShared(labels) ? users : [users[user]]).map(({ copy }) => copy);
      for (const store of [users[user].ours, ...copies])
        await (removes ? store.delete(labels, key) : store.put(labels, key, { n }));
      const { ours, copy } = users[n % 2];
      expect(plain(await ours.get(labels, key))).toEqual(plain(await copy.get(labels, key)));
      const [got, expected] = await Promise.all([ours, copy].map((store) => store.search([], { limit: 100 })));
      expect(got.toSorted(byName).map(plain)).toEqual(expected.sort(byName).map(plain));
      expect(await ours.search([], paging)).toEqual(got.slice(paging.offset, paging.offset + paging.limit));
      expect((await ours.listNamespaces()).map(String)).toEqual([...new Set(got.map((item) => item.namespace.join()))]);
    }
    const ownerless = await storeOn(backend).search([], { limit: 100 });
    expect(new Set(ownerless.filter((item) => !isShared(item.namespace)).map((item) => item.value.n))).toEqual(
      new Set([-1]),
    );
  });

  test("an item that a user replaced stays hidden when their own version expires, which reading puts off", async () => {
    const later = clock();
    const ada = storeOn(backend, { ttlMs: 1000 }, "ada");
    await storeOn(backend).put(["u"], "diet", { text: "older" });
    await ada.put(["u"], "diet", { text: "hers" });
    for (const ms of [900, 900]) {
      later(ms);
      expect(await ada.search(["u"])).toMatchObject([{ value: { text: "hers" } }]);
    }
    later(1000);
    expect([await ada.get(["u"], "diet"), await ada.search([]), await ada.listNamespaces()]).toEqual([null, [], []]);
  });

  test("what a user wrote before its namespace was shared stays theirs until they write it again", async () => {
    await storeOn(backend, {}, "ada").put(["team"], "plan", { version: 1 });
    const [ada, bob] = ["ada", "bob"].map((owner) => storeOn(backend, { shared: [["team"]] }, owner));
    expect([(await ada.get(["team"], "plan")).value, await bob.get(["team"], "plan")]).toEqual([{ version: 1 }, null]);
    await ada.put(["team"], "plan", { version: 2 });
    await bob.put(["team"], "plan", { version: 3 });
    expect(await ada.search(["team"])).toMatchObject([{ value: { version: 3 } }]);
  });

  test("a search of everything reads at most a page of what other users have stored", async () => {
    const puts = Array.from({ length: 350 }, (_, key) => ({ namespace: ["n", `${key}`], key: "k", value: {} }));
    await storeOn(backend, {}, "bob").batch(puts);
    for (const label of ["A", "z"]) await storeOn(backend).put([label], label, {});
    const reads = [vi.spyOn(backend, "page"), vi.spyOn(backend, "namespaces")];
    const ada = storeOn(backend, {}, "ada");
    expect([keys(await ada.search([])), await ada.listNamespaces()]).toEqual([
      ["A", "z"],
      [["A"], ["z"]],
    ]);
    for (const read of reads) expect(read.mock.settledResults.flatMap(({ value }) => value).length).toBeLessThan(250);
  });

  test("a change keeps an item's place and the time when it was made", async () => {
    const later = clock();
    const store = storeOn(backend);
    for (const key of ["z", "m", "a"]) await store.put(["u"], key, {});
    const createdAt = new Date();
    later(5000);
    await store.put(["u"], "z", { changed: true });
    expect(keys(await store.search(["u"]))).toEqual(["z", "m", "a"]);
    expect(await store.get(["u"], "z")).toMatchObject({ createdAt, updatedAt: new Date() });
  });

  test("an item expires unless it is read or written, and is then erased", async () => {
    const later = clock();
    const store = storeOn(backend, { ttlMs: 60_000, sweepMs: 10 });
    for (const key of ["got", "searched", "written", "peeked"]) await store.put([key], key, {});
    await store.batch([
      { namespace: ["own"], key: "for ever", value: {}, ttl: null },
      { namespace: ["own"], key: "brief", value: {}, ttl: 0.5 },
    ]);
    later(59_000);
    await store.get(["got"], "got");
    await store.search(["searched"]);
    await store.put(["written"], "written", {});
    await store.batch([{ namespace: ["peeked"], key: "peeked", refreshTtl: false }]);
    later(1000);
    expect(await store.get(["peeked"], "peeked")).toBeNull();
    const left = await store.batch([{ namespacePrefix: [], refreshTtl: false }]);
    expect(keys(left[0])).toEqual(["got", "for ever", "searched", "written"]);
    later(59_000);
    await expect.poll(async () => keys(await allItems(backend))).toEqual(["for ever"]);
  });

  test("before it is erased, an expired item is not listed or renewed, and its name is free", async () => {
    const later = clock();
    const store = storeOn(backend, { ttlMs: 1000, refreshOnRead: false });
    for (const key of ["a", "b"]) await store.put([key], key, {});
    later(999);
    expect(await store.search([])).toHaveLength(2);
    later(1);
    await backend.renew(await allItems(backend), Date.now());
    expect(await store.search([])).toEqual([]);
    await store.put(["a"], "a", {});
    expect((await store.search([])).map((item) => item.createdAt)).toEqual([new Date()]);
    expect(await store.listNamespaces()).toEqual([["a"]]);
  });

  test("items with no vector, or with another embedder's, come after the ranked ones", async () => {
    const other = { embedDocuments: async (texts) => texts.map(() => [1, 2]) };
    await storeOn(backend, { embeddings: other }).put(["u"], "older", { text: "tea" });
    const store = storeOn(backend, { embeddings: letters, fields: ["text"] });
    await store.put(["u"], "unindexed", { text: "tea" }, false);
    await store.put(["u"], "far", { text: "jazz" });
    await store.put(["u"], "near", { text: "jazz", title: "tea" }, ["title"]);
    expect((await store.search(["u"], { query: "tea" })).map(({ key, score }) => [key, score])).toEqual([
      ["near", 1],
      ["far", expect.any(Number)],
      ["older", undefined],
      ["unindexed", undefined],
    ]);
    expect(keys(await store.search(["u"], { query: "tea", offset: 3 }))).toEqual(["unindexed"]);
  });

  test("pages are bounded in bytes, and writing them to another store copies everything", async () => {
    const store = storeOn(backend, { embeddings: letters, fields: ["name"], ttlMs: 3_600_000 });
    for (let index = 0; index < 7; index++)
      await store.put(["u", `${index % 2}`], `${9 - index}`, { name: "tea", text: "x".repeat(PAGE_BYTES / 2) });
    expect(await backend.page("", undefined, 100)).toHaveLength(2);
    const other = await open();
    onTestFinished(() => other.close());
    const items = await allItems(backend);
    expect(items).toHaveLength(7);
    for (const item of [...items, ...items]) await other.memory.put(item);
    await other.memory.put({ ...items[0], value: "{}" }, true);
    expect(await allItems(other.memory)).toEqual(items);
  });

  test("an item past the limit refuses its whole batch", async () => {
    const store = storeOn(backend);
    const puts = [{}, { text: "x".repeat(ITEM_BYTES) }].map((value, key) => ({
      namespace: ["u"],
      key: `${key}`,
      value,
    }));
    await expect(store.batch(puts)).rejects.toThrow("at most 8 MiB");
    await expect(store.put(["u"], "k".repeat(1023), {})).rejects.toThrow("at most 1024 bytes");
    await store.put(["u"], "k".repeat(1022), {});
    expect(await allItems(backend)).toHaveLength(1);
  });

  test("a prefix is measured in items and bytes", async () => {
    const store = storeOn(backend, { embeddings: letters });
    for (const namespace of [["u"], ["u", "deep"], ["u1"]]) await store.put(namespace, "k", { text: "é" });
    const [{ value, vectors }] = await allItems(backend);
    expect(await backend.measure("u:")).toEqual({ items: 2, bytes: 2 * Buffer.byteLength(value + vectors) });
    expect(await backend.measure("none:")).toEqual({ items: 0, bytes: 0 });
  });

  test("namespaces are listed past a page of them", async () => {
    const store = storeOn(backend);
    const users = Array.from({ length: 250 }, (_, index) => ["users", `${1000 + index}`]);
    await store.batch([...users, ["users"], ["z", "1"]].map((namespace) => ({ namespace, key: "k", value: {} })));
    expect(await store.listNamespaces({ maxDepth: 1 })).toEqual([["users"], ["z"]]);
    expect(await store.listNamespaces({ prefix: ["users"], maxDepth: 1 })).toEqual([["users"]]);
    expect(await store.listNamespaces({ prefix: ["users", "*"], offset: 90, limit: 200 })).toEqual(users.slice(90));
    expect(await store.listNamespaces({ maxDepth: 2, limit: 300 })).toEqual([["users"], ...users, ["z", "1"]]);
  });
}
