import { InMemoryStore } from "@langchain/langgraph";
import { expect, test } from "vitest";
import { letters } from "../../../memory/contract.ts";
import { chain } from "../../../support/graphs.ts";
import { startGateway } from "../../../support/pods.ts";
import { bearer, withAuth } from "../../../support/tokens.ts";
import { clientOf, saying } from "../gateway.ts";
import { refusal } from "../sdk.ts";
import { authWith, clientsOf } from "./support.ts";

const graph = chain({
  async recall(_, { store }) {
    await store.put(["seen"], "by graph", { text: "here" });
    return {
      messages: [{ role: "assistant", content: (await store.get(["users", "ada"], "drink"))?.value.text ?? "" }],
    };
  },
});
const open = { graph: { graph, open: true } };
const keys = ({ items }) => items.map(({ key }) => key);

test("without auth, an open graph's clients share the store with it", async () => {
  const client = clientOf((await startGateway(open, { memory: { embeddings: letters, fields: ["text"] } })).url);
  const { store } = client;
  await store.putItem(["users", "ada"], "music", { text: "jazz", year: 1959 });
  await store.putItem(["users", "ada"], "drink", { text: "tea" });
  await store.putItem(["users", "ada"], "unranked", { text: "tea" }, { index: false });
  expect((await client.runs.wait("t", "graph", { input: saying("hi") })).messages.at(-1).content).toBe("tea");
  expect(await store.getItem(["seen"], "by graph")).toMatchObject({
    namespace: ["seen"],
    value: { text: "here" },
    createdAt: expect.stringMatching(/^20.*Z$/),
  });
  expect(keys(await store.searchItems(["users"], { query: "a tea" }))).toEqual(["drink", "music", "unranked"]);
  expect(keys(await store.searchItems([], { filter: { year: { $lt: 2000 } } }))).toEqual(["music"]);
  expect(await store.listNamespaces({ suffix: ["ada"] })).toEqual({ namespaces: [["users", "ada"]] });
  await store.deleteItem(["users", "ada"], "drink");
  expect(await store.getItem(["users", "ada"], "drink")).toBeNull();

  await store.putItem(["brief"], "note", {}, { ttl: 0.002 });
  await expect.poll(() => store.getItem(["brief"], "note", { refreshTtl: false })).toBeNull();
  await expect(store.putItem(["a:b"], "k", {})).rejects.toMatchObject(refusal(400, "no dot or colon"));
  await expect(store.putItem([], "k", {})).rejects.toMatchObject(refusal(400, "needs a namespace"));
  await expect(store.searchItems([], { limit: -1 })).rejects.toMatchObject(refusal(400, "limit"));
});

test("saved assistants are not in it", async () => {
  const { store, assistants } = clientOf((await startGateway(open)).url);
  await assistants.create({ graphId: "graph" });
  expect([await store.searchItems([]), await store.listNamespaces()]).toEqual([{ items: [] }, { namespaces: [] }]);
});

test("the option store is the one that is served", async () => {
  const store = new InMemoryStore();
  const client = clientOf((await startGateway(open, { store })).url);
  await client.store.putItem(["a"], "k", { n: 1 });
  expect((await store.get(["a"], "k")).value).toEqual({ n: 1 });
  expect(await client.store.listNamespaces()).toEqual({ namespaces: [["a"]] });
});

test.for([
  ["no graph is open", { graph }, {}],
  ["a graph is open to a permission that nobody has", { graph: { graph, open: "admin" } }, {}],
  ["there are tokens and no Auth object", open, withAuth],
  ["the only handler is for *", open, { ...withAuth, langgraphAuth: authWith({ "*": () => true }) }],
])("it is not served where %s", async ([, graphs, options]) => {
  const { url } = await startGateway(graphs, options);
  const defaultHeaders = await bearer("ada");
  const { store } = clientOf(url, { defaultHeaders });
  for (const attempt of [store.searchItems([]), store.putItem(["a"], "k", {})].map((each) =>
    each.catch((error) => error),
  ))
    expect(await attempt).toMatchObject(refusal(501, "has a handler for"));
  expect((await (await fetch(`${url}/langgraph/info`, { headers: defaultHeaders })).json()).flags.store).toBe(false);
});

