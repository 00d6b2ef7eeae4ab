import { AIMessage, ToolMessage } from "@langchain/core/messages";
import {
  Annotation,
  Command,
  getCurrentTaskInput,
  entrypoint,
  getPreviousState,
  MessagesAnnotation,
  START,
  StateGraph,
  task,
} from "@langchain/langgraph";
import { ToolNode, toolsCondition } from "@langchain/langgraph/prebuilt";
import { createAgent, humanInTheLoopMiddleware } from "langchain";
import { describe, expect, test } from "vitest";
import {
  agents,
  CANCELLED,
  cast,
  DeltaState,
  fan,
  obey,
  saying,
  strictModel,
  toolLoop,
  toolNamed,
} from "../../support/agents.ts";
import { completes, fork, hanging, showing, stop } from "../../support/controls.ts";
import { asking, chain, gate, never, toolCalls } from "../../support/graphs.ts";
import { threadOf } from "../../support/pods.ts";

/** What the model is given on the next turn, before that turn's own message. */
async function remembered(thread, prompts) {
  await completes(thread, thread.say("go on"));
  expect(thread.events.filter((event) => event.type === "error")).toEqual([]);
  return prompts.at(-1).slice(0, -1);
}

describe.each(Object.entries(agents))("in %s, the model remembers", (_, build) => {
  async function secondTurn(text) {
    const parts = cast();
    const thread = await threadOf(build(parts));
    await completes(thread, thread.say("hi"));
    const run = await thread.say(text);
    const after = async () => {
      const history = await remembered(thread, parts.prompts);
      expect(history.slice(0, 3)).toEqual(["human: hi", "ai: re: hi", `human: ${text}`]);
      return history.slice(3);
    };
    return { thread, run, after };
  }

  test("a finished call and the partial answer", async () => {
    const { thread, run, after } = await secondTurn("call:quick hang");
    await hanging(thread, run);
    await stop(thread, run);
    expect(thread.lines.slice(3)).toEqual(["tool quick ok", "answer (partial): so far "]);
    expect(await after()).toEqual(["ai: [quick]", "tool: quick result", "ai: so far "]);
  });

  test("the result of one parallel tool, and that the other, which ignores the signal, was cancelled", async () => {
    const { thread, run, after } = await secondTurn("call:quick+stuck");
    await showing(thread, "tool quick ok", "tool stuck running");
    await stop(thread, run);
    expect(thread.lines.slice(3)).toEqual(["tool quick ok", "tool stuck cancelled"]);
    expect(await after()).toEqual(["ai: [quick] [stuck]", "tool: quick result", CANCELLED]);
  });

  test("a call that was stopped while it waited for approval", async () => {
    const { thread, run, after } = await secondTurn("call:ask");
    await thread.paused(run);
    await stop(thread, run);
    expect(thread.lines.slice(3)).toEqual(["tool ask cancelled", "approval cancelled"]);
    expect(await after()).toEqual(["ai: [ask]", CANCELLED]);
  });

  test("what a failed run had shown", async () => {
    const { thread, run, after } = await secondTurn("call:quick fail");
    expect(await thread.ended(run)).toMatchObject({ type: "run.failed", payload: { code: "graph_error" } });
    expect(await after()).toEqual(["ai: [quick]", "tool: quick result", "ai: so far "]);
  });

  test("the calls that a stopped regenerate kept", async () => {
    const { thread, run, after } = await secondTurn("call:quick hang");
    await hanging(thread, run);
    await stop(thread, run);
    const again = await fork(thread, thread.view.messages.at(-1));
    await hanging(thread, again);
    await stop(thread, again);
    expect(await after()).toEqual(["ai: [quick]", "tool: quick result", "ai: so far "]);
  });
});

test("the strict model refuses a call without a result", async () => {
  const call = new AIMessage({ content: "", tool_calls: [{ id: "a", name: "quick", args: {} }] });
  await expect(cast().model.invoke(["hi", call, "hi"])).rejects.toThrow("not followed by its result");
});

test.each(["a ToolNode loop", "a delta channel"])(
  "a stop before the first checkpoint of %s keeps the message",
  async (name) => {
    const parts = cast();
    let held;
    const thread = await threadOf(async () => (await held?.opened, agents[name](parts)));
    for (const text of ["first", "second"]) {
      held = gate();
      const run_id = await thread.say(text);
      await thread.send("cancel", { run_id });
      held.open();
      await thread.ended(run_id);
    }
    expect(await remembered(thread, parts.prompts)).toEqual(["human: first", "human: second"]);
  },
);

