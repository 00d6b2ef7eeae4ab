import { HumanMessage } from "@langchain/core/messages";
import { Annotation, Command, DeltaChannel, entrypoint, interrupt, MemorySaver } from "@langchain/langgraph";
import { messagesDeltaReducer, Overwrite, Send } from "@langchain/langgraph";
import { expect, test } from "vitest";
import * as z from "zod";
import * as markers from "../../../../src/engines/js/internals/markers.ts";
import * as reserved from "../../../../src/engines/reserved.ts";
import { saying } from "../../../support/agents.ts";
import { chain } from "../../../support/graphs.ts";
import { HAS } from "../../../support/langgraph.ts";
import { observe } from "./observe.ts";

const throughJson = (value) => JSON.parse(JSON.stringify(value));

test("what LangGraph would revive, or let past a reducer, has a reserved key", () => {
  for (const value of [new HumanMessage("hi"), new Send("a", {}), new Command({ goto: "a" }), new Overwrite([])]) {
    expect(Object.keys(throughJson(value)).some(reserved.isReservedKey)).toBe(true);
  }
  expect(markers.isSerialised(throughJson(new HumanMessage("hi")))).toBe(true);
});

test("each form of an overwrite stands for the value that LangGraph stores", async () => {
  const state = Annotation.Root({ list: Annotation({ reducer: (a, b) => a.concat(b), default: () => [] }) });
  for (const list of [new Overwrite([2]), throughJson(new Overwrite([2])), { type: "__overwrite__", value: [2] }]) {
    const result = await chain({ set: () => ({ list }) }, state).invoke({ list: [1] });
    expect([result.list, markers.withoutOverwrite(list)]).toEqual([[2], [2]]);
  }
});

test("an entrypoint's final value is recognised", () => {
  const final = entrypoint.final({ value: "returned", save: "saved" });
  expect([markers.isFinal(final), final.value, markers.isFinal({ value: 1 })]).toEqual([true, "returned", false]);
});

test("a send and a delta channel's snapshot are recognised, and the snapshot also once it is stored", async () => {
  const state = Annotation.Root({ messages: () => new DeltaChannel(messagesDeltaReducer, { snapshotFrequency: 1 }) });
  const { saver } = await observe(chain({ say: saying("hi") }, state));
  const snapshot = saver.checkpoints.at(-1).values.messages;
  const { serde } = new MemorySaver();
  const loaded = await serde.loadsTyped(...(await serde.dumpsTyped(snapshot)));
  expect([snapshot, new Send("a", {}), {}].map(markers.isWrapper)).toEqual([true, true, false]);
  expect(markers.withoutSnapshot(loaded).map(({ content }) => content)).toEqual(["hello", "hi"]);
});

test("an answer that a responseSchema refuses is told from other errors", async () => {
  const graph = chain({ ask: () => (interrupt("How many?", { responseSchema: z.number() }), {}) });
  const { saver } = await observe(graph);
  const { result } = await observe(graph, new Command({ resume: "many" }), saver);
  expect(markers.isInvalidResume(result)).toBe(HAS.responseSchema);
  expect(markers.isInvalidResume(new Error("Down."))).toBe(false);
});
