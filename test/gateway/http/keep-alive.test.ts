import { once } from "node:events";
import { Agent, get } from "node:http";
import { expect, onTestFinished, test } from "vitest";
import { echo } from "../../support/graphs.ts";
import { startGateway } from "../../support/pods.ts";

test("a pod keeps an idle connection for longer than load balancers do", async () => {
  const { url } = await startGateway({ chat: echo().graph });
  const agent = new Agent({ keepAlive: true });
  onTestFinished(() => agent.destroy());

  const [response] = await once(get(`${url}/healthz`, { agent }), "response");

  expect(Number(/^timeout=(\d+)/.exec(response.headers["keep-alive"])[1])).toBeGreaterThan(600);
});
