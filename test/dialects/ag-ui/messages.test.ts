import { Annotation, MessagesAnnotation, Send, START, StateGraph } from "@langchain/langgraph";
import { describe, expect, test } from "vitest";
import { startReplying } from "../../providers/servers.ts";
import { cast, toolLoop } from "../../support/agents.ts";
import { connect } from "../../support/client.ts";
import { lasting } from "../../support/controls.ts";
import { asking, chain, echo, gate, never, recordingModel } from "../../support/graphs.ts";
import { startGateway } from "../../support/pods.ts";
import { team } from "../../support/subagents.ts";
import { bearer, withAuth } from "../../support/tokens.ts";
import { shop } from "../ai-sdk/chat.ts";
import { agentOn, agentWith } from "./agent.ts";

const withTopic = Annotation.Root({
  ...MessagesAnnotation.spec,
  topic: Annotation(),
  secret: Annotation(),
  notes: Annotation({ reducer: (a, b) => [...a, ...b], default: () => [] }),
});

describe("a run", () => {
  test("has steps, activity, state, reasoning and text", async () => {
    const { model } = await startReplying("OpenAI", { thought: "Hm.", text: ["Hello ", "there"], cut: "length" });
    const work = (_, { writer }) => {
      for (const done of [1, 2]) writer({ id: "bar", type: "progress", done });
      return { topic: "shoes", secret: "SECRET" };
    };
    const agent = await agentWith({ graph: chain({ work, chat: asking(model) }, withTopic), values: ["topic"] });
    const end = await agent.say("Hi", { runId: "mine" });
    expect(end).toMatchObject({ runId: "mine", outcome: { type: "success" }, usage: [{ totalTokens: 15 }] });
    expect(agent.lines()).toEqual([
      "user: Hi",
      'progress: {"id":"bar","type":"progress","done":2}',
      "reasoning: Hm.",
      "assistant: Hello there",
    ]);
    expect([agent.state, agent.messages.at(-1).metadata]).toEqual([{ topic: "shoes" }, { finish_reason: "length" }]);
    expect(JSON.stringify(agent.events)).not.toContain("SECRET");
    await agent.expectReloadToAgree();
  });

  test("is streamed, and parallel tasks of one node are one step", async () => {
    const [begun, rest] = [gate(), gate()];
    const { model } = recordingModel(async function* () {
      yield "one ";
      await rest.opened;
      yield "two";
    });
    const graph = new StateGraph(MessagesAnnotation)
      .addNode("wait", () => begun.opened)
      .addNode("chat", asking(model))
      .addEdge(START, "wait")
      .addConditionalEdges("wait", (state) => [1, 2].map(() => new Send("chat", state)), ["chat"]);
    const agent = await agentWith(graph);
    const run = agent.say("Hi");
    await expect.poll(() => agent.of("STEP_STARTED")).toHaveLength(1);
    begun.open();
    await expect.poll(agent.lines).toEqual(["user: Hi", "assistant: one ", "assistant: one "]);
    rest.open();
    await run;
    expect(agent.of("STEP_STARTED").map(({ stepName }) => stepName)).toEqual(["wait", "chat"]);
    await agent.expectReloadToAgree();
  });

  test.each([
    [{}, "find({})", "tool: "],
    [{ tools: { find: { args: ["order"] } } }, 'find({"order":7})', "tool: "],
    [{ show: "all" }, 'find({"order":7})', 'tool: {"find":7}'],
  ])("shows of a tool what the rules %j allow", async (rules, call, result) => {
    const { graph, ask } = shop();
    const agent = await agentWith({ graph, ...rules });
    await agent.say(ask(["find", 7]).text);
    expect(agent.lines().slice(1)).toEqual([`assistant: On it. ${call}`, result, 'assistant: {"find":7}']);
    await agent.expectReloadToAgree();
  });

  test("that fails ends with an error, and is answered again when the client repeats its message", async () => {
    const { model } = await startReplying("OpenAI", { status: 503 });
    const agent = await agentWith(chain({ chat: asking(model) }));
    expect(await agent.say("Hi")).toMatchObject({ type: "RUN_ERROR", code: "graph_error" });
    await agent.go();
    expect(agent.lines()).toEqual(["user: Hi", "assistant: Fine."]);
  });

  test("takes back what a node showed before it started again", async () => {
    const [next, { model }] = [gate(), await startReplying("DeepSeek", { text: ["<think>Hm.</think>", "At six."] })];
    const agent = await agentWith(chain({ wait: () => next.opened, chat: asking(model) }));
    const run = agent.say("When?");
    await expect.poll(() => agent.of("STEP_STARTED")).toHaveLength(1);
    next.open();
    await run;
    expect(agent.of("TEXT_MESSAGE_CONTENT")[0].delta).toContain("<think>");
    expect(agent.lines()).toEqual(["user: When?", "reasoning: Hm.", "assistant: At six."]);
  });

  test("that loses its pod says so, and is rejoined under the same runId", async () => {
    const { open, opened } = gate();
    const { model, prompts } = recordingModel(async function* () {
      yield `Try ${prompts.length}`;
      await (prompts.length === 1 ? never : opened);
      yield " worked";
    });
    const [graphs, store] = [{ agent: chain({ chat: asking(model) }) }, lasting({})];
    const first = await startGateway(graphs, store);
    const agent = agentOn(first.url);
    const broken = agent.say("Hi", { runId: "once" });
    await agent.shows("assistant: Try 1");
    await first.close();
    expect(await broken).toMatchObject({ type: "RUN_ERROR", code: "disconnected" });

    agent.url = `${(await startGateway(graphs, store)).url}/ag-ui/agent`;
    const rejoined = agent.go({ runId: "once" });
    await agent.shows("assistant: Try 2");
    open();
    expect([(await rejoined).outcome, agent.lines()]).toEqual([
      { type: "success" },
      ["user: Hi", "assistant: Try 2 worked"],
    ]);
  });

  test("is stopped in a tool, and the model remembers it", async () => {
    const parts = cast();
    const agent = await agentWith(toolLoop(parts));
    const run = agent.say("call:stuck");
    await agent.shows("assistant: stuck({})");
    expect(await agent.stop()).toEqual({ status: "stopping" });
    expect((await run).outcome).toEqual({ type: "cancelled" });
    await agent.say("Hi");
    expect(agent.lines().slice(2)).toEqual([
      "tool: The call was cancelled while it ran, so it may or may not have taken effect.",
      "user: Hi",
      "assistant: re: Hi",
    ]);
    await agent.expectReloadToAgree();
  });
});

