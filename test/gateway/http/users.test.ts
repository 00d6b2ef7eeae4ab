import { InMemoryStore } from "@langchain/langgraph";
import { Client } from "@langchain/langgraph-sdk";
import { pino } from "pino";
import { expect, test } from "vitest";
import { parseOptions } from "../../../src/gateway/options.ts";
import { openStore } from "../../../src/gateway/stores.ts";
import { createMetrics } from "../../../src/telemetry/metrics.ts";
import { clientOf } from "../../dialects/langgraph/gateway.ts";
import { authWith } from "../../dialects/langgraph/resources/support.ts";
import { allItems } from "../../memory/contract.ts";
import { onLastingStores } from "../../pods/project.ts";
import { chain, echo } from "../../support/graphs.ts";
import { startGateway } from "../../support/pods.ts";
import { bearer, connectAs, withAuth } from "../../support/tokens.ts";

const graphs = { chat: echo().graph };
const ADA = "ada@example.com/ü";
const langgraphAuth = authWith({ store: () => true });
const sdkOf = async (url, user) => clientOf(url, { defaultHeaders: await bearer(user) });

async function asAdmin(url, method, tail = "", scope = "threadwire:admin") {
  return fetch(`${url}/v1/users/${encodeURIComponent(ADA)}${tail}`, {
    method,
    headers: await bearer("root", { scope }),
  });
}

async function exported(url, query = "") {
  const text = await (await asAdmin(url, "GET", `/export${query}`)).text();
  return text
    .trimEnd()
    .split("\n")
    .map((line) => JSON.parse(line));
}

onLastingStores("an admin", (newStore) => {
  test("exports and erases a user's threads, memory and assistants, and nobody else's", async () => {
    const options = { ...newStore(), ...withAuth, langgraphAuth, memory: { shared: [["older"]] } };
    const lines = [];
    const logger = pino({}, { write: (line) => lines.push(JSON.parse(line)) });
    const gateway = await startGateway(graphs, { ...options, logger });
    const { url } = gateway;
    for (const [user, word] of [
      [ADA, "sundial"],
      ["bob", "teapot"],
    ]) {
      await (await (await connectAs(url, user)).create("chat")).turn(word);
      const { store, assistants } = await sdkOf(url, user);
      await store.putItem(["notes"], "k", { word });
      await store.putItem(["older", word], "k", { word });
      await assistants.create({ graphId: "chat", name: word });
      await assistants.delete((await assistants.create({ graphId: "chat" })).assistant_id);
    }
    const query = "?prefix=older.sundial&prefix=older.sundial.deeper";

    const all = await exported(url, query);
    expect(all.map(({ type }) => type).filter((type) => type !== "usage")).toEqual(
      "thread message message item item assistant end".split(" "),
    );
    expect(JSON.stringify(all)).not.toContain("teapot");

    const erase = async () => (await asAdmin(url, "DELETE", query)).json();
    expect(await erase()).toMatchObject({ threads: 1, items: 2, assistants: 1 });
    expect(await erase()).toMatchObject({ threads: 0, items: 0, assistants: 0 });
    expect(await exported(url, query)).toEqual([{ type: "end" }]);
    expect(lines.find(({ msg }) => msg === "erased a user")).toMatchObject({ principal: "root", user: ADA });

    await gateway.close();
    const store = await openStore(parseOptions({ graphs, ...options }), pino({ level: "silent" }), createMetrics());
    const left = JSON.stringify(await allItems(store.memory).finally(() => store.close()));
    expect(left).not.toMatch(/sundial|ada@/);
    expect(left.match(/\\"teapot\\"/g).length).toBeGreaterThanOrEqual(3);
  });
});

test("in a store of the application's own, the prefixes say what is the user's", async () => {
  const store = new InMemoryStore();
  for (let key = 0; key < 150; key++) await store.put(["users", "ada"], `${key}`, {});
  await store.put(["users", "adam"], "k", {});
  const { url } = await startGateway(graphs, { ...withAuth, store });
  expect(await exported(url, "?prefix=users.ada")).toHaveLength(151);
  expect(await (await asAdmin(url, "DELETE", "?prefix=users.ada")).json()).toMatchObject({ items: 150 });
  expect(await store.search([])).toMatchObject([{ namespace: ["users", "adam"] }]);
});

test("an admin's run cannot be led to them by a path that a model chose", async () => {
  async function tidy({ messages }) {
    const outcome = await new Client().threads
      .fetch(`/threads/${messages.at(-1).text}`, { method: "DELETE" })
      .catch(({ status }) => status);
    return { messages: [{ role: "assistant", content: String(outcome) }] };
  }
  const { url } = await startGateway({ tidy: chain({ tidy }) }, withAuth);
  const thread = await (await connectAs(url, "root", { scope: "threadwire:admin" })).create("tidy");
  await thread.turn("../../v1/users/bob");
  expect(thread.lines.at(-1)).toBe("answer: 403");
});

test("the routes need the permission, and refuse a prefix that would cover too much or a misspelt one", async () => {
  const { url } = await startGateway(graphs, withAuth);
  const open = await startGateway(graphs);
  const answers = await Promise.all([
    asAdmin(url, "GET", "/export", "admin"),
    asAdmin(url, "DELETE", "", "admin"),
    asAdmin(open.url, "DELETE"),
    ...["?prefix=", "?prefix=users.*", "?prefixes=users"].map((query) => asAdmin(url, "DELETE", query)),
  ]);
  expect(answers.map(({ status }) => status)).toEqual([403, 403, 403, 400, 400, 400]);
});
