// What clients must get from any engine. A target is a project with the graphs of `js/graphs.ts`, and a way to serve it.
import { existsSync, readFileSync, writeFileSync } from "node:fs";
import { join } from "node:path";
import { Client } from "@langchain/langgraph-sdk";
import { afterAll, beforeAll, describe, expect, test } from "vitest";
import { connect } from "../../support/client.ts";
import { answer, completes, fork, hanging, reloaded, showing, stop } from "../../support/controls.ts";
import { CLI, startPod } from "../../support/pods.ts";
import { launch, scratchFolder } from "../../support/programs.ts";

const CUT_SHORT = /^tool: .*may or may not have taken effect/;

/** `project` is the folder of a `langgraph.json`, and `flags` go to `threadwire serve`. */
export function conformance({ project, flags = [], env = {} }) {
  const serving = ["--config", join(project, "langgraph.json"), ...flags];
  let folder, pod, url;

  beforeAll(async () => {
    folder = scratchFolder();
    const args = [CLI, "serve", "--port", "0", "--data", ":memory:", ...serving];
    pod = launch(process.execPath, args, { env: { ...env, FOLDER: folder.path } });
    [, url] = await pod.prints(/"url":"([^"]+)"/);
  });
  afterAll(async () => {
    await pod.kill();
    folder.remove();
  });

  const threadOf = async (graph, at = url) => Object.assign(await (await connect(at)).create(graph), { url: at });
  const fileOf = ({ id }, suffix) => join(folder.path, `${id}.${suffix}`);
  const release = (thread) => writeFileSync(fileOf(thread, "go"), "");
  const ran = (thread) =>
    existsSync(fileOf(thread, "ran")) ? readFileSync(fileOf(thread, "ran"), "utf8").trim().split("\n").sort() : [];

  /** Starts a run, and resolves with it once its slow tool is running. */
  async function working(thread, text = "call:slow") {
    const run = await thread.say(text);
    await expect.poll(() => ran(thread)).toContain("slow");
    return run;
  }

  /** The history that the model is given, without the note that closes a turn which has no answer. */
  async function recalled(thread) {
    await completes(thread, thread.say("recall"));
    return thread.view.messages
      .at(-1)
      .text.split("\n")
      .filter((line) => !line.startsWith("ai: [The turn ended here"));
  }

  test("a turn is these events, in this order", async () => {
    const thread = await threadOf("loop");
    await completes(thread, thread.say("call:quick"));

    const types = thread.events.map(({ type, payload }) => [type, payload.node ?? payload.name].join(" ").trim());
    expect(types.filter((type, index) => type !== types[index - 1])).toEqual([
      "thread.created",
      "run.queued",
      "run.started",
      "node.started model",
      "tool.call quick",
      "node.completed model",
      "node.started tools",
      "tool.start quick",
      "tool.result",
      "node.completed tools",
      "node.started model",
      "text.start model",
      "text.delta",
      "text.end",
      "node.completed model",
      "run.completed",
    ]);
    expect((await reloaded(thread)).view).toEqual(thread.view);
  });

  describe.each(["agent", "loop", "nested"])("the graph %s", (graph) => {
    test("shows what its rules allow of a tool, and remembers the turn", async () => {
      const thread = await threadOf(graph);
      release(thread);
      await completes(thread, thread.say("call:quick+slow"));

      const [, quick, slow, reply] = thread.view.messages;
      expect(quick).toMatchObject({ name: "quick", status: "ok", args: { note: "né 🙂" }, summary: "QUICK NÉ 🙂" });
      expect(slow).toMatchObject({ name: "slow", status: "ok" });
      expect(JSON.stringify(thread.events)).not.toContain("slow result");
      expect(reply).toMatchObject({ text: "re: call:quick+slow", status: "complete" });
      expect(await recalled(thread)).toEqual([
        "human: call:quick+slow",
        "ai: [quick] [slow]",
        "tool: quick né 🙂",
        "tool: slow result",
        "ai: re: call:quick+slow",
      ]);
    });

    test("is stopped in an answer, and remembers what the user saw", async () => {
      const thread = await threadOf(graph);
      const run = await thread.say("hang");
      await hanging(thread, run);
      await stop(thread, run);

      expect(thread.lines).toEqual(["user: hang", "answer (partial): so far "]);
      expect(await recalled(thread)).toEqual(["human: hang", expect.stringMatching(/^ai: so far/)]);
    });

    test("is stopped in a tool, and every call has a result", async () => {
      const thread = await threadOf(graph);
      const run = await working(thread, "call:quick+slow");
      await showing(thread, "tool quick ok");
      await stop(thread, run);
      release(thread);

      expect((await recalled(thread)).slice(2)).toEqual(["tool: quick né 🙂", expect.stringMatching(CUT_SHORT)]);
    });

    test("pauses for an approval, and the call beside it runs once", async () => {
      const thread = await threadOf(graph);
      const run = await thread.say("call:quick+ask");
      const [approval] = await thread.paused(run);
      expect(approval.value).toEqual({ question: "May I?" });
      await answer(thread, approval, "yes");
      await completes(thread, run);

      expect(ran(thread)).toEqual(["ask", "ask", "quick"]);
      expect((await recalled(thread)).slice(2, 4)).toEqual(["tool: quick né 🙂", "tool: answered yes"]);
    });

    test("branches at an edit, and each branch has its own history", async () => {
      const thread = await threadOf(graph);
      for (const text of ["one", "two"]) await completes(thread, thread.say(text));
      const two = thread.view.messages[2];
      await completes(thread, fork(thread, two, { text: "other" }));
      expect(await recalled(thread)).toEqual(["human: one", "ai: re: one", "human: other", "ai: re: other"]);

      await thread.send("switch", { message_id: two.id });
      expect(await recalled(thread)).toEqual(["human: one", "ai: re: one", "human: two", "ai: re: two"]);
    });

    test("fails without telling why, and the thread goes on", async () => {
      const thread = await threadOf(graph);
      expect(await thread.turn("fail")).toMatchObject({ type: "run.failed", payload: { code: "graph_error" } });

      expect(JSON.stringify(thread.events)).not.toContain("provider");
      await pod.prints(new RegExp(`"thread_id":"${thread.id}".*The provider is down`));
      expect((await recalled(thread))[0]).toBe("human: fail");
    });
  });

  test.for(["agent", "loop"])("the graph %s takes a steer after its tools' results", async (graph) => {
    const thread = await threadOf(graph);
    const run = await working(thread);
    await thread.say("only 2026", { on_busy: "steer" });
    release(thread);
    await completes(thread, run);

    expect(thread.lines).toEqual(["user: call:slow", "tool slow ok", "user: only 2026", "answer: re: only 2026"]);
    expect((await recalled(thread)).slice(2)).toEqual(["tool: slow result", "human: only 2026", "ai: re: only 2026"]);
  });

  test("input, context and set_state pass the graph's reducers, and only listed values are shown", async () => {
    const thread = await threadOf("counter");
    await completes(thread, thread.say("one", { context: { step: 5 } }));
    expect(thread.view.values).toEqual({ count: 5 });
    expect(thread.view.messages[1]).toMatchObject({ kind: "custom", name: "progress", data: { from: 0 } });

    await thread.send("set_state", { values: { count: 10 } });
    await completes(thread, thread.say("two"));
    expect([thread.lines.at(-1), thread.view.values]).toEqual(["answer: was 15", { count: 16 }]);
    expect(JSON.stringify(thread.events)).not.toContain("hidden");
    expect((await thread.refused("enqueue", { text: "three", context: { step: "many" } })).message).toContain("step");
  });

  test("long-term memory outlives a thread", async () => {
    for (const [text, remembered] of [
      ["milk", "nothing"],
      ["eggs", "milk"],
    ]) {
      const thread = await threadOf("memory");
      await completes(thread, thread.say(text));
      expect(thread.lines.at(-1)).toBe(`answer: ${remembered}`);
    }
  });

  test("a factory makes its graph for each run", async () => {
    for (const thread of [await threadOf("factory"), await threadOf("factory")]) {
      await completes(thread, thread.say("hello"));
      expect(thread.lines.at(-1)).toBe(`answer: made for ${thread.id}`);
    }
  });

  test("a graph calls its own gateway, and reads a stream from it", async () => {
    const thread = await threadOf("caller");
    await completes(thread, thread.say("hello"));
    expect(thread.lines.at(-1)).toBe("answer: heard re: hello");
  });

  test("a graph stops before a subgraph, and in there before a RemoteGraph", async () => {
    const thread = await threadOf("stopping");
    const run = await thread.say("hello");
    const [outer] = await thread.paused(run);
    expect(outer.value).toEqual({ before: ["inner"] });
    await answer(thread, outer, true);
    await expect
      .poll(() => thread.view.messages.at(-1))
      .toMatchObject({ value: { before: ["far"] }, status: "pending" });
    await stop(thread, run);
  });

  test("LangGraph's clients get an open graph's state, history and drawing", async () => {
    const client = new Client({ apiUrl: `${url}/langgraph`, apiKey: null });
    const { thread_id } = await client.threads.create();
    await client.runs.wait(thread_id, "open", { input: { messages: [{ role: "user", content: "call:quick" }] } });

    const { values, next } = await client.threads.getState(thread_id);
    expect(next).toEqual([]);
    expect(values.messages).toMatchObject([
      { type: "human", content: "call:quick" },
      { type: "ai", tool_calls: [{ name: "quick", args: { note: "né 🙂" } }] },
      { type: "tool", content: "quick né 🙂" },
      { type: "ai", content: "re: call:quick" },
    ]);
    const history = await client.threads.getHistory(thread_id);
    expect(history.map((state) => state.next)).toEqual([[], ["model"], ["tools"], ["model"], ["__start__"]]);
    const { nodes } = await client.assistants.getGraph("open");
    expect(nodes.map(({ id }) => id).sort()).toEqual(["__end__", "__start__", "model", "tools"]);
  });

  describe("an open graph's stream of states", () => {
    /** Takes a turn for each request, and gives the thread, the states that were streamed, and those that are stored. */
    async function streamed(...requests) {
      const client = new Client({ apiUrl: `${url}/langgraph`, apiKey: null });
      const [thread, states] = [await threadOf("editor"), []];
      for (const request of requests)
        for await (const { event, data } of client.runs.stream(thread.id, "editor", {
          streamMode: "values",
          ...request,
        }))
          if (event === "values") states.push(data);
      const history = await client.threads.getHistory(thread.id, { limit: 50 });
      const stored = history.filter(({ metadata }) => metadata.source === "loop").map(({ values }) => values);
      return { thread, states, stored: stored.toReversed() };
    }
    const saying = (content) => ({ input: { messages: [{ role: "user", content }] } });
    const said = ({ messages }) => messages.map(({ content }) => content).join(" ");

    test("is made from what each step adds, and has no field that checkpoints leave out", async () => {
      const { thread, states, stored } = await streamed(saying("one"), saying("two"));
      expect(states).toEqual(stored);
      const chunks = () => thread.events.filter(({ type }) => type === "graph.chunk");
      await expect.poll(() => chunks().map(({ payload }) => payload.data?.added.length)).toEqual([1, 0, 1, 1, 0, 1]);
    });

    test.each(["values", "updates", "tasks", "events"])(
      "leaves an untracked field out of the log, in the mode %s",
      async (mode) => {
        const { thread } = await streamed({ ...saying("one"), streamMode: mode });
        await expect.poll(() => thread.events.at(-1)?.type).toBe("run.completed");
        const chunks = thread.events.filter(({ type }) => type === "graph.chunk");
        expect(JSON.stringify(chunks)).toContain('"turns":1');
        expect(JSON.stringify(thread.events)).not.toContain("sk-untracked");
      },
    );

    test.each([
      ...["values", "updates", "checkpoints", "tasks", "events"].map((mode) => [mode, true]),
      ["tasks", false],
    ])(
      "leaves out an untracked field that is handed on, or is a subgraph's own, in the mode %s (with subgraphs: %s)",
      async (streamMode, streamSubgraphs) => {
        const client = new Client({ apiUrl: `${url}/langgraph`, apiKey: null });
        const [thread, sent] = [await threadOf("courier"), []];
        const request = { ...saying("one"), streamMode, streamSubgraphs };
        for await (const { data } of client.runs.stream(thread.id, "courier", request)) sent.push(data);
        await expect.poll(() => thread.events.at(-1)?.type).toBe("run.completed");
        expect(JSON.stringify([sent, thread.events])).not.toContain("sk-untracked");
        expect(JSON.stringify(sent)).toContain('"key":"in a message"');
        if (!["tasks", "events"].includes(streamMode)) expect(JSON.stringify(sent)).toContain('"order":{"key":"A-1"}');
      },
    );

    test("follows a message that is changed in place, whether or not its step writes any", async () => {
      const { states, stored } = await streamed(...["one", "mask", "edit", "four"].map(saying));
      expect(states).toEqual(stored);
      expect(said(states.at(-1))).toBe("edited ok masked ok edit ok four ok");
    });

    test("has the message that a command adds", async () => {
      const command = { update: saying("two").input, goto: "mask" };
      const { states, stored } = await streamed(saying("one"), { command }, saying("three"));
      expect(states.at(-1)).toEqual(stored.at(-1));
      expect(said(states.at(-1))).toBe("one ok two ok three ok");
    });
  });

  test("a history of several megabytes reaches the model whole and in order", async () => {
    const thread = await threadOf("open");
    const texts = ["a", "b", "c", "d"].flatMap((letter) => [letter.repeat(700_000), letter]);
    const messages = texts.map((content) => ({ role: "user", content }));
    await completes(
      thread,
      thread.send("enqueue", { input: { messages } }).then(({ run_id }) => run_id),
    );
    const lines = (await recalled(thread)).slice(0, -1);
    expect(lines.map((line, index) => line === `human: ${texts[index]}`)).toEqual(texts.map(() => true));
  });

  test("a message of a megabyte reaches the model whole, and comes back whole", async () => {
    const thread = await threadOf("loop");
    const text = Array.from({ length: 70_000 }, (_, index) => `${index}é🙂\u2028`).join("");
    await completes(thread, thread.say(text));
    expect((await recalled(thread))[0] === `human: ${text}`).toBe(true);
  });

  test("another pod takes runs over after a crash and after a drain, and no tool runs twice", async () => {
    const serve = () =>
      startPod([...serving, "--data", join(folder.path, "threads.db")], { env: { ...env, FOLDER: folder.path } });
    const on = async (pod, { id }) => (await connect(pod.url)).follow(id, { after_seq: 0 });
    const first = await serve();
    const [crashed, paused] = [await threadOf("nested", first.url), await threadOf("agent", first.url)];
    const crashedRun = await working(crashed, "call:quick+slow");
    await showing(crashed, "tool quick ok");
    const pausedRun = await paused.say("call:ask");
    const [approval] = await paused.paused(pausedRun);
    await first.kill();

    const second = await serve();
    const [recovered, resumed] = [await on(second, crashed), await on(second, paused)];
    await completes(recovered, crashedRun);
    expect((await recalled(recovered)).slice(2, 4)).toEqual([
      "tool: quick né 🙂",
      expect.stringMatching(/unknown|may/),
    ]);
    expect(ran(crashed)).toEqual(["quick", "slow"]);
    await answer(resumed, approval, "yes");
    await completes(resumed, pausedRun);

    const drained = await threadOf("loop", second.url);
    const drainedRun = await working(drained);
    second.signal("SIGTERM");
    await second.prints(/draining/);
    release(drained);
    expect(await second.exited).toBe(0);

    const handedOver = await on(await serve(), drained);
    await completes(handedOver, drainedRun);
    expect(handedOver.lines).toEqual(["user: call:slow", "tool slow ok", "answer: re: call:slow"]);
    expect(ran(drained)).toEqual(["slow"]);
  });
}
