import { Command, entrypoint, MessagesAnnotation, Send, START, StateGraph, task } from "@langchain/langgraph";
import { expect, test } from "vitest";
import {
  isErrorHandler,
  nodeInPath,
  taskNamespaceIn,
  wrappedList,
} from "../../../../src/engines/js/internals/tasks.ts";
import { chain } from "../../../support/graphs.ts";
import { HAS } from "../../../support/langgraph.ts";
import { observe } from "./observe.ts";

const nothing = () => ({});

test("each node starts one chain as a task, with its input and the id that its writes have", async () => {
  let inside;
  const first = (_, { metadata }) => ((inside = taskNamespaceIn(metadata)), {});
  const { tasks, chains, saver } = await observe(chain({ first, second: nothing }));
  expect(tasks).toMatchObject(
    ["first", "second"].map((node) => ({
      name: node,
      parentId: chains[0].runId,
      input: { messages: [{ content: "hello" }] },
      task: { node, call: false },
    })),
  );
  expect(inside).toBe(tasks[0].task.taskNs);
  expect(saver.writes.slice(1).map((writes) => writes.task)).toEqual(tasks.map((each) => each.task.id));
});

test("a task's writes come with a path that names its node", async () => {
  const { saver } = await observe(chain({ first: nothing }));
  const nodes = saver.writes.map(({ path }) => path && nodeInPath(path));
  expect(nodes).toEqual(HAS.taskPaths ? [START, "first"] : [undefined, undefined]);
});

test("a task that a Send started has the path that the LangGraph dialect gives a sub-agent's", async () => {
  const graph = new StateGraph(MessagesAnnotation)
    .addNode("tools", nothing)
    .addConditionalEdges(START, () => [new Send("tools", {}), new Send("tools", {})])
    .compile({ interruptBefore: ["tools"] });
  const { config } = await observe(graph);
  const { tasks } = await graph.getState(config);
  expect(tasks.map(({ path }) => path.slice(0, 2))).toEqual([0, 1].map((index) => ["__pregel_push", index]));
});

test("a task of the functional API is told from its entrypoint", async () => {
  const step = task("step", () => 1);
  const { tasks } = await observe(entrypoint("main", () => step()));
  expect(Object.fromEntries(tasks.map(({ task }) => [task.node, task.call]))).toEqual({ main: false, step: true });
});

test("a node's error handler and the graph's default one are known by their names", async () => {
  const fail = () => Promise.reject(new Error("Down."));
  for (const builder of [
    new StateGraph(MessagesAnnotation).addNode("fail", fail, { errorHandler: nothing }),
    new StateGraph(MessagesAnnotation).setNodeDefaults({ errorHandler: nothing }).addNode("fail", fail),
  ]) {
    const { tasks } = await observe(builder.addEdge(START, "fail").compile());
    expect(tasks.map(({ task }) => isErrorHandler(task.node))).toEqual([false, true]);
  }
});

test("a returned list reaches callbacks wrapped", async () => {
  const commands = [new Command({ update: { messages: [] } })];
  const { tasks } = await observe(chain({ first: () => commands }));
  expect(wrappedList(tasks[0].output)).toEqual(commands);
});