test("an agent inside a tool leaves only the outer call, cancelled", async () => {
  const inner = agents.createAgent(cast());
  const { model, prompts } = cast();
  const delegate = toolNamed("delegate", () => inner.invoke({ messages: ["call:quick call:stuck"] }));
  const thread = await threadOf(createAgent({ model, tools: [delegate] }));
  const run = await thread.say("call:delegate");
  await showing(thread, "tool stuck running");
  await stop(thread, run);
  expect(thread.lines.slice(1)).toEqual(["tool delegate cancelled", "tool quick ok", "tool stuck cancelled"]);
  expect(await remembered(thread, prompts)).toEqual(["human: call:delegate", "ai: [delegate]", CANCELLED]);
});

test("a call whose arguments were still streaming is closed", async () => {
  const parts = cast(async function* (messages) {
    if (messages.length > 1) return yield "ok";
    yield* ["Let me look. ", { tool_call_chunks: [{ index: 0, id: "a", name: "quick", args: '{"no' }] }];
    await never;
  });
  const thread = await threadOf(toolLoop(parts));
  const run = await thread.say("hi");
  await showing(thread, "tool quick pending");
  await stop(thread, run);
  expect(await remembered(thread, parts.prompts)).toEqual(["human: hi", "ai: Let me look.  [quick]", CANCELLED]);
});

test("an answer that is only white space so far is left out", async () => {
  const { model, prompts } = strictModel(async function* (messages) {
    yield messages.length > 1 ? "ok" : "\n";
    if (messages.length === 1) await never;
  });
  const thread = await threadOf(chain({ chat: asking(model) }));
  const run = await thread.say("hi");
  await thread.event("text.delta", run);
  await stop(thread, run);
  expect(await remembered(thread, prompts)).toEqual(["human: hi"]);
});

test("a model that gives every call the same id gets each call's own result", async () => {
  const names = ["quick", "stuck"];
  const parts = cast(() => (names.length > 0 ? [toolCalls({ name: names.shift(), id: "call_0" })] : ["ok"]));
  const model = asking(parts.model);
  const tools = async ({ messages }) => {
    const [call] = messages.at(-1).tool_calls;
    return { messages: [await parts.tools.find(({ name }) => name === call.name).invoke(call)] };
  };
  const thread = await threadOf(chain({ inner: chain({ a: model, b: tools, c: model, d: tools }) }));
  const run = await thread.say("hi");
  await showing(thread, "tool stuck running");
  await stop(thread, run);
  await thread.turn("go on");
  expect(parts.prompts[2].slice(1, -1)).toEqual(["ai: [quick]", "tool: quick result", "ai: [stuck]", CANCELLED]);
});

test.each(["batched", "per_call"])("a stop at a %s review closes the call, which never runs", async (interruptMode) => {
  const { model, tools, prompts, ran } = cast();
  const middleware = [humanInTheLoopMiddleware({ interruptOn: { pay: true }, interruptMode })];
  const thread = await threadOf(createAgent({ model, tools, middleware }));
  const run = await thread.say("call:pay");
  await thread.paused(run);
  await stop(thread, run);
  expect(await remembered(thread, prompts)).toEqual(["human: call:pay", "ai: [pay]", CANCELLED]);
  expect(ran).toEqual([]);
});

test("what a tool returns after the stop changes nothing", async () => {
  const { model, prompts } = cast();
  const [late, returned] = [gate(), gate()];
  const slow = toolNamed("slow", () => late.opened.then(() => (returned.open(), "too late")));
  const thread = await threadOf(toolLoop({ model, tools: [slow] }));
  const run = await thread.say("call:slow");
  await showing(thread, "tool slow running");
  await stop(thread, run);
  late.open();
  await returned.opened;
  expect(await remembered(thread, prompts)).toEqual(["human: call:slow", "ai: [slow]", CANCELLED]);
  expect(thread.events.findLast((event) => event.run_id === run).type).toBe("run.cancelled");
});

test("a finished sibling's output is kept, once", async () => {
  const { model, prompts } = cast();
  const thread = await threadOf(fan({ note: saying("noted"), chat: asking(model) }));
  const run = await thread.say("hang");
  await hanging(thread, run);
  await thread.event("node.completed", run);
  await stop(thread, run);
  expect(await remembered(thread, prompts)).toEqual(["human: hang", "ai: noted", "ai: so far "]);
});

