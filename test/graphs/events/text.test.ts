import { BaseCallbackHandler } from "@langchain/core/callbacks/base";
import { InMemoryCache as ModelCache } from "@langchain/core/caches";
import { SimpleChatModel } from "@langchain/core/language_models/chat_models";
import { AIMessage, HumanMessage, RemoveMessage, SystemMessage } from "@langchain/core/messages";
import { Annotation, Command, entrypoint, getPreviousState, interrupt, MessagesAnnotation } from "@langchain/langgraph";
import { Overwrite, REMOVE_ALL_MESSAGES, Send, START, StateGraph, task } from "@langchain/langgraph";
import { InMemoryCache } from "@langchain/langgraph-checkpoint";
import { describe, expect, onTestFinished, test } from "vitest";
import * as z from "zod";
import { asking, chain, gate, ScriptedModel, toolCalls } from "../../support/graphs.ts";
import { HAS } from "../../support/langgraph.ts";
import { threadOf } from "../../support/pods.ts";
import { afterTurn, payloads, replying, saying, shown, wire } from "../../support/turns.ts";

const answering = (text) => () => ({ messages: [new AIMessage(text)] });
const quickly = { initialInterval: 1, jitter: false, logWarning: false };
const nodes = (thread) => thread.view.run.nodes.map(({ node, status }) => `${node} ${status}`);

function single(node, options?, compiling?) {
  return new StateGraph(MessagesAnnotation).addNode("chat", node, options).addEdge(START, "chat").compile(compiling);
}

describe("a node's rule", () => {
  test("gives it a key and a label, and only the names of the fields that it changed are sent", async () => {
    const state = Annotation.Root({ ...MessagesAnnotation.spec, notes: Annotation() });
    const graph = chain({ collect_sources: () => ({ notes: "SECRET" }), write: asking(saying("Done.")) }, state);
    const thread = await afterTurn(graph, { nodes: { collect_sources: { key: "search", label: "Finding sources" } } });
    expect(payloads(thread, "node.completed")).toMatchObject([
      { node: "search", label: "Finding sources", changed_fields: ["notes"] },
      { node: "write", label: "write", changed_fields: ["messages"] },
    ]);
    expect(payloads(thread, "text.start")).toMatchObject([{ node: "write", channel: "answer" }]);
    expect(wire(thread)).not.toMatch(/SECRET|collect_sources/);
  });

  test.each([
    [{ text: "thinking" }, 200],
    [{ text: "thinking", maxChars: 151 }, 151],
  ])("%j cuts its text between characters", async (rule, length) => {
    const model = saying("🙂".repeat(150), "🙂".repeat(150), "more");
    const thread = await afterTurn(single(asking(model)), { nodes: { chat: rule } });
    expect(shown(thread)).toEqual([`thinking: ${"🙂".repeat(length)}`]);
  });

  test("whole sends nothing until the model has finished", async () => {
    const rest = gate();
    const graph = single(async ({ messages }, { writer }) => {
      const model = new ScriptedModel(async function* () {
        yield "one ";
        writer("half way");
        await rest.opened;
        yield "two";
      });
      return { messages: [await model.invoke(messages)] };
    });
    const thread = await threadOf({ graph, nodes: { chat: { text: "whole" } } });
    const run = await thread.say("hi");
    await thread.event("custom", run);
    expect(payloads(thread, "text.start")).toEqual([]);
    rest.open();
    await thread.ended(run);
    expect(payloads(thread, "text.delta")).toMatchObject([{ text: "one two" }]);
  });

  test("hidden holds for what it streams, what it returns, and its subgraph unless that has a rule", async () => {
    const inner = chain({ draft: asking(saying("SECRET")), note: answering("SECRET"), tell: asking(saying("Told.")) });
    const graph = chain({ route: asking(saying("SECRET")), canned: answering("SECRET"), inner });
    const hidden = { text: "hidden" };
    const thread = await afterTurn(graph, {
      nodes: { route: hidden, canned: hidden, inner: hidden, tell: { text: "answer" } },
    });
    expect(shown(thread)).toEqual(["answer: Told."]);
    expect(wire(thread)).not.toContain("SECRET");
  });
});

