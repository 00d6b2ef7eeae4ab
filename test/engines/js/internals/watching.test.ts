import { AIMessage } from "@langchain/core/messages";
import { END, MessagesAnnotation, pushMessage, START, StateGraph } from "@langchain/langgraph";
import { expect, test } from "vitest";
import { taskStartIn } from "../../../../src/engines/js/internals/tasks.ts";
import { watch, WATCHER_NAME, watcherIn } from "../../../../src/engines/js/internals/watching.ts";
import { asking, chain } from "../../../support/graphs.ts";
import { saying } from "../../../support/turns.ts";
import { HELLO } from "./observe.ts";

/** Runs the graph under a watcher, and returns what that was told, in order, and the chains that it heard start. */
async function watched(graph, config?) {
  const told = [];
  const chains = new Map();
  const watcher = {
    name: WATCHER_NAME,
    awaitHandlers: true,
    graphStarts: (runId, started, context) => told.push({ runId, graph: started, context }),
    edgeStarts: (runId) => told.push(`edge of ${chains.get(runId)?.node}`),
    pushed: (message, metadata) => told.push(`pushed ${message.text} in ${metadata.langgraph_node}`),
    handleChainStart: (...[, , runId, , tags, metadata]) => void chains.set(runId, taskStartIn(tags, metadata)),
    handleChatModelStart: () => void told.push("model"),
  };
  watch(watcher);
  await graph.invoke(HELLO, { ...config, callbacks: [watcher] });
  return { told, chains };
}

test("a watcher is told each graph, with the id of its chain and its context, also one that a node invokes", async () => {
  const inner = chain({ leaf: () => ({}) });
  const outer = chain({
    first: (state) => inner.invoke(state),
    second: (state) => inner.invoke(state, { context: { own: 1 } }),
  });
  const { told, chains } = await watched(outer, { context: { given: 1 } });
  const graphs = told.filter(({ graph }) => graph);
  expect(graphs.map(({ graph, context }) => [graph === outer ? "outer" : graph === inner, context])).toEqual([
    ["outer", { given: 1 }],
    [true, { given: 1 }],
    [true, { own: 1 }],
  ]);
  expect(graphs.map(({ runId }) => chains.has(runId))).toEqual([true, true, true]);
});

test("a watcher is told of an edge after its node's calls and before its own", async () => {
  const model = saying("Hi.");
  const graph = new StateGraph(MessagesAnnotation)
    .addNode("chat", asking(model))
    .addEdge(START, "chat")
    .addConditionalEdges("chat", () => model.invoke("?").then(() => END))
    .compile();
  const steps = (await watched(graph)).told.filter((each) => each === "model" || each === "edge of chat");
  expect(steps.filter((step, index) => step !== steps[index - 1])).toEqual(["model", "edge of chat", "model"]);
});

test("a watcher is told of a pushed message", async () => {
  const graph = chain({ chat: () => void pushMessage(new AIMessage({ id: "pushed", content: "Wait." })) });
  expect((await watched(graph)).told).toContain("pushed Wait. in chat");
});

test("a graph that a node streams still gets its own messages", async () => {
  const inner = chain({ middle: chain({ chat: asking(saying("a", "b")) }) });
  const tokens = [];
  async function outer(state) {
    for await (const [, [chunk]] of await inner.stream(state, { streamMode: "messages", subgraphs: true }))
      tokens.push(chunk.text);
  }
  await watched(chain({ outer }));
  expect(tokens).toEqual(["a", "b"]);
});

test("a handler that only has the watcher's name is none", () => {
  expect(watcherIn({ callbacks: [{ name: WATCHER_NAME }] })).toBeUndefined();
});
