import { describe, expect, test } from "vitest";
import { browserPages, hasChromium } from "../../support/browser.ts";
import { echo } from "../../support/graphs.ts";
import { post } from "../../support/http.ts";
import { startGateway } from "../../support/pods.ts";
import { startProxy } from "../../support/servers/proxy.ts";
import { hasRedis } from "../../support/servers/redis.ts";
import { redisOptions } from "../../support/stores.ts";

describe.skipIf(!hasChromium || !hasRedis)("a browser's EventSource", () => {
  const open = browserPages();

  test("that opens while the store is away gets its events once the store is back", async () => {
    const store = redisOptions();
    const proxy = await startProxy(Number(new URL(store.redis).port));
    const { url } = await startGateway({ chat: echo().graph }, { ...store, redis: proxy.url });
    await post(url, { type: "create", graph: "chat", thread_id: "t" });
    const page = await open(`${url}/healthz`);

    proxy.down();
    const [plain] = await Promise.all([
      fetch(`${url}/v1/threads/t/events`),
      page.evaluate(() => {
        const source = new EventSource("/v1/threads/t/events?after_seq=0");
        source.addEventListener("run.completed", () => (document.title = "completed"));
        return new Promise((failed) => source.addEventListener("error", () => failed(null)));
      }),
    ]);
    expect(plain.status).toBe(503);
    proxy.restore();

    const send = async () => (await post(url, { type: "enqueue", thread_id: "t", text: "hi", key: "k" })).status;
    await expect.poll(send).toBe(200);
    await expect.poll(() => page.title()).toBe("completed");
  });
});
