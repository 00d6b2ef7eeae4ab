import { AIMessage, ToolMessage } from "@langchain/core/messages";
import {
  Annotation,
  Command,
  entrypoint,
  getPreviousState,
  interrupt,
  MessagesAnnotation,
  task,
} from "@langchain/langgraph";
import { expect, test } from "vitest";
import { agents, cast, fan, obey, saying, toolLoop, toolNamed } from "../../support/agents.ts";
import { answer, caughtUp, completes, fork } from "../../support/controls.ts";
import { asking, chain, gate } from "../../support/graphs.ts";
import { threadOf } from "../../support/pods.ts";

test.each(Object.entries(agents))("in %s, a regenerate starts at the step that made the message", async (_, build) => {
  const parts = cast();
  const thread = await threadOf(build(parts));
  for (const text of ["hi", "call:pay call:quick+quick", "later"]) await completes(thread, thread.say(text));
  const lines = thread.lines.slice(0, -2);
  const history = parts.prompts.at(-1).slice(0, -1);

  // The answer twice over, the second of two parallel calls, and the user's message.
  for (const [target, first, reruns] of [
    [6, 6, []],
    [6, 6, []],
    [5, 4, ["quick", "quick"]],
    [2, 2, ["pay", "quick", "quick"]],
  ]) {
    const old = thread.view.messages;
    parts.ran.length = 0;
    await completes(thread, fork(thread, old[target]));
    expect(parts.ran).toEqual(reruns);
    expect(thread.lines).toEqual(lines);
    expect(thread.view.messages.slice(0, first)).toEqual(old.slice(0, first));
    expect(thread.view.messages[first].alternatives.ids).toContain(old[first].id);
    await completes(thread, thread.say("next"));
    expect(parts.prompts.at(-1)).toEqual([...history, "human: next"]);
  }
});

test.each([
  ["a node", asking],
  [
    "a subgraph with checkpointer: true",
    (model) => chain({ chat: asking(model) }, MessagesAnnotation, { checkpointer: true }),
  ],
])("regenerating %s runs its parallel sibling again, so the cut is at the step's first message", async (_, make) => {
  const { model, prompts } = cast();
  const thread = await threadOf(fan({ a: saying("aside"), b: make(model) }));
  for (const text of ["one", "two"]) await completes(thread, thread.say(text));
  const old = thread.view.messages;
  await completes(thread, fork(thread, old[5]));
  expect(thread.lines.slice(4).sort()).toEqual(["answer: aside", "answer: re: two"]);
  expect(thread.view.messages[4].alternatives.ids[0]).toBe(old[4].id);
  expect(prompts[2]).toEqual(prompts[1]);
});

test("regenerating a call of an agent inside a tool starts at the call of that tool", async () => {
  const inner = agents.createAgent(cast());
  const delegate = toolNamed("delegate", async () => (await inner.invoke({ messages: ["call:quick"] }), "done"));
  const { model, tools } = cast();
  const graph = toolLoop({ model, tools: [delegate, ...tools] });
  const thread = await threadOf({ graph, tools: { pay: { sideEffect: true } } });
  await completes(thread, thread.say("call:delegate+pay"));
  const { lines } = thread;
  const nested = thread.view.messages.find(({ name }) => name === "quick");
  expect((await thread.refused("fork", { message_id: nested.id })).code).toBe("confirmation_required");
  await completes(thread, fork(thread, nested, { confirm: true }));
  expect(thread.lines).toEqual(lines);
});

test("when a branch's first message is discarded, the one that is left first has the alternatives", async () => {
  let spoken;
  const { model } = cast();
  const ask = async (state) => {
    const update = await asking(model)(state);
    spoken.open();
    interrupt("Send it?");
    return update;
  };
  const thread = await threadOf(fan({ ask, aside: () => spoken.opened.then(saying("aside")) }));
  const finish = async (start) => {
    spoken = gate();
    const run = await start();
    await answer(thread, (await thread.paused(run))[0], true);
    await completes(thread, run);
    return (await caughtUp(thread)).messages;
  };
  const old = await finish(() => thread.say("hi"));
  const messages = await finish(() => fork(thread, old.at(-1)));
  const alternatives = { index: 1, ids: [old[1].id, messages[1].id] };
  expect(messages.map((each) => each.alternatives)).toEqual([undefined, alternatives, undefined, undefined]);
  expect((await thread.send("history")).messages).toEqual(messages);
});

