import { expect, test } from "vitest";
import { connect } from "../support/client.ts";
import { redisFlags, storeFlags } from "../support/pods.ts";
import { hasRedis } from "../support/servers/redis.ts";
import { redisOptions } from "../support/stores.ts";
import { badGraphs, endings } from "./bad-graphs.ts";
import { onLastingStores } from "./project.ts";

/** Only a graph in the gateway's own process can kill or stall its pod. */
const LEASE = ["--lease-ms", "2000", "--engines", "0"];

onLastingStores("a run that kills its pod", (newStore) => {
  test("fails after three tries, and its neighbours complete", { timeout: 120_000 }, async () => {
    const store = newStore();
    const flags = [...LEASE, ...storeFlags(store)];
    const project = badGraphs();
    const first = await project.serve(flags);
    const neighbours = await project.begin(first, "wait", 4);
    const killer = await (await connect(first.url)).create("bad");
    killer.run = await killer.say("kill");
    await first.exited;

    // A pod can die of the run before it says that it listens.
    for (let more = 0; more < 2; more++) await (await project.serve(flags).catch(() => {}))?.exited;
    const last = await project.serve(flags);

    expect(await endings(last, [killer])).toEqual(["crashed"]);
    expect(await endings(last, await project.begin(last, "hello"))).toEqual(["completed"]);
    project.write("go");
    expect(await endings(last, neighbours)).toEqual(Array(4).fill("completed"));
    expect(project.count("kill")).toBe(3);
  });
});

test.skipIf(!hasRedis)("a run that stalls two pods in turn fails, and no other", { timeout: 120_000 }, async () => {
  const flags = [...LEASE, ...redisFlags(redisOptions())];
  const project = badGraphs({ BLOCK_MS: "5000" });
  const pods = await Promise.all([project.serve(flags), project.serve(flags)]);
  const neighbours = (await Promise.all(pods.map((pod) => project.begin(pod, "wait", 4)))).flat();

  const blocker = await project.begin(pods[0], "block");

  expect(await endings(pods[1], blocker)).toEqual(["crashed"]);
  project.write("go");
  expect(await endings(pods[1], neighbours)).toEqual(Array(8).fill("completed"));
});
