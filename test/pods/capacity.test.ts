import { describe, expect, onTestFinished, test } from "vitest";
import { connect } from "../support/client.ts";
import { chain, gate } from "../support/graphs.ts";
import { startGateway } from "../support/pods.ts";
import { hasRedis } from "../support/servers/redis.ts";
import { onBothStores, openRedisStore, redisOptions } from "../support/stores.ts";
import { gatewayOn, heldAt, steered } from "./project.ts";

/** A graph whose runs say that they have started, and end when the test lets them. */
function counter() {
  const started = [];
  const gates = new Map();
  const gateOf = (text) => gates.get(text) ?? gates.set(text, gate()).get(text);
  const graph = chain({
    async work({ messages }) {
      started.push(messages.at(-1).text);
      await gateOf(messages.at(-1).text).opened;
      return {};
    },
  });
  return { graph, started, finish: (text) => gateOf(text).open() };
}

/** One thread for each text. The line goes by the millisecond, so no two join it in the same one. */
async function lineUp(client, texts) {
  const threads = [];
  for (const text of texts) {
    const thread = await client.create("graph");
    await thread.say(text);
    const { occurred_at } = await thread.event("run.queued");
    await expect.poll(() => Date.now()).toBeGreaterThan(Date.parse(occurred_at));
    threads.push(thread);
  }
  return threads;
}

onBothStores("a full pod", ({ options }) => {
  test.each([
    ["", {}],
    [", also where stillValid is asked", { stillValid: () => true }],
  ])("starts runs in the order that they became ready%s", async (_, rules) => {
    const { graph, started, finish } = counter();
    const { url } = await startGateway({ graph: { graph, ...rules } }, { ...options(), maxRuns: 2 });
    const [busy] = await lineUp(await connect(url), ["a", "b", "c", "d", "e"]);
    await busy.say("a again");
    await expect.poll(() => started).toEqual(["a", "b"]);

    const order = ["a", "b", "c", "d", "e", "a again"];
    for (let done = 0; done < 4; done++) {
      finish(order[done]);
      await expect.poll(() => started).toEqual(order.slice(0, done + 3));
    }
  });

  test("lets no newcomer ahead of a run that waits", async () => {
    const { graph, started, finish } = counter();
    const { url } = await startGateway({ graph }, { ...options(), maxRuns: 1 });
    const client = await connect(url);
    const waiting = Array.from({ length: 10 }, (_, index) => `waiting ${index}`);
    await lineUp(client, waiting);
    const newcomers = await Promise.all(Array.from({ length: 50 }, () => client.create("graph")));

    for (const text of [...waiting, "new"]) finish(text);
    for (const thread of newcomers) await thread.say("new");

    await expect.poll(() => started.length).toBe(60);
    expect(started.slice(0, 10)).toEqual(waiting);
  });

  test("keeps no place for a paused run, and needs none to stop it", async () => {
    const pod = await gatewayOn(options(), { maxRuns: 1 });
    const asking = await steered(pod, "asking");
    const run_id = await asking.say("one");
    await asking.paused(run_id);
    await heldAt(pod, "steps", "first");

    await asking.send("cancel", { run_id });

    expect((await asking.ended(run_id)).type).toBe("run.cancelled");
  });
});

describe.skipIf(!hasRedis)("roles", () => {
  test("a gateway runs nothing, a worker serves no client, and each added worker takes what it has room for", async () => {
    const store = redisOptions();
    const [front, one, two] = [counter(), counter(), counter()];
    const { url } = await startGateway({ graph: front.graph }, { ...store, role: "gateway" });
    const threads = await lineUp(await connect(url), ["a", "b", "c", "d"]);
    expect(threads.map(({ view }) => view.queue.length)).toEqual([1, 1, 1, 1]);

    const worker = await startGateway({ graph: one.graph }, { ...store, role: "worker", maxRuns: 1 });
    await expect.poll(() => one.started).toEqual(["a"]);
    await expect(connect(worker.url)).rejects.toThrow(/404|socket hang up/);
    await startGateway({ graph: two.graph }, { ...store, role: "worker", maxRuns: 2 });
    await expect.poll(() => two.started.toSorted()).toEqual(["b", "c"]);
    two.finish("c");
    two.finish("d");

    await threads[3].event("run.completed");
    expect([front.started, one.started, two.started.toSorted()]).toEqual([[], ["a"], ["b", "c", "d"]]);
  });

  test("during a deploy, runs go to the pod that has their graph", async () => {
    const store = { ...redisOptions(), leaseMs: 5000 };
    const { graph, finish } = counter();
    finish("go");
    const { url } = await startGateway({ graph }, { ...store, role: "gateway" });
    for (const name of ["old", "old", "old", "graph"])
      await startGateway({ [name]: graph }, { ...store, role: "worker" });
    const thread = await (await connect(url)).create("graph");

    for (let turn = 0; turn < 5; turn++) expect((await thread.turn("go")).type).toBe("run.completed");
  });

  test("long runs on full pods do not count as waiting", async () => {
    const store = redisOptions();
    const leaseMs = 1000;
    const { graph } = counter();
    const { url } = await startGateway({ graph }, { ...store, maxRuns: 2, leaseMs });
    await lineUp(await connect(url), ["a", "b", "c"]);
    const linedUpAt = Date.now();
    const redis = await openRedisStore(store);
    onTestFinished(() => redis.close());

    await expect.poll(() => Date.now()).toBeGreaterThan(linedUpAt + 2 * leaseMs);

    await expect.poll(() => redis.countDue("runs")).toBe(1);
  });
});
