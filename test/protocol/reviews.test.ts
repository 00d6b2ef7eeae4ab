import { expect, test } from "vitest";
import { answerWith, decisionsIn, parseReview } from "../../src/protocol/reviews.ts";

const refund = { name: "refund", args: { order: 7 } };
const option = (type) => ({ type: "object", properties: { type: { const: type } } });

test("a single review takes its decisions from the response schema, a union or not", () => {
  const value = { type: "tool_approval", tool_call_id: "c1", ...refund };
  const allowedBy = (response_schema) => parseReview({ value, response_schema }).calls[0].allowed;
  expect(parseReview({ value })).toEqual({ form: "single", calls: [{ ...refund, tool_call_id: "c1" }] });
  expect(allowedBy({ oneOf: [option("approve"), option("edit")] })).toEqual(["approve", "edit"]);
  expect(allowedBy({ anyOf: [option("reject")] })).toEqual(["reject"]);
  expect(allowedBy(option("approve"))).toEqual(["approve"]);
});

test("a batch takes each call's decisions from the config of its tool", () => {
  const config = { actionName: "refund", allowedDecisions: ["approve"], argsSchema: { type: "object" } };
  const value = { actionRequests: [refund, { name: "email", args: {} }], reviewConfigs: [config] };
  expect(parseReview({ value }).calls).toEqual([
    { ...refund, allowed: ["approve"], argsSchema: { type: "object" } },
    { name: "email", args: {}, allowed: [] },
  ]);
  expect(parseReview({ value: { actionRequests: [refund] } })).toEqual({ form: "batch", calls: [refund] });
});

test.each([null, "Go on?", { type: "tool_approval" }, { actionRequests: [] }, { actionRequests: [7] }])(
  "%j is no review",
  (value) => expect(parseReview({ value })).toBeUndefined(),
);

test("only a batch wraps its decisions", () => {
  const approve = { type: "approve" };
  expect(answerWith("single", [approve])).toEqual(approve);
  expect(answerWith("batch", [approve])).toEqual({ decisions: [approve] });
  expect(decisionsIn("single", approve)).toEqual([approve]);
  expect(decisionsIn("batch", { decisions: [approve] })).toEqual([approve]);
  expect(decisionsIn("batch", approve)).toEqual([]);
});
