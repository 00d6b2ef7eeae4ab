import { once } from "node:events";
import { describe, expect, onTestFinished, test } from "vitest";
import { WebSocket } from "ws";
import { agents, cast, toolNamed } from "../../support/agents.ts";
import { connect } from "../../support/client.ts";
import { gate } from "../../support/graphs.ts";
import { startGateway } from "../../support/pods.ts";
import { team } from "../../support/subagents.ts";
import { clientOf, saying } from "./gateway.ts";
import { line } from "./line.ts";
import { all, dataOf, linesOf, textOf, TOKENS } from "./sdk.ts";

const PLAN = "ann(quick,pay)+bob(quick,pay)";
const ROOT = [
  `human: ${PLAN}`,
  "ai: [task ann,ann: quick,pay] [task bob,bob: quick,pay]",
  "tool: ann did quick,pay",
  "tool: bob did quick,pay",
  "ai: boss is done",
];
const BOB = [
  "human: bob: quick,pay",
  "ai: [quick ]",
  "tool: quick result",
  "ai: [pay ]",
  "tool: paid",
  "ai: bob did quick,pay",
];

async function served(rules = { subagents: true }) {
  return clientOf((await startGateway({ agent: { graph: team().graph, show: "all", ...rules } })).url);
}

test.each([{}, { subagents: true }])(
  "the root's stream and state have nothing of a sub-agent's, under %o",
  async (rules) => {
    const client = await served(rules);
    const streamMode = ["messages-tuple", "values", "updates", "tools"];
    const parts = await all(client.runs.stream("t", "agent", { input: saying(PLAN), streamMode }));
    expect(textOf(parts)).toBe("boss is done");
    expect(dataOf(parts, "updates").flatMap(Object.keys)).toEqual(["model_request", "tools", "tools", "model_request"]);
    expect(new Set(dataOf(parts, "tools").map(({ name }) => name))).toEqual(new Set(["task"]));
    expect(parts.filter(({ event }) => event.includes("|"))).toEqual([]);
    expect(await linesOf(client, "t")).toEqual(ROOT);
  },
);

test("with streamSubgraphs each sub-agent streams in its namespace, where its state stays", async () => {
  const client = await served();
  const parts = await all(client.runs.stream("t", "agent", { input: saying(PLAN), ...TOKENS, streamSubgraphs: true }));
  const tokens = dataOf(parts, "messages|tools:call_0_1");
  expect(tokens.map(([{ type, content }]) => (type === "ai" ? content : "")).join("")).toBe("bob did quick,pay");
  expect(tokens[0][1].langgraph_checkpoint_ns).toBe("tools:call_0_1");
  expect(dataOf(parts, "values|tools:call_0_1").at(-1).messages.map(line)).toEqual(BOB);
  expect(textOf(parts)).toBe("boss is done");

  const checkpoint = { checkpoint_ns: "tools:call_0_1" };
  const [state] = await client.threads.getHistory("t", { checkpoint });
  expect(state.values.messages.map(line)).toEqual(BOB);
  expect(await client.threads.getState("t", checkpoint)).toEqual(state);
  await expect(client.threads.getState("t", { checkpoint_ns: "tools:none" })).rejects.toMatchObject({ status: 404 });
});

test("a sub-agent's sub-agent has a namespace inside that one's", async () => {
  const client = await served();
  const options = { input: saying("ann(bob(quick))"), streamSubgraphs: true };
  const last = new Map((await all(client.runs.stream("t", "agent", options))).map(({ event, data }) => [event, data]));
  const [call] = last.get("values|tools:call_0_0").messages[1].tool_calls;
  expect(last.get(`values|tools:call_0_0|tools:${call.id}`).messages.map(line).at(-1)).toBe("ai: bob did quick");
});

describe.each(["websocket", "sse"])("threads.stream over %s", (transport) => {
  test("finds each sub-agent, and follows its messages", async () => {
    const { open, opened } = gate();
    const { url } = await startGateway({
      agent: { graph: team({ hang: opened }).graph, show: "all", subagents: true },
    });
    const webSocketFactory = (url) => new WebSocket(url);
    const thread = clientOf(url).threads.stream("t", { assistantId: "agent", transport, webSocketFactory });
    onTestFinished(() => thread.close());
    const found = thread.subagents[Symbol.asyncIterator]();
    await thread.run.start({ input: saying("ann(hang)") });
    const { value: agent } = await found.next();
    expect([agent.name, agent.namespace]).toEqual(["ann", ["tools:call_0_0"]]);
    const { value: message } = await agent.messages[Symbol.asyncIterator]().next();
    open();
    expect(await message.text).toBe("so far so good");
    expect((await thread.output).messages.map(line).slice(2)).toEqual(["tool: so far so good", "ai: boss is done"]);
  });
});

test("a socket that renews its subscriptions hears the ending after all of them, and before its next command", async () => {
  const { url } = await startGateway({ agent: { graph: team().graph, show: "all", subagents: true } });
  await clientOf(url).runs.wait("t", "agent", { input: saying("ann(quick)") });
  const socket = new WebSocket(`${url.replace("http", "ws")}/langgraph/threads/t/stream/events`);
  onTestFinished(() => socket.terminate());
  const heard = [];
  socket.on("message", (data) => {
    const { id, method, params } = JSON.parse(data);
    heard.push(id ?? [...params.namespace, method === "lifecycle" ? params.data.event : method].join(" "));
  });
  await once(socket, "open");

  for (const command of [
    { id: 1, method: "subscription.subscribe", params: { channels: ["lifecycle"], namespaces: [[]], depth: 0 } },
    { id: 2, method: "subscription.subscribe", params: { channels: ["values"], namespaces: [["tools"]] } },
    { id: 3, method: "subscription.unsubscribe", params: { subscription_id: "2" } },
  ])
    socket.send(JSON.stringify(command));

  await expect.poll(() => heard).toEqual([1, "tools:call_0_0 values", "completed", 2, 3]);
});

test("a steer from another client is in the stream's state before the answer to it begins", async () => {
  const { open, opened } = gate();
  const graph = agents.createAgent({ ...cast(), tools: [toolNamed("slow", () => opened)] });
  const { url } = await startGateway({ agent: graph });
  const native = await (await connect(url)).create("agent");
  const streamed = all(clientOf(url).runs.stream(native.id, "agent", { input: saying("call:slow") }));
  await native.event("tool.start");
  await native.say("faster", { on_busy: "steer" });
  open("found");
  const lasts = dataOf(await streamed, "values").map(({ messages }) => line(messages.at(-1)));
  expect(lasts.slice(-2)).toEqual(["human: faster", "ai: re: faster"]);
});