test("an action with no handler of the store's is refused, whatever * says", async () => {
  const [{ store }] = await clientsOf({ graph }, { "*": () => true, "store:get": () => true });
  expect(await store.getItem(["a"], "k")).toBeNull();
  await expect(store.putItem(["a"], "k", {})).rejects.toMatchObject(refusal(403, "put"));
  await expect(store.listNamespaces()).rejects.toMatchObject(refusal(403, "list_namespaces"));
});

test("a handler that checks the namespace keeps each user to theirs", async () => {
  const [ada, bob] = await clientsOf({ graph }, { store: ({ user, value }) => value.namespace?.[0] === user.identity });
  await ada.store.putItem(["ada"], "k", { secret: 1 });
  for (const attempt of [
    () => bob.store.getItem(["ada"], "k"),
    () => bob.store.putItem(["ada"], "k", {}),
    () => bob.store.deleteItem(["ada"], "k"),
    () => bob.store.searchItems([]),
    () => bob.store.listNamespaces(),
  ])
    await expect(attempt()).rejects.toMatchObject({ status: 403 });
  expect((await ada.store.getItem(["ada"], "k")).value).toEqual({ secret: 1 });
});

test("a handler may move every request into the user's namespace", async () => {
  const store = ({ user, value }) => void (value.namespace = [user.identity, ...(value.namespace ?? [])]);
  const [ada, bob] = await clientsOf({ graph }, { store });
  await ada.store.putItem(["notes"], "k", { by: "ada" });
  await bob.store.putItem(["notes"], "k", { by: "bob" });
  await bob.store.deleteItem(["notes"], "k");
  expect((await ada.store.getItem(["notes"], "k")).value).toEqual({ by: "ada" });
  expect([await bob.store.searchItems([]), await bob.store.listNamespaces()]).toEqual([
    { items: [] },
    { namespaces: [] },
  ]);
  expect(await ada.store.listNamespaces()).toEqual({ namespaces: [["ada", "notes"]] });
});

test("a handler's filter hides and protects what does not pass it, on every page", async () => {
  const [ada, bob] = await clientsOf(
    { graph },
    { store: ({ user }) => ({ owner: user.identity }) },
    { memory: { shared: [["all"]] } },
  );
  await Promise.all(Array.from({ length: 101 }, (_, key) => ada.store.putItem(["all"], `${key}`, { owner: "ada" })));
  for (const key of ["b", "c"]) await bob.store.putItem(["all"], key, { owner: "bob" });
  expect(keys(await bob.store.searchItems(["all"], { offset: 1 }))).toEqual(["c"]);
  expect(await bob.store.getItem(["all"], "0")).toBeNull();
  await expect(bob.store.putItem(["all"], "0", { owner: "bob" })).rejects.toMatchObject({ status: 404 });
  await expect(bob.store.deleteItem(["all"], "0")).rejects.toMatchObject({ status: 404 });
  await expect(bob.store.putItem(["all"], "d", { owner: "ada" })).rejects.toMatchObject({ status: 403 });
  expect(await bob.store.listNamespaces()).toEqual({ namespaces: [] });
  expect((await ada.store.searchItems([], { limit: 200 })).items).toHaveLength(101);
});

test("a store that compares prefixes as text, as PostgresStore has, gives Ada nothing of Adam's", async () => {
  class ByText extends InMemoryStore {
    async batch([operation]) {
      if ("value" in operation) return super.batch([operation]);
      const prefix = (operation.namespacePrefix ?? operation.matchConditions[0].path).join(":");
      const [all] = await super.batch([{ namespacePrefix: [] }]);
      const items = all.filter(({ namespace }) => namespace.join(":").startsWith(prefix));
      return [operation.namespacePrefix ? items : items.map(({ namespace }) => namespace)];
    }
  }
  const store = new ByText();
  for (const name of ["ada", "adam"]) await store.put(["users", name], `of ${name}`, {});
  const langgraphAuth = authWith({ store: ({ user, value }) => value.namespace?.[1] === user.identity });
  const { url } = await startGateway({ graph }, { ...withAuth, langgraphAuth, store });
  const ada = clientOf(url, { defaultHeaders: await bearer("ada") }).store;
  expect(keys(await ada.searchItems(["users", "ada"]))).toEqual(["of ada"]);
  expect(await ada.listNamespaces({ prefix: ["users", "ada"] })).toEqual({ namespaces: [["users", "ada"]] });
});
