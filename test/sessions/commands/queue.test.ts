import { expect, test } from "vitest";
import { agents, cast } from "../../support/agents.ts";
import { connect } from "../../support/client.ts";
import { answer, completes, fork, hanging, lasting, reloaded, showing, stop } from "../../support/controls.ts";
import { gate } from "../../support/graphs.ts";
import { startGateway, threadOf } from "../../support/pods.ts";
import { onBothStores } from "../../support/stores.ts";

onBothStores("the queue", ({ options }) => {
  /** A thread whose first run never ends by itself. */
  async function busy(rules, more) {
    const parts = cast();
    const thread = await threadOf({ graph: agents.createAgent(parts), ...rules }, { ...options(), ...more });
    const active = await thread.say("hang");
    await hanging(thread, active);
    return { ...parts, thread, active };
  }
  const sayAll = (thread, ...texts) => Promise.all(texts.map((text) => thread.say(text)));
  const reasonOf = async (thread, run) => (await thread.ended(run)).payload.reason;
  const asked = (thread) => thread.view.messages.filter(({ kind }) => kind === "user").map(({ text }) => text);

  test("is the same in every tab, and any tab can edit it or take a run out", async () => {
    const { thread, active, prompts } = await busy();
    const [a, b, c] = await sayAll(thread, "a", "b", "c");
    const tab = await reloaded(thread);
    expect(tab.view.queue.map((entry) => [entry.run_id, entry.after_run_id])).toEqual([
      [a, active],
      [b, a],
      [c, b],
    ]);

    await tab.send("edit", { run_id: c, text: "edited" });
    await tab.send("dequeue", { run_id: b });
    expect(await reasonOf(thread, b)).toBe("dequeued");
    expect(thread.view.queue[1]).toMatchObject({ after_run_id: a, input: { messages: [{ content: "edited" }] } });
    await stop(thread, active);
    await completes(thread, c);
    expect(prompts.at(-1).slice(2)).toEqual(["human: a", "ai: re: a", "human: edited"]);
  });

  test("runs in order after every tab has closed and the pod has restarted", async () => {
    const store = lasting(options());
    const held = gate();
    const graph = agents.createAgent(
      cast(async function* (messages) {
        await held.opened;
        yield `re: ${messages.at(-1).text}`;
      }),
    );
    const first = await startGateway({ graph }, store);
    const thread = await (await connect(first.url)).create("graph");
    const runs = await sayAll(thread, "running", "a", "b", "c");
    thread.client.socket.terminate();
    await first.close();
    held.open();

    const tab = await (await connect((await startGateway({ graph }, store)).url)).follow(thread.id, { after_seq: 0 });
    await completes(tab, runs.at(-1));
    expect(tab.lines).toEqual(["running", "a", "b", "c"].flatMap((text) => [`user: ${text}`, `answer: re: ${text}`]));
  });

  test("goes on after a run fails", async () => {
    const thread = await threadOf(agents.createAgent(cast()), options());
    const [failing, next] = await sayAll(thread, "fail", "next");
    await completes(thread, next);
    expect(await thread.send("cancel", { run_id: failing })).toEqual({ status: "failed" });
  });

  test("clear empties it, and the active run goes on", async () => {
    const { thread, active } = await busy();
    const removed = await sayAll(thread, "a", "b");
    expect(await thread.send("clear")).toEqual({ removed });
    expect(await thread.send("clear")).toEqual({ removed: [] });
    expect((await reloaded(thread)).view).toMatchObject({ status: "running", run: { run_id: active }, queue: [] });
  });

  test("cancel takes a queued run out, and with clear_queue nothing starts after a stop", async () => {
    const { thread, active } = await busy();
    const [a, b] = await sayAll(thread, "a", "b");
    expect(await thread.send("cancel", { run_id: a })).toEqual({ status: "cancelled" });
    await thread.send("cancel", { run_id: active, clear_queue: true });
    expect(await Promise.all([a, b, active].map((run) => reasonOf(thread, run)))).toEqual(["stop", "dequeued", "stop"]);
    expect((await reloaded(thread)).view).toMatchObject({ status: "idle", queue: [] });
  });

  test("a run expires while it waits, with no command to prompt it, and never once it has started", async () => {
    const { thread, active } = await busy();
    await stop(thread, active);
    const started = await thread.say("hang", { expires_in_ms: 1 });
    const waiting = await thread.say("late", { expires_in_ms: 50 });
    expect((await thread.event("run.queued", waiting)).payload.expires_at).toMatch(/Z$/);
    expect(await reasonOf(thread, waiting)).toBe("expired");
    expect(thread.view).toMatchObject({ status: "running", run: { run_id: started } });
  });

  test("stillValid sees the run and the state that it would start from", async () => {
    const seen = [];
    const stillValid = async (run, { messages = [] }) => {
      const { content } = run.input.messages[0];
      seen.push([content, messages.at(-1)?.content]);
      if (content === "broken") throw new Error("The secret check broke.");
      return content !== "old";
    };
    const { thread, active } = await busy({ stillValid });
    const [old, broken, good] = await sayAll(thread, "old", "broken", "good");
    await stop(thread, active);
    await completes(thread, good);
    expect(await reasonOf(thread, old)).toBe("stale");
    expect((await thread.ended(broken)).payload).toEqual({
      code: "graph_error",
      message: expect.not.stringContaining("secret"),
    });
    expect(asked(thread)).toEqual(["hang", "good"]);
    expect(Object.fromEntries(seen)).toEqual({ hang: undefined, old: "so far ", broken: "so far ", good: "so far " });
  });

  test("after a rollback, stillValid does not see the run that was rolled back", async () => {
    const seen = [];
    const { thread } = await busy({ stillValid: (_, { messages = [] }) => seen.push(messages.length) > 0 });
    await completes(thread, thread.say("instead", { on_busy: "rollback" }));
    expect(seen).toEqual([0, 0]);
  });

  test("a run that is edited while stillValid is asked is checked again", async () => {
    const [entered, held] = [gate(), gate()];
    const stillValid = async ({ input }) => (entered.open(), await held.opened, input.messages[0].content === "fine");
    const thread = await threadOf({ graph: agents.createAgent(cast()), stillValid }, options());
    const run_id = await thread.say("fine");
    await entered.opened;
    await thread.send("edit", { run_id, text: "not fine" });
    held.open();
    expect(await reasonOf(thread, run_id)).toBe("stale");
  });

  test("after_run_id lets only a tab that has caught up add to it", async () => {
    const thread = await threadOf(agents.createAgent(cast()), options());
    const first = await thread.say("hi", { after_run_id: null });
    await completes(thread, first);
    const active = await thread.say("hang", { after_run_id: first });
    const queued = await thread.say("a", { after_run_id: active });
    for (const after_run_id of [null, first, active, "unknown"]) {
      expect(await thread.refused("enqueue", { text: "b", after_run_id })).toMatchObject({
        code: "conflict",
        details: { run_id: queued },
      });
    }
    await thread.send("dequeue", { run_id: queued });
    await thread.say("b", { after_run_id: active });
  });

  test("a message that interrupts a run which is being rolled back also goes on from before it", async () => {
    const parts = cast();
    const [held, entered] = [gate(), gate()];
    let hold = false;
    const graph = async () => (hold && (entered.open(), await held.opened), agents.createAgent(parts));
    const thread = await threadOf(graph, options());
    hold = true;
    await thread.say("wrong");
    await entered.opened;
    const second = await thread.say("second", { on_busy: "rollback" });
    await thread.say("first", { on_busy: "interrupt" });
    held.open();
    await completes(thread, second);
    expect(parts.prompts.at(-1)).toEqual(["human: first", "ai: re: first", "human: second"]);
  });

  test('"reject" is busy until the thread is idle', async () => {
    const { thread, active } = await busy();
    expect(await thread.refused("enqueue", { text: "a", on_busy: "reject" })).toMatchObject({
      code: "busy",
      details: { run_id: active },
    });
    await stop(thread, active);
    await completes(thread, thread.say("a", { on_busy: "reject" }));
  });

  test('"interrupt" keeps what the active run did, and goes before the queue', async () => {
    const { thread, active, prompts } = await busy();
    const later = await thread.say("later");
    await thread.say("now", { on_busy: "interrupt" });
    await completes(thread, later);
    expect(await reasonOf(thread, active)).toBe("interrupted");
    expect(prompts.at(-1)).toEqual(["human: hang", "ai: so far ", "human: now", "ai: re: now", "human: later"]);
  });

  test('"rollback" goes on from before the active run, which stays as a sibling', async () => {
    const { thread, active, prompts } = await busy();
    const [first] = thread.view.messages;
    await completes(thread, thread.say("instead", { on_busy: "rollback" }));
    expect(await reasonOf(thread, active)).toBe("rolled_back");
    expect(prompts.at(-1)).toEqual(["human: instead"]);
    expect(thread.lines).toEqual(["user: instead", "answer: re: instead"]);
    expect(thread.view.messages[0].alternatives).toEqual({ index: 1, ids: [first.id, thread.view.messages[0].id] });

    await thread.send("switch", { message_id: first.id });
    await completes(thread, thread.say("go on"));
    expect(prompts.at(-1)).toEqual(["human: hang", "ai: so far ", "human: go on"]);
  });

  test('"rollback" of a paused run that has had a side effect needs confirming', async () => {
    const parts = cast();
    const thread = await threadOf(
      { graph: agents.createAgent(parts), tools: { pay: { sideEffect: true } } },
      options(),
    );
    await completes(thread, thread.say("hi"));
    await thread.paused(await thread.say("call:pay call:ask"));
    expect(await thread.refused("enqueue", { text: "instead", on_busy: "rollback" })).toMatchObject({
      code: "confirmation_required",
      details: { calls: [{ name: "pay", message_id: thread.view.messages[3].id }] },
    });
    await completes(thread, thread.say("instead", { on_busy: "rollback", confirm: true }));
    expect(parts.prompts.at(-1)).toEqual(["human: hi", "ai: re: hi", "human: instead"]);
  });

  test('"rollback" of a regenerate goes on from the branch that was on screen before it', async () => {
    const parts = cast();
    const thread = await threadOf(agents["a subgraph"](parts), options());
    const run = await thread.say("call:quick hang");
    await hanging(thread, run);
    await stop(thread, run);
    await completes(thread, thread.say("next"));
    const before = thread.lines;
    await hanging(thread, await fork(thread, thread.view.messages[2]));
    await completes(thread, thread.say("instead", { on_busy: "rollback" }));
    expect(thread.lines).toEqual([...before, "user: instead", "answer: re: instead"]);
    expect(thread.view.messages[2].alternatives).toMatchObject({ index: 0, ids: { length: 2 } });
    expect(parts.prompts.at(-1).slice(1, 5)).toEqual([
      "ai: [quick]",
      "tool: quick result",
      "ai: so far ",
      "human: next",
    ]);
  });

  test.each(["interrupt", "rollback"])('"%s" on an idle thread is a plain turn', async (on_busy) => {
    const thread = await threadOf(agents.createAgent(cast()), options());
    for (const text of ["a", "b"]) await completes(thread, thread.say(text, { on_busy }));
    expect(asked(thread)).toEqual(["a", "b"]);
  });

  test("waits for a paused run, and when it is full holds back neither an answer nor a stop", async () => {
    const thread = await threadOf(agents.createAgent(cast()), { ...options(), limits: { queue_length: 2 } });
    const run = await thread.say("call:ask hang");
    const [approval] = await thread.paused(run);
    const [, last] = await sayAll(thread, "a", "b");
    expect(await thread.refused("enqueue", { text: "c" })).toMatchObject({
      code: "limit",
      details: { limit: "queue_length" },
    });
    await answer(thread, approval, "yes");
    await showing(thread, "answer (streaming): so far ");
    expect(thread.view.queue).toHaveLength(2);
    await stop(thread, run);
    await completes(thread, last);
  });
});
