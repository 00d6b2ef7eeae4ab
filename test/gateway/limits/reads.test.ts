import { expect, onTestFinished, test } from "vitest";
import { clientOf } from "../../dialects/langgraph/gateway.ts";
import { authWith } from "../../dialects/langgraph/resources/support.ts";
import { connect } from "../../support/client.ts";
import { completes, fork } from "../../support/controls.ts";
import { looking } from "../../support/files.ts";
import { startGateway, threadOf } from "../../support/pods.ts";
import { bearer, connectAs, withAuth } from "../../support/tokens.ts";

const words = (bytes) => "word ".repeat(bytes / 5);
const unpaced = { bytes_per_second: 2 ** 30, sent_bytes_per_second: 2 ** 30, commands_per_second: 1_000_000 };
/** Any large read leaves a debt that outlasts its test, and few reads may wait for it. */
const stingy = { ...unpaced, read_bytes_per_second: 1000, command_burst: 10 };

/** Whether the client's reads pile up until one is refused. Each of them reads next to nothing. */
async function mustWait(client) {
  const refusals = [];
  for (let count = 0; count < 20; count++) {
    client.reply({ type: "list", archived: true }).then(({ error }) => error && refusals.push(error.details.limit));
    await client.send({ type: "ping" });
  }
  return refusals.includes("read_bytes_per_second");
}

test("requests that come together and are never read hold no more than a few answers", async () => {
  const limits = { ...unpaced, read_bytes_per_second: 2 ** 30, answer_bytes: 16_000_000 };
  const { url } = await startGateway({ graph: looking() }, { ...withAuth, limits });
  const thread = await (await connectAs(url, "ann")).create("graph");
  await thread.turn(words(15_000_000));
  const abort = new AbortController();
  onTestFinished(() => abort.abort());
  const init = { headers: await bearer("ann"), signal: abort.signal };
  const get = () => fetch(`${url}/v1/threads/${thread.id}`, init);

  const responses = await Promise.all(Array.from({ length: 8 }, get));

  expect(responses.map(({ status }) => status).sort()).toEqual([200, 200, 200, 429, 429, 429, 429, 429]);
  await Promise.all(responses.map(({ body }) => body.cancel()));
  await expect.poll(async () => (await get()).status).toBe(200);
});

test.for([
  ["history", (messages) => ({ before: messages[2].id, limit: 1 })],
  ["fork", (messages) => ({ message_id: messages[3].id })],
  ["switch", (messages) => ({ message_id: messages[1].alternatives.ids[0] })],
  ["set_state", () => ({ values: { messages: [{ role: "user", content: "more" }] } })],
])("%s is charged for what it reads, however small its reply", async ([type, fieldsFor]) => {
  const thread = await threadOf(looking(), { limits: stingy });
  await thread.turn(words(500_000));
  await completes(thread, fork(thread, thread.view.messages.at(-1)));
  await thread.turn("short");
  const client = await connect(thread.url);
  expect(await mustWait(client)).toBe(false);

  await client.send({ type, thread_id: thread.id, ...fieldsFor(thread.view.messages) });

  expect(await mustWait(client)).toBe(true);
});

test("a search is charged for all that it looks through: threads, items and assistants", async () => {
  const langgraphAuth = authWith({ store: () => true, assistants: ({ user }) => ({ owner: user.identity }) });
  const memory = { shared: [["notes"]] };
  const { url } = await startGateway({ graph: looking() }, { ...withAuth, langgraphAuth, memory, limits: stingy });
  const sdk = async (who) => clientOf(url, { defaultHeaders: await bearer(who) });
  await (await sdk("maker")).store.putItem(["notes"], "long", { text: words(500_000) });
  await (await sdk("maker")).assistants.create({ graphId: "graph", metadata: { owner: "maker", text: words(60_000) } });
  const [ann, bob, cy] = await Promise.all(["ann", "bob", "cy"].map((who) => connectAs(url, who)));
  for (let count = 0; count < 5; count++)
    await ann.send({ type: "create", graph: "graph", metadata: { text: words(15_000) } });

  expect(await ann.send({ type: "list", query: "absent" })).toEqual({ threads: [] });
  expect(await (await sdk("bob")).store.searchItems(["notes"], { filter: { text: "absent" } })).toEqual({ items: [] });
  void (await sdk("cy")).assistants.search({ name: "absent" }).catch(() => {});

  expect([await mustWait(ann), await mustWait(bob)]).toEqual([true, true]);
  await expect.poll(() => mustWait(cy)).toBe(true);
});
