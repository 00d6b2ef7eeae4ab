import { MessagesAnnotation } from "@langchain/langgraph";
import { expect, test } from "vitest";
import * as namespaces from "../../../../src/engines/namespaces.ts";
import { chain } from "../../../support/graphs.ts";
import { observe } from "./observe.ts";

const leaf = (options?) => chain({ leaf: () => ({}) }, MessagesAnnotation, options);
const namespacesIn = (saver) => [...new Set(saver.checkpoints.map(({ ns }) => ns))];

test("a namespace names the tasks that it lies in", async () => {
  const { tasks, saver } = await observe(chain({ outer: chain({ inner: leaf() }) }));
  const [outer, inner, last] = tasks.map(({ task }) => task);
  expect(namespacesIn(saver)).toEqual(["", outer.taskNs, inner.taskNs]);
  expect(namespacesIn(saver).map(namespaces.depthOf)).toEqual([0, 1, 2]);
  expect(namespacesIn(saver).filter(namespaces.isLasting)).toEqual([]);
  expect(namespaces.taskIdsIn(last.taskNs)).toEqual([outer.id, inner.id, last.id]);
  expect(namespaces.outerNamespace(last.taskNs)).toBe(inner.taskNs);
  expect(namespaces.taskNamespace("", "outer", outer.id)).toBe(outer.taskNs);
  expect(namespaces.taskNamespace(outer.taskNs, "inner", inner.id)).toBe(inner.taskNs);
});

test("two graphs that one task invokes both lead back to it", async () => {
  const twice = async (state) => (await leaf().invoke(state), leaf().invoke(state));
  const { tasks, saver } = await observe(chain({ twice }));
  const { taskNs } = tasks[0].task;
  expect(namespacesIn(saver).map(namespaces.callerNamespace)).toEqual(["", taskNs, taskNs]);
});

test("a subgraph that keeps its state is known by its namespace", async () => {
  const { saver } = await observe(chain({ inner: leaf({ checkpointer: true }) }));
  expect(namespacesIn(saver).filter(namespaces.isLasting).map(namespaces.rootNodeOf)).toEqual(["inner"]);
});
