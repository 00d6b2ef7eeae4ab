import { tool } from "@langchain/core/tools";
import { END, interrupt, MessagesAnnotation, MessagesDeltaValue, START, StateGraph } from "@langchain/langgraph";
import { Annotation, DeltaChannel, messagesDeltaReducer, StateSchema } from "@langchain/langgraph";
import { ToolNode, toolsCondition } from "@langchain/langgraph/prebuilt";
import { createAgent } from "langchain";
import { expect } from "vitest";
import * as z from "zod";
import { asking, chain, never, recordingModel, toolCalls } from "./graphs.ts";

export const CANCELLED = expect.stringMatching(/^tool: This call was cancelled.*may or may not have taken effect/);

export const DeltaState = new StateSchema({ messages: MessagesDeltaValue });

/** Throws where OpenAI or Anthropic would answer 400. */
function refuseMalformed(messages) {
  let open = [];
  for (const message of messages) {
    if (message.type === "tool") {
      if (!open.includes(message.tool_call_id)) throw new Error(`No call precedes the result ${message.tool_call_id}.`);
      open = open.filter((id) => id !== message.tool_call_id);
      continue;
    }
    if (open.length > 0) break;
    open = (message.tool_calls ?? []).map((call) => call.id);
    if (open.length === 0 && message.text.trim() === "") throw new Error(`An ${message.type} message is empty.`);
  }
  if (open.length > 0) throw new Error(`The call ${open[0]} is not followed by its result.`);
}

/** A recording model that refuses any history which a strict provider would. */
export function strictModel(script) {
  return recordingModel((messages, signal) => {
    refuseMalformed(messages);
    return script(messages, signal);
  });
}

/**
 * Does what the user's last message says, a word for each model call: "call:a+b" calls those tools, "hang" says
 * "so far " and never finishes, and "fail" says the same and throws. Past those, it answers "re: <message>".
 */
export async function* obey(messages) {
  const asked = messages.findLastIndex((message) => message.type === "human");
  const { text } = messages[asked];
  const word = text.split(" ")[messages.slice(asked).filter((message) => message.type === "ai").length] ?? "";
  if (word.startsWith("call:"))
    return yield toolCalls(
      ...word
        .slice(5)
        .split("+")
        .map((name) => ({ name })),
    );
  if (word !== "hang" && word !== "fail") return yield* ["re: ", text];
  yield* ["so ", "far "];
  if (word === "fail") throw new Error("The provider is down.");
  await never;
}

export function toolNamed(name, run) {
  return tool(run, { name, description: name, schema: z.object({ note: z.string().optional() }) });
}

/** A strict model with its tools. `ran` names each tool that has run. */
export function cast(script = obey) {
  const ran = [];
  const counted = (name, run) => toolNamed(name, (args) => (ran.push(name), run(args)));
  const tools = [
    counted("quick", ({ note }) => note ?? "quick result"),
    counted("pay", () => "paid"),
    counted("stuck", () => never),
    toolNamed("ask", () => `answered ${JSON.stringify(interrupt("May I?"))}`),
  ];
  return { ...strictModel(script), tools, ran };
}

export function toolLoop({ model, tools }, state = MessagesAnnotation, options = {}) {
  return new StateGraph(state)
    .addNode("model", asking(model))
    .addNode("tools", new ToolNode(tools))
    .addEdge(START, "model")
    .addConditionalEdges("model", toolsCondition, ["tools", END])
    .addEdge("tools", "model")
    .compile(options);
}

/** The same agent, in each of the ways that authors build one. */
export const agents = {
  "a ToolNode loop": toolLoop,
  createAgent: ({ model, tools }) => createAgent({ model, tools }),
  "a delta channel": (parts) => toolLoop(parts, DeltaState),
  "a delta channel with frequent snapshots": (parts) =>
    toolLoop(
      parts,
      Annotation.Root({ messages: () => new DeltaChannel(messagesDeltaReducer, { snapshotFrequency: 3 }) }),
    ),
  "a subgraph": (parts) => chain({ inner: toolLoop(parts) }),
  "a subgraph on a delta channel": (parts) => chain({ inner: toolLoop(parts, DeltaState) }, DeltaState),
  "a subgraph of a subgraph": (parts) => chain({ middle: chain({ inner: toolLoop(parts) }) }),
  "a subgraph with checkpointer: true": (parts) =>
    chain({ inner: toolLoop(parts, MessagesAnnotation, { checkpointer: true }) }),
  "an agent that a node invokes": ({ model, tools }) => {
    const agent = createAgent({ model, tools });
    return chain({ outer: async ({ messages }) => ({ messages: (await agent.invoke({ messages })).messages }) });
  },
};

/** A graph whose nodes all run in one step. */
export function fan(nodes, state = MessagesAnnotation, options = {}) {
  const builder = new StateGraph(state);
  for (const [name, node] of Object.entries(nodes)) builder.addNode(name, node).addEdge(START, name);
  return builder.compile(options);
}

export function saying(content) {
  return () => ({ messages: [{ role: "assistant", content }] });
}
