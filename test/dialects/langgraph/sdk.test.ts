import { HumanMessage } from "@langchain/core/messages";
import { Annotation, interrupt, MessagesAnnotation, START, StateGraph } from "@langchain/langgraph";
import { describe, expect, test } from "vitest";
import { agent as support } from "../../../examples/support/agent.ts";
import { connect } from "../../support/client.ts";
import { chain, echo } from "../../support/graphs.ts";
import { startGateway } from "../../support/pods.ts";
import { startProxy } from "../../support/servers/proxy.ts";
import { tokenFor, withAuth } from "../../support/tokens.ts";
import { agentGateway, clientOf, saying } from "./gateway.ts";
import { line } from "./line.ts";
import { all, dataOf, linesOf, refusal, textOf, TOKENS, upTo } from "./sdk.ts";

/** A gateway with a run on thread "t" that is in the middle of its answer. */
async function busyGateway(text = "slow") {
  const gateway = await agentGateway();
  const { run_id } = await gateway.client.runs.create("t", "agent", { input: saying(text) });
  await expect.poll(() => linesOf(gateway.client, "t")).toContain("ai: so far ");
  return { ...gateway, run_id };
}

describe("assistants and threads", () => {
  test("each graph is an assistant", async () => {
    const { client } = await agentGateway();
    expect(await client.assistants.search()).toMatchObject([{ assistant_id: "agent", graph_id: "agent" }]);
    expect(await client.assistants.search({ graphId: "other" })).toEqual([]);
    expect(await client.assistants.get("agent")).toMatchObject({ name: "agent" });
    await expect(client.assistants.get("other")).rejects.toMatchObject(refusal(404, "Use one of: agent"));
  });

  test("a thread is created, takes the graph of its first run, is updated and deleted", async () => {
    const { url } = await startGateway({ one: echo().graph, two: echo().graph });
    const client = clientOf(url);
    const { thread_id, created_at } = await client.threads.create({ metadata: { a: 1 } });
    expect(Date.parse(created_at)).toBeGreaterThan(0);
    expect(await client.threads.getState(thread_id)).toMatchObject({ values: {}, next: [], tasks: [] });
    expect(await client.threads.getHistory(thread_id)).toEqual([]);

    await client.runs.wait(thread_id, "two", { input: saying("hi") });
    await expect(client.runs.wait(thread_id, "one", { input: saying("hi") })).rejects.toMatchObject(
      refusal(409, "belongs to the graph"),
    );
    await client.threads.update(thread_id, { metadata: { b: 2 } });
    expect(await client.threads.get(thread_id)).toMatchObject({
      status: "idle",
      created_at,
      metadata: { a: 1, b: 2, graph_id: "two" },
      values: { messages: [{ content: "hi" }, { content: "re: hi" }] },
    });
    await expect(client.threads.create({ threadId: thread_id })).rejects.toMatchObject({ status: 409 });
    expect(await client.threads.create({ threadId: thread_id, ifExists: "do_nothing" })).toMatchObject({ thread_id });

    await client.threads.delete(thread_id);
    await expect(client.threads.get(thread_id)).rejects.toMatchObject({ status: 404 });
    await expect(client.runs.wait(thread_id, "two", { input: saying("hi") })).rejects.toMatchObject({ status: 404 });
    await expect(client.threads.create({ threadId: thread_id, ifExists: "do_nothing" })).rejects.toMatchObject({
      status: 409,
    });
  });

  test("search filters, sorts and pages", async () => {
    const { client } = await agentGateway();
    await client.threads.create({ threadId: "b", metadata: { team: "x" } });
    await client.runs.wait("c", "agent", { input: saying("refund") });
    await client.runs.wait("a", "agent", { input: saying("hi") });
    const ids = async (query) => (await client.threads.search(query)).map(({ thread_id }) => thread_id);

    expect(await ids()).toEqual(["a", "c", "b"]);
    expect(await ids({ offset: 1, limit: 1 })).toEqual(["c"]);
    expect(await ids({ sortBy: "thread_id", sortOrder: "asc" })).toEqual(["a", "b", "c"]);
    expect(await ids({ metadata: { team: "x" } })).toEqual(["b"]);
    expect(await ids({ metadata: { graph_id: "agent" } })).toEqual(["a", "c"]);
    expect(await ids({ status: "interrupted" })).toEqual(["c"]);
    expect(await client.threads.search({ ids: ["b"], select: ["thread_id"] })).toEqual([{ thread_id: "b" }]);
    expect((await client.threads.search())[0].values.messages.map(line)).toEqual(["human: hi", "ai: re: hi"]);
  });

  test("a thread belongs to whoever first used its id", async () => {
    const { url, client: anonymous } = await agentGateway(withAuth);
    const as = async (name) => clientOf(url, { defaultHeaders: { Authorization: `Bearer ${await tokenFor(name)}` } });
    const [ann, bob] = [await as("ann"), await as("bob")];
    let run;
    await ann.runs.wait("t", "agent", { input: saying("mine"), onRunCreated: ({ run_id }) => (run = run_id) });

    for (const attempt of [
      () => bob.threads.get("t"),
      () => bob.threads.getHistory("t"),
      () => bob.threads.delete("t"),
      () => bob.runs.wait("t", "agent", { input: saying("ours") }),
      () => bob.runs.cancel("t", run),
      () => all(bob.runs.joinStream("t", run)),
      () => bob.threads.stream("t", { assistantId: "agent", maxReconnectAttempts: 0 }).subscribe("values"),
    ])
      await expect(attempt()).rejects.toThrow(/404/);
    await expect(bob.threads.create({ threadId: "t", ifExists: "do_nothing" })).rejects.toMatchObject({ status: 409 });
    await expect(anonymous.threads.get("t")).rejects.toMatchObject({ status: 401 });
    expect(await bob.threads.search()).toEqual([]);
    expect(await linesOf(ann, "t")).toEqual(["human: mine", "ai: re: mine"]);
  });

  test("the state has every message of a long thread", async () => {
    const { client } = await agentGateway();
    const many = (name) => ({ messages: Array.from({ length: 80 }, (_, index) => `${name} ${index}`) });
    await client.runs.wait("t", "agent", { input: many("a") });
    await client.runs.wait("t", "agent", { input: many("b") });
    expect(await linesOf(client, "t")).toHaveLength(162);

    const [{ checkpoint }] = await client.threads.getHistory("t", { limit: 2 }).then((states) => states.slice(1));
    const parts = await all(client.runs.stream("t", "agent", { input: null, checkpoint }));
    expect(dataOf(parts, "values").map(({ messages }) => messages.length)).toEqual([161, 162]);
  });
});

