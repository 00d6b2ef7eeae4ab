import { AIMessage, AIMessageChunk, ChatMessage, HumanMessage } from "@langchain/core/messages";
import { SystemMessage, ToolMessage } from "@langchain/core/messages";
import { MemorySaver } from "@langchain/langgraph";
import { expect, test, vi } from "vitest";
import { visitValues } from "../../support/values.ts";

const { serde } = new MemorySaver();

/** `open` makes what each attempt has: new values over the same documents. */
function storage() {
  const stored = new Map();
  const port = { put: (name, text) => stored.set(name, text), documents: async (all) => all.map((n) => stored.get(n)) };
  const spied = { dumpsTyped: vi.fn((v) => serde.dumpsTyped(v)), loadsTyped: vi.fn((t, d) => serde.loadsTyped(t, d)) };
  return { open: () => visitValues(port, spied), spied, stored };
}

async function byLangGraph(value) {
  return serde.loadsTyped(...(await serde.dumpsTyped(value)));
}

/** Every own field, as messages are otherwise compared by a few. */
const whole = (messages) => messages.map((message) => [message.constructor, Object.entries(message)]);

const call = () => ({ id: "a", name: "find", args: { order_id: 7, tags: ["x"] } });
const usage_metadata = { input_tokens: 1, output_tokens: 2, total_tokens: 3 };
const ordinary = () => [
  new SystemMessage("Be brief."),
  new HumanMessage({ contentBlocks: [{ type: "text", text: "hi" }] }),
  new HumanMessage({ id: "h", name: "ann", content: [{ type: "text", text: 'say "lc": 1' }] }),
  new AIMessage({ id: "m", content: "", tool_calls: [call()], usage_metadata, name: undefined }),
  new AIMessage({ content: [{ type: "text", text: "hi" }], response_metadata: { output_version: "v1" } }),
  new AIMessageChunk("a").concat(
    new AIMessageChunk({ content: "b", tool_call_chunks: [{ index: 0, id: "a", name: "find", args: "{}" }] }),
  ),
  new ToolMessage({ content: "ok", tool_call_id: "a", status: "success", artifact: { a: undefined }, metadata: {} }),
];
const holding = (artifact) => new ToolMessage({ content: "ok", tool_call_id: "a", artifact });
const unusual = () => [
  new ChatMessage("hi", "critic"),
  new HumanMessage({ content: "hi", own_field: 1 }),
  holding([undefined, 1]),
  holding({ inner: new HumanMessage("hi") }),
  holding({ lc: 7 }),
  holding({ when: new Date(0), bytes: Uint8Array.of(1) }),
  { role: "user", content: "hi" },
];

test("messages come back as LangGraph's own serialiser gives them, turn after turn", async () => {
  const { open } = storage();
  let expected = [...ordinary(), ...unusual()];
  let packed = await open().pack(expected);
  for (let turn = 0; turn < 3; turn++) {
    const values = open();
    const loaded = await values.unpack(packed);
    expected = await byLangGraph(expected);
    expect(whole(loaded)).toEqual(whole(expected));
    packed = await values.pack(loaded);
  }
});

test("ordinary messages pass through that serialiser once", async () => {
  const { open, spied } = storage();
  const [first, second, messages] = [open(), open(), ordinary()];
  const packed = await first.pack(messages);
  spied.dumpsTyped.mockClear();
  expect(await first.pack(messages)).toEqual(packed);
  expect(await second.pack(await second.unpack(packed))).toEqual(packed);
  expect(spied.dumpsTyped.mock.calls).toEqual([[[]], [[]]]);
  expect(spied.loadsTyped.mock.calls).toEqual([["json", "[]"]]);
});

test.each([
  ["its content", (message) => (message.content = "redacted")],
  ["a call's argument", (message) => message.tool_calls[0].args.order_id++],
  ["a list's length", (message) => message.tool_calls[0].args.tags.pop()],
  ["a list into an object", (message) => (message.invalid_tool_calls = {})],
  ["a new field", (message) => (message.additional_kwargs.seen = true)],
  ["a lost field", (message) => delete message.tool_calls[0].args.tags],
  ["its id", (message) => message._updateId("other")],
  ["a cycle", (message) => (message.additional_kwargs.self = message.additional_kwargs)],
])("a change in place to %s is stored", async (_, change) => {
  const values = storage().open();
  const made = new AIMessage({ content: "hi", tool_calls: [call()] });
  const before = await values.pack([made]);
  for (const message of [made, ...(await values.unpack(before))]) {
    change(message);
    const after = await values.pack([message]);
    expect(after).not.toEqual(before);
    expect(whole(await values.unpack(after))).toEqual(whole(await byLangGraph([message])));
  }
});

test("a change inside an object that is not plain data is stored", async () => {
  const values = storage().open();
  const counter = new (class {
    count = 0;
  })();
  const messages = [holding(counter)];
  await values.pack(messages);
  counter.count++;
  expect((await values.unpack(await values.pack(messages)))[0].artifact).toEqual({ count: 1 });
});

test("a streamed answer that a task writes takes no document, and gets one if the state keeps it as it is", async () => {
  const { open, stored } = storage();
  const streamed = [new AIMessageChunk("An answer of some length. ".repeat(20))];
  const written = await open().pack(streamed, "write");
  expect(stored.size).toBe(0);

  const takenOver = open();
  const loaded = await takenOver.unpack(written);
  expect(whole(loaded)).toEqual(whole(await byLangGraph(streamed)));
  expect(JSON.stringify(await takenOver.pack(loaded))).not.toContain("An answer");
  expect(stored.size).toBe(1);
});

test("an order whose lines each point back at it is stored once, as LangGraph would store it", async () => {
  const { open, stored } = storage();
  const order = { id: "A-1", lines: [] };
  order.lines = Array.from({ length: 300 }, (_, index) => ({ sku: `item ${index}`, order }));
  expect(await open().unpack(await open().pack(order))).toEqual(await byLangGraph(order));
  expect([...stored.values()].join("").length).toBeLessThan(20_000);
});

test("a value that the serialiser cannot write is refused by its name", async () => {
  for (const value of [{ total: 10n }, [{ fine: 1 }, { total: 10n }]]) {
    await expect(storage().open().pack(value, "state", 'The field "cart"')).rejects.toThrow(
      'The field "cart" holds something that cannot be stored',
    );
  }
});
