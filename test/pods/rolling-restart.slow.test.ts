import { describe, expect, test } from "vitest";
import { connect } from "../support/client.ts";
import { hasRedis } from "../support/servers/redis.ts";
import { redisOptions } from "../support/stores.ts";
import { gatewayOn, payloadsOf, podOn, steered } from "./project.ts";

describe.skipIf(!hasRedis)("a rolling restart under load", () => {
  test("fails no run and repeats no step", { timeout: 180_000 }, async () => {
    const store = redisOptions();
    const startWorker = () => podOn(store, ["--lease-ms", "60000", "--max-runs", "8"]);
    const [front, ...pods] = await Promise.all([gatewayOn(store, { role: "gateway" }), ...[1, 2, 3].map(startWorker)]);
    const turns = {
      steps: ["first", "answer", "last"],
      strict: ["first", "answer", "last"],
      nested: ["first", "early", "answer", "late", "last"],
      paying: ["first", "pay", "answer"],
    };
    let rolling = true;
    const users = Array.from({ length: 20 }, async (_, index) => {
      const graph = Object.keys(turns)[index % 4];
      const thread = await steered(front, graph);
      thread.slow();
      const endings = [];
      for (let more = true; more; more = rolling) endings.push((await thread.turn("go")).type);
      expect(new Set(endings)).toEqual(new Set(["run.completed"]));
      expect(thread.steps()).toEqual(endings.flatMap(() => turns[graph]));
      return payloadsOf(thread, "run.recovered");
    });

    for (const pod of pods) {
      const client = await connect(pod.url);
      await startWorker();
      pod.signal("SIGTERM");
      expect([await client.closed, await pod.exited]).toEqual([1012, 0]);
    }
    rolling = false;

    const reasons = (await Promise.all(users)).flat().map(({ reason }) => reason);
    expect(new Set(reasons)).toEqual(new Set(["handover"]));
  });
});
