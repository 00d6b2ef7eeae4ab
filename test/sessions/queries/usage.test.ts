import { expect, test } from "vitest";
import { SqliteStore } from "../../../src/store/sqlite/store.ts";
import { connect } from "../../support/client.ts";
import { answer, lasting } from "../../support/controls.ts";
import { gate } from "../../support/graphs.ts";
import { startGateway, threadOf } from "../../support/pods.ts";
import { startReceiver } from "../../support/servers/webhooks.ts";
import { onBothStores } from "../../support/stores.ts";
import { connectAs, withAuth } from "../../support/tokens.ts";
import { payloads } from "../../support/turns.ts";
import { ON_OUR_CLOCK, travellingClock } from "../clock.ts";
import { spender, times } from "../spender.ts";

const totalOf = async (client, params) =>
  (await client.send({ type: "usage", ...params })).days.reduce((sum, row) => sum + row.total_tokens, 0);
const secondCall = (thread, run) =>
  thread.until(({ messages }) => messages.filter((each) => each.run_id === run && each.text).length === 3);

onBothStores("usage", ({ options }) => {
  test("is on every ending and pause, and in the ledger of whoever asked, after the thread has gone too", async () => {
    const { url } = await startGateway(
      { graph: spender().graph },
      { ...options(), ...withAuth, authorize: () => true },
    );
    const thread = await (await connectAs(url, "ann")).create("graph");
    const bob = await (await connectAs(url, "bob")).follow(thread.id);

    const models = { "small-1": { ...times(2), cached_tokens: 100, reasoning_tokens: 20 } };
    expect((await thread.turn("hi")).payload.usage).toEqual({ ...times(2), models });
    expect(await thread.turn("fail")).toMatchObject({ type: "run.failed", payload: { usage: times(1) } });
    const [approval] = await thread.paused(await thread.say("ask"));
    expect(await totalOf(thread.client)).toBe(400);
    await answer(bob, approval, true);
    expect((await thread.ended(approval.run_id)).payload.usage).toMatchObject(times(2));
    const run_id = await bob.say("ask");
    await thread.paused(run_id);
    await thread.send("cancel", { run_id });
    expect((await thread.ended(run_id)).payload.usage).toMatchObject(times(1));
    await thread.send("delete");

    expect(payloads(thread, "run.paused")).toMatchObject([{ usage: times(1) }, { usage: times(1) }]);
    expect([await totalOf(thread.client), await totalOf(bob.client)]).toEqual([500, 100]);
  });

  test("many runs on two pods are each counted once", async () => {
    const [given, { graph, calls }] = [options(), spender()];
    const pods = await Promise.all((given.data ? [1] : [1, 2]).map(() => startGateway({ graph }, given)));
    const clients = await Promise.all(pods.map(({ url }) => connect(url)));
    await Promise.all(
      Array.from({ length: 20 }, async (_, index) =>
        (await clients[index % clients.length].create("graph")).turn("hi"),
      ),
    );

    expect([calls.finished, await totalOf(clients[0])]).toEqual([40, 4000]);
  });

  test("a run that moves to another pod takes its sum along", async () => {
    const [given, reached, held] = [lasting(options()), gate(), gate()];
    const { graph, calls } = spender(() => (reached.open(), held.opened));
    const first = await startGateway({ graph }, given);
    const before = await (await connect(first.url)).create("graph");
    const run = await before.say("hi");
    await reached.opened;
    await first.close();
    held.open();

    const client = await connect((await startGateway({ graph }, given)).url);
    const ending = await (await client.follow(before.id, { after_seq: 0 })).ended(run);
    expect([calls.finished, ending.payload.usage.total_tokens, await totalOf(client)]).toEqual([2, 200, 200]);
  });

  test("a budget ends a run before its next model call, and refuses new runs on every pod", async () => {
    const { graph, calls } = spender();
    const budget = ({ plan }) => (plan === "free" ? { tokens: 250, period: "month" } : undefined);
    const given = { ...options(), ...withAuth, budget };
    const pods = await Promise.all((given.data ? [1] : [1, 2]).map(() => startGateway({ graph }, given)));
    const thread = await (await connectAs(pods[0].url, "ann", { plan: "free" })).create("graph");
    const first = { text: "one", key: "k" };
    const accepted = await thread.send("enqueue", first);
    await thread.ended(accepted.run_id);

    const message = expect.stringMatching(
      /^Your budget of 250 tokens a month is used up\. It renews on \d{4}-\d\d-01 at/,
    );
    expect((await thread.turn("two")).payload).toMatchObject({ code: "budget", message, usage: times(1) });
    const elsewhere = await (await connectAs(pods.at(-1).url, "ann", { plan: "free" })).follow(thread.id);
    const details = { limit: "budget", renews_at: expect.stringMatching(/-01T00:00:00.000Z$/) };
    expect(await elsewhere.refused("enqueue", { text: "three" })).toEqual({ code: "limit", message, details });
    expect((await elsewhere.refused("fork", { message_id: thread.view.messages[0].id })).details).toEqual(details);
    expect(await elsewhere.send("enqueue", first)).toEqual(accepted);
    expect(calls.finished).toBe(3);
    expect((await elsewhere.client.send({ type: "usage" })).budget).toMatchObject({ tokens: 250, used: 300 });

    const upgraded = await (await connectAs(pods[0].url, "ann", { plan: "paid" })).follow(thread.id);
    expect((await upgraded.turn("four")).type).toBe("run.completed");
  });
});

