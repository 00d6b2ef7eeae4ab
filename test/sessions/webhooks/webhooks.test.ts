import { Auth } from "@langchain/langgraph-sdk/auth";
import { expect, test } from "vitest";
import { createGateway } from "../../../src/index.ts";
import { WAITS_MS } from "../../../src/sessions/webhooks/sender.ts";
import { clientOf, saying } from "../../dialects/langgraph/gateway.ts";
import { connect } from "../../support/client.ts";
import { gate } from "../../support/graphs.ts";
import { startGateway, threadOf } from "../../support/pods.ts";
import { onBothStores } from "../../support/stores.ts";
import { startReceiver } from "../../support/servers/webhooks.ts";
import { metric } from "../../store/tiered/tiers.ts";
import { agent } from "./agent.ts";

const counted = (pod, { url }, outcome) =>
  metric(pod, `webhooks_total{receiver="${new URL(url).host}",outcome="${outcome}"}`);

onBothStores("webhooks", ({ options }) => {
  test("each ending and pause is told once, signed, with no message text; a merged steer is not", async () => {
    const [all, some] = [await startReceiver(), await startReceiver()];
    const { open, opened } = gate();
    const webhooks = [all.webhook, { ...some.webhook, events: ["run.paused"] }];
    const thread = await threadOf(agent(opened), { ...options(), webhooks });
    const metadata = { team: "Þórshöfn 東京" };
    await thread.send("update", { metadata });

    const steered = await thread.say("work");
    await thread.event("tool.start", steered);
    const steer = await thread.say("my private words", { on_busy: "steer" });
    const dequeued = await thread.say("never mind");
    await thread.send("dequeue", { run_id: dequeued });
    open();
    const ending = await thread.ended(steered);
    expect((await thread.ended(steer)).payload.reason).toBe("merged");
    await thread.send("set_state", { values: { messages: [{ role: "user", content: "a note" }] } });
    const { run_id: failed } = await thread.turn("fail");
    const asking = await thread.say("ask");
    const [first] = await thread.paused(asking);
    await thread.send("resume", { run_id: asking, answers: { [first.id]: "yes" } });
    await thread.paused(asking, 2);
    await thread.send("cancel", { run_id: asking });

    await expect.poll(() => counted(thread, all, "delivered")).toBe(6);
    await expect.poll(() => counted(thread, some, "delivered")).toBe(2);
    const about = { thread_id: thread.id, graph: "graph", principal: "anonymous", metadata };
    const call = (type, run_id, more) => ({
      id: expect.stringMatching(/^msg_[\w-]+$/),
      type,
      timestamp: expect.stringMatching(/^\d{4}-.+Z$/),
      data: { ...about, run_id, ...more },
    });
    const paused = call("run.paused", asking);
    expect(all.tries).toEqual(
      expect.arrayContaining([
        call("run.cancelled", dequeued, { reason: "dequeued" }),
        call("run.completed", ending.run_id),
        call("run.failed", failed, { code: "graph_error" }),
        paused,
        call("run.cancelled", asking, { reason: "stop" }),
      ]),
    );
    expect(some.tries).toEqual([paused, paused]);
    expect(new Set([...all.tries, ...some.tries].map(({ id }) => id)).size).toBe(8);
    expect(all.tries).toHaveLength(6);
  });

  test("a call that fails comes again under its id, even after its thread is deleted; a redirect is a failure", async () => {
    const elsewhere = await startReceiver();
    const receiver = await startReceiver((_, response) => response.setHeader("location", elsewhere.url) && 307);
    const thread = await threadOf(agent(), { ...options(), webhooks: [receiver.webhook] });
    const { run_id } = await thread.turn("hello");
    await expect.poll(() => counted(thread, receiver, "failed")).toBeGreaterThan(0);
    await thread.send("delete", { key: "gone" });
    receiver.answer = () => 200;

    expect(await receiver.took("run.completed", run_id)).toEqual(receiver.tries[0]);
    await expect.poll(() => counted(thread, receiver, "delivered")).toBe(1);
    expect(elsewhere.tries).toEqual([]);
    expect(await thread.send("delete", { key: "gone" })).toEqual({});
    expect((await thread.refused("subscribe")).code).toBe("not_found");
    expect((await thread.refused("create", { graph: "graph" })).code).toBe("conflict");
  });

  test("a receiver that hangs holds up no run and no other receiver", async () => {
    const { open, opened } = gate();
    const [slow, quick] = [await startReceiver(() => opened), await startReceiver()];
    const { url } = await startGateway({ graph: agent() }, { ...options(), webhooks: [slow.webhook, quick.webhook] });
    const client = await connect(url);
    // More threads than a pod calls one receiver for at once.
    const threads = await Promise.all(Array.from({ length: 36 }, () => client.create("graph")));
    const endings = await Promise.all(threads.map((thread) => thread.turn("one")));
    await slow.tried(32);
    endings.push(await threads[0].turn("two"));

    for (const { run_id } of endings) await quick.took("run.completed", run_id);
    expect(slow.taken).toEqual([]);
    open(200);
    for (const { run_id } of endings) await slow.took("run.completed", run_id);
  });
});