describe("an answer is shown once", () => {
  class Whole extends SimpleChatModel {
    _llmType() {
      return "whole";
    }
    async _call() {
      return "The answer.";
    }
  }
  const model = saying("The ", "answer.");

  async function streamed(state, stop?) {
    let text = "";
    for await (const chunk of await (stop ? saying("The ", "answer.", " And", " on", " and on.") : model).stream(
      state.messages,
    )) {
      text += chunk.text;
      if (text === stop) break;
    }
    return { messages: [new AIMessage(text)] };
  }

  test.each([
    ["from a model that does not stream", asking(new Whole({}))],
    ["when the node reads model.stream()", (state) => streamed(state)],
    ["when the node stops reading it", (state) => streamed(state, "The answer.")],
    ["when the node returns a copy", async (state) => answering((await model.invoke(state.messages)).text)()],
    [
      "when the node returns the whole history",
      async ({ messages }) => ({ messages: [...messages, await model.invoke(messages)] }),
    ],
    [
      "when the node changes the reply's text",
      async () => ({ messages: [Object.assign(await saying("Draft.").invoke("?"), { content: "The answer." })] }),
    ],
    [
      "when the node returns a copy of a private call's text",
      async () => answering((await model.invoke("?", { tags: ["nostream"] })).text)(),
    ],
    ["from a node with no model", answering("The answer.")],
    ["as a plain object", () => ({ messages: [{ role: "assistant", content: "The answer." }] })],
    ["outside a list", () => ({ messages: new AIMessage("The answer.") })],
    ["as content blocks", answering(["The ", "answer."].map((text) => ({ type: "text", text })))],
    ["in a Command", () => new Command({ update: answering("The answer.")() })],
    ["in a list of Commands", () => [new Command({ update: answering("The answer.")() })]],
    ["in an Overwrite", ({ messages }) => ({ messages: new Overwrite([...messages, new AIMessage("The answer.")]) })],
    ["from a subgraph of a subgraph", chain({ middle: chain({ inner: asking(model) }) })],
    ["from a subgraph with no model", chain({ middle: chain({ inner: answering("The answer.") }) })],
    [
      "from a subgraph that keeps its state",
      chain({ inner: answering("The answer.") }, undefined, { checkpointer: true }),
    ],
    ["from a graph that a function invokes", (state) => chain({ inner: asking(model) }).invoke(state)],
    [
      "in a Command to the parent",
      chain({ inner: () => new Command({ graph: Command.PARENT, update: answering("The answer.")() }) }),
    ],
    [
      "beside messages of other roles",
      () => ({ messages: [new SystemMessage("SECRET"), new HumanMessage("SECRET"), new AIMessage("The answer.")] }),
    ],
    [
      "after a history that the node rewrote",
      ({ messages }) => ({
        messages: [
          new RemoveMessage({ id: REMOVE_ALL_MESSAGES }),
          new AIMessage("SECRET"),
          messages.at(-1),
          new AIMessage("The answer."),
        ],
      }),
    ],
  ])("%s", async (_, node) => {
    const thread = await afterTurn(single(node));
    expect(shown(thread)).toEqual(["answer: The answer."]);
    expect((await thread.turn("again")).type).toBe("run.completed");
    expect(shown(thread)).toEqual(["answer: The answer.", "answer: The answer."]);
  });

  test("from a model's cache", async () => {
    let calls = 0;
    const cached = Object.assign(new ScriptedModel(() => [`Call ${++calls}.`]), { cache: new ModelCache() });
    const thread = await afterTurn(single(async () => ({ messages: [await cached.invoke("same")] })));
    await thread.turn("again");
    expect(shown(thread)).toEqual(["answer: Call 1.", "answer: Call 1."]);
  });

  test.each(HAS.taskPaths ? ["the graph", "a subgraph"] : [])("from a cached node of %s", async (where) => {
    let calls = 0;
    const options = { cachePolicy: { keyFunc: () => "same" } };
    const graph = single(asking(new ScriptedModel(() => [`Call ${++calls}.`])), options, {
      cache: new InMemoryCache(),
    });
    const thread = await afterTurn(where === "the graph" ? graph : chain({ outer: graph }));
    const other = await thread.client.create("graph");
    await other.turn("hi");
    expect(shown(other)).toEqual(["answer: Call 1."]);
    expect(nodes(other)).toContain("chat completed");
  });

  test("and two nodes that say the same are both heard", async () => {
    const thread = await afterTurn(chain({ outer: chain({ a: answering("Done."), b: answering("Done.") }) }));
    expect(shown(thread)).toEqual(["answer: Done.", "answer: Done."]);
  });
});