test("neither a Stop nor deleting the thread is a way round the bill", async () => {
  const receiver = await startReceiver();
  const thread = await threadOf(spender().graph, { webhooks: [receiver.webhook] });
  const run_id = await thread.say("hang");
  await secondCall(thread, run_id);
  await thread.send("cancel", { run_id });
  const { usage } = (await thread.ended(run_id)).payload;

  expect(usage.estimated).toBe(true);
  expect(usage.total_tokens).toBeGreaterThan(100);
  expect(await totalOf(thread.client)).toBe(usage.total_tokens);
  expect((await receiver.took("run.cancelled", run_id)).data.usage).toEqual(usage);
  expect(await (await fetch(`${thread.url}/metrics`)).text()).toMatch(
    /^threadwire_tokens_total\{.*"small-1".*"input"\} \d+$/m,
  );

  await secondCall(thread, await thread.say("hang"));
  await thread.send("delete");
  await expect.poll(() => totalOf(thread.client)).toBeGreaterThan(usage.total_tokens + 100);
});

test("a call that a dead pod had stored with its run, but not yet charged, is charged by the next attempt", async () => {
  const file = lasting({});
  const first = await startGateway({ graph: spender().graph }, file);
  const before = await (await connect(first.url)).create("graph");
  const [approval] = await before.paused(await before.say("ask"));
  await first.close();

  const store = await SqliteStore.open(file.data);
  const { revision, record, now } = await store.read(before.id);
  const unconfirmed = { attempt: "dead", began: now, count: 1, calls: [{ model: "small-1", ...times(1) }] };
  const documents = new Map([[`usage:${approval.run_id}`, JSON.stringify({ total: times(2), unconfirmed })]]);
  await store.commit(before.id, { id: "left", revision, record, documents, events: [], hints: [] });
  await store.close();

  const thread = await (await connect((await startGateway({ graph: spender().graph }, file)).url)).follow(before.id);
  await answer(thread, approval, true);
  expect((await thread.ended(approval.run_id)).payload.usage).toMatchObject(times(3));
  expect(await totalOf(thread.client)).toBe(300);
});

test("rows go by the UTC day, and a budget renews with its day or month", async () => {
  const goTo = travellingClock("2027-01-30T23:00:00Z");
  const budget = ({ identity }) => ({ tokens: 200, period: identity });
  const { url } = await startGateway(
    { graph: spender().graph },
    { ...ON_OUR_CLOCK, authenticate: (request) => request.headers.get("x-user"), budget },
  );
  const threads = await Promise.all(
    ["day", "month"].map(async (user) => (await connect(url, { headers: { "x-user": user } })).create("graph")),
  );
  const attempt = async (thread) => {
    const { result, error } = await thread.client.reply({ type: "enqueue", thread_id: thread.id, text: "hi" });
    return result ? (await thread.ended(result.run_id)).type : error.details.renews_at.slice(0, 10);
  };

  for (const [now, ...outcomes] of [
    ["2027-01-30T23:00:00Z", "run.completed", "run.completed"],
    ["2027-01-30T23:30:00Z", "2027-01-31", "2027-02-01"],
    ["2027-01-31T00:00:00Z", "run.completed", "2027-02-01"],
    ["2027-02-01T00:00:00Z", "run.completed", "run.completed"],
  ]) {
    goTo(now);
    expect(await Promise.all(threads.map(attempt))).toEqual(outcomes);
  }
  const daysOf = async (params) =>
    (await threads[0].client.send({ type: "usage", ...params })).days.map(({ day }) => day);
  expect(await daysOf({})).toEqual(["2027-02-01"]);
  expect(await daysOf({ to: "2027-01-31" })).toEqual(["2027-01-30", "2027-01-31"]);
  expect(await daysOf({ from: "2027-01-31" })).toEqual(["2027-01-31", "2027-02-01"]);
});

test("only an admin reads another's usage, and a wrong date is named", async () => {
  const { url } = await startGateway({ graph: spender().graph }, withAuth);
  const [ann, admin] = [await connectAs(url, "ann"), await connectAs(url, "root", { scope: "threadwire:admin" })];
  await (await ann.create("graph")).turn("hi");

  expect([await totalOf(admin, { principal: "ann" }), await totalOf(admin)]).toEqual([200, 0]);
  expect((await ann.refused({ type: "usage", principal: "root" })).code).toBe("forbidden");
  for (const dates of [{ from: "2027-02-30" }, { from: "yesterday" }, { from: "2027-02-02", to: "2027-02-01" }])
    expect(await ann.refused({ type: "usage", ...dates })).toMatchObject({
      code: "bad_request",
      details: { field: "from" },
    });
});

test("a budget that makes no sense refuses the run, and does not lift the limit", async () => {
  const thread = await threadOf(spender().graph, { budget: () => ({ tokens: "1000", period: "week" }) });
  expect((await thread.refused("enqueue", { text: "hi" })).code).toBe("internal");
});
