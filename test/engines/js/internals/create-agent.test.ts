import { createAgent, createMiddleware, piiMiddleware, toolStrategy } from "langchain";
import { expect, test } from "vitest";
import * as z from "zod";
import * as layout from "../../../../src/engines/js/internals/create-agent.ts";
import { toolCalls } from "../../../support/graphs.ts";
import { replying, toolOf } from "../../../support/turns.ts";
import { observe } from "./observe.ts";

test("an agent's hooks, model and tool calls are told apart", async () => {
  const pass = () => undefined;
  const hooks = createMiddleware({
    name: "m",
    beforeAgent: pass,
    beforeModel: pass,
    afterModel: pass,
    afterAgent: pass,
  });
  const model = replying([toolCalls({ name: "work", id: "call_1" })], ["done"]);
  const { graph } = createAgent({ model, tools: [toolOf("work", () => "ok")], middleware: [hooks] });
  const kinds = (await observe(graph)).tasks.map(({ task: { node }, input }) =>
    layout.hookAt(node) ? "hook" : node === layout.AGENT_MODEL ? "model" : layout.agentToolCall(input)?.id,
  );
  expect(kinds.join(" ")).toBe("hook hook model hook call_1 hook model hook hook");
  expect(Object.keys(graph.channels)).toContain(layout.AGENT_JUMP);
});

test("an agent's structured output is in a known field", async () => {
  const responseFormat = toolStrategy(z.object({ ok: z.boolean() }));
  const model = replying([toolCalls({ name: responseFormat[0].name, args: { ok: true } })]);
  const { result } = await observe(createAgent({ model, responseFormat }).graph);
  expect(result[layout.AGENT_OUTPUT]).toEqual({ ok: true });
});

test("an agent's guards, its tools and what wraps them are found in its graph", () => {
  const agentWith = (...middleware) =>
    createAgent({ model: replying(), tools: [toolOf("work", () => "")], middleware }).graph;
  const wrapping = createMiddleware({
    name: "m",
    wrapToolCall: (request, handler) => handler(request),
    afterModel() {},
  });
  const [plain, guarded] = [agentWith(), agentWith(piiMiddleware("email"), wrapping)];
  expect([plain, guarded].map(layout.wrapsToolCalls)).toEqual([false, true]);
  expect([plain, createAgent({ model: replying() }).graph].map(layout.hasTools)).toEqual([true, false]);
  const hooks = layout.guardHooksIn(guarded).map(({ node, checks }) => ({ node, checks }));
  expect(hooks).toEqual([
    { node: "PIIMiddleware[email].before_model", checks: "results" },
    { node: "PIIMiddleware[email].after_model", checks: "answers" },
  ]);
  expect(layout.guardsAround(hooks[0].node, [])).toEqual(hooks.toReversed());
});