describe("clients do not see", () => {
  const secret = saying("SECRET");
  const state = Annotation.Root({ ...MessagesAnnotation.spec, draft: Annotation() });
  const extracting = saying(toolCalls({ name: "extract", args: { verdict: "SECRET" } }));

  test.each([
    ["a call tagged nostream, even if the node returns it", asking(secret.withConfig({ tags: ["nostream"] }))],
    ["an AI message in another field", () => ({ draft: new AIMessage("SECRET") })],
    [
      "structured output",
      async () => ({ draft: await extracting.withStructuredOutput(z.object({ verdict: z.string() })).invoke("?") }),
    ],
  ])("%s", async (_, node) => {
    const thread = await afterTurn(chain({ outer: chain({ node }, state) }, state));
    expect(shown(thread)).toEqual([]);
    expect(wire(thread)).not.toContain("SECRET");
  });

  test("the text of an error", async () => {
    const thread = await threadOf(single(asking(replying(["So far", new Error("SECRET")]))));
    expect(await thread.turn("hi")).toMatchObject({ type: "run.failed", payload: { code: "graph_error" } });
    expect([...shown(thread), ...nodes(thread)]).toEqual(["answer (partial): So far", "chat failed"]);
    expect(wire(thread)).not.toContain("SECRET");
  });
});

describe("parallel work never mixes its text", () => {
  /** Each call waits for the other's first word. */
  function alternating() {
    const begun = { a: gate(), b: gate() };
    return new ScriptedModel(async function* ([{ text }]) {
      yield `${text}1 `;
      begun[text].open();
      await Promise.all([begun.a.opened, begun.b.opened]);
      yield `${text}2`;
    });
  }
  const say = async (model, text) => ({ messages: [await model.invoke(text)] });
  const builder = () => new StateGraph(MessagesAnnotation);

  test.each([
    [
      "nodes",
      (model) =>
        builder()
          .addNode("a", () => say(model, "a"))
          .addNode("b", () => say(model, "b"))
          .addEdge(START, "a")
          .addEdge(START, "b"),
    ],
    [
      "Sends",
      (model) =>
        builder()
          .addNode("say", ({ text }) => say(model, text))
          .addConditionalEdges(START, () => ["a", "b"].map((text) => new Send("say", { text }))),
    ],
    ["calls in one node", (model) => single(async () => ({ messages: await model.batch(["a", "b"]) }))],
  ])("%s", async (_, make) => {
    const thread = await afterTurn(make(alternating()));
    expect(shown(thread).sort()).toEqual(["answer: a1 a2", "answer: b1 b2"]);
    expect(
      new Set(
        payloads(thread, "text.delta")
          .slice(0, 2)
          .map((delta) => delta.message_id),
      ).size,
    ).toBe(2);
  });
});

describe("a second try leaves one answer", () => {
  const flaky = () => replying(["Half", new Error("SECRET")], ["Whole."]);
  const broken = () => replying(["Half", toolCalls({ name: "find" }), new Error("SECRET")]);

  test.each([
    ["a node's retry", () => single(asking(flaky()), { retryPolicy: quickly })],
    ["the retry of a subgraph", () => single(chain({ inner: asking(flaky()) }), { retryPolicy: quickly })],
    ["a model's withRetry", () => single(asking(flaky().withRetry({ stopAfterAttempt: 2 })))],
    ["a model's withFallbacks", () => single(asking(broken().withFallbacks([saying("Whole.")])))],
    ["a node that catches the error", () => single((state) => asking(broken())(state).catch(answering("Whole.")))],
    ["a node's error handler", () => single(asking(broken()), { errorHandler: answering("Whole.") })],
    [
      "a subgraph's error handler",
      () => single(chain({ inner: asking(broken()) }), { errorHandler: answering("Whole.") }),
    ],
    [
      "the graph's error handler",
      () =>
        new StateGraph(MessagesAnnotation)
          .addNode("chat", asking(broken()))
          .addEdge(START, "chat")
          .setNodeDefaults({ errorHandler: asking(saying("Whole.")) }),
    ],
  ])("%s", async (_, make) => {
    const thread = await afterTurn(make());
    expect(shown(thread)).toEqual(["answer: Whole."]);
    expect(wire(thread)).not.toMatch(/SECRET|error_handler/);
  });

  test("an attempt that timed out is not heard again, though it goes on", async () => {
    const [retried, over] = [gate(), gate()];
    let attempts = 0;
    const deaf = new ScriptedModel(async function* () {
      yield "Half";
      await retried.opened;
      yield toolCalls({ name: "late" });
    });
    async function node(state) {
      if (attempts++ === 0) return deaf.invoke("?", { signal: new AbortController().signal }).finally(over.open);
      retried.open();
      await over.opened;
      return asking(saying("Whole."))(state);
    }
    const thread = await afterTurn(single(node, { timeout: 500, retryPolicy: { ...quickly, maxAttempts: 20 } }));
    expect([...shown(thread), ...nodes(thread)]).toEqual(["answer: Whole.", "chat completed"]);
  });

  test("a retried node keeps its task id, and its custom writes are taken back too", async () => {
    const model = flaky();
    const node = (state, { writer }) => (writer({ type: "progress" }), asking(model)(state));
    const thread = await afterTurn(single(node, { retryPolicy: quickly }));
    expect(nodes(thread)).toEqual(["chat completed"]);
    expect(shown(thread)).toEqual(["custom progress", "answer: Whole."]);
  });

  test("a node that runs again after an approval", async () => {
    const graph = single(async (state) => {
      const update = await asking(saying("Whole."))(state);
      interrupt("Sure?");
      return update;
    });
    const thread = await threadOf(graph);
    const run_id = await thread.say("hi");
    const [approval] = await thread.paused(run_id);
    await thread.send("resume", { run_id, answers: { [approval.id]: true } });
    await thread.ended(run_id);
    expect(shown(thread)).toEqual(["approval answered", "answer: Whole."]);
  });
});

