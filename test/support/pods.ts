import { join } from "node:path";
import { onTestFinished } from "vitest";
import { createGateway } from "../../src/index.ts";
import { connect } from "./client.ts";
import { launch, ROOT } from "./programs.ts";

export const CLI = join(ROOT, "dist/cli/main.js");

/** A gateway in this process, closed when the test ends. */
export async function startGateway(graphs, options) {
  const gateway = await createGateway({
    graphs,
    port: 0,
    data: ":memory:",
    logLevel: "silent",
    drainMs: 0,
    ...options,
  });
  onTestFinished(() => gateway.close());
  return gateway;
}

/** A followed thread of one graph, on a gateway of its own. */
export async function threadOf(graph, options) {
  const { url } = await startGateway({ graph }, options);
  return Object.assign(await (await connect(url)).create("graph"), { url });
}

/** `threadwire serve` as a real process, killed when the test ends. */
export function startPod(args, options) {
  return listening(launch(process.execPath, [CLI, "serve", "--port", "0", ...args], options));
}

export async function listening(pod) {
  onTestFinished(() => pod.kill());
  const [, url] = await pod.prints(/"url":"([^"]+)"/);
  return Object.assign(pod, { url });
}

export function redisFlags({ redis, redisPrefix }) {
  return ["--redis", redis, "--redis-prefix", redisPrefix];
}