test("a subgraph that keeps its state remembers a call that it finished beside the stopped node", async () => {
  const own = Annotation.Root({ calls: Annotation({ reducer: (a, b) => a + b, default: () => 0 }) });
  const seen = [];
  const counter = chain({ count: ({ calls }) => (seen.push(calls), { calls: 1 }) }, own, { checkpointer: true });
  const thread = await threadOf(
    fan({ counter: () => counter.invoke({ calls: 0 }).then(() => ({})), chat: asking(cast().model) }),
  );
  const run = await thread.say("hang");
  await thread.event("node.completed", run, ({ node }) => node === "counter");
  await stop(thread, run);
  await completes(thread, thread.say("hi"));
  expect(seen).toEqual([0, 1]);
});

test.each([
  ["a join", (builder, last) => builder.addNode("last", last).addEdge(["early", "chat"], "last")],
  ["a deferred node", (builder, last) => builder.addNode("last", last, { defer: true }).addEdge("early", "last")],
])("%s that a stop left waiting does not run early in the next turn", async (_, connect) => {
  const seen = [];
  const builder = new StateGraph(MessagesAnnotation)
    .addNode("early", () => ({}))
    .addNode("wait", () => ({}))
    .addNode("route", () => ({}))
    .addNode("chat", asking(cast().model))
    .addEdge(START, "route")
    .addEdge("route", "wait")
    .addEdge("wait", "chat")
    .addConditionalEdges("route", ({ messages }) => (messages.at(-1).text === "alone" ? [] : ["early"]), ["early"]);
  const thread = await threadOf(connect(builder, ({ messages }) => void seen.push(messages.at(-1).text)));
  await completes(thread, thread.say("both"));
  const run = await thread.say("hang");
  await hanging(thread, run);
  await stop(thread, run);
  await completes(thread, thread.say("alone"));
  expect(seen).toEqual(["re: both"]);
});

test("a graph without messages keeps its input and its finished steps", async () => {
  const log = Annotation({ reducer: (a, b) => [...a, ...b], default: () => [] });
  const graph = chain(
    {
      first: ({ topic }) => ({ log: [`first ${topic}`] }),
      second: ({ topic }) => (topic === "a" ? never : { log: ["second"] }),
    },
    Annotation.Root({ topic: Annotation(), log }),
  );
  const thread = await threadOf({ graph, input: ["topic"], values: ["topic", "log"] });
  const { run_id } = await thread.send("enqueue", { input: { topic: "a" } });
  await thread.event("node.started", run_id, ({ node }) => node === "second");
  await stop(thread, run_id);
  expect(thread.view.values).toEqual({ topic: "a", log: ["first a"] });
  await completes(thread, (await thread.send("enqueue", { input: { topic: "b" } })).run_id);
  expect(thread.view.values).toEqual({ topic: "b", log: ["first a", "first b", "second"] });
});

test("a history of plain objects is settled too", async () => {
  const { model, prompts } = cast();
  const state = Annotation.Root({ messages: Annotation({ reducer: (a, b) => a.concat(b), default: () => [] }) });
  const chat = async ({ messages }) => ({
    messages: [{ role: "assistant", content: (await model.invoke(messages)).text }],
  });
  const thread = await threadOf(chain({ chat }, state));
  await completes(thread, thread.say("hi"));
  const run = await thread.say("hang");
  await hanging(thread, run);
  await stop(thread, run);
  expect(await remembered(thread, prompts)).toEqual(["human: hi", "ai: re: hi", "human: hang", "ai: so far "]);
});

test("a run that failed because its nodes' updates clash still keeps what was said", async () => {
  const { model, prompts } = cast();
  const state = Annotation.Root({ ...MessagesAnnotation.spec, owner: Annotation() });
  const chat = async (values) => ({ ...(await asking(model)(values)), owner: "chat" });
  const rival = ({ messages }) => (messages.at(-1).text === "hi" ? { owner: "rival" } : {});
  const thread = await threadOf(fan({ chat, rival }, state));
  expect((await thread.turn("hi")).type).toBe("run.failed");
  expect(await remembered(thread, prompts)).toEqual(["human: hi", "ai: re: hi"]);
});

