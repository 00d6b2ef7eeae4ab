import { randomUUID } from "node:crypto";
import { LangGraphAgent } from "@ag-ui/langgraph";
import { RemoveMessage } from "@langchain/core/messages";
import { Annotation, interrupt, MessagesAnnotation } from "@langchain/langgraph";
import { describe, expect, test } from "vitest";
import * as z from "zod";
import { chat } from "../../fixtures/parity/graphs.ts";
import { cast, toolLoop } from "../../support/agents.ts";
import { chain } from "../../support/graphs.ts";
import { startGateway } from "../../support/pods.ts";
import { agentGateway, clientOf, saying } from "./gateway.ts";
import { line } from "./line.ts";
import { clientsOf } from "./resources/support.ts";
import { all, dataOf, linesOf, refusal, textOf, upTo } from "./sdk.ts";

const served = async (agent, options?) => clientOf((await startGateway({ agent }, options)).url);

describe.each([false, true])("with open: %s", (open) => {
  test("assistant-ui types over an approval, and finds the checkpoint from which to regenerate", async () => {
    const { client } = await agentGateway({}, { open });
    const { messages } = await client.runs.wait("t", "agent", { input: saying("refund", "first") });
    const [{ id: tool_call_id, name }] = messages[1].tool_calls;
    expect((await client.threads.getState("t")).interrupts).toMatchObject([{ value: { amount: 5 } }]);
    const typed = [
      { type: "tool", id: "made-up", tool_call_id, name, content: '{"cancelled":true}', status: "error" },
      { type: "human", id: "second", content: "roll" },
    ];
    await client.runs.wait("t", "agent", { input: { messages: typed } });

    const ids = [...messages, ...typed].map(({ id }) => id).join();
    const { checkpoint } = (await client.threads.getHistory("t")).find(
      ({ values }) => values.messages?.map(({ id }) => id).join() === ids,
    );
    await client.runs.wait("t", "agent", { input: null, checkpointId: checkpoint.checkpoint_id });
    expect((await linesOf(client, "t")).slice(3)).toEqual(["human: roll", "ai: roll 2"]);
  });

  test("a join from the start has the run's own events, also after an answer and a later turn", async () => {
    const { client } = await agentGateway({}, { open });
    const streamMode = ["values", "custom", "messages-tuple"];
    const stream = (payload) => all(client.runs.stream("t", "agent", { ...payload, streamMode }));
    const join = ([{ data }]) => all(client.runs.joinStream("t", data.run_id, { lastEventId: "-1" }));
    await stream({ input: saying("hi") });
    const weather = await stream({ input: saying("weather") });
    const paused = await stream({ input: saying("refund") });
    expect(await join(paused)).toEqual(paused);
    const answered = await stream({ command: { resume: "yes" } });
    expect([await join(weather), await join(answered)]).toEqual([weather, answered]);
  });

  test("a join from the start goes on with a run that is under way", async () => {
    const { client, release } = await agentGateway({}, { open });
    const { run_id } = await client.runs.create("t", "agent", { input: saying("slow"), streamMode: "messages-tuple" });
    await upTo(client.runs.joinStream("t", run_id), "so far ");
    const stream = client.runs.joinStream("t", run_id, { lastEventId: "-1" });
    const first = await upTo(stream, "so far ");
    release();
    const parts = [...first, ...(await all(stream))];
    expect([textOf(parts), dataOf(parts, "values")]).toEqual(["so far and the rest", []]);
  });

  test("the mode messages has each message once it is whole", async () => {
    const { client } = await agentGateway({}, { open });
    const parts = await all(client.runs.stream("t", "agent", { input: saying("hi"), streamMode: "messages" }));
    expect(dataOf(parts, "messages/complete").flat().map(line)).toEqual(["human: hi", "ai: re: hi"]);
    expect(dataOf(parts, "messages/metadata").flatMap(Object.values)).toMatchObject([
      { metadata: { langgraph_node: "chat" } },
    ]);
  });

  test("a fork that is refused stops nothing", async () => {
    const parts = cast();
    const client = await served({ graph: toolLoop(parts), tools: { pay: { sideEffect: true } }, open });
    await client.runs.wait("t", "agent", { input: saying("hi") });
    const { checkpoint } = await client.threads.getState("t");
    await client.runs.wait("t", "agent", { input: saying("call:pay") });
    const { run_id } = await client.runs.create("t", "agent", { input: saying("hang") });
    await upTo(client.runs.joinStream("t", run_id), "so far ");
    const edit = client.runs.wait("t", "agent", { input: saying("no"), checkpoint, multitaskStrategy: "interrupt" });
    await expect(edit).rejects.toMatchObject(refusal(409, "confirm"));
    expect((await client.runs.get("t", run_id)).status).toBe("running");
  });

  test("@ag-ui/langgraph holds a conversation with a tool in it", async () => {
    const { url } = await startGateway({ agent: { graph: chat, open } });
    const agent = new LangGraphAgent({ deploymentUrl: `${url}/langgraph`, graphId: "agent", threadId: randomUUID() });
    const events = [];
    for (const content of ["weather", "thanks"]) {
      agent.addMessage({ id: randomUUID(), role: "user", content });
      await agent.runAgent({}, { onEvent: ({ event }) => void events.push(event) });
    }
    expect(agent.messages.map(({ role, content }) => [role, content])).toEqual([
      ["user", "weather"],
      ["assistant", ""],
      ["tool", open ? "clear in Oslo" : "null"],
      ["assistant", "after 3: clear in Oslo"],
      ["user", "thanks"],
      ["assistant", "after 5: thanks"],
    ]);
    const joined = (type) => events.flatMap((event) => (event.type === type ? event.delta : [])).join("");
    expect(joined("TEXT_MESSAGE_CONTENT")).toBe("after 3: clear in Osloafter 5: thanks");
    expect(joined("TOOL_CALL_ARGS")).toBe(open ? '{"city":"Oslo"}' : "");
    expect(JSON.stringify(events).includes("city")).toBe(open);
  });

  test("an answer brings fresh context, if it has any", async () => {
    const seen = [];
    const ask = (_, { context }) => void (interrupt("Go on?"), seen.push(context.token));
    const client = await served({ graph: chain({ ask, again: ask }), context: ["token"], open });
    await client.runs.wait("t", "agent", { input: saying("hi"), context: { token: "old" } });
    await client.runs.wait("t", "agent", { command: { resume: true } });
    await client.runs.wait("t", "agent", { command: { resume: true }, context: { token: "new" } });
    expect(seen).toEqual(["old", "new"]);
  });
});