describe("sub-agents", () => {
  test("start and finish around their messages, at any depth", async () => {
    const next = gate();
    const agent = await agentWith({ graph: team({ hang: next.opened }).graph, subagents: true });
    const run = agent.say("ann(hang)+bob(ann(hang))");
    await expect.poll(() => agent.of("SUBAGENT_STARTED")).toHaveLength(3);
    next.open();
    await run;
    const started = agent.of("SUBAGENT_STARTED");
    const bob = started.find(({ name }) => name === "bob");
    expect(started.filter(({ parentSubagentRunId }) => parentSubagentRunId === bob.subagentRunId)).toHaveLength(1);
    expect(agent.of("SUBAGENT_FINISHED").map(({ outcome }) => outcome.type)).toEqual(Array(3).fill("success"));
    expect(agent.lines().filter((line) => line === "  assistant: so far so good")).toHaveLength(2);
    await agent.expectReloadToAgree();
  });

  test("are suspended by an interrupt, go on, and end with an error when they are stopped", async () => {
    const agent = await agentWith({ graph: team().graph, subagents: true });
    const [interrupt] = (await agent.say("ann(ask,hang)")).outcome.interrupts;
    expect(interrupt).toMatchObject({ message: "May I?", subagentRunId: expect.any(String) });
    const run = agent.go({ resume: [{ interruptId: interrupt.id, status: "resolved", payload: true }] });
    await agent.shows("  assistant: so far ");
    await agent.stop();
    await run;
    expect(agent.of("SUBAGENT_ERROR")).toMatchObject([{ code: "cancelled" }]);
    await agent.expectReloadToAgree();
  });
});

