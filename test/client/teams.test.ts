import { describe, expect, test } from "vitest";
import { asking, chain, ScriptedModel } from "../support/graphs.ts";
import { startGateway } from "../support/pods.ts";
import { startProxy } from "../support/servers/proxy.ts";
import { connectAs, tokenFor, withAuth } from "../support/tokens.ts";
import { clientOf } from "./support.ts";

const usage_metadata = { input_tokens: 40, output_tokens: 20, total_tokens: 60 };
const chat = chain({ chat: asking(new ScriptedModel(() => [{ content: "ok", usage_metadata }])) });

const teams = {
  ...withAuth,
  listBy: ["org"],
  authorizeMetadata: ({ user, metadata }) => metadata.org === undefined || metadata.org === user.org,
  authorize: ({ user, thread }) => thread.metadata.org === user.org || undefined,
  budget: () => ({ tokens: 100, period: "month" }),
};

describe.each(["websocket", "http"])("over %s", (transport) => {
  async function start() {
    const { url } = await startGateway({ chat: { graph: chat, schedules: true } }, teams);
    const proxy = await startProxy(Number(new URL(url).port));
    const client = clientOf(`http://127.0.0.1:${proxy.port}`, { transport, token: await tokenFor("ann", { org: 7 }) });
    return { proxy, client, bob: await connectAs(url, "bob", { org: 7 }) };
  }

  test("one's own list, a group's and an owner's are each live, side by side and through an outage", async () => {
    const { proxy, client, bob } = await start();
    const lists = [{}, { group: { org: 7 } }, { owner: "bob" }].map((filter) => client.threads(filter));
    const leave = lists.map((list) => list.subscribe(() => {}));
    const titles = () => lists.map(({ state }) => state.threads.map(({ title }) => title).sort());
    await expect.poll(() => lists.map(({ state }) => state.status)).toEqual(Array(3).fill("ready"));
    await client.create({ graph: "chat", title: "ann's", metadata: { org: 7 } });
    await bob.create("chat", { title: "private" });
    const shared = await bob.create("chat", { title: "bob's", metadata: { org: 7 } });
    await expect.poll(titles).toEqual([["ann's"], ["ann's", "bob's"], ["bob's"]]);

    proxy.down();
    await shared.send("update", { title: "renamed" });
    proxy.restore();
    await expect.poll(titles).toEqual([["ann's"], ["ann's", "renamed"], ["renamed"]]);
    leave[0]();
    await client.ping();
    await shared.send("delete");
    await expect.poll(titles).toEqual([["ann's"], ["ann's"], []]);

    const unlisted = client.threads({ group: { team: "x" } });
    unlisted.subscribe(() => {});
    await expect.poll(() => unlisted.state).toMatchObject({ status: "failed", error: { code: "bad_request" } });
  });

  test("a schedule is set once however often it is pressed, shows in the view, and can be ended", async () => {
    const { client } = await start();
    const thread = client.thread((await client.create({ graph: "chat" })).thread_id);
    const [first, second] = await Promise.all([1, 2].map(() => thread.schedule({ text: "later", cron: "0 9 * * 1" })));
    expect(second).toEqual(first);
    expect((await thread.until(({ schedules }) => schedules)).schedules).toMatchObject([{ ...first, by: "ann" }]);
    await thread.unschedule(first.schedule_id);
    await thread.until(({ schedules }) => schedules.length === 0);
  });

  test("the usage report follows the caller's runs, up to the budget's refusal", async () => {
    const { client } = await start();
    const report = client.usageReport();
    report.subscribe(() => {});
    const thread = client.thread((await client.create({ graph: "chat" })).thread_id);
    for (const used of [60, 120]) {
      await thread.send("hello");
      await expect.poll(() => report.state).toMatchObject({ days: [{ total_tokens: used }], budget: { used } });
    }
    const { budget } = await client.usage();
    expect((await thread.send("again")).error.details).toMatchObject({ limit: "budget", renews_at: budget.renews_at });
  });
});
