import { Command, END, entrypoint, interrupt, MessagesAnnotation, Send, START, StateGraph } from "@langchain/langgraph";
import { WRITES_IDX_MAP } from "@langchain/langgraph-checkpoint";
import { expect, test } from "vitest";
import * as channels from "../../../../src/engines/channels.ts";
import { saying } from "../../../support/agents.ts";
import { chain } from "../../../support/graphs.ts";
import { HELLO, observe } from "./observe.ts";

const nothing = () => ({});

function joined() {
  return new StateGraph(MessagesAnnotation)
    .addNode({ a: nothing, b: nothing, last: nothing })
    .addEdge(START, "a")
    .addConditionalEdges(START, () => [new Send("b", {})])
    .addEdge(["a", "b"], "last")
    .compile();
}

test("every channel but the state's fields only schedules", () => {
  const graph = joined();
  expect(Object.keys(graph.channels).filter((name) => !channels.isSchedulingChannel(name))).toEqual(["messages"]);
  expect(Object.keys(graph.nodes).filter((name) => !channels.isReservedName(name))).toEqual(["a", "b", "last"]);
});

test("a checkpoint says which nodes and sends come next", async () => {
  const { values } = (await observe(joined())).saver.checkpoints[1];
  expect(Object.keys(values).flatMap((name) => channels.nodeTriggeredBy(name) ?? [])).toEqual(["a"]);
  expect([values[channels.SENDS]].flat(2).map((send) => send.node)).toEqual(["b"]);
});

test("a task that waits writes only to control channels, and one that finishes writes to another", async () => {
  const graph = chain({ ask: () => (interrupt("first?"), interrupt("second?"), HELLO) });
  const { saver, tasks } = await observe(graph);
  const written = () => saver.writes.filter(({ task }) => task === tasks[0].task.id).flatMap((each) => each.writes);
  expect(written().flat(2)).toMatchObject([channels.INTERRUPTS, { id: expect.any(String), value: "first?" }]);
  await observe(graph, new Command({ resume: "yes" }), saver);
  expect(written().filter(([name]) => !channels.isControlChannel(name))).toEqual([]);
  await observe(graph, new Command({ resume: "yes" }), saver);
  expect(written().filter(([name]) => !channels.isControlChannel(name))).not.toEqual([]);
});

test("a failure, handled or not, and all that savers replace are control writes", async () => {
  const fail = () => Promise.reject(new Error("Down."));
  const handled = new StateGraph(MessagesAnnotation).addNode("fail", fail, { errorHandler: nothing });
  for (const graph of [chain({ fail }), handled.addEdge(START, "fail").compile()]) {
    const { saver, tasks } = await observe(graph);
    const written = saver.writes.find(({ task }) => task === tasks[0].task.id).channels;
    expect(new Set(written.map(channels.isControlChannel))).toEqual(new Set([true]));
  }
  expect(Object.keys(WRITES_IDX_MAP).filter((name) => !channels.isControlChannel(name))).toEqual([]);
});

test("an entrypoint's input and what it saves are in known channels", async () => {
  const { saver } = await observe(entrypoint("main", () => entrypoint.final({ value: "returned", save: "saved" })));
  expect(saver.checkpoints[0]).toMatchObject({ values: { [START]: HELLO }, metadata: { source: "input" } });
  expect(saver.checkpoints[1]).toMatchObject({
    values: { [channels.PREVIOUS]: "saved" },
    metadata: { source: "loop" },
  });
});

test("ending a step applies the writes of no task through the reducers, and schedules nothing", async () => {
  const graph = chain({ say: saying("hi") });
  const { saver, config } = await observe(graph);
  await saver.putWrites((await graph.getState(config)).config, [["messages", HELLO.messages]], channels.NO_TASK);
  await graph.updateState(config, null, END);
  const { values, next } = await graph.getState(config);
  expect([values.messages.map(({ text }) => text), next]).toEqual([["hello", "hi", "hello"], []]);
});
