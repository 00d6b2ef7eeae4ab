import { randomUUID } from "node:crypto";
import { AIMessage } from "@langchain/core/messages";
import { Annotation, entrypoint, interrupt, MessagesAnnotation, START, StateGraph } from "@langchain/langgraph";
import { RemoteGraph } from "@langchain/langgraph/remote";
import { typedUi, uiMessageReducer } from "@langchain/langgraph-sdk/react-ui/server";
import { createAgent } from "langchain";
import { describe, expect, test } from "vitest";
import { connect } from "../../support/client.ts";
import { chain, ScriptedModel } from "../../support/graphs.ts";
import { warnings } from "../../support/logs.ts";
import { startGateway } from "../../support/pods.ts";
import { bearer, withAuth } from "../../support/tokens.ts";
import { startReceiver } from "../../support/servers/webhooks.ts";
import { chat } from "../../fixtures/parity/graphs.ts";
import { agentGateway, clientOf, saying } from "./gateway.ts";
import { line } from "./line.ts";
import { all, dataOf, linesOf, refusal, textOf, TOKENS, upTo } from "./sdk.ts";

const served = async (rules, options) => clientOf((await startGateway({ agent: rules }, options)).url);

describe.each([false, true])("with open: %s", (open) => {
  test("a user types over an approval, and the page closes the call first", async () => {
    const { client, prompts } = await agentGateway({}, { open });
    const { messages } = await client.runs.wait("t", "agent", { input: saying("refund") });
    const [{ id: tool_call_id, name }] = messages[1].tool_calls;
    const closing = { type: "tool", id: "do-not-render-1", tool_call_id, name, content: "Handled." };
    await client.runs.wait("t", "agent", { input: { messages: [closing, { type: "human", content: "no" }] } });
    expect(prompts.at(-1).slice(2)).toEqual([expect.stringMatching(/^tool: .*cancelled/), "human: no"]);
    expect((await client.threads.get("t")).status).toBe("idle");
  });

  test("goto __end__ ends a run that waits for an answer", async () => {
    const { client, prompts } = await agentGateway({}, { open });
    await client.runs.wait("t", "agent", { input: saying("refund") });
    const parts = await all(client.runs.stream("t", "agent", { command: { goto: "__end__" } }));
    expect(dataOf(parts, "values").at(-1).messages.map(line).slice(2)).toEqual([
      expect.stringMatching(/^tool: .*cancelled/),
    ]);
    expect(await client.threads.get("t")).toMatchObject({ status: "idle", interrupts: {} });
    expect(prompts).toHaveLength(1);
  });

  test("the history that is read right after a cancel has no step left", async () => {
    const { client } = await agentGateway({}, { open });
    const { run_id } = await client.runs.create("t", "agent", { input: saying("slow") });
    await upTo(client.runs.joinStream("t", run_id), "so far ");
    await client.runs.cancel("t", run_id);
    const [{ next, values }] = await client.threads.getHistory("t");
    expect([next, values.messages.map(line)]).toEqual([[], ["human: slow", "ai: so far "]]);
  });

  test("only a call's first chunk has its id and name", async () => {
    const client = await served({ graph: chat, show: "all", open });
    const parts = await all(client.runs.stream("t", "agent", { input: saying("weather"), ...TOKENS }));
    expect(dataOf(parts, "messages").flatMap(([chunk]) => chunk.tool_call_chunks ?? [])).toEqual([
      { type: "tool_call_chunk", index: 0, id: "call_1", name: "weather", args: '{"city":' },
      { type: "tool_call_chunk", index: 0, args: '"Oslo"}' },
    ]);
  });

  test("a thread has the status error from a failure until its next run", async () => {
    const { client } = await agentGateway({}, { open });
    await client.runs.wait("t", "agent", { input: saying("fail"), raiseError: false });
    expect(await client.threads.get("t")).toMatchObject({ status: "error" });
    expect(await client.threads.search({ status: "error" })).toMatchObject([{ thread_id: "t" }]);
    expect((await client.threads.getHistory("t"))[0].tasks).toMatchObject([{ error: expect.any(String) }]);
    await client.runs.wait("t", "agent", { input: saying("hi") });
    expect(await client.threads.count({ status: "idle" })).toBe(1);
  });

  test("a message has its agent's name, and a run its metadata and times", async () => {
    const usage_metadata = { input_tokens: 3, output_tokens: 2, total_tokens: 5 };
    const model = new ScriptedModel(() => [{ content: "Hello.", usage_metadata }]);
    const client = await served({ graph: createAgent({ name: "ada", model, tools: [] }), open });
    const { messages } = await client.runs.wait("t", "agent", { input: saying("hi"), metadata: { why: "test" } });
    expect(messages[1].name).toBe("ada");
    expect(messages[1].usage_metadata).toEqual(open ? expect.objectContaining(usage_metadata) : undefined);
    const [{ metadata, created_at, updated_at }] = await client.runs.list("t");
    expect(metadata).toEqual({ why: "test" });
    expect([created_at, updated_at].map((time) => Date.parse(time) > 0)).toEqual([true, true]);
  });

  test.each(["streamed", "returned"])("a card finds its message, which is %s", async (how) => {
    const State = Annotation.Root({
      ...MessagesAnnotation.spec,
      ui: Annotation({ reducer: uiMessageReducer, default: () => [] }),
    });
    async function show({ messages }, config) {
      const model = new ScriptedModel(() => ["Here."]);
      const message =
        how === "streamed" ? await model.invoke(messages) : new AIMessage({ id: "own", content: "Here." });
      typedUi(config).push({ name: "card", props: {} }, { message });
      return { messages: [message] };
    }
    const client = await served({ graph: chain({ show }, State), values: ["ui"], open });
    const parts = await all(
      client.runs.stream("t", "agent", { input: saying("hi"), streamMode: ["values", "custom"] }),
    );
    const { messages, ui } = (await client.threads.getState("t")).values;
    const cards = [...ui, ...dataOf(parts, "values").at(-1).ui, dataOf(parts, "custom").at(-1)];
    expect(cards.map(({ metadata }) => metadata.id)).toEqual([1, 2, 3].map(() => messages[1].id));
  });
});

