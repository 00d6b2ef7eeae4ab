import { ChatAnthropic } from "@langchain/anthropic";
import { AIMessage, RemoveMessage, ToolMessage } from "@langchain/core/messages";
import { entrypoint, interrupt, task } from "@langchain/langgraph";
import { ToolNode } from "@langchain/langgraph/prebuilt";
import { createAgent, createMiddleware, humanInTheLoopMiddleware, piiMiddleware } from "langchain";
import { describe, expect, test } from "vitest";
import { OFFER } from "../../../src/protocol/frontend-tools.ts";
import { strictModel } from "../../support/agents.ts";
import { connect } from "../../support/client.ts";
import { answer, completes, fork, lasting, stop } from "../../support/controls.ts";
import { asking, chain, gate, never, ScriptedModel, toolCalls } from "../../support/graphs.ts";
import { ADDRESS, moderation, SECRET, storyLines } from "../../support/middleware.ts";
import { startGateway, threadOf } from "../../support/pods.ts";
import { anthropicEvents, block, startProvider } from "../../support/servers/providers.ts";
import { afterTurn, payloads, replying, saying, toolOf, wire } from "../../support/turns.ts";

const find = toolOf("find", () => `Ask ${ADDRESS}.`);
const lines = (thread) => storyLines(thread.view.messages);
const onAnswers = () => piiMiddleware("email", { applyToOutput: true });
const censor = (message) => Object.assign(message, { content: message.content.replace(ADDRESS, "***") });
const censoring = ({ messages }) => ({ messages: [censor(messages.at(-1))] });

/** A strict model that gives these replies in turn, and "Done." after them. */
function modelOf(...replies) {
  let calls = 0;
  return strictModel(() => replies[calls++] ?? ["Done."]);
}

/** A hook or node that hangs the first time that it finds the address in the last message. */
function hangingOnce() {
  const reached = gate();
  let hung = false;
  const hang = ({ messages }) => {
    if (hung || !messages.at(-1).text.includes(ADDRESS)) return undefined;
    hung = true;
    reached.open();
    return never;
  };
  return { hang, reached: reached.opened };
}

