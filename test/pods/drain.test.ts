import { describe, expect, test } from "vitest";
import { connect } from "../support/client.ts";
import { hasRedis } from "../support/redis.ts";
import { redisOptions } from "../support/stores.ts";
import { gatewayOn, heldAt, onLastingStores, payloadsOf, podOn, steered } from "./project.ts";

const drainMs = 60_000;

onLastingStores("a pod that drains", (newStore) => {
  test.each([
    ["steps", "answer", ["first", "answer"], ["last"]],
    ["strict", "answer", ["first", "answer"], ["last"]],
    ["nested", "answer", ["first", "early", "answer"], ["late", "last"]],
    ["paying", "pay", ["first", "pay"], ["answer"]],
  ])("finishes the step of %s, and the next pod does the rest", async (graph, step, before, after) => {
    const store = newStore();
    const pod = await gatewayOn(store, { drainMs });
    const thread = await heldAt(pod, graph, step);
    const queued = await thread.say("two");

    const closed = pod.close();
    expect((await fetch(`${pod.url}/readyz`)).status).toBe(503);
    thread.release(step);
    await closed;

    expect(await thread.client.closed).toBe(1012);
    expect(thread.steps()).toEqual(before);
    await thread.moveTo(await gatewayOn(store));
    await thread.ended(queued);
    expect(thread.steps()).toEqual([...before, ...after, ...before, ...after]);
    expect(payloadsOf(thread, "run.recovered")).toEqual([{ reason: "handover" }]);
    expect(payloadsOf(thread, "message.discarded")).toEqual([]);
    expect(thread.lines.at(-1)).toBe("answer: re: one, two");
  });

  test("waits for a node that runs beside a subgraph", async () => {
    const store = newStore();
    const pod = await gatewayOn(store, { drainMs });
    const thread = await heldAt(pod, "beside", "early", "aside");
    await thread.reaches("aside");

    const closed = pod.close();
    thread.release("early");
    await thread.event("node.completed", thread.run, ({ node }) => node === "early");
    await thread.send("update", { title: "A draining pod still takes commands" });
    thread.release("aside");
    await closed;

    await thread.moveTo(await gatewayOn(store));
    await thread.ended(thread.run);
    expect(thread.steps().sort()).toEqual(["answer", "aside", "early", "last", "late"]);
  });

  test("cuts a step that outlasts it, which is repeated however many deploys follow", async () => {
    const store = newStore();
    let pod = await gatewayOn(store);
    const thread = await heldAt(pod, "steps", "answer");
    for (let attempt = 2; attempt <= 5; attempt++) {
      await pod.close();
      pod = await gatewayOn(store);
      await thread.reaches("answer", attempt);
    }

    thread.release("answer");
    await thread.moveTo(pod);

    expect((await thread.ended(thread.run)).type).toBe("run.completed");
    expect(thread.lines).toEqual(["user: one", "answer: re: one"]);
  });

  test.each([
    ["strict", "first"],
    ["paying", "pay"],
  ])("fails a run of %s whose step it had to cut", async (graph, step) => {
    const store = newStore();
    const pod = await gatewayOn(store);
    const thread = await heldAt(pod, graph, step);

    await pod.close();
    await thread.moveTo(await gatewayOn(store));

    expect((await thread.ended(thread.run)).payload.code).toBe("crashed");
    await thread.reaches(step, 1);
  });

  test("stores an answer to an approval, and leaves the run to the next pod", async () => {
    const store = newStore();
    const pod = await gatewayOn(store, { drainMs });
    const busy = await heldAt(pod, "steps", "last");
    const thread = await steered(pod, "strictAsking");
    const run_id = await thread.say("one");
    const [{ id }] = await thread.paused(run_id);

    const closed = pod.close();
    await thread.send("resume", { run_id, answers: { [id]: "tea" } });
    busy.release("last");
    await closed;

    expect(thread.steps()).toEqual([]);
    await thread.moveTo(await gatewayOn(store));
    expect(await thread.paused(run_id, 2)).toMatchObject([{ value: "second?" }]);
  });
});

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
