import { createAgent, humanInTheLoopMiddleware, tool } from "langchain";
import { expect, test } from "vitest";
import * as z from "zod";
import * as z3 from "zod/v3";
import { toolCalls } from "../../support/graphs.ts";
import { HAS } from "../../support/langgraph.ts";
import { threadOf } from "../../support/pods.ts";
import { replying } from "../../support/turns.ts";

const AMOUNT = z.object({ amount: z.number().refine((amount) => amount !== 13, "Not 13.") });

async function reviewing(schema) {
  const refund = tool(({ amount }) => `refunded ${amount}`, { name: "refund", schema });
  const model = replying([toolCalls({ name: "refund", args: { amount: 128 } })], ["Done."]);
  const middleware = [humanInTheLoopMiddleware({ interruptOn: { refund: true } })];
  const thread = await threadOf({
    graph: createAgent({ model, tools: [refund], middleware }),
    tools: { refund: { args: "all" } },
  });
  const [{ id, run_id }] = await thread.paused(await thread.say("hi"));
  const deciding = (decision) => ({ run_id, answers: { [id]: { decisions: [decision] } } });
  const editing = (amount) => deciding({ type: "edit", editedAction: { name: "refund", args: { amount } } });
  const call = async () => {
    await thread.event("run.completed", run_id);
    return thread.view.messages.find(({ kind }) => kind === "tool");
  };
  return { thread, id, deciding, editing, call };
}

test.each([
  ["zod", AMOUNT, "50"],
  ["a refine", AMOUNT, 13],
  ["zod 3", z3.object({ amount: z3.number() }), "50"],
  ["JSON Schema", { type: "object", properties: { amount: { type: "number" } }, required: ["amount"] }, "50"],
])("an edit that the tool would refuse leaves the approval open: %s", async (_, schema, wrong) => {
  const { thread, id, editing, call } = await reviewing(schema);
  expect(await thread.refused("resume", editing(wrong))).toMatchObject({
    code: "bad_request",
    details: { field: `answers.${id}.decisions.0.editedAction.args.amount` },
  });
  await thread.send("resume", editing(50));
  expect(await call()).toMatchObject({ status: "ok", args: { amount: 50 } });
});

if (HAS.richReviews) {
  test.each([
    [{ message: "Too much." }, { reason: "Too much." }],
    [{}, {}],
  ])("a rejected call says so, with the reason if there is one: %j", async (given, rejected) => {
    const { thread, deciding, call } = await reviewing(AMOUNT);
    await thread.send("resume", deciding({ type: "reject", ...given }));
    const { status, ...rest } = await call();
    expect([status, rest.rejected]).toEqual(["error", rejected]);
  });
}
