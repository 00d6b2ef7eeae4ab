import { describe, expect, test } from "vitest";
import { connect } from "../support/client.ts";
import { echo } from "../support/graphs.ts";
import { startGateway } from "../support/pods.ts";
import { freePort } from "../support/programs.ts";
import { hasRedis } from "../support/servers/redis.ts";
import { eventually, fleetForTest } from "./deployments.ts";
import { disguised } from "./disguised.ts";

async function turnsAtOnce(redis) {
  const client = await connect((await startGateway({ chat: echo().graph }, { redis })).url);
  const threads = await Promise.all([1, 2, 3].map(() => client.create("chat")));
  await Promise.all(threads.map((thread) => thread.turn("hi")));
  await threads[0].send("delete");
  expect((await client.send({ type: "list" })).threads).toHaveLength(2);
  return threads[1].lines;
}

describe.skipIf(!hasRedis)("a managed service", () => {
  test("may be one standalone endpoint in front of shards, which refuses keys of two slots", async () => {
    const { master } = await fleetForTest().standalone(["cluster-enabled yes", `cluster-port ${await freePort()}`]);
    await master.admin.cluster("ADDSLOTSRANGE", 0, 16_383);
    await eventually(async () => (await master.admin.cluster("INFO")).includes("state:ok"));
    const url = await disguised(master.port, { reply: (text) => text.replace("_mode:cluster", "_none:cluster") });

    expect(await turnsAtOnce(url)).toEqual(["user: hi", "answer: re: hi"]);
  });

  test("may refuse scripts that have no key", async () => {
    const { master } = await fleetForTest().standalone();
    // Redis refuses the count that takes the place of 0. No script holds a carriage return.
    const keyless = /(\r\neval(?:sha)?\r\n\$\d+\r\n[^\r]*\r\n\$1\r\n)0/gi;
    const url = await disguised(master.port, { request: (text) => text.replace(keyless, "$1x") });

    expect(await turnsAtOnce(url)).toEqual(["user: hi", "answer: re: hi"]);
  });
});