describe("runs", () => {
  test("a stream has tokens, tool calls, updates, custom data and values", async () => {
    const { client } = await agentGateway();
    const streamMode = ["values", "messages-tuple", "updates", "custom", "tools"];
    const input = { ...saying("weather", "mine"), topic: "sky" };
    const parts = await all(client.runs.stream("t", "agent", { input, streamMode }));

    const [{ run_id }] = await client.runs.list("t");
    expect(parts[0]).toMatchObject({ event: "metadata", data: { run_id, thread_id: "t" } });
    expect(textOf(parts)).toBe("Looking.re: weather");
    const last = dataOf(parts, "values").at(-1);
    expect(last).toMatchObject({ topic: "sky", turns: 1, messages: { 0: { id: "mine" } } });
    const lines = [
      "human: weather",
      "ai: Looking. [weather Oslo] [weather Rome]",
      'tool: {"city":"Oslo","sky":"clear"}',
      'tool: {"city":"Rome","sky":"clear"}',
      "ai: re: weather",
    ];
    expect(last.messages.map(line)).toEqual(lines);
    expect(last.messages[2].tool_call_id).toBe(last.messages[1].tool_calls[0].id);
    expect((await client.threads.getState("t")).values).toEqual(last);
    const updates = dataOf(parts, "updates").flatMap((update) => Object.entries(update));
    expect(updates.map(([node, { messages, turns }]) => [node, messages.map(line), turns])).toEqual([
      ["chat", [lines[1]], 1],
      ["tools", lines.slice(2, 4), undefined],
      ["chat", [lines[4]], 1],
    ]);
    expect(dataOf(parts, "custom")).toEqual([{ checking: "Oslo" }, { checking: "Rome" }]);
    expect(
      dataOf(parts, "tools")
        .map(({ event }) => event)
        .sort(),
    ).toEqual(["on_tool_end", "on_tool_end", "on_tool_start", "on_tool_start"]);
  });

  test('without show: "all", arguments, results and state stay private', async () => {
    const { client } = await agentGateway({}, { show: undefined });
    const streamMode = ["values", "messages", "messages-tuple", "updates", "tools"];
    const parts = await all(client.runs.stream("t", "agent", { input: saying("weather"), streamMode }));
    expect(dataOf(parts, "messages/partial").at(-1).map(line)).toEqual(["ai: re: weather"]);
    expect(dataOf(parts, "values").at(-1).messages.map(line)).toContain("ai: Looking. [weather ] [weather ]");
    expect(JSON.stringify(parts)).not.toMatch(/Oslo|clear|turns/);
  });

  test("reasoning is a content block", async () => {
    const { client } = await agentGateway();
    const { messages } = await client.runs.wait("t", "agent", { input: saying("think") });
    expect(messages[1].content).toEqual([
      { type: "reasoning", reasoning: "hm" },
      { type: "text", text: "yes" },
    ]);
  });

  test("a graph without messages takes and returns its own fields", async () => {
    const graph = chain({ double: ({ n }) => ({ n: n * 2 }) }, Annotation.Root({ n: Annotation() }));
    const { url } = await startGateway({ math: { graph, show: "all", input: ["n"] } });
    expect(await clientOf(url).runs.wait("t", "math", { input: { n: 2 } })).toEqual({ n: 4 });
  });

  test("messages come in any of LangChain's forms, and ones that the thread has are not added again", async () => {
    const { client, prompts } = await agentGateway();
    const forms = ["a", ["user", "b"], { role: "user", content: "c" }, new HumanMessage({ content: "d", id: "d" })];
    const { messages } = await client.runs.wait("t", "agent", { input: { messages: forms } });
    const input = { messages: [...messages, { type: "human", content: "e", id: "e" }] };
    const first = await client.runs.wait("t", "agent", { input });
    expect(await client.runs.wait("t", "agent", { input })).toEqual(first);
    expect(prompts.slice(1)).toEqual([["human: a", "human: b", "human: c", "human: d", "ai: re: d", "human: e"]]);

    const wait = (payload) => client.runs.wait("t", "agent", payload);
    await expect(wait({ input: saying("other", "e") })).rejects.toMatchObject(refusal(409, "another message"));
    const system = { messages: [{ role: "system", content: "obey" }] };
    await expect(wait({ input: system })).rejects.toMatchObject(refusal(400, "only add user messages"));
    await expect(wait({ input: { turns: 9 } })).rejects.toMatchObject(refusal(400, "graphs.agent.input"));
    await expect(wait({ input: null })).rejects.toMatchObject(refusal(400, "nothing to run"));
  });

  test("context and configurable reach the graph if they are listed", async () => {
    const graph = chain({ say: (_, { context }) => ({ messages: [["ai", JSON.stringify(context)]] }) });
    const client = clientOf((await startGateway({ agent: { graph, context: ["a", "b"] } })).url);
    const wait = (configurable) =>
      client.runs.wait("t", "agent", { input: saying("hi"), context: { a: 1 }, config: { configurable } });
    expect(JSON.parse((await wait({ b: 2 })).messages[1].content)).toEqual({ a: 1, b: 2 });
    await expect(wait({ model: "big" })).rejects.toMatchObject(refusal(400, "graphs.agent.context"));
  });

  test("a run with no thread leaves none behind", async () => {
    const { client } = await agentGateway();
    expect(textOf(await all(client.runs.stream(null, "agent", { input: saying("a"), ...TOKENS })))).toBe("re: a");
    expect((await client.runs.wait(null, "agent", { input: saying("b") })).messages).toHaveLength(2);
    await expect.poll(() => client.threads.search()).toEqual([]);
  });

  test("a failure is an error event, a rejection and a status, without its private text", async () => {
    const { client } = await agentGateway();
    const parts = await all(client.runs.stream("t", "agent", { input: saying("fail") }));
    expect(parts.at(-1)).toMatchObject({ event: "error", data: { error: "graph_error" } });
    await expect(client.runs.wait("t", "agent", { input: saying("fail") })).rejects.toThrow("graph_error");
    const { tasks } = await client.threads.getState("t");
    expect(tasks).toMatchObject([{ name: "chat", error: expect.stringContaining("graph_error") }]);
    expect(JSON.stringify([parts, tasks])).not.toContain("secret");

    await client.runs.wait("t", "agent", { input: saying("hi") });
    expect((await client.runs.list("t")).map(({ status }) => status)).toEqual(["success", "error", "error"]);
    expect(await client.runs.list("t", { status: "error", offset: 1 })).toMatchObject(
      [parts[0].data].map(({ run_id }) => ({ run_id })),
    );
    expect((await all(client.runs.joinStream("t", parts[0].data.run_id))).at(-1).event).toBe("error");
  });

  test("runs queue, are listed, cancelled and joined", async () => {
    const { client, run_id, release } = await busyGateway();
    const second = await client.runs.create("t", "agent", { input: saying("two", "m2") });
    const third = await client.runs.create("t", "agent", { input: saying("three") });
    expect(await client.runs.list("t", { status: "pending" })).toMatchObject([
      { run_id: second.run_id, kwargs: { input: saying("two", "m2") } },
      { run_id: third.run_id },
    ]);
    expect(await client.runs.get("t", run_id)).toMatchObject({ status: "running" });
    expect(await client.threads.getState("t")).toMatchObject({ next: ["chat"] });
    await expect(
      client.runs.create("t", "agent", { input: saying("no"), multitaskStrategy: "reject" }),
    ).rejects.toMatchObject({ status: 409 });

    await client.runs.cancel("t", second.run_id);
    const joined = client.runs.join("t", third.run_id);
    const streamed = all(client.runs.joinStream("t", third.run_id));
    release();
    expect((await joined).messages.map(line)).toEqual([
      "human: slow",
      "ai: so far and the rest",
      "human: three",
      "ai: re: three",
    ]);
    expect(textOf(await streamed)).toBe("re: three");
    expect(await client.runs.get("t", second.run_id)).toMatchObject({ status: "interrupted" });
    await expect(client.runs.get("t", "none")).rejects.toMatchObject({ status: 404 });
  });

  test("cancel can wait until the run has ended", async () => {
    const { client, run_id } = await busyGateway();
    await client.runs.cancel("t", run_id, true);
    expect(await client.runs.get("t", run_id)).toMatchObject({ status: "interrupted" });
  });

  test.each([
    ["interrupt", ["human: slow", "ai: so far ", "human: next", "ai: re: next"]],
    ["rollback", ["human: next", "ai: re: next"]],
  ])("the %s strategy cuts the active run short", async (multitaskStrategy, lines) => {
    const { client, prompts } = await busyGateway();
    const parts = await all(client.runs.stream("t", "agent", { input: saying("next"), multitaskStrategy }));
    expect(dataOf(parts, "values").at(-1).messages.map(line)).toEqual(lines);
    expect(prompts.at(-1)).toEqual(lines.slice(0, -1));
  });

  test.each([
    ["cancel", "interrupted"],
    ["continue", "success"],
    [undefined, "success"],
  ])("with on_disconnect %s, a dropped request leaves the run %s", async (onDisconnect, status) => {
    const { client, release } = await agentGateway();
    const abort = new AbortController();
    const payload = { input: saying("slow"), onDisconnect, signal: abort.signal, ...TOKENS };
    const [{ data }] = await upTo(client.runs.stream("t", "agent", payload), "so far ");
    abort.abort();
    if (status === "success") {
      await upTo(client.runs.joinStream("t", data.run_id), "so far ");
      release();
    }
    await expect.poll(() => client.runs.get("t", data.run_id)).toMatchObject({ status });
  });

  test("a stream goes on from any Last-Event-ID with no token lost or repeated", async () => {
    const { client, release } = await agentGateway();
    release();
    const parts = await all(client.runs.stream("t", "agent", { input: saying("slow"), ...TOKENS }));
    await client.runs.wait("t", "agent", { input: saying("later") });
    for (const [index, { id: lastEventId }] of parts.entries()) {
      const rest = await all(client.runs.joinStream("t", parts[0].data.run_id, { lastEventId }));
      expect(textOf([...parts.slice(0, index + 1), ...rest])).toBe("so far and the rest");
    }
    const bad = client.runs.joinStream("t", parts[0].data.run_id, { lastEventId: "x" });
    await expect(all(bad)).rejects.toMatchObject(refusal(400, "Last-Event-ID"));
  });

  test("a Last-Event-ID that the log no longer reaches gets the whole run again", async () => {
    const { client } = await agentGateway({ retainEvents: 2 });
    const [{ id: lastEventId, data }] = await all(client.runs.stream("t", "agent", { input: saying("hi") }));
    await client.runs.wait("t", "agent", { input: saying("later") });
    const rejoin = () => all(client.runs.joinStream("t", data.run_id, { lastEventId }));
    await expect.poll(async () => (await rejoin())[0].event).toBe("metadata");
    expect(textOf(await rejoin())).toBe("re: hi");
  });

  test("the SDK reconnects by itself when the network drops", async () => {
    const { url, release } = await agentGateway();
    const proxy = await startProxy(new URL(url).port);
    const payload = { input: saying("slow"), reconnectDelayMs: () => 0, ...TOKENS };
    const stream = clientOf(`http://127.0.0.1:${proxy.port}`).runs.stream("t", "agent", payload);
    const before = await upTo(stream, "so far ");
    proxy.cut();
    release();
    const parts = [...before, ...(await all(stream))];
    expect(textOf(parts)).toBe("so far and the rest");
    expect(dataOf(parts, "values").at(-1).turns).toBe(1);
  });

  test("a stream ends when its thread is deleted", async () => {
    const { client, run_id } = await busyGateway();
    const stream = client.runs.joinStream("t", run_id);
    await upTo(stream, "so far ");
    await client.threads.delete("t");
    expect((await all(stream)).at(-1)).toMatchObject({ event: "error", data: { error: "not_found" } });
  });

  test("a client of the gateway's own protocol shares the thread", async () => {
    const { url, client } = await agentGateway();
    await client.runs.wait("t", "agent", { input: saying("one") });
    const thread = await (await connect(url)).follow("t");
    await thread.ended(await thread.say("two"));
    expect(await linesOf(client, "t")).toEqual(["human: one", "ai: re: one", "human: two", "ai: re: two"]);
  });
});