test("an answer that is refused leaves its update out too", async () => {
  const State = Annotation.Root({ ...MessagesAnnotation.spec, topic: Annotation() });
  const ask = () => void interrupt("How many?", { responseSchema: z.number() });
  const client = await served({ graph: chain({ ask }, State), open: true });
  await client.runs.wait("t", "agent", { input: { topic: "sky" } });
  const answer = client.runs.wait("t", "agent", { command: { resume: "many", update: { topic: "sea" } } });
  await expect(answer).rejects.toMatchObject({ status: 400 });
  expect((await client.threads.getState("t")).values.topic).toBe("sky");
});

test("a thread remembers a config for each principal, between its assistant's and the run's own", async () => {
  const seen = [];
  const note = (_, { configurable: { key, tone } }) => void seen.push([key, tone]);
  const handlers = {
    threads: ({ user, value }) => (value.metadata && (value.metadata.team = user.team), { team: user.team }),
  };
  const [ada, bob] = await clientsOf({ agent: { graph: chain({ note }), open: true } }, handlers);
  const { assistant_id } = await ada.assistants.create({ graphId: "agent", context: { key: "saved", tone: "dry" } });
  const input = saying("hi");
  await ada.runs.wait("t", "agent", { input, config: { configurable: { key: "ada's" } } });
  await bob.runs.wait("t", "agent", { input });
  await ada.runs.wait("t", assistant_id, { input });
  await ada.runs.wait("t", "agent", { input, context: { key: "once" } });
  await ada.runs.wait("t", "agent", { input });
  expect(seen).toEqual([
    ["ada's", undefined],
    [undefined, undefined],
    ["ada's", "dry"],
    ["once", undefined],
    ["ada's", undefined],
  ]);
  const configs = [(await ada.threads.get("t")).config, (await bob.threads.get("t")).config];
  expect(configs).toEqual([{ configurable: { key: "ada's" } }, { configurable: {} }]);
});

test("an unknown path is 404, which the SDK does not retry", async () => {
  const { url } = await agentGateway();
  expect((await fetch(`${url}/langgraph/no/such/path`)).status).toBe(404);
});

test("each state in a stream is its checkpoint's, however the step changed the messages", async () => {
  const State = Annotation.Root({ ...MessagesAnnotation.spec, topic: Annotation() });
  const nodes = {
    add: () => ({ messages: [["ai", "one"]], topic: "sky" }),
    mutate: ({ messages }) => ({ messages: [Object.assign(messages[1], { content: "two" })] }),
    large: () => ({ messages: [["ai", "x".repeat(20_000)]] }),
    remove: ({ messages }) => ({ messages: [new RemoveMessage({ id: messages[2].id })] }),
    again: () => ({ messages: [["ai", "three"]] }),
  };
  const client = await served({ graph: chain(nodes, State), open: true });
  const parts = await all(client.runs.stream("t", "agent", { input: saying("hi") }));
  const stored = (await client.threads.getHistory("t")).map(({ values }) => values).reverse();
  expect(dataOf(parts, "values")).toEqual(stored.slice(1));
});

test("a long thread's state is whole in each turn, also after an edit far back", async () => {
  const { client } = await agentGateway();
  const turn = async (input, more?) => (await client.runs.wait("t", "agent", { input, ...more })).messages;
  const many = (name) => ({
    messages: Array.from({ length: 70 }, (_, n) => ({ type: "human", content: `${name} ${n}` })),
  });
  for (const name of ["a", "b", "c"]) await turn(many(name));
  const before = await turn(saying("last"));
  expect(before).toEqual((await client.threads.getState("t")).values.messages);
  await turn(many("d"), { checkpointId: before[141].id });
  const after = await turn(saying("again"));
  expect([after.length, after]).toEqual([215, (await client.threads.getState("t")).values.messages]);
});
