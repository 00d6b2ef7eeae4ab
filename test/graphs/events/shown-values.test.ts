import { AIMessage } from "@langchain/core/messages";
import { Annotation, DeltaValue, getWriter, MessagesAnnotation, MessagesDeltaValue } from "@langchain/langgraph";
import { MessagesValue, MessagesZodState, ReducedValue, StateSchema } from "@langchain/langgraph";
import { withLangGraph } from "@langchain/langgraph/zod";
import { createAgent } from "langchain";
import { describe, expect, test } from "vitest";
import * as z from "zod";
import * as z3 from "zod/v3";
import { chain, toolCalls } from "../../support/graphs.ts";
import { warnings } from "../../support/logs.ts";
import { afterTurn, payloads, replying, saying, shown, toolOf, wire } from "../../support/turns.ts";

const concat = (all, more) => [...all, ...more];
const list = z.array(z.string()).default(() => []);
const annotated = Annotation.Root({
  ...MessagesAnnotation.spec,
  sources: Annotation({ reducer: concat, default: () => [] }),
  notes: Annotation(),
});

describe("values", () => {
  test.each([
    ["Annotation", annotated],
    [
      "StateSchema",
      new StateSchema({
        messages: MessagesValue,
        sources: new ReducedValue(list, { reducer: concat }),
        notes: z.string(),
      }),
    ],
    [
      "delta channels",
      new StateSchema({
        messages: MessagesDeltaValue,
        sources: new DeltaValue(list, { reducer: (all, writes) => [...all, ...writes.flat()] }),
        notes: z.string(),
      }),
    ],
    [
      "zod",
      MessagesZodState.extend({
        sources: withLangGraph(z3.array(z3.string()), { reducer: { fn: concat }, default: () => [] }),
        notes: z3.string(),
      }),
    ],
  ])("a listed field of %s is sent, reduced, each time that it changes", async (_, state) => {
    const nodes = { a: () => ({ sources: ["a"] }), note: () => ({ notes: "SECRET" }), b: () => ({ sources: ["b"] }) };
    const thread = await afterTurn(chain(nodes, state), { values: ["sources"] });
    await thread.turn("again");
    const sent = payloads(thread, "values.changed").map(({ values }) => values.sources.join(""));
    expect(sent.filter(Boolean)).toEqual(["a", "ab", "aba", "abab"]);
    expect(wire(thread)).not.toContain("SECRET");
  });

  test("none is sent without a rule", async () => {
    const thread = await afterTurn(chain({ a: () => ({ sources: ["SECRET"] }) }, annotated));
    expect(payloads(thread, "values.changed")).toEqual([]);
  });

  test('show: "all" leaves out the messages and private fields', async () => {
    const stateSchema = z.object({ plan: z.string().default("none"), _key: z.string().default("SECRET") });
    const thread = await afterTurn(createAgent({ model: saying("Done."), stateSchema }), { show: "all" });
    expect(thread.view.values).toEqual({ plan: "none" });
  });

  test("a field that is cleared becomes null", async () => {
    const graph = chain({ set: () => ({ notes: "some" }), clear: () => ({ notes: null }) }, annotated);
    const thread = await afterTurn(graph, { values: ["notes"] });
    expect(thread.view.values).toEqual({ notes: null });
  });
});

describe("custom events", () => {
  test("take their name from the data, and a write with an earlier id replaces that message", async () => {
    const first = (_, { writer }) => {
      writer({ id: "p", type: "progress", done: 1 });
      writer({ name: "card", type: "ignored" });
      writer("text");
    };
    const second = () => getWriter()({ id: "p", type: "progress", done: 2 });
    const thread = await afterTurn(chain({ first, inner: chain({ second }) }));
    expect(thread.view.messages.slice(1)).toMatchObject([
      { name: "progress", data: { done: 2 } },
      { name: "card" },
      { name: "custom", data: "text" },
    ]);
    await thread.turn("again");
    expect(shown(thread)).toHaveLength(6);
  });

  test("hold the data as it was when written", async () => {
    const node = (_, { writer }) => {
      const data = { done: 1 };
      writer(data);
      data.done = 2;
    };
    expect(payloads(await afterTurn(chain({ node })), "custom")).toMatchObject([{ data: { done: 1 } }]);
  });
});

describe("a value that JSON cannot hold does not fail the run", () => {
  const cycle = { name: "loop", list: [] };
  cycle.list.push(cycle);
  const twice = { n: 1 };
  const throwing = {
    toJSON() {
      throw new Error("no");
    },
  };
  const odd = [
    ["a cycle", cycle, { name: "loop", list: ["[Circular]"] }],
    ["an object that is there twice", [twice, { twice }], [twice, { twice }]],
    ["a BigInt", { n: 10n ** 20n }, { n: "100000000000000000000" }],
    ["undefined, a function and NaN", [undefined, () => {}, NaN], [null, null, null]],
    ["a Map, a Set and a Date", new Map([["k", new Set([new Date(0)])]]), { k: ["1970-01-01T00:00:00.000Z"] }],
  ];

  test.each([...odd, ["nothing", undefined, null], ["a toJSON that throws", throwing, "[Unserialisable]"]])(
    "%s, written or as a summary",
    async (_, value, sent) => {
      const model = replying([toolCalls({ name: "find" })], ["Done."]);
      const agent = createAgent({ model, tools: [toolOf("find", (_, { writer }) => (writer(value), "found"))] });
      const thread = await afterTurn(agent, { tools: { find: { summary: () => value } }, debug: true });
      expect(payloads(thread, "custom")[0].data).toEqual(sent);
      expect(payloads(thread, "tool.result")[0].summary ?? null).toEqual(sent);
    },
  );

  test.each(odd)("%s, as a tool's result", async (_, value, sent) => {
    const find = toolOf("find", () => value);
    const thread = await afterTurn(chain({ node: () => find.invoke({}).then(() => ({})) }), {
      show: "all",
      debug: true,
    });
    expect(payloads(thread, "tool.result")[0].summary).toEqual(sent);
  });

  // A state cannot be stored with a BigInt in it.
  test.each(odd.filter(([name]) => name !== "a BigInt"))("%s, in the state", async (_, value, sent) => {
    const thread = await afterTurn(chain({ node: () => ({ notes: value }) }, annotated), {
      values: ["notes"],
      debug: true,
    });
    expect(thread.view.values.notes).toEqual(sent);
  });
});

test("a message that cannot be read is logged, and the run goes on", async () => {
  const { lines, logger } = warnings();
  const odd = () => ({ messages: [Object.assign(new AIMessage("Odd."), { additional_kwargs: null })] });
  const thread = await afterTurn(chain({ odd, next: () => ({ messages: [new AIMessage("Next.")] }) }), {}, { logger });
  expect(shown(thread)).toEqual(["answer: Next."]);
  expect(lines).toEqual(["a part of the graph's output could not be shown"]);
  expect(thread.view.run.nodes.map((node) => node.status)).toEqual(["completed", "completed"]);
});