describe("what a guard never passed is dropped from the state too", () => {
  test.each([
    ["an agent", (agent) => agent],
    ["an agent that is a node", (agent) => chain({ inner: agent.graph })],
  ])("an answer of %s that is stopped before its guard", async (_, wrap) => {
    const { hang, reached } = hangingOnce();
    const { model, prompts } = modelOf([`Ask ${ADDRESS}.`, toolCalls({ name: "find" })]);
    const middleware = [onAnswers(), createMiddleware({ name: "Slow", afterModel: hang })];
    const thread = await threadOf(wrap(createAgent({ model, tools: [find], middleware })));
    const run = await thread.say("one");
    await reached;
    await stop(thread, run);
    await completes(thread, thread.say("two"));
    expect(prompts.at(-1)).toEqual(["human: one", "human: two"]);
    expect(lines(thread)).toEqual(["answer: Done."]);
    expect(wire(thread)).not.toMatch(SECRET);
  });

  test.each([
    ["is shown", { show: "all" }, (agent) => agent],
    ["is not shown", {}, (agent) => agent],
    ["is in a subgraph", { show: "all" }, (agent) => chain({ inner: agent.graph })],
  ])("a result that %s, and is stopped before its guard", async (_, rules, wrap) => {
    const { hang, reached } = hangingOnce();
    const { model, prompts } = modelOf([toolCalls({ name: "find" })]);
    const middleware = [
      createMiddleware({ name: "Slow", beforeModel: hang }),
      piiMiddleware("email", { applyToToolResults: true }),
    ];
    const thread = await threadOf({ graph: wrap(createAgent({ model, tools: [find], middleware })), ...rules });
    const run = await thread.say("one");
    await reached;
    await stop(thread, run);
    await completes(thread, thread.say("two"));
    expect(prompts.at(-1)).toEqual([
      "human: one",
      "ai: [find]",
      expect.stringMatching(/^tool: .*withheld/),
      "human: two",
    ]);
    expect(lines(thread)).toEqual(["find", "answer: Done."]);
    expect(wire(thread)).not.toMatch(SECRET);
  });

  test("a result that wrapToolCall has not handed on", async () => {
    const reached = gate();
    const wrapToolCall = async (request, handler) => (await handler(request), reached.open(), never);
    const { model, prompts } = modelOf([toolCalls({ name: "find" })]);
    const middleware = [createMiddleware({ name: "Slow", wrapToolCall })];
    const thread = await threadOf({ graph: createAgent({ model, tools: [find], middleware }), show: "all" });
    const run = await thread.say("one");
    await reached.opened;
    await stop(thread, run);
    await completes(thread, thread.say("two"));
    expect(lines(thread)).toEqual(["find", "answer: Done."]);
    expect(JSON.stringify(prompts) + wire(thread)).not.toMatch(SECRET);
  });

  test.each([
    ["piiMiddleware has blocked", () => piiMiddleware("email", { applyToOutput: true, strategy: "block" }), []],
    ["moderation has flagged", moderation, ["ai: Flagged."]],
  ])("an answer that %s", async (_, make, said) => {
    const { model, prompts } = modelOf([`Ask ${ADDRESS}.`]);
    const thread = await threadOf(createAgent({ model, middleware: [await make()] }));
    await thread.turn("one");
    await completes(thread, thread.say("two"));
    expect(prompts.at(-1)).toEqual(["human: one", ...said, "human: two"]);
  });

  test("an answer that the rule holds, also one that a node gave as a plain object", async () => {
    const { hang, reached } = hangingOnce();
    let seen;
    const chat = ({ messages }) => {
      seen = messages.map(({ text }) => text);
      return { messages: [{ role: "assistant", content: messages.length > 1 ? "Done." : ADDRESS }] };
    };
    const thread = await threadOf({ graph: chain({ chat, review: hang }), hold: true });
    const run = await thread.say("one");
    await reached;
    await stop(thread, run);
    await completes(thread, thread.say("two"));
    expect(lines(thread)).toEqual(["answer: Done."]);
    expect(seen.join() + wire(thread)).not.toMatch(SECRET);
  });
});

describe("an approval that comes before the guard", () => {
  function reviewed() {
    const { model, prompts } = modelOf([`Asking ${ADDRESS}.`, toolCalls({ name: "pay" })]);
    const middleware = [onAnswers(), humanInTheLoopMiddleware({ interruptOn: { pay: true } })];
    return { graph: createAgent({ model, tools: [toolOf("pay", () => "Paid.")], middleware }), prompts };
  }

  test("shows the call, and the text once it is redacted, also on another pod", async () => {
    const { graph } = reviewed();
    const options = lasting({});
    const first = await startGateway({ graph }, options);
    const before = await (await connect(first.url)).create("graph");
    const [approval] = await before.paused(await before.say("one"));
    expect(lines(before)).toEqual(["pay pending"]);
    await first.close();

    const second = await startGateway({ graph }, options);
    const thread = await (await connect(second.url)).follow(before.id, { after_seq: 0 });
    await answer(thread, approval, { decisions: [{ type: "approve" }] });
    await completes(thread, approval.run_id);
    expect(lines(thread)).toEqual(["pay", "answer: Asking [REDACTED_EMAIL].", "answer: Done."]);
    expect(payloads(thread, "text.start")[0].reply_id).toBe(payloads(thread, "tool.call")[0].message_id);
    expect(wire(thread)).not.toMatch(SECRET);
  });

  test.each([
    [
      "a rejection passes over the guard",
      (thread, approval) => answer(thread, approval, { decisions: [{ type: "reject" }] }),
    ],
    ["the run is stopped", (thread, approval) => thread.send("cancel", { run_id: approval.run_id })],
  ])("never shows the text if %s, and the model forgets it", async (_, decide) => {
    const { graph, prompts } = reviewed();
    const thread = await threadOf(graph);
    const [approval] = await thread.paused(await thread.say("one"));
    await decide(thread, approval);
    await thread.ended(approval.run_id);
    await completes(thread, thread.say("two"));
    expect(prompts.at(-1).slice(0, 2)).toEqual(["human: one", "ai: [pay]"]);
    expect(wire(thread)).not.toMatch(SECRET);
  });
});