describe("the functional API", () => {
  test("shows its tasks as nodes, their text, and only the new part of a history that it returns", async () => {
    const draft = task("draft", (messages) => saying("Drafted.").invoke(messages));
    const lookUp = task("look_up", () => ({ SECRET: 1 }));
    const graph = entrypoint({ name: "flow" }, async ({ messages }) => {
      const history = [...(getPreviousState()?.messages ?? []), ...messages];
      await lookUp();
      return { messages: [...history, await draft(history), new AIMessage("Signed.")] };
    });
    const thread = await afterTurn(graph, { nodes: { draft: { key: "writing" } } });
    expect(nodes(thread)).toEqual(["flow completed", "look_up completed", "writing completed"]);
    await thread.turn("again");
    expect(shown(thread)).toEqual(["answer: Drafted.", "answer: Signed.", "answer: Drafted.", "answer: Signed."]);
    expect(wire(thread)).not.toContain("SECRET");
  });

  test("shows the listed fields and the messages of what the entrypoint returns, not of what it saves", async () => {
    const value = { messages: [new AIMessage("Final.")], score: 7, notes: "SECRET" };
    const graph = entrypoint({ name: "flow" }, () => entrypoint.final({ value, save: { score: "SECRET" } }));
    const thread = await afterTurn(graph, { values: ["score"] });
    expect(shown(thread)).toEqual(["answer: Final."]);
    expect(thread.view.values).toEqual({ score: 7 });
    expect(wire(thread)).not.toContain("SECRET");
  });

  test("a task's retry leaves one answer", async () => {
    const model = replying(["Half", new Error("flaky")], ["Whole."]);
    const draft = task({ name: "draft", retry: quickly }, () => model.invoke("?"));
    const thread = await afterTurn(entrypoint({ name: "flow" }, async () => ({ messages: [await draft()] })));
    expect(shown(thread)).toEqual(["answer: Whole."]);
  });
});

test("a background callback handler that is stuck loses and delays no token", async () => {
  const stuck = gate();
  onTestFinished(stuck.open);
  const slow = BaseCallbackHandler.fromMethods({ handleLLMNewToken: () => stuck.opened });
  expect(slow.awaitHandlers).toBe(false);
  const words = Array.from({ length: 50 }, (_, index) => `${index} `);
  const thread = await afterTurn(single(asking(saying(...words))).withConfig({ callbacks: [slow] }));
  expect(shown(thread)).toEqual([`answer: ${words.join("")}`]);
});

test("a graph's own callback handlers still hear the run", async () => {
  const tokens = [];
  const handler = BaseCallbackHandler.fromMethods({ handleLLMNewToken: (token) => void tokens.push(token) });
  await afterTurn(single(asking(saying("a", "b"))).withConfig({ callbacks: [handler] }));
  await expect.poll(() => tokens).toEqual(["a", "b"]);
});
