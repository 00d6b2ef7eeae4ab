import { test } from "vitest";
import { story } from "./story.ts";
import { redisFlags, startPod } from "./support/pods.ts";
import { hasRedis } from "./support/servers/redis.ts";
import { redisOptions } from "./support/stores.ts";

test.skipIf(!hasRedis)("a conversation goes on across two pods", async () => {
  const flags = ["--config", "examples/langgraph.json", ...redisFlags(redisOptions())];
  await story(...(await Promise.all([startPod(flags), startPod(flags)])));
});
