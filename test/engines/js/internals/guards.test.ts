import { createAgent, piiMiddleware } from "langchain";
import { expect, test } from "vitest";
import { agentOf } from "../../../../src/engines/js/hearing/agents.ts";
import { moderation } from "../../../support/middleware.ts";
import { saying } from "../../../support/turns.ts";

const SWITCHES = [0, 1, 2, 3, 4, 5, 6, 7].map((bits) => ({
  input: !!(bits & 1),
  results: !!(bits & 2),
  answers: !!(bits & 4),
}));

async function checksOf(middleware, context?) {
  const { guards } = await agentOf(createAgent({ model: saying(), middleware: [middleware] }).graph, context);
  return guards.map(({ checks }) => checks);
}

test.each(SWITCHES)("a guard's hooks tell what they check: %j", async ({ input, results, answers }) => {
  const expected = [results && "results", answers && "answers"].filter(Boolean);
  const on = { applyToInput: input, applyToToolResults: results, applyToOutput: answers };
  const off = { applyToInput: !input, applyToToolResults: !results, applyToOutput: !answers };
  expect(await checksOf(piiMiddleware("email", on))).toEqual(expected);
  expect(await checksOf(piiMiddleware("email", off), on)).toEqual(expected);
  const moderating = await moderation({ checkInput: input, checkToolResults: results, checkOutput: answers });
  expect(await checksOf(moderating)).toEqual(expected);
});
