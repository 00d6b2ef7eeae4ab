import { describe, expect, test } from "vitest";
import { copyBetween } from "../../src/gateway/stores.ts";
import { sqliteFile } from "../pods/project.ts";
import { ownPostgres } from "../store/postgres/servers.ts";
import { tiers } from "../store/tiered/tiers.ts";
import { startGateway } from "../support/pods.ts";
import { hasPostgres } from "../support/servers/postgres.ts";
import { hasRedis } from "../support/servers/redis.ts";
import { postgresOptions, redisOptions } from "../support/stores.ts";
import { connectAs, withAuth } from "../support/tokens.ts";
import { payloads } from "../support/turns.ts";
import { spender } from "./spender.ts";

const podOn = (store) =>
  startGateway(
    { chat: { graph: spender().graph, open: true } },
    { ...store, ...withAuth, listBy: ["org"], authorizeMetadata: () => true, limits: { schedules: 2 } },
  );
const tokensOf = async (client) => (await client.send({ type: "usage" })).days.map(({ total_tokens }) => total_tokens);

describe.skipIf(!hasRedis || !hasPostgres)("a schedule", () => {
  const postgres = ownPostgres();

  test("does not keep its thread in Redis, and fires once though Redis is lost before it and after it", async () => {
    const both = await tiers(postgres);
    const { url } = await podOn(both.options);
    const thread = await (await connectAs(url, "ann")).create("chat");
    await thread.send("schedule", { text: "far off", after_ms: 3_600_000 });
    await both.left(thread);
    const { schedule_id } = await thread.send("schedule", { text: "soon", after_ms: 3000 });
    await both.loseRedis();
    await thread.event("text.delta", schedule_id);
    await both.loseRedis();

    const after = await (await connectAs(url, "ann")).follow(thread.id, { after_seq: 0 });
    await after.ended(schedule_id);
    await both.left(thread);
    expect(payloads(after, "run.queued")).toHaveLength(1);
    expect(after.view.schedules).toHaveLength(1);
  });

  test("goes with threadwire copy through every store, as do its count, usage and groups", async () => {
    const stores = [sqliteFile(), redisOptions(), postgresOptions(postgres.url), sqliteFile()];
    const first = await podOn(stores[0]);
    const before = await (await connectAs(first.url, "ann")).create("chat", { metadata: { org: "acme" } });
    await before.turn("hi");
    await before.send("schedule", { text: "far off", after_ms: 3_600_000 });
    const { schedule_id } = await before.send("schedule", { text: "soon", after_ms: 3000 });
    await first.close();
    const places = stores.map((each) => ({
      place: each.data ?? each.redis ?? each.postgres,
      prefix: each.redisPrefix,
      schema: each.postgresSchema,
    }));
    for (let index = 1; index < places.length; index++) await copyBetween(places[index - 1], places[index], () => {});

    const ann = await connectAs((await podOn(stores.at(-1))).url, "ann");
    expect((await ann.send({ type: "list", group: { org: "acme" } })).threads).toHaveLength(1);
    await (await ann.follow(before.id, { after_seq: 0 })).ended(schedule_id);
    expect(await tokensOf(ann)).toEqual([400]);
    const other = await ann.create("chat");
    await other.send("schedule", { text: "second", after_ms: 3_600_000 });
    expect((await other.refused("schedule", { text: "third", after_ms: 3_600_000 })).code).toBe("limit");
  });
});
