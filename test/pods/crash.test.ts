import { describe, expect, test } from "vitest";
import { chain } from "../support/graphs.ts";
import { startGateway } from "../support/pods.ts";
import { startProxy } from "../support/servers/proxy.ts";
import { hasRedis } from "../support/servers/redis.ts";
import { redisOptions } from "../support/stores.ts";
import { gatewayOn, heldAt, LEASE_MS, onLastingStores, payloadsOf, podOn, sqliteFile, steered } from "./project.ts";

const crashed = { type: "run.failed", payload: { code: "crashed" } };

/** Kills the pod, starts the next, and follows the threads there. */
async function replace(pod, startNext, ...threads) {
  await pod.kill();
  const next = await startNext();
  for (const thread of threads) await thread.moveTo(next);
  return next;
}

onLastingStores("after kill -9", (newStore) => {
  test("the run goes on from its step with one answer, and its queue follows in order", async () => {
    const store = newStore();
    const pod = await podOn(store);
    const thread = await heldAt(pod, "steps", "answer");
    const queued = [await thread.say("two"), await thread.say("three"), await thread.say("four")];
    const seen = thread.events;
    thread.client.socket.close();

    await pod.kill();
    thread.release("answer");
    const next = await gatewayOn(store);
    await thread.reaches("last", 4);
    await thread.moveTo(next);
    await thread.ended(queued[2]);

    expect(thread.events.slice(0, seen.length)).toEqual(seen);
    expect(payloadsOf(thread, "run.recovered")).toEqual([{ reason: "crash" }]);
    expect(thread.steps().slice(0, 5)).toEqual(["first", "answer", "answer", "last", "first"]);
    expect(thread.lines).toEqual([
      "user: one",
      "answer: re: one",
      "user: two",
      "answer: re: one, two",
      "user: three",
      "answer: re: one, two, three",
      "user: four",
      "answer: re: one, two, three, four",
    ]);
  });

  test("a subgraph goes on from its own step, and an approval keeps its answer", async () => {
    const store = newStore();
    const pod = await podOn(store);
    const nested = await heldAt(pod, "nested", "answer");
    const asking = await steered(pod, "asking", "between");
    const run_id = await asking.say("one");
    const [first] = await asking.paused(run_id);
    await asking.send("resume", { run_id, answers: { [first.id]: "tea" } });
    await asking.reaches("between");

    await replace(pod, () => gatewayOn(store), nested, asking);

    await nested.reaches("answer", 2);
    nested.release("answer");
    await nested.ended(nested.run);
    expect(nested.steps()).toEqual(["first", "early", "answer", "answer", "late", "last"]);
    expect(nested.lines).toEqual(["user: one", "answer: re: one"]);

    asking.release("between");
    const [second] = await asking.paused(run_id, 2);
    expect(second.value).toBe("second?");
    await asking.send("resume", { run_id, answers: { [second.id]: "cake" } });
    await asking.ended(run_id);
    expect(asking.lines).toEqual(["user: one", "approval answered", "approval answered", "answer: tea and cake"]);
  });

  test("a step that may not be repeated fails its run, and no other", async () => {
    const store = newStore();
    const pod = await podOn(store);
    const strict = await heldAt(pod, "strict", "answer");
    const during = await heldAt(pod, "paying", "pay");
    const before = await heldAt(pod, "paying", "first");
    const after = await heldAt(pod, "paying", "answer");

    await replace(pod, () => gatewayOn(store), strict, during, before, after);

    expect(await strict.ended(strict.run)).toMatchObject(crashed);
    expect(strict.steps()).toEqual(["first", "answer"]);
    strict.release("answer");
    await strict.turn("two");
    expect(strict.lines).toEqual(["user: one", "answer (partial): re: ", "user: two", "answer: re: one, two"]);

    expect(await during.ended(during.run)).toMatchObject(crashed);
    expect(during.view.run.error.message).toContain("may have taken effect");
    expect(during.steps()).toEqual(["first", "pay"]);

    before.release("first");
    after.release("answer");
    for (const thread of [before, after]) {
      await thread.ended(thread.run);
      expect(thread.lines).toEqual(["user: one", "tool pay ok", "answer: re: one"]);
      await thread.reaches("pay", 1);
    }
  });

  test("a run whose graph or next node is gone fails clearly", async () => {
    const store = newStore();
    const pod = await podOn(store);
    const noNode = await heldAt(pod, "steps", "last");
    const noInnerNode = await heldAt(pod, "nested", "late");
    const noGraph = await heldAt(pod, "strict", "answer");
    const queued = await noGraph.say("two");
    const nothing = () => ({});
    const deployed = {
      steps: chain({ first: nothing, answer: nothing }),
      nested: chain({ first: nothing, inner: chain({ early: nothing, answer: nothing }), last: nothing }),
    };

    await replace(pod, () => startGateway(deployed, { ...store, leaseMs: LEASE_MS }), noNode, noInnerNode, noGraph);

    for (const thread of [noNode, noInnerNode]) {
      expect((await thread.ended(thread.run)).payload.code).toBe("graph_changed");
      expect((await thread.turn("two")).type).toBe("run.completed");
    }
    for (const run of [noGraph.run, queued]) expect((await noGraph.ended(run)).payload.code).toBe("graph_missing");
    expect(noGraph.lines).toEqual(["user: one", "answer (partial): re: ", "user: two"]);
  });

  test("a run that kills every pod fails after three attempts", async () => {
    const store = newStore();
    let pod = await podOn(store);
    const thread = await steered(pod, "steps", "first");
    thread.dieAt("answer");
    const run = await thread.say("one");
    thread.release("first");
    await pod.exited;
    // A pod can die of the run before it says that it listens.
    for (let more = 0; more < 2; more++) await (await podOn(store).catch(() => {}))?.exited;

    pod = await podOn(store);
    await thread.moveTo(pod);

    expect(await thread.ended(run)).toMatchObject(crashed);
    expect(thread.steps()).toEqual(["first", "answer", "answer", "answer"]);
  });
});

