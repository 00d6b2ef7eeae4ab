import { describe, expect, onTestFinished, test } from "vitest";
import { copyBetween } from "../../../src/gateway/stores.ts";
import { WAITS_MS } from "../../../src/sessions/webhooks/sender.ts";
import { SqliteStore } from "../../../src/store/sqlite/store.ts";
import { sqliteFile } from "../../pods/project.ts";
import { ownPostgres } from "../../store/postgres/servers.ts";
import { connect } from "../../support/client.ts";
import { listening, startGateway } from "../../support/pods.ts";
import { hasPostgres } from "../../support/servers/postgres.ts";
import { launch } from "../../support/programs.ts";
import { hasRedis } from "../../support/servers/redis.ts";
import { postgresOptions, redisOptions } from "../../support/stores.ts";
import { startReceiver } from "../../support/servers/webhooks.ts";
import { metric, tiers } from "../../store/tiered/tiers.ts";
import { agent } from "./agent.ts";

const podOn = (store, { webhook }) => startGateway({ agent: agent() }, { ...store, webhooks: [webhook] });

/** Two threads, one of them deleted, each with a call that the receiver has not taken. */
async function twoCalls({ url }, receiver) {
  const client = await connect(url);
  const threads = [await client.create("agent"), await client.create("agent")];
  const runs = await Promise.all(threads.map(async (thread) => (await thread.turn("chat")).run_id));
  await expect.poll(() => new Set(receiver.tries.map(({ id }) => id)).size).toBe(2);
  await threads[1].send("delete");
  const ids = runs.map((run) => receiver.tries.find(({ data }) => data.run_id === run).id);
  const delivered = async () => {
    receiver.answer = () => 200;
    for (const [index, run] of runs.entries()) expect((await receiver.took("run.completed", run)).id).toBe(ids[index]);
  };
  return { threads, delivered };
}

test.skipIf(!hasRedis)("calls that are under way when their pod is killed are made by another", async () => {
  const [store, receiver] = [redisOptions(), await startReceiver(() => {})];
  const options = { ...store, port: 0, webhooks: [{ ...receiver.webhook, timeoutMs: 5000 }] };
  const script = `
    import { createGateway } from "./src/index.ts";
    import { MessagesAnnotation, START, StateGraph } from "@langchain/langgraph";
    const agent = new StateGraph(MessagesAnnotation).addNode("idle", () => ({})).addEdge(START, "idle").compile();
    const { url } = await createGateway({ ...JSON.parse(process.argv[1]), graphs: { agent } });
    console.log(JSON.stringify({ msg: "listening", url }));`;
  const args = ["--import", "tsx", "--input-type=module", "--eval", script, JSON.stringify(options)];
  const pod = await listening(launch(process.execPath, args));
  const { delivered } = await twoCalls(pod, receiver);
  await pod.kill();

  await Promise.all([podOn(store, receiver), delivered()]);
});

test("a call is given up after its last try, and one for a receiver that is no longer listed after a week", async () => {
  const [file, receiver] = [sqliteFile(), await startReceiver(() => 500)];
  const first = await podOn(file, receiver);
  const [{ id }] = (await twoCalls(first, receiver)).threads;
  await first.close();

  // As if the time had passed.
  const store = await SqliteStore.open(file.data);
  const whole = await store.threads.read(id);
  const record = JSON.parse(whole.record);
  const [call] = record.calls;
  record.calls = [
    { ...call, at: Date.now(), tries: WAITS_MS.length },
    { ...call, id: "old", to: "unlisted", at: Date.now() - 7 * 86_400_000 },
  ];
  const hints = [{ index: `webhooks:${call.to}`, name: `${id} ${whole.revision} ${record.writtenAt}`, at: 0 }];
  await store.threads.write(id, { ...whole, record: JSON.stringify(record) }, { hints, listings: [] });
  await store.close();

  const second = await podOn(file, receiver);
  const abandoned = `webhooks_total{receiver="${new URL(receiver.url).host}",outcome="abandoned"}`;
  await expect.poll(() => metric(second, abandoned)).toBe(1);
  await second.close();
  const after = await SqliteStore.open(file.data);
  onTestFinished(() => after.close());
  expect(JSON.parse((await after.read(id)).record).calls).toBeUndefined();
  expect(await after.documentNames(id, "webhook")).toEqual([]);
});

describe.skipIf(!hasRedis || !hasPostgres)("pending calls, also of a deleted thread,", () => {
  const postgres = ownPostgres();

  test("go with threadwire copy, through every store", async () => {
    const receiver = await startReceiver(() => 500);
    const stores = [sqliteFile(), redisOptions(), postgresOptions(postgres.url), sqliteFile()];
    const pod = await podOn(stores[0], receiver);
    const { delivered } = await twoCalls(pod, receiver);
    await pod.close();
    const places = stores.map((each) => ({
      place: each.data ?? each.redis ?? each.postgres,
      prefix: each.redisPrefix,
      schema: each.postgresSchema,
    }));
    for (let index = 1; index < places.length; index++) await copyBetween(places[index - 1], places[index], () => {});

    await Promise.all([podOn(stores.at(-1), receiver), delivered()]);
  });

  test("keep their thread in Redis, and outlast its loss", async () => {
    const [both, receiver] = [await tiers(postgres), await startReceiver(() => 500)];
    const pod = await podOn(both.options, receiver);
    const { threads, delivered } = await twoCalls(pod, receiver);
    await both.left(await threads[0].client.create("agent"));
    for (const thread of threads) expect(await both.inRedis(thread)).toBe(true);
    await both.copied(threads[0]);
    await both.loseRedis();

    await delivered();
    for (const thread of threads) {
      await expect.poll(async () => (await both.copyOf(thread)).record).not.toContain('"calls"');
      await both.left(thread);
    }
  });
});