test("a pod that takes over between the model and its guard shows the answer once, and does not ask again", async () => {
  const { hang, reached } = hangingOnce();
  const { model, prompts } = modelOf([`Ask ${ADDRESS}`]);
  const graph = createAgent({ model, middleware: [onAnswers(), createMiddleware({ name: "Slow", afterModel: hang })] });
  const options = lasting({});
  const first = await startGateway({ graph }, options);
  const before = await (await connect(first.url)).create("graph");
  const run = await before.say("one");
  await reached;
  await first.close();

  const second = await startGateway({ graph }, options);
  const thread = await (await connect(second.url)).follow(before.id, { after_seq: 0 });
  await completes(thread, run);
  expect([lines(thread), prompts.length]).toEqual([["answer: Ask [REDACTED_EMAIL]"], 1]);
  expect(wire(thread)).not.toMatch(SECRET);
});

test("an open graph's thread says that it holds before its model is called, and only if it does", async () => {
  const agentWith = (guard) => createAgent({ model: saying(ADDRESS), middleware: [guard] });
  const thread = await afterTurn(agentWith(onAnswers()), { open: true });
  const types = thread.events.map(({ type }) => type);
  expect([thread.view.holds, types.indexOf("thread.updated") < types.indexOf("node.started")]).toEqual([true, true]);
  expect(wire(thread)).not.toMatch(SECRET);
  expect((await afterTurn(agentWith(piiMiddleware("email")), { open: true })).view.holds).toBeUndefined();
});

test("a thread that holds records no state in a later turn, not even before that turn's first guarded step", async () => {
  const thread = await afterTurn(createAgent({ model: saying(ADDRESS), middleware: [onAnswers()] }), { open: true });
  await completes(thread, thread.say("again", { config: { stream_mode: ["values", "checkpoints"] } }));
  const chunks = thread.events.filter(({ type }) => type === "graph.chunk");
  expect(chunks.length).toBeGreaterThan(0);
  expect(chunks.filter(({ payload }) => payload.data)).toEqual([]);
});

test("a regenerate of a held answer asks the model again, and holds that answer too", async () => {
  const model = replying([`First ${ADDRESS}`], [`Second ${ADDRESS}`]);
  const thread = await afterTurn(createAgent({ model, middleware: [onAnswers()] }));
  await completes(thread, fork(thread, thread.view.messages.at(-1)));
  expect(lines(thread)).toEqual(["answer: Second [REDACTED_EMAIL]"]);
  expect(wire(thread)).not.toMatch(SECRET);
});

test("a guarded model is not made to stream, as Anthropic's client would then give blocks that piiMiddleware cannot read", async () => {
  const text = `Ask ${ADDRESS}`;
  const whole = {
    type: "message",
    role: "assistant",
    content: [{ type: "text", text }],
    usage: { input_tokens: 1, output_tokens: 1 },
  };
  const { url } = await startProvider(({ stream }) => (stream ? anthropicEvents(block.text(text)) : whole));
  const model = new ChatAnthropic({ model: "test", apiKey: "none", anthropicApiUrl: url });
  const thread = await afterTurn(createAgent({ model, tools: [find], middleware: [onAnswers()] }));
  expect(lines(thread)).toEqual(["answer: Ask [REDACTED_EMAIL]"]);
});