test("a regenerate inside a subgraph does not repeat what an earlier node of it returned", async () => {
  const { model, prompts } = cast();
  const inner = chain({ greet: saying("Welcome."), chat: asking(model) });
  const thread = await threadOf(chain({ inner, close: saying("Anything else?") }));
  await completes(thread, thread.say("hi"));
  const { lines } = thread;
  await completes(thread, fork(thread, thread.view.messages[2]));
  expect(thread.lines).toEqual(lines);
  expect(prompts[1]).toEqual(["human: hi", "ai: Welcome."]);
});

test("a regenerate after an answered approval neither asks nor runs the tool again", async () => {
  const parts = cast();
  const thread = await threadOf(agents["a subgraph"](parts));
  const run = await thread.say("call:ask");
  await answer(thread, (await thread.paused(run))[0], "yes");
  await completes(thread, run);
  await completes(thread, fork(thread, thread.view.messages.at(-1)));
  expect(parts.prompts.at(-1).at(-1)).toBe('tool: answered "yes"');

  const again = await fork(thread, thread.view.messages[1]);
  await answer(thread, (await thread.paused(again))[0], "no");
  await completes(thread, again);
  expect(parts.prompts.at(-1).at(-1)).toBe('tool: answered "no"');
});

test("an answer that a tool returned is regenerated from the call of that tool", async () => {
  const { model } = cast();
  const book = toolNamed("book", (_, { toolCall }) => {
    const messages = [new ToolMessage({ content: "ok", tool_call_id: toolCall.id }), new AIMessage("Booked.")];
    return new Command({ update: { messages } });
  });
  const thread = await threadOf({ graph: toolLoop({ model, tools: [book] }), tools: { book: { sideEffect: true } } });
  await completes(thread, thread.say("call:book"));
  const { lines } = thread;
  const booked = thread.view.messages.find(({ text }) => text === "Booked.");
  expect((await thread.refused("fork", { message_id: booked.id })).code).toBe("confirmation_required");
  await completes(thread, fork(thread, booked, { confirm: true }));
  expect(thread.lines).toEqual(lines);
});

test("with the functional API, a regenerate runs the entrypoint again on the state before it", async () => {
  const { model, prompts } = cast(obey);
  const reply = task("reply", (messages) => model.invoke(messages));
  const graph = entrypoint("chat", async ({ messages }) => {
    const history = [...(getPreviousState() ?? []), ...messages];
    return [...history, await reply(history)];
  });
  const thread = await threadOf(graph);
  for (const text of ["a", "b"]) await completes(thread, thread.say(text));
  await completes(thread, fork(thread, thread.view.messages.at(-1)));
  expect(prompts[2]).toEqual(["human: a", "ai: re: a", "human: b"]);
  expect(thread.lines).toEqual(["user: a", "answer: re: a", "user: b", "answer: re: b"]);
});

test("a regenerate at a node that a deploy has renamed fails, and does not pass for a success", async () => {
  let name = "old";
  const { model } = cast();
  for (const wrap of [(graph) => graph, (inner) => chain({ inner })]) {
    const thread = await threadOf(() => wrap(chain({ [name]: asking(model) })));
    await completes(thread, thread.say("hi"));
    name += "er";
    const run = await fork(thread, thread.view.messages[1]);
    expect(await thread.ended(run)).toMatchObject({ type: "run.failed", payload: { code: "graph_changed" } });
    await completes(thread, thread.say("next"));
  }
});

test("an edit that sets only a state field keeps the message that it names", async () => {
  const { model, prompts } = cast();
  const state = Annotation.Root({ ...MessagesAnnotation.spec, topic: Annotation() });
  const thread = await threadOf({ graph: chain({ chat: asking(model) }, state), input: ["topic"], values: ["topic"] });
  const messages = ["a", "b", "c"].map((content) => ({ role: "user", content }));
  await completes(thread, (await thread.send("enqueue", { input: { messages, topic: "old" } })).run_id);
  await completes(thread, fork(thread, thread.view.messages[1], { input: { topic: "new" } }));
  expect(prompts.at(-1)).toEqual(["human: a", "human: b"]);
  expect(thread.view.values).toEqual({ topic: "new" });
});
