import { join } from "node:path";
import { inject, onTestFinished } from "vitest";
import { createGateway } from "../../src/index.ts";
import { connect } from "./client.ts";
import { launch, ROOT } from "./programs.ts";
import { tieredOptions } from "./stores.ts";

export const CLI = join(ROOT, "dist/cli/main.js");

/**
 * A gateway in this process, closed when the test ends. If the test names no store, that is SQLite, or under
 * `npm run test:postgres` Redis with Postgres.
 */
export async function startGateway(graphs, options) {
  const named = options?.data ?? options?.redis ?? options?.postgres;
  const gateway = await createGateway({
    graphs,
    port: 0,
    ...(inject("onPostgres") && !named ? tieredOptions() : { data: ":memory:" }),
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

/** The flags that stand for a gateway's options for its store. */
export function storeFlags(store) {
  return [
    store.data ? ["--data", store.data] : [],
    store.redis ? redisFlags(store) : [],
    store.postgres ? ["--postgres", store.postgres, "--postgres-schema", store.postgresSchema] : [],
    store.offloadAfterMs ? ["--offload-after", `${store.offloadAfterMs}ms`] : [],
  ].flat();
}

export function redisFlags({ redis, redisPrefix }) {
  return ["--redis", redis, "--redis-prefix", redisPrefix];
}