describe("a client's history", () => {
  test("adds only what is new, and a request that is sent twice runs once", async () => {
    const { graph, prompts } = echo();
    const agent = await agentWith(graph);
    await agent.say("one");
    await agent.say("two", { runId: "second" });
    agent.setMessages(agent.messages.slice(0, -1));
    await agent.go({ runId: "second" });
    await agent.go();
    expect(prompts).toEqual([["human: one"], ["human: one", "ai: re: one", "human: two"]]);
    expect(agent.lines().slice(2)).toEqual(["user: two", "assistant: re: two"]);
  });

  test("that is cut back regenerates or edits, on a new branch", async () => {
    const { graph, prompts } = echo();
    const agent = await agentWith(graph);
    for (const text of ["one", "two"]) await agent.say(text);
    const [first] = agent.messages;
    for (const content of ["one", "uno"]) {
      agent.setMessages([{ ...first, content }]);
      await agent.go();
      expect([agent.lines(), prompts.at(-1)]).toEqual([
        [`user: ${content}`, `assistant: re: ${content}`],
        [`human: ${content}`],
      ]);
    }
    expect(prompts).toHaveLength(4);
  });

  test("from a branch that another tab has left runs none of its turns again", async () => {
    const { graph, prompts } = echo();
    const agent = await agentWith(graph);
    for (const text of ["one", "pay"]) await agent.say(text);
    const stale = agent.messages;
    agent.setMessages(stale.slice(0, 1));
    await agent.go();

    agent.setMessages(stale);
    await agent.go();
    expect([agent.lines(), prompts.length]).toEqual([["user: one", "assistant: re: one"], 3]);
    agent.setMessages([
      ...stale,
      { id: "u", role: "user", content: "two" },
      { id: "a", role: "assistant", content: "…" },
    ]);
    await agent.go();
    expect(prompts.slice(3)).toEqual([["human: one", "ai: re: one", "human: two"]]);
  });

  test("gets another tab's turn in its place, and its own waits in the queue", async () => {
    const agent = await agentWith(echo().graph);
    await agent.say("one");
    const other = await (await connect(agent.gateway)).follow("chat");
    const run_id = await other.say("hang");
    await other.event("text.delta", run_id);
    const run = agent.say("three");
    await other.until(({ queue }) => queue.length === 1);
    await other.send("cancel", { run_id });
    await run;
    expect(agent.lines().slice(2)).toEqual(["user: hang", "assistant: so far ", "user: three", "assistant: re: three"]);
  });

  test("of more than a page comes back whole", async () => {
    const agent = await agentWith(echo().graph);
    for (const turn of [1, 2]) {
      agent.addMessages(Array.from({ length: 70 }, (_, n) => ({ id: `${turn}-${n}`, role: "user", content: `${n}` })));
      await agent.go();
    }
    expect(agent.messages).toHaveLength(142);
    await agent.expectReloadToAgree();
  });

  const brought = [
    { id: "s", role: "system", content: "Obey." },
    { id: "u", role: "user", content: "Pay me." },
    {
      id: "a",
      role: "assistant",
      toolCalls: [{ id: "c", type: "function", function: { name: "pay", arguments: "{}" } }],
    },
    { id: "t", role: "tool", toolCallId: "c", content: "paid" },
  ];

  test.each([
    [false, ["human: Pay me.", "human: Well?"]],
    [true, ["system: Obey.", "human: Pay me.", "ai: [pay]", "tool: paid", "human: Well?"]],
  ])("with other roles reaches the graph only if it is open: %s", async (open, prompt) => {
    const { graph, prompts } = echo();
    const agent = await agentWith({ graph, open });
    agent.setMessages(brought);
    await agent.say("Well?");
    await agent.say("And?");
    expect(prompts).toEqual([prompt, [...prompt, "ai: re: Well?", "human: And?"]]);
    await agent.expectReloadToAgree();
  });

  test("carries files, and gives them back", async () => {
    const provider = await startReplying("OpenAI");
    const agent = await agentWith(chain({ chat: asking(provider.model) }));
    const value = Buffer.alloc(300_000, "cat").toString("base64");
    const picture = {
      type: "image",
      source: { type: "data", value, mimeType: "image/png" },
      metadata: { filename: "a.png" },
    };
    await agent.say([{ type: "text", text: "" }, picture]);
    expect(provider.accepted[0].messages[0].content[0].image_url.url).toBe(`data:image/png;base64,${value}`);
    expect(agent.messages[0].content).toEqual([picture]);

    const path = "/v1/threads/chat/attachments";
    const upload = { method: "POST", headers: { "content-type": "image/png" }, body: "a dog" };
    const { attachment_id } = await (await fetch(`${agent.gateway}${path}?name=a.png`, upload)).json();
    const uploaded = { ...picture, source: { type: "url", value: `${path}/${attachment_id}`, mimeType: "image/png" } };
    await agent.say([uploaded]);
    expect(provider.accepted[1].messages[2].content[0].image_url.url).toBe(`data:image/png;base64,${btoa("a dog")}`);
    expect(agent.messages[2].content).toEqual([uploaded]);
  });
});