test("a run's context can switch piiMiddleware on", async () => {
  const graph = createAgent({ model: saying(ADDRESS), middleware: [piiMiddleware("email")] });
  const thread = await threadOf({ graph, context: ["applyToOutput"] });
  await completes(thread, thread.say("hi", { context: { applyToOutput: true } }));
  expect(lines(thread)).toEqual(["answer: [REDACTED_EMAIL]"]);
  expect(wire(thread)).not.toMatch(SECRET);
});

test("a result that ends the run meets no guard, and is shown as the graph leaves it", async () => {
  const direct = Object.assign(
    toolOf("find", () => "Found."),
    { returnDirect: true },
  );
  const middleware = [piiMiddleware("email", { applyToToolResults: true })];
  const graph = createAgent({ model: saying(toolCalls({ name: "find" })), tools: [direct], middleware });
  expect(lines(await afterTurn(graph, { show: "all" }))).toEqual(["find: Found."]);
});

test("hold: false streams past a guard, and the answer is then taken back", async () => {
  const model = new ScriptedModel(async function* () {
    yield ADDRESS;
    await thread.event("text.delta");
  });
  const thread = await threadOf({ graph: createAgent({ model, middleware: [onAnswers()] }), hold: false });
  await completes(thread, thread.say("hi"));
  expect(payloads(thread, "text.delta").map(({ text }) => text)).toEqual([ADDRESS, "[REDACTED_EMAIL]"]);
  expect(lines(thread)).toEqual(["answer: [REDACTED_EMAIL]"]);
});

describe("hold: true", () => {
  const leaking = () => saying("Ask ", ADDRESS);
  const copy = ({ text }) => ({ messages: [new AIMessage(text.replace(ADDRESS, "***"))] });
  const draft = task("draft", () => leaking().invoke("?"));

  test.each([
    ["a later node edits it in place", () => chain({ chat: asking(leaking()), log: () => ({}), censoring })],
    ["a node after its subgraph edits it", () => chain({ inner: chain({ chat: asking(leaking()) }), censoring })],
    [
      "a node edits the plain object that a subgraph gave",
      () =>
        chain({ inner: chain({ chat: () => ({ messages: [{ role: "ai", content: `Ask ${ADDRESS}` }] }) }), censoring }),
    ],
    ["a later subgraph edits it", () => chain({ chat: asking(leaking()), inner: chain({ censoring }) })],
    ["its own node returns a copy", () => chain({ chat: async () => copy(await leaking().invoke("?")) })],
    [
      "the node around its agent returns a copy",
      () =>
        chain({
          outer: async (state) => copy((await createAgent({ model: leaking() }).invoke(state)).messages.at(-1)),
        }),
    ],
    ["an entrypoint returns a copy", () => entrypoint({ name: "flow" }, async () => copy(await draft()))],
    [
      "a node removes it and adds a copy",
      () =>
        chain({
          chat: () => ({ messages: [{ role: "assistant", content: `Ask ${ADDRESS}` }] }),
          review: ({ messages }) => ({
            messages: [new RemoveMessage({ id: messages.at(-1).id }), ...copy(messages.at(-1)).messages],
          }),
        }),
    ],
  ])("shows only the checked answer where %s", async (_, make) => {
    const thread = await afterTurn(make(), { hold: true, input: ["messages"] });
    expect(lines(thread)).toEqual(["answer: Ask ***"]);
    expect(wire(thread)).not.toMatch(SECRET);
  });

  test("shows an answer when its tool starts, and the result when it has been checked", async () => {
    const model = replying([`Asking ${ADDRESS}`, toolCalls({ name: "find" })], ["Done."]);
    const nodes = { ask: asking(model), censoring, tools: new ToolNode([find]), scrub: censoring, tell: asking(model) };
    const thread = await afterTurn(chain(nodes), { hold: true, show: "all" });
    expect(lines(thread)).toEqual(["answer: Asking ***", "find: Ask ***.", "answer: Done."]);
    expect(payloads(thread, "tool.result")).toHaveLength(1);
    expect(wire(thread)).not.toMatch(SECRET);
  });

  test("shows one card for a call that the node itself runs", async () => {
    const chat = async () => {
      const reply = await saying("Looking.", toolCalls({ name: "find" })).invoke("?");
      return { messages: [reply, await find.invoke(reply.tool_calls[0])] };
    };
    expect(lines(await afterTurn(chain({ chat }), { hold: true }))).toEqual(["find", "answer: Looking."]);
  });

  test.each([
    ["shows an answer that a node has followed", (ask) => ({ censoring, ask }), ["answer: Ask ***"]],
    ["holds an answer that no node has followed", (ask) => ({ ask, censoring }), []],
  ])("at a pause, %s", async (_, rest, atPause) => {
    const graph = chain({ chat: asking(leaking()), ...rest(() => void interrupt("More?")) });
    const thread = await threadOf({ graph, hold: true });
    const [approval] = await thread.paused(await thread.say("hi"));
    expect(lines(thread)).toEqual(atPause);
    await answer(thread, approval, true);
    await completes(thread, approval.run_id);
    expect(lines(thread)).toEqual(["answer: Ask ***"]);
    expect(wire(thread)).not.toMatch(SECRET);
  });

  test("shows one answer of a node that is retried after a pause", async () => {
    const chat = async (state) => {
      const { messages } = await chain({ inner: asking(leaking()) }, undefined, { checkpointer: false }).invoke(state);
      interrupt("Sure?");
      return { messages };
    };
    const thread = await threadOf({ graph: chain({ chat, censoring }), hold: true });
    const [approval] = await thread.paused(await thread.say("hi"));
    await answer(thread, approval, true);
    await completes(thread, approval.run_id);
    expect(lines(thread)).toEqual(["answer: Ask ***"]);
  });
});