test("a run that takes too many steps is settled with its last call closed", async () => {
  const parts = cast();
  const thread = await threadOf(toolLoop(parts).withConfig({ recursionLimit: 3 }));
  expect((await thread.turn("call:quick call:pay")).payload.message).toContain("too many steps");
  expect((await remembered(thread, parts.prompts)).slice(2)).toEqual(["tool: quick result", "ai: [pay]", CANCELLED]);
});

test("a tool that fails the run has its error as its result", async () => {
  const { model, prompts } = cast();
  const broken = toolNamed("broken", () => Promise.reject(new Error("No such order.")));
  const builder = new StateGraph(MessagesAnnotation)
    .addNode("model", asking(model))
    .addNode("tools", new ToolNode([broken], { handleToolErrors: false }))
    .addEdge(START, "model")
    .addConditionalEdges("model", toolsCondition);
  const thread = await threadOf(builder);
  expect((await thread.turn("call:broken")).type).toBe("run.failed");
  expect((await remembered(thread, prompts)).slice(1)).toEqual(["ai: [broken]", "tool: Error: No such order."]);
});

test("after one agent hands over to another, both agents' messages are kept once", async () => {
  const { model, prompts } = cast();
  const transfer = toolNamed("transfer", (_, { toolCall }) => {
    const result = new ToolMessage({ content: "Transferred.", tool_call_id: toolCall.id });
    const messages = [...getCurrentTaskInput().messages, result];
    return new Command({ goto: "second", graph: Command.PARENT, update: { messages } });
  });
  const builder = new StateGraph(MessagesAnnotation)
    .addNode("first", toolLoop({ model, tools: [transfer] }), { ends: ["second"] })
    .addNode("second", toolLoop({ model, tools: [] }))
    .addEdge(START, "first");
  const thread = await threadOf(builder);
  const run = await thread.say("call:transfer hang");
  await hanging(thread, run);
  await stop(thread, run);
  expect((await remembered(thread, prompts)).slice(1)).toEqual(["ai: [transfer]", "tool: Transferred.", "ai: so far "]);
});

test("text that was shown as thinking is not remembered as an answer", async () => {
  const { model, prompts } = cast();
  const thread = await threadOf({ graph: chain({ chat: asking(model) }), nodes: { chat: { text: "thinking" } } });
  const run = await thread.say("hang");
  await hanging(thread, run);
  await stop(thread, run);
  expect(await remembered(thread, prompts)).toEqual(["human: hang"]);
});

test("where a reducer refuses the input, clients are told that the run is forgotten, and the thread goes on", async () => {
  const refusing = (_, topic) => (topic === "bad" ? JSON.parse(topic) : topic);
  const state = Annotation.Root({
    ...MessagesAnnotation.spec,
    topic: Annotation({ reducer: refusing, default: () => "" }),
  });
  const { model, prompts } = cast();
  const thread = await threadOf({ graph: chain({ chat: asking(model) }, state), input: ["topic"] });
  await completes(thread, thread.say("hi"));
  const { run_id } = await thread.send("enqueue", { input: { topic: "bad" } });
  expect((await thread.event("error", run_id)).payload.code).toBe("unsettled");
  await completes(thread, thread.say("go on"));
  expect(prompts.at(-1)).toEqual(["human: hi", "ai: re: hi", "human: go on"]);
});

