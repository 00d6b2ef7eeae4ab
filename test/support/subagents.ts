import { setImmediate as tick } from "node:timers/promises";
import { createDeepAgent } from "deepagents";
import { createAgent } from "langchain";
import * as z from "zod";
import { cast } from "./agents.ts";
import { lineOf } from "./client.ts";
import { never, toolCalls } from "./graphs.ts";
import { toolOf } from "./turns.ts";

/** A `task` tool like that of `deepagents`, which runs the agent that `agentNamed` gives. */
export function delegating(agentNamed) {
  const run = async ({ subagent_type, description }, config) => {
    const { messages } = await agentNamed(subagent_type).invoke(
      { messages: [{ role: "user", content: description }] },
      config,
    );
    return messages.at(-1).text;
  };
  return toolOf("task", run, z.object({ subagent_type: z.string(), description: z.string() }));
}

/** Splits at each separator that is outside all brackets. */
function split(text, separator) {
  const parts = [""];
  let depth = 0;
  for (const letter of text) {
    depth += Number(letter === "(") - Number(letter === ")");
    if (letter === separator && depth === 0) parts.push("");
    else parts[parts.length - 1] += letter;
  }
  return parts;
}

/**
 * A root agent, "boss", with the sub-agents "ann" and "bob". Each follows the plan in its last user message. Commas
 * part its steps, and "+" the calls of one step. "ann(quick,pay)" gives Ann that plan, "hang" says "so far " and
 * waits, and any other word of a sub-agent's is a tool of `cast`. Every agent numbers its calls alike.
 */
export function team({ build = createAgent, root, hang = never } = {}) {
  const rootPrompts = [];
  const { model, tools, ran, prompts } = cast(async function* (messages) {
    const asked = messages.findLastIndex(({ type }) => type === "human");
    const [, speaker = "boss", plan] = /^(?:(\w+): )?(.*)/.exec(messages[asked].text);
    if (speaker === "boss") rootPrompts.push(prompts.at(-1).filter((line) => !line.startsWith("system:")));
    const step = messages.slice(asked).filter(({ type }) => type === "ai").length;
    const word = split(plan, ",")[step];
    if (word === "hang") {
      yield "so far ";
      await hang;
      return yield "so good";
    }
    if (!word || (speaker === "boss" && !word.includes("("))) {
      for (const piece of speaker === "boss" ? ["boss is ", "done"] : [speaker, " did ", plan]) yield await tick(piece);
      return;
    }
    const calls = split(word, "+").map((call, index) => {
      const [, name, inner] = /^(\w+)(?:\((.*)\))?$/.exec(call);
      const id = `call_${step}_${index}`;
      return inner
        ? { id, name: "task", args: { subagent_type: name, description: `${name}: ${inner}` } }
        : { id, name };
    });
    yield toolCalls(...calls);
  });
  const task = delegating((name) => build({ name, model, tools: [...tools, task] }));
  const graph = root ? root({ model, tools }) : createAgent({ name: "boss", model, tools: [task] });
  return { graph, ran, rootPrompts };
}

/** A `root` for `team`, built by `deepagents`. */
export function deepRoot({ model, tools }, more?) {
  const subagents = ["ann", "bob"].map((name) => ({
    name,
    description: name,
    systemPrompt: name,
    model,
    tools,
    ...more,
  }));
  return createDeepAgent({ name: "boss", model, subagents });
}

/** A view's messages as a tree, a line each. */
export function outline({ messages }, parent?, indent = "") {
  return messages
    .filter(({ parent_id }) => parent_id === parent)
    .flatMap((message) => [
      `${indent}${message.agent ? `${message.agent}: ` : ""}${lineOf(message)}`,
      ...outline({ messages }, message.id, `${indent}  `),
    ]);
}
