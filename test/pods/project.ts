import { readFileSync, rmSync, writeFileSync } from "node:fs";
import { basename, join } from "node:path";
import { describe, expect, inject, onTestFinished } from "vitest";
import config from "../fixtures/pods/threadwire.config.ts";
import { connect } from "../support/client.ts";
import { startGateway, startPod, storeFlags } from "../support/pods.ts";
import { ROOT, scratchFolder } from "../support/programs.ts";
import { hasRedis } from "../support/servers/redis.ts";
import { onBothStores, redisOptions } from "../support/stores.ts";

export const LEASE_MS = 1500;
export const { graphs } = config;

/** Like `onBothStores`, for stores that outlive a pod. `newStore()` gives gateway options. */
export function onLastingStores(name, suite) {
  if (inject("onPostgres")) return onBothStores(name, ({ options }) => suite(options));
  describe(`${name}, on a SQLite file`, () => suite(sqliteFile));
  describe.skipIf(!hasRedis)(`${name}, on Redis`, () => suite(redisOptions));
}

export function sqliteFile() {
  return { data: join(scratch(), "threads.db") };
}

function scratch() {
  const { path, remove } = scratchFolder();
  onTestFinished(remove);
  return path;
}

/** The fixture project as one process, for a test to kill or freeze. `test/engines` has the stories of engines' processes. */
export function podOn(store, flags = []) {
  const project = join(ROOT, "test/fixtures/pods/langgraph.json");
  return startPod([
    "--config",
    project,
    "--engines",
    "0",
    "--lease-ms",
    String(LEASE_MS),
    ...storeFlags(store),
    ...flags,
  ]);
}

/** The fixture project in this process. */
export function gatewayOn(store, options) {
  return startGateway(graphs, { ...store, ...options });
}

/** A followed thread whose steps the test can hold and count, on whichever pod they run. */
export async function steered({ url }, graph, ...held) {
  const folder = scratch();
  const write = (name) => writeFileSync(join(folder, name), "");
  for (const name of ["steps", ...held.map((step) => `hold ${step}`)]) write(name);
  const steps = () => readFileSync(join(folder, "steps"), "utf8").split("\n").slice(0, -1);
  const thread = await (await connect(url)).create(graph, { thread_id: basename(folder) });
  return Object.assign(thread, {
    steps,
    release: (step) => rmSync(join(folder, `hold ${step}`)),
    slow: () => write("slow"),
    dieAt: (step) => write(`die ${step}`),
    reaches: (step, times = 1) => expect.poll(() => steps().filter((each) => each === step).length).toBe(times),
    /** Follows the thread from its start on another pod. */
    async moveTo(pod) {
      thread.client = (await (await connect(pod.url)).follow(thread.id, { after_seq: 0 })).client;
    },
  });
}

/** A steered thread whose run, "one", is held at the step. */
export async function heldAt(pod, graph, step, ...later) {
  const thread = await steered(pod, graph, step, ...later);
  const run = await thread.say("one");
  await thread.reaches(step);
  if (step === "answer") await thread.event("text.delta");
  return Object.assign(thread, { run });
}

export function payloadsOf(thread, type) {
  return thread.events.filter((event) => event.type === type).map((event) => event.payload);
}