test("a field that the graph lacks gets advice that works", async () => {
  const input = { ...saying("hi"), files: [] };
  const closed = (await agentGateway()).client.runs.wait("t", "agent", { input });
  await expect(closed).rejects.toMatchObject(refusal(400, "graphs.agent.open"));
  const { client } = await agentGateway({}, { open: true });
  expect(await client.runs.wait("t", "agent", { input })).not.toHaveProperty("files");
});

test("an open graph takes any recursion_limit, and another only a lower one", async () => {
  const graph = chain(Object.fromEntries(Array.from({ length: 30 }, (_, step) => [`step${step}`, () => ({})])));
  const run = (client, recursion_limit) =>
    client.runs.wait("t", "agent", { input: saying("hi"), config: { recursion_limit } });
  expect((await run(await served({ graph, open: true }), 200)).messages).toHaveLength(1);
  await expect(run(await served(graph), 200)).rejects.toThrow("too many steps");
  await expect(run(await served(graph.withConfig({ recursionLimit: 40 })), 5)).rejects.toThrow("too many steps");
});

test("a client that always sends a higher recursion_limit than a closed graph's runs, and the log says so once", async () => {
  const { lines, logger } = warnings();
  const client = await served(chain({ say: () => ({ messages: [new AIMessage("hello")] }) }), { logger });
  const ofPage = await client.runs.wait("t", "agent", { input: saying("hi"), config: { recursion_limit: 100 } });
  const ofGraph = await new RemoteGraph({ graphId: "agent", client }).invoke(saying("hi"), { recursionLimit: 100 });
  expect([ofPage, ofGraph].map(({ messages }) => messages.at(-1).content)).toEqual(["hello", "hello"]);
  expect(lines).toEqual([expect.stringContaining('may only lower this graph\'s "recursion_limit", which is 25')]);
});

