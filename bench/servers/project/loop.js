import { createAgent, tool } from "langchain";
import { z } from "zod";
import { ScriptedModel, toolCalls } from "../../../examples/scripted-model.ts";
import { token } from "../../tokens.js";

const lookUp = tool(({ page }) => `Page ${page}. ${"A line of what was found. ".repeat(20)}`, {
  name: "look_up",
  schema: z.object({ page: z.number() }),
});

/** The user's message says how many times to call the tool, one after another, before a word of answer. */
const model = new ScriptedModel(function* (messages) {
  const page = (messages.length - 1) / 2;
  yield page < JSON.parse(messages[0].text).steps ? toolCalls({ name: "look_up", args: { page } }) : token(0);
});

export const agentWith = (checkpointer) =>
  createAgent({ model, tools: [lookUp], checkpointer }).graph.withConfig({ recursionLimit: 1000 });

export const graph = agentWith(undefined);
