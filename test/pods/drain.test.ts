import { expect, test } from "vitest";
import { gatewayOn, heldAt, onLastingStores, payloadsOf, steered } from "./project.ts";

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