test("a graph with a RemoteGraph as its node is served and described", async () => {
  const far = await served({ graph: chain({ say: () => ({ messages: [new AIMessage("hello")] }) }), open: true });
  const graph = new StateGraph(MessagesAnnotation)
    .addNode("far", new RemoteGraph({ graphId: "agent", client: far }))
    .addEdge(START, "far")
    .compile();
  const client = await served({ graph, open: true });
  const { thread_id } = await client.threads.create();
  const streamMode = ["values", "updates", "tasks", "checkpoints", "messages-tuple"];
  const parts = await all(client.runs.stream(thread_id, "agent", { input: saying("hi"), streamMode }));
  expect(dataOf(parts, "error")).toEqual([]);
  expect(dataOf(parts, "values").at(-1).messages.map(line)).toEqual(["human: hi", "ai: hello"]);
  expect(await client.assistants.getSubgraphs("agent", { recurse: true })).toEqual({});
});

test("changes of metadata that are made at once all survive", async () => {
  const { client } = await agentGateway();
  await client.threads.create({ threadId: "t" });
  const keys = ["a", "b", "c", "d", "e"];
  await Promise.all(keys.map((key) => client.threads.update("t", { metadata: { [key]: 1 } })));
  expect(Object.keys((await client.threads.get("t")).metadata).sort()).toEqual(keys);
});

test("a run may name a webhook that is on the list", async () => {
  const receiver = await startReceiver();
  const { client } = await agentGateway({ webhooks: [{ ...receiver.webhook, events: [] }] });
  const { run_id } = await client.runs.create("t", "agent", { input: saying("hi"), webhook: receiver.url });
  expect((await receiver.took("run.completed", run_id)).data.thread_id).toBe("t");
});