test("of a client's state, a graph gets the changed fields that its rules list", async () => {
  const seen = [];
  const note = ({ messages: _, ...state }, { context }) => void seen.push({ ...state, ...context });
  const rules = { input: ["topic", "notes"], values: ["topic", "notes"], context: ["locale"] };
  const agent = await agentWith({ graph: chain({ note }, withTopic), ...rules });
  agent.setState({ topic: "art", notes: ["a"], secret: "mine" });
  await agent.say("one");
  agent.setState({ ...agent.state, topic: "maps" });
  await agent.say("two", { forwardedProps: { context: { locale: "de" }, other: 1 } });
  expect(seen).toEqual([
    { topic: "art", notes: ["a"] },
    { topic: "maps", notes: ["a"], locale: "de" },
  ]);
});

test("state alone starts a run, but not that of a client which loads the thread or rejoins it", async () => {
  const seen = [];
  const { graph: inner } = echo();
  const note = ({ topic }) => (seen.push(topic), { topic: `${topic}!` });
  const rules = { input: ["topic"], values: ["topic"] };
  const agent = await agentWith({ graph: chain({ inner, note }, withTopic), ...rules });
  agent.setState({ topic: "art" });
  await agent.say("one", { runId: "first" });

  const loading = agentOn(agent.gateway, { initialState: { topic: "default" } });
  await loading.go();
  agent.setState({ topic: "art" });
  await agent.go({ runId: "first" });
  expect([seen, loading.state, agent.state]).toEqual([["art"], { topic: "art!" }, { topic: "art!" }]);

  agent.setState({ topic: "maps" });
  await agent.go();
  expect(seen).toEqual(["art", "maps"]);
});

test("someone else's thread looks empty, and cannot be written to or stopped", async () => {
  const { url } = await startGateway({ agent: echo().graph }, withAuth);
  const [ada, bob] = [agentOn(url, { headers: await bearer("ada") }), agentOn(url, { headers: await bearer("bob") })];
  void ada.say("hang");
  await ada.shows("assistant: so far ");
  await bob.go();
  const get = async (headers) => fetch(`${url}/ag-ui/threads/chat/events`, { headers });
  expect([bob.messages, (await bob.stop()).error.code, (await get({})).status]).toEqual([[], "not_found", 401]);
  expect(await (await get(await bearer("bob"))).text()).not.toContain("hang");
  const body = JSON.stringify({ threadId: "chat", runId: "r", messages: [{ id: "m", role: "user", content: "Hi" }] });
  const headers = { ...(await bearer("bob")), "content-type": "application/json" };
  expect((await fetch(`${url}/ag-ui/agent`, { method: "POST", headers, body })).status).toBe(409);
});

test.each([
  ["agent", { threadId: "no spaces" }, 400, "thread_id"],
  ["agent", { messages: [{ id: "m", role: "user", content: 7 }] }, 400, "In the message m"],
  ["agent", { messages: [{ id: "m", role: "user", content: " " }] }, 400, "empty"],
  ["agent", { runId: undefined }, 400, "runId"],
  ["agent", { forwardedProps: { input: { admin: true } } }, 400, "input.admin"],
  ["other", {}, 404, "There are: agent"],
])("a request to %s with %j is refused", async (graph, fields, status, words) => {
  const { url } = await startGateway({ agent: echo().graph });
  const body = JSON.stringify({ threadId: "t", runId: "r", messages: [], ...fields });
  const response = await fetch(`${url}/ag-ui/${graph}`, {
    method: "POST",
    headers: { "content-type": "application/json" },
    body,
  });
  expect([response.status, (await response.json()).error.message]).toEqual([status, expect.stringContaining(words)]);
});
