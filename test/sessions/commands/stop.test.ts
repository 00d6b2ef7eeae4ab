import { expect, test } from "vitest";
import { agents, CANCELLED, cast } from "../../support/agents.ts";
import { connect } from "../../support/client.ts";
import { completes, hanging, reloaded, showing, stop } from "../../support/controls.ts";
import { startGateway, threadOf } from "../../support/pods.ts";
import { hasRedis } from "../../support/servers/redis.ts";
import { onBothStores, redisOptions } from "../../support/stores.ts";

onBothStores("stop", ({ options }) => {
  async function chat() {
    const parts = cast();
    return { ...parts, thread: await threadOf(agents.createAgent(parts), options()) };
  }

  test("after a reload, the partial answer is on the page and in the model's history", async () => {
    const { thread, prompts } = await chat();
    const run = await thread.say("hang");
    await hanging(thread, run);
    await stop(thread, run);

    const tab = await reloaded(thread);
    expect(tab.lines).toEqual(["user: hang", "answer (partial): so far "]);
    expect(tab.view).toMatchObject({ status: "idle", run: { status: "cancelled", nodes: [{ status: "stopped" }] } });
    await completes(tab, tab.say("go on"));
    expect(prompts.at(-1)).toEqual(["human: hang", "ai: so far ", "human: go on"]);
  });

  test("while a tool runs, the next turn is accepted by a provider that demands every result", async () => {
    const { thread, prompts } = await chat();
    const run = await thread.say("call:stuck");
    await thread.event("tool.start", run);
    await stop(thread, run);
    await completes(thread, thread.say("go on"));
    expect(prompts.at(-1)).toEqual(["human: call:stuck", "ai: [stuck]", CANCELLED, "human: go on"]);
  });

  test("when one of two parallel tools has finished, its result is kept", async () => {
    const { thread, prompts } = await chat();
    const run = await thread.say("call:stuck+quick");
    await showing(thread, "tool stuck running", "tool quick ok");
    await stop(thread, run);
    await completes(thread, thread.say("go on"));
    expect(prompts.at(-1).slice(2, 4)).toEqual(["tool: quick result", CANCELLED]);
  });

  test("just after the run ended and the next began, the next is untouched", async () => {
    const { thread } = await chat();
    const [first, second, third] = await Promise.all(["hi", "hang", "later"].map((text) => thread.say(text)));
    await hanging(thread, second);
    expect(await thread.send("cancel", { run_id: first, clear_queue: true })).toEqual({ status: "completed" });
    expect((await reloaded(thread)).view).toMatchObject({
      status: "running",
      run: { run_id: second },
      queue: [{ run_id: third }],
    });
  });

  test("sent twice, ends the run once and then reports how it ended", async () => {
    const { thread } = await chat();
    const run_id = await thread.say("hang");
    await Promise.all([thread.send("cancel", { run_id }), thread.send("cancel", { run_id })]);
    await thread.ended(run_id);
    expect(await thread.send("cancel", { run_id })).toEqual({ status: "cancelled" });
    expect(thread.events.map(({ type }) => type).filter((type) => type.startsWith("run."))).toEqual([
      "run.queued",
      "run.started",
      "run.stopping",
      "run.cancelled",
    ]);
  });

  test("at any moment of a fast answer, the model remembers exactly what was shown", async () => {
    const parts = cast(async function* (messages) {
      if (messages.at(-1).text === "go on") return yield "ok";
      for (let word = 0; word < 30; word++) yield await new Promise((resolve) => setImmediate(resolve, `${word} `));
    });
    const thread = await threadOf(agents["a subgraph"](parts), options());
    for (const moment of ["run.queued", "node.started", "text.start", "text.end", "node.completed"]) {
      const run_id = await thread.say(moment);
      await thread.event(moment, run_id);
      await thread.send("cancel", { run_id });
      await thread.ended(run_id);
    }
    const shown = thread.view.messages.map(({ kind, text }) => `${kind === "user" ? "human" : "ai"}: ${text}`);
    await completes(thread, thread.say("go on"));
    expect(parts.prompts.at(-1)).toEqual([...shown, "human: go on"]);
  });
});

test.skipIf(!hasRedis)(
  "a stop that reaches another pod stops the run, which stays stopped after a restart",
  async () => {
    const parts = cast();
    const shared = redisOptions();
    const pod = () => startGateway({ graph: agents.createAgent(parts) }, shared);
    const owner = await pod();
    const { id } = await (await connect(owner.url)).create("graph");
    const { run_id } = await (await connect(owner.url)).send({ type: "enqueue", thread_id: id, text: "hang" });
    const other = await pod();
    const thread = await (await connect(other.url)).follow(id, { after_seq: 0 });
    await hanging(thread, run_id);
    await stop(thread, run_id);
    await Promise.all([owner.close(), other.close()]);

    const later = await reloaded({ id, url: (await pod()).url });
    await completes(later, later.say("go on"));
    expect(parts.prompts).toEqual([["human: hang"], ["human: hang", "ai: so far ", "human: go on"]]);
  },
);