describe("with the functional API", () => {
  const plain = ({ type, role = type, content }) => ({ role, content });

  function chatOver(load, save) {
    const { model, prompts } = strictModel(obey);
    const reply = task("reply", (messages) => model.invoke(messages));
    const graph = entrypoint("chat", async ({ messages }) => {
      const history = [...(load(getPreviousState()) ?? []), ...messages];
      return entrypoint.final({ value: {}, save: save([...history, await reply(history)]) });
    });
    return { graph, prompts };
  }

  test.each([
    ["a list of messages", (previous) => previous, (messages) => messages],
    ["an object with messages", (previous) => previous?.messages, (messages) => ({ messages })],
  ])("saved state that is %s gains what the user saw", async (_, load, save) => {
    const { graph, prompts } = chatOver(load, save);
    const thread = await threadOf(graph);
    await completes(thread, thread.say("hi"));
    const run = await thread.say("hang");
    await hanging(thread, run);
    await stop(thread, run);
    const again = await fork(thread, thread.view.messages.at(-1));
    await hanging(thread, again);
    await stop(thread, again);
    const history = ["human: hi", "ai: re: hi", "human: hang", "ai: so far "];
    expect(await remembered(thread, prompts)).toEqual(history);
    await thread.send("switch", { message_id: thread.view.messages[3].alternatives.ids[0] });
    expect(await remembered(thread, prompts)).toEqual(history);
  });

  test.each([
    ["a list of messages", (previous) => previous, (messages) => messages],
    ["an object with messages", (previous) => previous?.messages, (messages) => ({ messages })],
    ["of its own making", (previous) => previous && JSON.parse(previous), (all) => JSON.stringify(all.map(plain))],
  ])("where saved state is %s, every stopped turn is remembered once, from the first", async (_, load, save) => {
    const { graph, prompts } = chatOver(load, save);
    const thread = await threadOf(graph);
    const stopped = ["human: hang", "ai: so far "];
    const hangAndStop = async (run) => (await hanging(thread, run), stop(thread, run));
    await hangAndStop(await thread.say("hang"));
    await hangAndStop(await thread.say("hang"));
    await hangAndStop(await fork(thread, thread.view.messages.at(-1)));
    expect(await remembered(thread, prompts)).toEqual([...stopped, ...stopped]);
    await completes(thread, fork(thread, thread.view.messages.at(-2)));
    await hangAndStop(await thread.say("hang"));
    const history = [...stopped, ...stopped, "human: go on", "ai: re: go on", ...stopped];
    expect(await remembered(thread, prompts)).toEqual(history);
    expect(await remembered(thread, prompts)).toEqual([...history, "human: go on", "ai: re: go on"]);
  });

  test.each([
    ["while a tool runs", "call:quick+stuck", "tool stuck running", "ai: [quick] [stuck]"],
    ["while paused", "call:quick+ask", "approval pending", "ai: [quick] [ask]"],
  ])("an entrypoint's first turn, stopped in an agent %s, is remembered", async (_, text, line, calls) => {
    const parts = cast();
    const agent = agents.createAgent(parts);
    const graph = entrypoint("chat", ({ messages }) =>
      agent.invoke({ messages: [...(getPreviousState()?.messages ?? []), ...messages] }),
    );
    const thread = await threadOf(graph);
    const run = await thread.say(text);
    await showing(thread, "tool quick ok", line);
    await stop(thread, run);
    const shown = thread.lines;
    expect(await remembered(thread, parts.prompts)).toEqual([`human: ${text}`, calls, "tool: quick result", CANCELLED]);
    expect(thread.lines).toHaveLength(shown.length + 2);
  });

  test("an entrypoint that returns its history does not show a stopped turn again", async () => {
    const { model } = cast();
    const graph = entrypoint("chat", async ({ messages }) => ({
      messages: [...messages, await model.invoke(messages)],
    }));
    const thread = await threadOf(graph);
    const run = await thread.say("hang");
    await hanging(thread, run);
    await stop(thread, run);
    await completes(thread, thread.say("hi"));
    expect(thread.view.messages.map(({ text }) => text)).toEqual(["hang", "so far ", "hi", "re: hi"]);
  });

  test("messages that were saved as plain objects stay so", async () => {
    let loaded;
    const { graph } = chatOver(
      (previous) => (loaded = previous),
      (all) => all.map(plain),
    );
    const thread = await threadOf(graph);
    await completes(thread, thread.say("hi"));
    await thread.turn("fail");
    await completes(thread, thread.say("hi"));
    expect(loaded[0]).toStrictEqual({ role: "human", content: "hi" });
  });
});

const remembering = (model) =>
  entrypoint("chat", async ({ messages }) => {
    const history = [...(getPreviousState() ?? []), ...messages];
    return [...history, await model.invoke(history)];
  });

test.each([
  ["a graph", (model) => chain({ chat: asking(model) })],
  ["a delta channel", (model) => chain({ chat: asking(model) }, DeltaState)],
  [
    "a subgraph",
    (model) => chain({ inner: chain({ chat: asking(model) }, MessagesAnnotation, { checkpointer: true }) }),
  ],
  ["an entrypoint", remembering],
])("where %s completes on a call that nothing answers, the model too sees it as cancelled", async (_, build) => {
  const { model, prompts } = cast();
  const thread = await threadOf(build(model));
  await completes(thread, thread.say("call:pay"));
  await completes(thread, fork(thread, thread.view.messages.at(-1)));
  expect(thread.lines.slice(1)).toEqual(["tool pay cancelled"]);
  expect(await remembered(thread, prompts)).toEqual(["human: call:pay", "ai: [pay]", CANCELLED]);
});
