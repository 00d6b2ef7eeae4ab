import { expect, test, vi } from "vitest";
import { clientOf } from "../dialects/langgraph/gateway.ts";
import { authWith } from "../dialects/langgraph/resources/support.ts";
import { echo } from "../support/graphs.ts";
import { startGateway } from "../support/pods.ts";
import { onBothStores } from "../support/stores.ts";
import { bearer, withAuth } from "../support/tokens.ts";

const { graph } = echo();
const values = async ({ store }) => (await store.searchItems([])).items.map(({ value }) => value.text);

test("behind a handler that allows everything, the store's API gives each user their own items and the shared ones", async () => {
  const options = { ...withAuth, langgraphAuth: authWith({ store: () => true }), memory: { shared: [["handbook"]] } };
  const { url } = await startGateway({ graph }, options);
  const [ada, bob] = await Promise.all(
    ["ada", "bob"].map(async (name) => clientOf(url, { defaultHeaders: await bearer(name) })),
  );
  await ada.store.putItem(["handbook"], "hours", { text: "nine to five" });
  await ada.store.putItem(["notes", "health"], "k", { text: "Ada's" });
  expect(await bob.store.getItem(["notes", "health"], "k")).toBeNull();
  expect(await bob.store.listNamespaces()).toEqual({ namespaces: [["handbook"]] });
  await bob.store.deleteItem(["notes", "health"], "k");
  await bob.store.putItem(["handbook"], "hours", { text: "ten to six" });
  expect([await values(ada), await values(bob)]).toEqual([["ten to six", "Ada's"], ["ten to six"]]);
});

test("without auth, the rule debug lets clients read memory and not change it", async () => {
  const client = clientOf((await startGateway({ graph: { graph, debug: true } })).url);
  expect(await values(client)).toEqual([]);
  await expect(client.store.putItem(["notes"], "k", {})).rejects.toMatchObject({ status: 403 });
  await expect(client.store.deleteItem(["notes"], "k")).rejects.toMatchObject({ status: 403 });
});

onBothStores("a user's memory", ({ options }) => {
  test("shares stored_bytes with their threads, and they can always make room", async () => {
    const settings = { langgraphAuth: authWith({ store: () => true }), limits: { stored_bytes: 100_000 } };
    const { url } = await startGateway({ graph }, { ...options(), ...withAuth, ...settings });
    const [ada, bob] = await Promise.all(
      ["ada", "bob"].map(async (name) => clientOf(url, { defaultHeaders: await bearer(name) })),
    );
    const put = ({ store }, key, bytes) => store.putItem(["notes"], key, { text: "x".repeat(bytes) });
    const tooMuch = { status: 413, text: expect.stringContaining("stored_bytes") };

    for (let again = 0; again < 3; again++) await put(ada, "a", 60_000);
    await expect(put(ada, "b", 60_000)).rejects.toMatchObject(tooMuch);
    await put(bob, "b", 60_000);
    await put(ada, "b", 36_000);
    await expect(ada.threads.create()).rejects.toMatchObject(tooMuch);

    await put(ada, "b", 1000);
    await ada.store.deleteItem(["notes"], "a");
    await vi.waitFor(() => put(ada, "c", 80_000), { timeout: 5000 });
    await ada.threads.create();
  });
});
