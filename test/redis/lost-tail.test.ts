import { AIMessage } from "@langchain/core/messages";
import { Redis } from "ioredis";
import { expect, onTestFinished, test, vi } from "vitest";
import { RedisStore } from "../../src/redis/store.ts";
import { connect } from "../support/client.ts";
import { chain, gate } from "../support/graphs.ts";
import { startGateway } from "../support/pods.ts";
import { hasRedis } from "../support/servers/redis.ts";
import { redisOptions } from "../support/stores.ts";

/** Returns the function that puts the thread back as it is now, as a failover to a replica of this moment would. */
async function replicaOf({ redis: url, redisPrefix }, thread) {
  const redis = new Redis(url);
  onTestFinished(() => redis.disconnect());
  const keys = await redis.keys(`${redisPrefix}{${thread}}*`);
  const dumps = await Promise.all(keys.map((key) => redis.dumpBuffer(key)));
  return () => redis.multi(keys.map((key, index) => ["restore", key, 0, dumps[index], "REPLACE"])).exec();
}

test.skipIf(!hasRedis)(
  "a run whose last step is lost just before its ending is stored takes that step again",
  async () => {
    const held = gate();
    const recall = async ({ messages }) => {
      await held.opened;
      return { messages: [new AIMessage(`${messages.length} so far`)] };
    };
    const options = { ...redisOptions(), leaseMs: 1000 };
    const client = await connect((await startGateway({ graph: chain({ recall }) }, options)).url);
    const thread = await client.create("graph");
    const run = await thread.say("one");
    await thread.event("node.started", run);

    const failOver = await replicaOf(options, thread.id);
    const { commit } = RedisStore.prototype;
    const spy = vi.spyOn(RedisStore.prototype, "commit").mockImplementation(async function (...given) {
      if (given[1].events.some((event) => event.startsWith("run.completed "))) {
        spy.mockRestore();
        await failOver();
      }
      return commit.apply(this, given);
    });
    onTestFinished(() => spy.mockRestore());
    held.open();

    await expect.poll(() => thread.view.status).toBe("idle");
    await thread.turn("two");
    expect(thread.lines).toEqual(["user: one", "answer: 1 so far", "user: two", "answer: 3 so far"]);
  },
);
