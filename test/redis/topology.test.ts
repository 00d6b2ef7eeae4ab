import { describe, expect, onTestFinished, test } from "vitest";
import { Topology } from "../../src/redis/topology.ts";
import { parseUrl } from "../../src/redis/url.ts";
import { hasRedis } from "../support/servers/redis.ts";
import { fleetForTest } from "./deployments.ts";

/** After so long, a link finds out for itself that its server is silent. */
const SILENCE_MS = 5000;

async function discover(url) {
  const logged = [];
  const note = (fields, message) => logged.push({ ...fields, message });
  const topology = await Topology.discover(parseUrl(url), { info: note, warn: note });
  onTestFinished(() => topology.close());
  return { logged, surveyed: () => new Promise((resolve) => topology.onSurvey(resolve)) };
}

describe.skipIf(!hasRedis)("asking who the masters are", () => {
  test.each([
    ["sentinel", "sentinels"],
    ["cluster", "masters"],
  ])("%s: the one that is asked freezes, and the next is asked without waiting it out", async (mode, asked) => {
    const redis = await fleetForTest()[mode]();
    const { surveyed, logged } = await discover(redis.url);

    const frozenAt = performance.now();
    redis[asked][0].process.signal("SIGSTOP");
    await surveyed();

    expect(performance.now() - frozenAt).toBeLessThan(SILENCE_MS);
    expect(logged).toEqual([]);
  });

  test("no sentinel can be asked while the master is well, which is logged once, as is its end", async () => {
    const { url, sentinels } = await fleetForTest().sentinel();
    const { surveyed, logged } = await discover(url);

    await Promise.all(sentinels.map((sentinel) => sentinel.kill()));
    await expect.poll(() => logged.length).toBe(1);
    await Promise.all([surveyed(), sentinels[2].start()]);

    expect(logged).toMatchObject([
      { message: expect.stringContaining("a failover would be missed"), cause: expect.stringContaining("Sentinel at") },
      { message: "can ask who the Redis masters are again" },
    ]);
  });
});
