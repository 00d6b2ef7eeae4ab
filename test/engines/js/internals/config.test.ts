import { getWriter, MemorySaver, MessagesAnnotation } from "@langchain/langgraph";
import { setImmediate as tick } from "node:timers/promises";
import { expect, test } from "vitest";
import { durable, lending, restartIfStale, writingTo } from "../../../../src/engines/js/internals/config.ts";
import { saying } from "../../../support/agents.ts";
import { chain } from "../../../support/graphs.ts";
import { toolOf } from "../../../support/turns.ts";
import { HELLO, ListingSaver } from "./observe.ts";

test("a lent saver takes the place of the graph's own, in subgraphs too", async () => {
  const [own, lent] = [new ListingSaver(), new ListingSaver()];
  const graph = chain({ inner: chain({ say: saying("hi") }) }, MessagesAnnotation, { checkpointer: own });
  await graph.invoke(HELLO, lending("thread", lent));
  expect(own.checkpoints).toEqual([]);
  expect(new Set(lent.checkpoints.map(({ ns }) => ns.split(":")[0]))).toEqual(new Set(["", "inner"]));
  expect((await graph.getState(lending("thread", lent))).values.messages).toHaveLength(2);
});

test("in a durable run, no step of a subgraph begins while a checkpoint is being written", async () => {
  let writing = 0;
  class SlowSaver extends MemorySaver {
    async put(...args) {
      const afterStep = args[2].step > 0;
      if (afterStep) writing++;
      for (let turn = 0; turn < 5; turn++) await tick();
      if (afterStep) writing--;
      return super.put(...args);
    }
  }
  const seen = [];
  const look = () => (seen.push(writing), {});
  const graph = chain({ inner: chain({ a: look, b: look }), after: look });
  await graph.invoke(HELLO, durable(lending("thread", new SlowSaver())));
  expect(seen).toEqual([0, 0, 0]);
});

test("a given writer hears a node and a tool", async () => {
  const heard = [];
  const tool = toolOf("work", () => (getWriter()("tool"), "done"));
  const node = async (_, config) => (config.writer("node"), await tool.invoke({}), {});
  const config = writingTo((data) => heard.push(data), {});
  await chain({ node }).invoke(HELLO, { ...config, streamMode: "custom" });
  expect(heard).toEqual(["node", "tool"]);
});

test("a lasting subgraph reads its input when its parent goes on without any", async () => {
  class Restarting extends MemorySaver {
    async getTuple(config) {
      const tuple = await super.getTuple(config);
      if (tuple && config.configurable.checkpoint_ns) restartIfStale(config, tuple.metadata.parents);
      return tuple;
    }
  }
  let runs = 0;
  const inner = chain({ count: () => (runs++, {}) }, MessagesAnnotation, { checkpointer: true });
  const graph = chain({ inner }, MessagesAnnotation, { interruptBefore: ["inner"] });
  const config = lending("thread", new Restarting());
  for (const input of [HELLO, null, HELLO, null]) await graph.invoke(input, config);
  expect(runs).toBe(2);
});