test("a receiver that answers 410, or asks for an hour's rest, is left alone, and its pending calls are counted", async () => {
  const gone = await startReceiver(() => 410);
  const busy = await startReceiver((_, response) => response.setHeader("retry-after", "3600") && 429);
  const flaky = await startReceiver(() => 500);
  const thread = await threadOf(agent(), { webhooks: [gone.webhook, busy.webhook, flaky.webhook] });
  await thread.turn("one");
  await expect.poll(() => counted(thread, gone, "abandoned")).toBe(1);
  await expect.poll(() => counted(thread, busy, "failed")).toBe(1);
  await (await thread.client.create("graph")).turn("two");

  // By the time that an ordinary failure has been tried again, the others would have been too.
  await flaky.tried(4);
  expect([gone.tries.length, busy.tries.length]).toEqual([1, 1]);
  await expect.poll(() => metric(thread, "webhooks_waiting")).toBe(5);
});

test("while a secret is rotated a receiver may know either one, and it has timeoutMs to answer", async () => {
  const [old, hanging] = [await startReceiver(), await startReceiver(() => {})];
  const rotated = { url: old.url, secret: hanging.webhook.secret, previousSecret: old.webhook.secret };
  const slow = { ...hanging.webhook, previousSecret: old.webhook.secret, timeoutMs: 200 };
  const thread = await threadOf(agent(), { webhooks: [rotated, slow] });

  await old.took("run.completed", await thread.say("hello"));
  await hanging.tried(1);
  await expect.poll(() => counted(thread, hanging, "failed"), { timeout: 10_000 }).toBeGreaterThan(0);
});

test("the principal is whoever asked for the run", async () => {
  const receiver = await startReceiver();
  const auth = { authenticate: (request) => request.headers.get("x-user"), authorize: () => true };
  const { url } = await startGateway({ graph: agent() }, { ...auth, webhooks: [receiver.webhook] });
  const [alice, bob] = await Promise.all(["alice", "bob"].map((user) => connect(url, { headers: { "x-user": user } })));
  const shared = await bob.follow((await alice.create("graph")).id);

  expect((await receiver.took("run.completed", await shared.say("hello"))).data.principal).toBe("bob");
});

test("/langgraph's webhook holds for that run alone, also when it resumes or forks, and must be on the list", async () => {
  const [listed, other] = [await startReceiver(), await startReceiver()];
  const pod = await startGateway({ agent: agent() }, { webhooks: [{ ...listed.webhook, events: [] }] });
  const { runs, threads } = clientOf(pod.url);
  const named = { webhook: listed.url };
  await runs.wait("t", "agent", { input: saying("unnamed") });
  await runs.wait("t", "agent", { input: saying("named"), ...named });
  const { checkpoint } = (await threads.getHistory("t")).at(-1);
  await runs.wait("t", "agent", { input: saying("a fork"), checkpoint, ...named });
  await runs.wait("t", "agent", { input: saying("ask") });
  await runs.wait("t", "agent", { command: { resume: "yes" }, ...named });

  for (const webhook of [other.url, `${listed.url}&more`, "/hook"]) {
    const refusal = { status: 400, message: expect.not.stringContaining("private") };
    await expect(runs.create("t", "agent", { input: saying("no"), webhook })).rejects.toMatchObject(refusal);
  }
  await expect.poll(() => counted(pod, listed, "delivered")).toBe(3);
  expect(listed.tries.map(({ type }) => type).sort()).toEqual(["run.completed", "run.completed", "run.paused"]);
  expect(other.tries).toEqual([]);
  expect((await threads.get("t")).status).toBe("interrupted");
});

test("a delivery does not make a thread too busy to be copied, as a turn does", async () => {
  const { open, opened } = gate();
  const receiver = await startReceiver(() => opened);
  // This handler runs between the two reads of the source that a copy compares.
  let meanwhile = async () => {};
  const auth = new Auth().authenticate(() => "alice").on("threads:create", () => meanwhile());
  const pod = await startGateway(
    { agent: { graph: agent(), open: true } },
    { langgraphAuth: auth, webhooks: [receiver.webhook] },
  );
  const { runs, threads } = clientOf(pod.url);
  const values = await runs.wait("t", "agent", { input: saying("hello") });
  await receiver.tried(1);
  meanwhile = async () => {
    open(204);
    await expect.poll(() => counted(pod, receiver, "delivered")).toBe(1);
  };

  const { thread_id } = await threads.copy("t");
  expect((await threads.getState(thread_id)).values).toEqual(values);

  meanwhile = async () => {
    meanwhile = async () => {};
    await runs.wait("t", "agent", { input: saying("one more") });
  };
  await expect(threads.copy("t")).rejects.toMatchObject({ status: 409 });
});

test("the first retry is within 10 s, and the waits grow and add up to a day", () => {
  expect(WAITS_MS[0]).toBeLessThan(9000);
  expect(WAITS_MS).toEqual(WAITS_MS.toSorted((a, b) => a - b));
  expect(WAITS_MS.reduce((sum, ms) => sum + ms)).toBeGreaterThanOrEqual(86_400_000);
});

test("a wrong option is named, and its secret is not shown", async () => {
  const good = { url: "http://127.0.0.1:9/hook", secret: `whsec_${"A".repeat(32)}` };
  for (const [problem, ...webhooks] of [
    ['"webhooks.0.secret" is wrong', { ...good, secret: "hunter2" }],
    ['"webhooks.0.secret" is missing', { ...good, secret: undefined }],
    ['"webhooks.0.url" is wrong', { ...good, url: "/hook" }],
    ['"webhooks.0.url" is wrong', { ...good, url: "http://me:hunter2@127.0.0.1:9/" }],
    ['"webhooks.0.events.0" is wrong', { ...good, events: ["run.started"] }],
    ["a URL is listed twice", good, good],
  ]) {
    const { message } = await createGateway({ graphs: {}, webhooks }).catch((error) => error);
    expect(message).toContain(problem);
    expect(message).not.toContain("hunter2");
  }
});
