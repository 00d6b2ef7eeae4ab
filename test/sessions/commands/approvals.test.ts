import { interrupt } from "@langchain/langgraph";
import { expect, test } from "vitest";
import { fan, saying } from "../../support/agents.ts";
import { connect } from "../../support/client.ts";
import { answer, completes, lasting, reloaded, stop } from "../../support/controls.ts";
import { chain } from "../../support/graphs.ts";
import { startGateway, threadOf } from "../../support/pods.ts";
import { onBothStores } from "../../support/stores.ts";

const asks = (question) => () => saying(`${question} ${interrupt(question)}`)();
const one = chain({ ask: asks("Send?") });
const two = fan({ left: asks("Left?"), right: asks("Right?") });

onBothStores("an approval", ({ options }) => {
  test("is there after a reload, when its pod has gone and the log has aged out, and can be answered", async () => {
    const store = { ...lasting(options()), retainMs: 50 };
    const first = await startGateway({ graph: one }, store);
    const thread = await (await connect(first.url)).create("graph");
    const [approval] = await thread.paused(await thread.say("hi"));
    await first.close();

    const { url } = await startGateway({ graph: one }, store);
    const start = async () => {
      const tab = await (await connect(url)).follow(thread.id, { after_seq: 0 });
      tab.client.socket.close();
      return tab.client.frames.find((frame) => frame.thread_id).reason;
    };
    await expect.poll(start, { interval: 100 }).toBe("expired");
    const tab = await reloaded({ id: thread.id, url });
    expect(tab.view).toMatchObject({ status: "paused", messages: [{ text: "hi" }, approval] });
    expect(await answer(tab, approval, "yes")).toEqual({ status: "running" });
    await tab.until(({ status }) => status === "idle");
    expect(tab.lines).toEqual(["user: hi", "approval answered", "answer: Send? yes"]);
  });

  test.each([
    ["two parallel nodes, in order", two, ["Left?", "Right?"]],
    ["two parallel nodes, in reverse", two, ["Right?", "Left?"]],
    ["two nodes of a subgraph", chain({ inner: two }), ["Right?", "Left?"]],
  ])("from each of %s, is answered by its own id", async (_, graph, order) => {
    const thread = await threadOf(graph, options());
    const run = await thread.say("hi");
    const pending = await thread.paused(run);
    const statuses = [];
    for (const question of order) {
      const approval = pending.find(({ value }) => value === question);
      statuses.push((await answer(thread, approval, question.toLowerCase())).status);
    }
    await completes(thread, run);
    expect(statuses).toEqual(["paused", "running"]);
    expect(thread.lines.slice(3).sort()).toEqual(["answer: Left? left?", "answer: Right? right?"]);
  });

  test("from a subgraph gives the same events as from the root", async () => {
    const stories = [];
    for (const graph of [one, chain({ inner: one })]) {
      const thread = await threadOf(graph, options());
      const run = await thread.say("hi");
      await answer(thread, (await thread.paused(run))[0], "yes");
      await completes(thread, run);
      stories.push(thread.events.map(({ type }) => type).filter((type) => !type.startsWith("node.")));
    }
    expect(stories[1]).toEqual(stories[0]);
    expect(stories[0].slice(3, 7)).toEqual(["approval.required", "run.paused", "approval.resolved", "run.resumed"]);
  });

  test("answered differently by two tabs takes one answer, and the other tab gets a conflict", async () => {
    const thread = await threadOf(one, options());
    const run_id = await thread.say("hi");
    const [{ id }] = await thread.paused(run_id);
    const tabs = { yes: thread, no: await reloaded(thread) };
    const replies = await Promise.all(
      Object.entries(tabs).map(([word, { client }]) =>
        client.reply({ type: "resume", thread_id: thread.id, run_id, answers: { [id]: word } }),
      ),
    );
    expect(replies.map((reply) => reply.error?.code ?? "ok").sort()).toEqual(["conflict", "ok"]);
    await completes(thread, run_id);
    expect(thread.lines.at(-1)).toBe(`answer: Send? ${replies[0].ok ? "yes" : "no"}`);
  });

  test("is not taken when another answer of the same command is refused", async () => {
    const thread = await threadOf(two, options());
    const run_id = await thread.say("hi");
    const [a, b] = await thread.paused(run_id);
    const error = await thread.refused("resume", { run_id, answers: { [a.id]: 1, [b.id]: { lc: 1 } } });
    expect(error).toMatchObject({ code: "bad_request", details: { field: `answers.${b.id}.lc` } });
    expect(await thread.send("resume", { run_id, answers: { [a.id]: 1, [b.id]: 2 } })).toEqual({ status: "running" });
  });

  test("is cancelled by a stop, while one that was answered keeps its answer", async () => {
    const thread = await threadOf(two, options());
    const run_id = await thread.say("hi");
    const [a, b] = await thread.paused(run_id);
    await answer(thread, a, "yes");
    expect((await thread.refused("resume", { run_id, answers: { [a.id]: "no" } })).code).toBe("conflict");
    await stop(thread, run_id);
    expect(thread.view.messages.slice(1)).toMatchObject([
      { status: "answered", answer: "yes" },
      { status: "cancelled" },
    ]);
    expect((await thread.refused("resume", { run_id, answers: { [b.id]: "yes" } })).code).toBe("conflict");
    expect(await thread.paused(await thread.say("again"))).toHaveLength(2);
  });
});
