import { setTimeout as sleep } from "node:timers/promises";
import { interrupt } from "@langchain/langgraph";
import { describe, expect, test } from "vitest";
import { connect } from "../support/client.ts";
import { chain, echo, never } from "../support/graphs.ts";
import { threadOf } from "../support/pods.ts";
import { hasRedis } from "../support/servers/redis.ts";
import { onBothStores, redisOptions } from "../support/stores.ts";
import { gatewayOn, heldAt, LEASE_MS, onLastingStores, payloadsOf, steered } from "./project.ts";

const timeout = { type: "run.failed", payload: { code: "timeout" } };

const elapsed = (ms, since = Date.now()) => expect.poll(() => Date.now()).toBeGreaterThan(since + ms);

onBothStores("run_ms", ({ options }) => {
  test("fails a run that takes longer, keeps what it said, and the queue goes on", async () => {
    const { graph, prompts } = echo();
    const thread = await threadOf(graph, { ...options(), limits: { run_ms: 1500 } });
    const [hung, next] = [await thread.say("hang"), await thread.say("two")];

    expect(await thread.ended(hung)).toMatchObject(timeout);
    await thread.ended(next);
    expect(prompts.at(-1)).toEqual(["human: hang", "ai: so far ", "human: two"]);
  });

  test("ends a run whose time is up before its graph has started", async () => {
    const thread = await threadOf(chain({ hang: () => never }), { ...options(), limits: { run_ms: 1 } });

    for (let turn = 0; turn < 20; turn++) expect(await thread.turn("one")).toMatchObject(timeout);
    expect(payloadsOf(thread, "run.recovered")).toEqual([]);
  });

  test("adds up the time before and after a pause, and leaves out the pause", async () => {
    const graph = chain({
      before: () => sleep(1200, {}),
      ask: () => void interrupt("go on?"),
      quick: () => ({}),
      after: () => sleep(1200, {}),
    });
    const thread = await threadOf(graph, { ...options(), limits: { run_ms: 2300 } });
    const run_id = await thread.say("one");
    const [{ id }] = await thread.paused(run_id);
    await elapsed(1200);

    await thread.send("resume", { run_id, answers: { [id]: true } });

    expect(await thread.ended(run_id)).toMatchObject(timeout);
    expect(thread.view.run.nodes.at(-1)).toMatchObject({ node: "after", status: "stopped" });
  });
});

onBothStores("a lease", ({ options }) => {
  test("outlives a step that blocks the only pod for longer", async () => {
    let times = 0;
    const block = () => {
      times++;
      Atomics.wait(new Int32Array(new SharedArrayBuffer(4)), 0, 0, LEASE_MS * 1.2);
      return sleep(LEASE_MS / 2, {});
    };
    const thread = await threadOf(chain({ block }), { ...options(), leaseMs: LEASE_MS });

    expect((await thread.turn("one")).type).toBe("run.completed");
    expect(times).toBe(1);
  });
});

describe.skipIf(!hasRedis)("beside a second pod", () => {
  test("a tool that runs far longer than the lease runs once", async () => {
    const store = { ...redisOptions(), leaseMs: LEASE_MS };
    const [pod] = [await gatewayOn(store), await gatewayOn(store)];
    const thread = await heldAt(pod, "paying", "pay");

    await elapsed(3 * LEASE_MS);
    thread.release("pay");

    expect((await thread.ended(thread.run)).type).toBe("run.completed");
    expect(thread.steps()).toEqual(["first", "pay", "answer"]);
  });
});

onLastingStores("threadTtlMs", (newStore) => {
  test("removes an idle thread unasked, and none that has a run", async () => {
    const pod = await gatewayOn(newStore(), { threadTtlMs: 1500 });
    const running = await heldAt(pod, "steps", "first");
    const paused = await steered(pod, "asking");
    await paused.paused(await paused.say("one"));
    const idle = await steered(pod, "steps");
    const lastActive = Date.parse((await idle.turn("one")).occurred_at);

    const { occurred_at } = await idle.event("thread.deleted");

    expect(Date.parse(occurred_at) - lastActive).toBeGreaterThan(1000);
    expect(await idle.client.frame(({ type }) => type === "unsubscribed")).toMatchObject({ code: "not_found" });
    expect((await idle.refused("enqueue", { text: "two" })).code).toBe("not_found");
    expect((await idle.refused("create", { graph: "steps" })).code).toBe("conflict");
    const { threads } = await idle.client.send({ type: "list" });
    expect(threads.map(({ thread_id }) => thread_id)).toEqual([paused.id, running.id]);
    running.release("first");
    await running.event("thread.deleted");
  });

  test("hides a thread that expired while no pod ran", async () => {
    const store = { ...newStore(), threadTtlMs: 1000 };
    const pod = await gatewayOn(store);
    const { id } = await steered(pod, "steps");
    await pod.close();
    await elapsed(1000);

    const client = await connect((await gatewayOn(store)).url);

    expect((await client.refused({ type: "subscribe", thread_id: id })).code).toBe("not_found");
    expect((await client.send({ type: "list" })).threads).toEqual([]);
  });
});