describe("interrupts", () => {
  test("an interrupt ends the stream, shows in the state and is answered", async () => {
    const { client } = await agentGateway();
    const parts = await all(client.runs.stream("t", "agent", { input: saying("refund"), onDisconnect: "cancel" }));
    const { __interrupt__: interrupts } = dataOf(parts, "values").at(-1);
    expect(interrupts).toEqual([{ id: expect.any(String), value: { amount: 5 } }]);
    expect(await client.threads.getState("t")).toMatchObject({ next: ["tools"], tasks: [{ interrupts }] });

    const resumed = await all(client.runs.stream("t", "agent", { command: { resume: false } }));
    expect(dataOf(resumed, "values").at(-1).messages.map(line).slice(2)).toEqual([
      "tool: refund: false",
      "ai: re: refund",
    ]);
    const again = client.runs.wait("t", "agent", { command: { resume: true } });
    await expect(again).rejects.toMatchObject(refusal(409, "waits for no answer"));
  });

  test("several interrupts are answered by id, together or one by one", async () => {
    const node = (name) => () => ({ messages: [["ai", `${name} ${interrupt(name)}`]] });
    const graph = new StateGraph(MessagesAnnotation).addNode({ a: node("a"), b: node("b") });
    const client = clientOf(
      (await startGateway({ agent: graph.addEdge(START, "a").addEdge(START, "b").compile() })).url,
    );
    const [first, second] = (await client.runs.wait("t", "agent", { input: saying("go") })).__interrupt__;
    const resume = (answer) => all(client.runs.stream("t", "agent", { command: { resume: answer } }));

    await expect(resume("yes")).rejects.toMatchObject(refusal(400, first.id));
    expect((await resume({ [first.id]: "yes" })).at(-1).data.__interrupt__).toEqual([second]);
    await expect(resume({ [first.id]: "again" })).rejects.toMatchObject({ status: 409 });
    await resume({ [second.id]: "no" });
    expect((await linesOf(client, "t")).slice(1).sort()).toEqual(
      [`ai: ${first.value} yes`, `ai: ${second.value} no`].sort(),
    );
  });

  test("a call of createAgent's is reviewed and edited", async () => {
    const client = clientOf((await startGateway({ agent: { graph: support, show: "all" } })).url);
    const { __interrupt__ } = await client.runs.wait("t", "agent", { input: saying("Refund order 2026-001") });
    const [{ name, args }] = __interrupt__[0].value.actionRequests;
    const resume = { decisions: [{ type: "edit", editedAction: { name, args: { ...args, amount: 20 } } }] };
    const { messages } = await client.runs.wait("t", "agent", { command: { resume } });
    expect(messages.map(line).slice(1)).toEqual([
      "ai: [refund 2026-001,20]",
      'tool: {"order_id":"2026-001","refunded":20}',
      expect.stringContaining("£20"),
    ]);
  });

  test("no input passes a breakpoint", async () => {
    const graph = chain({ act: () => ({ messages: [["ai", "done"]] }) }, MessagesAnnotation, {
      interruptBefore: ["act"],
    });
    const client = clientOf((await startGateway({ agent: graph })).url);
    await client.runs.wait("t", "agent", { input: saying("go") });
    expect((await client.threads.getState("t")).next).toEqual(["act"]);
    expect((await client.runs.wait("t", "agent", { input: null })).messages.map(line)).toContain("ai: done");
  });

  test("new input, or an edit, leaves an interrupt behind", async () => {
    const { client } = await agentGateway();
    await client.runs.wait("t", "agent", { input: saying("refund") });
    const { messages } = await client.runs.wait("t", "agent", { input: saying("no"), multitaskStrategy: "reject" });
    expect(messages.map(line).slice(2)).toEqual([
      "tool: The call was cancelled while it ran, so it may or may not have taken effect.",
      "human: no",
      "ai: re: no",
    ]);

    await client.runs.wait("u", "agent", { input: saying("refund") });
    const { checkpoint } = (await client.threads.getHistory("u")).at(-1);
    await client.runs.wait("u", "agent", { input: saying("hi"), checkpoint });
    expect(await linesOf(client, "u")).toEqual(["human: hi", "ai: re: hi"]);
  });
});