test("an embedded pod recovers its runs at restart, without waiting for their leases", async () => {
  const store = sqliteFile();
  const pod = await podOn(store, ["--lease-ms", "3600000"]);
  const thread = await heldAt(pod, "steps", "first");

  await replace(pod, () => gatewayOn(store), thread);
  thread.release("first");

  expect((await thread.ended(thread.run)).type).toBe("run.completed");
});

describe.skipIf(!hasRedis)("beside a second pod", () => {
  test("a run is taken over within the lease time and two seconds", async () => {
    const store = redisOptions();
    const pod = await podOn(store);
    const thread = await heldAt(pod, "steps", "answer");
    await thread.moveTo(await gatewayOn(store));

    await pod.kill();
    const diedAt = Date.now();

    const { occurred_at } = await thread.event("run.recovered");
    expect(Date.parse(occurred_at) - diedAt).toBeLessThan(LEASE_MS + 2000);
  });

  test("stop ends the run of a dead pod as cancelled, without waiting for its lease", async () => {
    const store = redisOptions();
    const pod = await podOn(store, ["--lease-ms", "3600000"]);
    const thread = await heldAt(pod, "steps", "answer");
    await replace(pod, () => gatewayOn(store), thread);

    await thread.send("cancel", { run_id: thread.run });

    expect(await thread.ended(thread.run)).toMatchObject({ type: "run.cancelled", payload: { reason: "stop" } });
    expect(payloadsOf(thread, "run.recovered")).toEqual([]);
    expect(thread.steps()).toEqual(["first", "answer"]);
    expect(thread.lines).toEqual(["user: one", "answer (partial): re: "]);
  });

  test("a run stays stopped after a restart, whether or not its pod heard the stop", async () => {
    const store = redisOptions();
    const pod = await podOn(store);
    const threads = [await heldAt(pod, "steps", "answer"), await heldAt(pod, "steps", "answer")];
    const [heard, unheard] = threads;
    const front = await gatewayOn(store, { role: "gateway" });
    for (const thread of threads) await thread.moveTo(front);
    await heard.send("cancel", { run_id: heard.run });
    await heard.ended(heard.run);
    pod.signal("SIGSTOP");
    await unheard.send("cancel", { run_id: unheard.run });

    await replace(pod, () => gatewayOn(store), ...threads);

    for (const thread of threads) {
      expect((await thread.ended(thread.run)).type).toBe("run.cancelled");
      thread.release("answer");
      await thread.turn("two");
      expect(thread.steps()).toEqual(["first", "answer", "first", "answer", "last"]);
      expect(thread.lines).toEqual(["user: one", "answer (partial): re: ", "user: two", "answer: re: one, two"]);
    }
  });

  test("a frozen pod that wakes stores nothing, shows nothing of its own and takes no further step", async () => {
    const store = redisOptions();
    const pod = await podOn(store);
    const thread = await heldAt(pod, "steps", "answer", "last");
    const onFrozen = await thread.client.follow(thread.id, { after_seq: thread.view.seq });
    await thread.moveTo(await gatewayOn(store));
    pod.signal("SIGSTOP");
    await thread.reaches("answer", 2);
    thread.release("answer");
    await thread.event("node.started", thread.run, ({ node }) => node === "last");
    const { seq } = thread.view;

    pod.signal("SIGCONT");
    await pod.prints(/lost the run's lease/);
    thread.release("last");
    await Promise.all([thread.ended(thread.run), onFrozen.ended(thread.run)]);

    expect(thread.events.slice(seq).map(({ type }) => type)).toEqual(["node.completed", "run.completed"]);
    expect(thread.steps()).toEqual(["first", "answer", "answer", "last"]);
    expect(thread.lines).toEqual(["user: one", "answer: re: one"]);
    expect(onFrozen.events).toEqual(thread.events);
  });

  test('a run that was claimed but not begun does not fail under recovery: "fail"', async () => {
    const store = redisOptions();
    const proxy = await startProxy(new URL(store.redis).port);
    const doomed = await gatewayOn(store, { redis: proxy.url, leaseMs: LEASE_MS });
    const next = await gatewayOn(store);
    /** The command is stored, and the pod that claimed its run in the same commit never hears so. */
    const strand = async (thread, event, command) => {
      const lost = proxy.loseReply(event);
      thread.client.socket.send(JSON.stringify({ id: "stranded", thread_id: thread.id, ...command }));
      await lost;
      proxy.down();
      await thread.moveTo(next);
      await thread.event("run.recovered");
      proxy.restore();
      await expect.poll(async () => (await fetch(`${doomed.url}/readyz`)).status).toBe(200);
    };

    const fresh = await steered(doomed, "strict");
    await strand(fresh, /run\.started/, { type: "enqueue", text: "one" });
    expect((await fresh.ended(fresh.view.run.run_id)).type).toBe("run.completed");

    const resumed = await steered(doomed, "strictAsking");
    const run_id = await resumed.say("one");
    const [{ id }] = await resumed.paused(run_id);
    await strand(resumed, /run\.resumed/, { type: "resume", run_id, answers: { [id]: "tea" } });
    expect(await resumed.paused(run_id, 2)).toMatchObject([{ value: "second?" }]);

    expect([fresh.steps(), resumed.steps()]).toEqual([["first", "answer", "last"], ["between"]]);
  });
});