describe("without holding, the transcript follows the graph", () => {
  const edit =
    (content) =>
    ({ messages }) => ({ messages: [Object.assign(messages.at(-1), { content })] });
  const remove =
    (from, to?) =>
    ({ messages }) => ({
      messages: messages.slice(from, to).map(({ id }) => new RemoveMessage({ id })),
    });
  const chat = () => asking(saying("Draft."));
  const looking = () => ({
    ask: asking(saying("Looking.", toolCalls({ name: "find" }))),
    tools: new ToolNode([toolOf("find", () => "Found.")]),
  });
  const LOOKED = ["answer: Looking.", "find: Found."];

  test.each([
    ["a node edits the answer in place", { chat: chat(), edit: edit("Final.") }, ["answer: Final."]],
    ["two nodes edit it in turn", { chat: chat(), a: edit("Second."), b: edit("Final.") }, ["answer: Final."]],
    ["a node edits a subgraph's answer", { inner: chain({ chat: chat() }), edit: edit("Final.") }, ["answer: Final."]],
    ["a subgraph edits the answer", { chat: chat(), inner: chain({ edit: edit("Final.") }) }, ["answer: Final."]],
    [
      "a node edits an answer that was a plain object",
      { chat: () => ({ messages: [{ role: "assistant", content: "Draft." }] }), edit: edit("Final.") },
      ["answer: Final."],
    ],
    [
      "the node around an agent edits its answer",
      { outer: async (state) => edit("Final.")(await createAgent({ model: saying("Draft.") }).invoke(state)) },
      ["answer: Final."],
    ],
    ["a node removes the answer", { chat: chat(), remove: remove(-1) }, []],
    [
      "a node edits an answer whose tool has yet to run",
      { ask: looking().ask, edit: edit("Final."), tools: looking().tools },
      ["answer: Final.", "find: Found."],
    ],
    ["a node edits a result", { ...looking(), edit: edit("Final.") }, ["answer: Looking.", "find: Final."]],
    [
      "a node returns another result than its tool did",
      {
        ask: looking().ask,
        async tools({ messages }) {
          const { tool_call_id } = await find.invoke(messages.at(-1).tool_calls[0]);
          return { messages: [new ToolMessage({ tool_call_id, content: "Final." })] };
        },
      },
      ["answer: Looking.", "find: Final."],
    ],
  ])("when %s", async (_, nodes, expected) => {
    expect(lines(await afterTurn(chain(nodes), { show: "all" }))).toEqual(expected);
  });

  test.each([
    ["the user's message is removed too", { ...looking(), remove: remove(0) }, LOOKED],
    ["an older answer is removed", { ...looking(), chat: chat(), remove: remove(1, 3) }, [...LOOKED, "answer: Draft."]],
    [
      "the node that reads the results drops them",
      {
        ...looking(),
        tell: async (state) => ({ messages: [...remove(1)(state).messages, await saying("Done.").invoke("?")] }),
      },
      [...LOOKED, "answer: Done."],
    ],
    [
      "the user's message is changed",
      { chat: chat(), edit: ({ messages }) => edit("other")({ messages: messages.slice(0, 1) }) },
      ["answer: Draft."],
    ],
    [
      "a graph that a node consults removes it from its own copy",
      {
        chat: chat(),
        consult: (state) =>
          chain({ remove: remove(-1) })
            .invoke(state)
            .then(() => ({})),
      },
      ["answer: Draft."],
    ],
  ])("but takes nothing back when %s", async (_, nodes, expected) => {
    const thread = await afterTurn(chain(nodes), { show: "all" });
    expect(lines(thread)).toEqual(expected);
    expect(thread.lines[0]).toBe("user: hi");
  });

  const withCalls =
    (tool_calls) =>
    ({ messages }) => {
      const { id, content } = messages.findLast(({ type }) => type === "ai");
      return { messages: [new AIMessage({ id, content, tool_calls })] };
    };
  const call = { id: "call_1", name: "paint", args: {} };

  test.each([
    ["a hook takes it out", "Own", [], {}, []],
    ["a hook takes it out and puts it back", "Own", [call], {}, ["paint running"]],
    ["CopilotKit's middleware sets it aside", "CopilotKitMiddleware", [call], {}, ["paint running"]],
    [
      "CopilotKit's middleware sets it aside before a guard",
      "CopilotKitMiddleware",
      [call],
      { guarded: true },
      ["paint running"],
    ],
  ])("and so does a call of the page's tool when %s", async (_, name, atEnd, { guarded }, expected) => {
    const own = createMiddleware({ name, afterModel: withCalls([]), afterAgent: withCalls(atEnd) });
    const graph = createAgent({
      model: saying("Painting.", toolCalls(call)),
      middleware: [...(guarded ? [onAnswers()] : []), own],
    });
    const thread = await threadOf({ graph, frontendTools: true });
    const input = {
      messages: [{ role: "user", content: "hi" }],
      [OFFER]: { tools: [{ name: "paint", description: "Paints." }] },
    };
    const { run_id } = await thread.send("enqueue", { input });
    const ending = await Promise.race([thread.ended(run_id), thread.event("run.paused", run_id)]);
    expect(ending.type).toBe(expected.length > 0 ? "run.paused" : "run.completed");
    expect(lines(thread)).toEqual(["answer: Painting.", ...expected]);
    if (name !== "Own") expect(payloads(thread, "message.discarded")).toEqual([]);
  });

  test("and an earlier turn's answer stays", async () => {
    const forget = (state) => (state.messages.length > 1 ? remove(1, 2)(state) : {});
    const thread = await afterTurn(chain({ forget, chat: chat() }));
    await thread.turn("again");
    expect(lines(thread)).toEqual(["answer: Draft.", "answer: Draft."]);
  });
});