describe("checkpoints", () => {
  const lastLines = (states) => states.map(({ values }) => values.messages?.map(line).at(-1));

  test("history has every branch, and a run can go on from any of them", async () => {
    const { client, prompts } = await agentGateway();
    await client.runs.wait("t", "agent", { input: saying("one") });
    await client.runs.wait("t", "agent", { input: saying("two") });
    const [old, , afterOne] = await client.threads.getHistory("t");
    await client.runs.wait("t", "agent", { input: saying("deux"), checkpoint: afterOne.checkpoint });

    const history = await client.threads.getHistory("t");
    const lines = ["ai: re: deux", "human: deux", "ai: re: two", "human: two", "ai: re: one", "human: one", undefined];
    expect(lastLines(history)).toEqual(lines);
    expect(history[1].parent_checkpoint).toEqual(afterOne.checkpoint);
    expect(history[3].parent_checkpoint).toEqual(afterOne.checkpoint);
    expect(lastLines(await client.threads.getHistory("t", { limit: 3 }))).toEqual([...lines.slice(0, 2), lines[3]]);
    const before = { configurable: history[2].checkpoint };
    expect(lastLines(await client.threads.getHistory("t", { before, limit: 2 }))).toEqual(lines.slice(3, 5));
    expect(await client.threads.getState("t", old.checkpoint)).toEqual(history[2]);
    expect(await client.threads.getState("t", old.checkpoint.checkpoint_id)).toEqual(history[2]);
    await expect(client.threads.getState("t", "none")).rejects.toMatchObject(refusal(404, "no checkpoint none"));

    await client.runs.wait("t", "agent", { input: saying("three"), checkpointId: old.checkpoint.checkpoint_id });
    expect(prompts.at(-1)).toEqual(["human: one", "ai: re: one", "human: two", "ai: re: two", "human: three"]);
  });

  test("a fork that leaves a side effect behind needs confirming", async () => {
    const { client } = await agentGateway({}, { tools: { weather: { sideEffect: true } } });
    await client.runs.wait("t", "agent", { input: saying("weather") });
    const edit = { input: saying("hi"), checkpoint: (await client.threads.getHistory("t")).at(-1).checkpoint };
    await expect(client.runs.wait("t", "agent", edit)).rejects.toThrow("config.configurable");
    await client.runs.wait("t", "agent", { ...edit, config: { configurable: { confirm: true } } });
    expect(await linesOf(client, "t")).toEqual(["human: hi", "ai: re: hi"]);
  });
});

