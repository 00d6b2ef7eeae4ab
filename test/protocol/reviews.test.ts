import { expect, test } from "vitest";
import { answerWith, decisionsIn, parseReview } from "../../src/protocol/reviews.ts";

const refund = { name: "refund", args: { order: 7 } };
const option = (type) => ({ type: "object", properties: { type: { const: type } } });

test("a single review takes its decisions from the response schema, a union or not", () => {
  const value = { type: "tool_approval", tool_call_id: "c1", ...refund };
  const allowedBy = (response_schema) => parseReview({ value, response_schema }).calls[0].allowed;
  expect(parseReview({ value })).toEqual({
    form: "single",
    editedCall: "edited_action",
    calls: [{ ...refund, tool_call_id: "c1" }],
  });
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
  expect(parseReview({ value: { actionRequests: [refund] } })).toEqual({
    form: "batch",
    editedCall: "editedAction",
    calls: [refund],
  });
});

test("Python's batch is read too, and its edit has a field of another name", () => {
  const description = "Tool execution requires approval\n\nTool: refund\nArgs: {'order': 7}";
  const config = { action_name: "refund", allowed_decisions: ["edit", "respond"], args_schema: { type: "object" } };
  expect(parseReview({ value: { action_requests: [{ ...refund, description }], review_configs: [config] } })).toEqual({
    form: "batch",
    editedCall: "edited_action",
    calls: [{ ...refund, allowed: ["edit", "respond"], argsSchema: { type: "object" } }],
  });
});

test("Python's single review names its decisions and the arguments' schema by reference", () => {
  const ref = (name) => ({ $ref: `#/$defs/${name}` });
  const $defs = {
    ApproveDecision: option("approve"),
    EditDecision: { properties: { type: { const: "edit" }, edited_action: ref("EditedAction") } },
    EditedAction: { properties: { name: { const: "refund" }, args: ref("refund") } },
    refund: { type: "object", properties: { order: ref("Order") } },
    Order: { type: "integer" },
  };
  const response_schema = { $defs, oneOf: [ref("ApproveDecision"), ref("EditDecision")] };
  const [call] = parseReview({ value: { type: "tool_approval", ...refund }, response_schema }).calls;
  expect([call.allowed, call.argsSchema]).toEqual([["approve", "edit"], { $defs, ...$defs.refund }]);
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
