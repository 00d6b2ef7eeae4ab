import { expect, test } from "vitest";
import { reduce } from "../../src/protocol/index.ts";

/** The view after these events of one run, each given as its type and payload. */
function after(...events) {
  const envelope = { id: "", version: 1, run_id: "r", thread_id: "t", occurred_at: "2027-01-01T00:00:00.000Z" };
  return events.reduce((view, [type, payload], seq) => reduce(view, { ...envelope, seq, type, payload }), null);
}

const user = (fields) => ({ id: "r.0", run_id: "r", kind: "user", text: "", ...fields });
const call = { message_id: "r.1", tool_call_id: "c", name: "pay" };

test("a later result replaces an earlier one whole, and a new start clears it", () => {
  const cut = [
    ["tool.call", call],
    ["tool.start", call],
    ["tool.result", { ...call, status: "error", interrupted: true, artifact: 1 }],
  ];
  const bare = { id: "r.1", run_id: "r", kind: "tool", tool_call_id: "c", name: "pay" };

  expect(after(...cut).messages).toStrictEqual([{ ...bare, status: "error", interrupted: true, artifact: 1 }]);
  expect(after(...cut, ["tool.result", { ...call, status: "ok", summary: 2 }]).messages).toStrictEqual([
    { ...bare, status: "ok", summary: 2 },
  ]);
  expect(after(...cut, ["tool.start", call]).messages).toStrictEqual([{ ...bare, status: "running" }]);
});

test("replaced text keeps its place, and loses the citations of the text that it replaces", () => {
  const message_id = "r.0";
  const { messages } = after(
    ["text.start", { message_id, channel: "answer", node: "chat" }],
    ["text.delta", { message_id, text: "draft" }],
    ["text.end", { message_id, status: "complete", citations: [{ url: "https://example.com", start: 0, end: 5 }] }],
    ["tool.call", call],
    ["text.replaced", { message_id, text: "final" }],
  );
  expect(messages[0]).toStrictEqual({
    id: message_id,
    run_id: "r",
    kind: "text",
    channel: "answer",
    node: "chat",
    text: "final",
    status: "complete",
  });
});

test("an input with no messages keeps the values that its run left, unless they are long", () => {
  const resultOf = (input, values) =>
    after(["run.started", { messages: [user({ input })] }], ["values.changed", { values }], ["run.completed", {}])
      .messages[0].values;

  expect(resultOf({ topic: "tea" }, { essay: "Tea is…" })).toEqual({ essay: "Tea is…" });
  expect(resultOf({ topic: "tea" }, { essay: "x".repeat(40_000) })).toBeUndefined();
  expect(resultOf({ topic: "tea", messages: [] }, { essay: "Tea is…" })).toBeUndefined();
});

test("a refused file marks the messages that the error names, or else its run's that hold more than text", () => {
  const saying = (type) => ({ input: { messages: [{ role: "user", content: [{ type }] }] } });
  const messages = [
    user({ id: "plain" }),
    user({ id: "words", ...saying("text") }),
    user({ id: "photo", ...saying("image") }),
  ];
  const marked = (fields) =>
    after(["run.started", { messages }], ["error", { code: "file_refused", message: "", ...fields }]).messages.flatMap(
      (each) => (each.files_left_out ? each.id : []),
    );

  expect([marked({}), marked({ message_ids: ["plain"] })]).toEqual([["photo"], ["plain"]]);
});