describe("an open graph", () => {
  test("is joined in the middle of an answer, and a stop keeps the answer's id and text", async () => {
    const { client } = await agentGateway({}, { open: true });
    const input = saying("slow", "mine");
    const { run_id } = await client.runs.create("t", "agent", { input });
    const stream = client.runs.joinStream("t", run_id);
    const [[{ id }]] = dataOf(await upTo(stream, "so far "), "messages");
    expect(await client.runs.create("t", "agent", { input })).toMatchObject({ run_id });
    await client.runs.cancel("t", run_id);
    const rest = await all(stream);
    expect(dataOf(rest, "values").at(-1).messages).toMatchObject([{ id: "mine" }, { id, content: "so far " }]);
    expect(rest.at(-1)).toMatchObject({ event: "end", data: { status: "interrupted" } });
  });

  test("answers one of two interrupts, and its state then has only the other", async () => {
    const builder = new StateGraph(MessagesAnnotation);
    for (const name of ["a", "b"])
      builder.addNode(name, () => ({ messages: [["ai", interrupt(name)]] })).addEdge(START, name);
    const client = await served({ graph: builder.compile(), open: true });
    const [first, second] = (await client.runs.wait("t", "agent", { input: saying("go") })).__interrupt__;
    await client.runs.wait("t", "agent", { command: { resume: { [first.id]: "yes" } } });
    expect((await client.threads.getState("t")).tasks.flatMap(({ interrupts }) => interrupts)).toEqual([second]);
  });

  test("tries a failed turn again when it is given no input", async () => {
    let tries = 0;
    const answer = () => (tries++ ? { messages: [["ai", "done"]] } : Promise.reject(new Error("once")));
    const client = await served({ graph: chain({ answer }), open: true });
    await expect(client.runs.wait("t", "agent", { input: saying("go") })).rejects.toThrow("once");
    expect((await client.runs.wait("t", "agent", { input: null })).messages.map(line)).toEqual([
      "human: go",
      "ai: done",
    ]);
  });

  test("that is an entrypoint streams and returns its output", async () => {
    const client = await served({ graph: entrypoint("double", ({ n }) => ({ n: n * 2 })), open: true });
    const parts = await all(client.runs.stream("t", "agent", { input: { n: 2 } }));
    expect(dataOf(parts, "values")).toEqual([{ n: 4 }]);
    expect(await client.runs.wait("t", "agent", { input: { n: 3 } })).toEqual({ n: 6 });
  });

  test("refuses a bad update or command, and keeps its state", async () => {
    const { client } = await agentGateway({}, { open: true });
    const before = await client.runs.wait("t", "agent", { input: saying("hi") });
    const update = (change) => client.threads.updateState("t", { values: { topic: "x" }, ...change });
    await expect(update({ asNode: "none" })).rejects.toMatchObject(refusal(400, "none"));
    await expect(update({ checkpointId: randomUUID() })).rejects.toMatchObject(refusal(404, "no checkpoint"));
    await expect(update({ values: { topic: { lc: 1 } } })).rejects.toMatchObject(refusal(400, "reserved"));
    await expect(client.runs.wait("t", "agent", { command: { goto: 7 } })).rejects.toMatchObject(
      refusal(400, "command.goto"),
    );
    await expect(client.threads.getState("t", { checkpoint_ns: "none:1" })).rejects.toMatchObject({ status: 404 });
    expect((await client.threads.getState("t")).values).toEqual(before);
  });

  test("streams on from any Last-Event-ID", async () => {
    const { client } = await agentGateway({}, { open: true });
    const parts = await all(client.runs.stream("t", "agent", { input: saying("weather"), ...TOKENS }));
    for (const [index, { id: lastEventId }] of parts.entries()) {
      const rest = await all(client.runs.joinStream("t", parts[0].data.run_id, { lastEventId }));
      const whole = [...parts.slice(0, index + 1), ...rest];
      expect([textOf(whole), dataOf(whole, "values").at(-1)]).toEqual([textOf(parts), dataOf(parts, "values").at(-1)]);
    }
  });

  test("has a thread copied with its branches and files, which outlive the original", async () => {
    const { url, client } = await agentGateway({}, { open: true });
    const picture = { type: "image_url", image_url: { url: `data:image/png;base64,${"QUJD".repeat(5000)}` } };
    await client.runs.wait("t", "agent", { input: saying([{ type: "text", text: "look" }, picture]) });
    const { checkpoint } = await client.threads.getState("t");
    for (const text of ["two", "deux"]) await client.runs.wait("t", "agent", { input: saying(text), checkpoint });
    const native = await connect(url);
    const { messages } = (await native.follow("t")).view;
    const { thread_id } = await client.threads.copy("t");
    await client.threads.delete("t");

    const copy = await native.follow(thread_id);
    expect(copy.view.messages).toEqual(messages);
    await copy.send("switch", { message_id: messages[2].alternatives.ids[0] });
    await client.runs.wait(thread_id, "agent", { input: saying("three") });
    expect((await linesOf(client, thread_id)).slice(2)).toEqual([
      "human: two",
      "ai: re: two",
      "human: three",
      "ai: re: three",
    ]);
  });

  test("keeps another user's thread from being copied, read or changed, and a busy one from being copied", async () => {
    const { url } = await agentGateway(withAuth, { open: true });
    const [ann, bob] = await Promise.all(
      ["ann", "bob"].map(async (sub) => clientOf(url, { defaultHeaders: await bearer(sub) })),
    );
    await ann.runs.wait("t", "agent", { input: saying("refund") });
    for (const method of ["copy", "getState", "getHistory"])
      await expect(bob.threads[method]("t")).rejects.toMatchObject({ status: 404 });
    await expect(bob.threads.updateState("t", { values: { topic: "x" } })).rejects.toMatchObject({ status: 404 });
    await expect(ann.threads.copy("t")).rejects.toMatchObject({ status: 409 });
    expect([await bob.threads.count(), await ann.threads.count()]).toEqual([0, 1]);
  });
});