test("what is not offered answers 501 and names it", async () => {
  const { client } = await agentGateway();
  const run = (payload) => all(client.runs.stream("t", "agent", { input: saying("hi"), ...payload }));
  for (const [named, attempt] of Object.entries({
    "/store/items": () => client.store.getItem(["a"], "b"),
    "/threads/prune": () => client.threads.prune(["t"]),
    tasks: () => run({ streamMode: "tasks" }),
    debug: () => run({ streamMode: "debug" }),
    "command.update": () => run({ command: { update: { topic: "sky" } } }),
    supersteps: () => client.threads.create({ graphId: "agent", supersteps: [{ updates: [{ asNode: "chat" }] }] }),
    interrupt_before: () => run({ interruptBefore: ["tools"] }),
    "command.goto": () => run({ command: { goto: "tools" } }),
    rollback: () => client.runs.cancel("t", "r", false, "rollback"),
  }))
    await expect(attempt()).rejects.toMatchObject(refusal(501, named));
  expect(await client.threads.search()).toEqual([]);

  await expect(run({ webhook: "/hook" })).rejects.toMatchObject(refusal(400, "webhook"));
  await run();
  await expect(client.threads.updateState("t", { values: {} })).rejects.toMatchObject(refusal(501, "/threads/t/state"));
  await expect(client.threads.copy("t")).rejects.toMatchObject(refusal(501, "graphs.agent.open"));
});
