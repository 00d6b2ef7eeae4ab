// The graphs by which `../suite.ts` describes an engine. Each language has its own copy of this file, which does the same.
import { appendFileSync, existsSync } from "node:fs";
import { join } from "node:path";
import { setTimeout as sleep } from "node:timers/promises";
import { AIMessage } from "@langchain/core/messages";
import { tool } from "@langchain/core/tools";
import {
  Annotation,
  Command,
  END,
  getConfig,
  interrupt,
  MessagesAnnotation,
  Send,
  START,
  StateGraph,
} from "@langchain/langgraph";
import { UntrackedValueChannel } from "@langchain/langgraph/channels";
import { ToolNode, toolsCondition } from "@langchain/langgraph/prebuilt";
import { RemoteGraph } from "@langchain/langgraph/remote";
import { Client } from "@langchain/langgraph-sdk";
import { createAgent } from "langchain";
import * as z from "zod";
import { ScriptedModel, toolCalls } from "../../../../examples/scripted-model.ts";

/** The suite sees what has run, and lets it go on, through files in FOLDER that are named after the thread. */
const file = (suffix) => join(process.env.FOLDER, `${getConfig().configurable.thread_id}.${suffix}`);

/**
 * Does what the user's last message says, a word for each call: "call:a+b" calls those tools, "hang" says "so far " and
 * never finishes, "fail" says the same and throws, and "recall" answers with all that came before. Past those, it
 * answers "re: <message>".
 */
const model = new ScriptedModel(async function* (messages) {
  const asked = messages.findLastIndex(({ type }) => type === "human");
  const { text } = messages[asked];
  const word = text.split(" ")[messages.slice(asked).filter(({ type }) => type === "ai").length] ?? "";
  const calls = word.startsWith("call:") ? word.slice(5).split("+") : [];
  if (calls.length > 0) return yield toolCalls(...calls.map((name) => ({ name, args: { note: "né 🙂" } })));
  if (word === "recall") return yield messages.slice(0, asked).map(lineOf).join("\n");
  if (word !== "hang" && word !== "fail") return yield* ["re", ": ", text];
  yield* ["so ", "far "];
  if (word === "fail") throw new Error("The provider is down.");
  await new Promise(() => {});
});

function lineOf({ type, text, tool_calls }) {
  return `${type}: ${[text, ...(tool_calls ?? []).map(({ name }) => `[${name}]`)].filter(Boolean).join(" ")}`;
}

/** A tool that adds its name to the file "ran" each time that it starts. */
function noted(name, run) {
  const start = (args) => (appendFileSync(file("ran"), `${name}\n`), run(args));
  return tool(start, { name, description: name, schema: z.object({ note: z.string() }) });
}

const tools = [
  noted("quick", ({ note }) => `quick ${note}`),
  noted("slow", async () => {
    while (!existsSync(file("go"))) await sleep(10);
    return "slow result";
  }),
  noted("ask", () => `answered ${interrupt({ question: "May I?" })}`),
];

function oneNode(name, node, state = MessagesAnnotation, context?) {
  return new StateGraph(state, context).addNode(name, node).addEdge(START, name).compile();
}

const saying = (text) => ({ messages: [new AIMessage(text)] });

export const agent = createAgent({ model, tools });

export const loop = new StateGraph(MessagesAnnotation)
  .addNode("model", async ({ messages }) => ({ messages: [await model.invoke(messages)] }))
  .addNode("tools", new ToolNode(tools))
  .addEdge(START, "model")
  .addConditionalEdges("model", toolsCondition, ["tools", END])
  .addEdge("tools", "model")
  .compile();

export const nested = oneNode("inner", loop);

/** Told "mask" or "edit", one of its two nodes changes a message in place. Only the second node writes any. */
export const editor = new StateGraph(
  Annotation.Root({ ...MessagesAnnotation.spec, turns: Annotation(), key: () => new UntrackedValueChannel() }),
)
  .addNode("mask", ({ messages, turns = 0 }) => {
    if (messages.at(-1).text === "mask") messages.at(-1).content = "masked";
    return { turns: turns + 1, key: "sk-untracked" };
  })
  .addNode("edit", ({ messages }) => {
    if (messages.at(-1).text === "edit") messages[0].content = "edited";
    return saying("ok");
  })
  .addEdge(START, "mask")
  .addEdge("mask", "edit")
  .compile();

const untracked = (...names) =>
  Annotation.Root({
    ...MessagesAnnotation.spec,
    order: Annotation(),
    ...Object.fromEntries(names.map((name) => [name, () => new UntrackedValueChannel()])),
  });
const listed = oneNode("inside", () => ({ pin: "sk-untracked" }), untracked("key", "pin"));
const invoked = oneNode("inside", () => ({ code: "sk-untracked" }), untracked("key", "code"));

/** Hands an untracked field on in each way that there is, to subgraphs that have such a field of their own. */
export const courier = new StateGraph(untracked("key"))
  .addNode("first", () => ({ key: "sk-untracked", order: { key: "A-1" } }))
  .addNode(
    "sent",
    (state) => new Command({ update: [["key", state.key]], goto: new Send("listed", { ...state, pin: state.key }) }),
    {
      ends: ["listed"],
    },
  )
  .addNode("listed", listed)
  .addNode("invoking", async (state) => {
    await invoked.invoke(state);
    return { messages: [new AIMessage({ content: "ok", additional_kwargs: { key: "in a message" } })] };
  })
  .addEdge(START, "first")
  .addConditionalEdges("first", (state) => new Send("sent", { ...state }), ["sent"])
  .addEdge("listed", "invoking")
  .compile();

/** Adds its context's `step`, which is 1 by default, to `count`. It keeps `secret` too, which no rule shows. */
export const counter = oneNode(
  "add",
  ({ count }, { context, writer }) => {
    writer({ type: "progress", from: count });
    return { count: context?.step ?? 1, secret: "hidden", ...saying(`was ${count}`) };
  },
  Annotation.Root({
    ...MessagesAnnotation.spec,
    count: Annotation({ reducer: (a, b) => a + b, default: () => 0 }),
    secret: Annotation(),
  }),
  z.object({ step: z.number().int().optional() }),
);

/** Answers with the last message that it was sent in any thread, and keeps this one in long-term memory. */
export const memory = oneNode("swap", async ({ messages }, { store }) => {
  const before = await store.get(["notes"], "last");
  await store.put(["notes"], "last", { text: messages.at(-1).text });
  return saying(before?.value.text ?? "nothing");
});

/** Is made anew for each run, and answers with the thread that its factory was told of. */
export const factory = ({ configurable }) => oneNode("tell", () => saying(`made for ${configurable?.thread_id}`));

/** Runs `loop` in a new thread through the gateway's own API, reads that run's stream, and answers with its answer. */
export const caller = oneNode("call", async ({ messages }) => {
  const client = new Client();
  const { thread_id } = await client.threads.create();
  const input = { messages: [{ role: "user", content: messages.at(-1).text }] };
  let last;
  for await (const { event, data } of client.runs.stream(thread_id, "open", { input, streamMode: "values" }))
    if (event === "values") last = data.messages.at(-1).content;
  return saying(`heard ${last}`);
});

/** Stops before a subgraph, and inside that before a `RemoteGraph` of `open`, which does not know the thread. */
export const stopping = stoppingBefore(
  "inner",
  stoppingBefore("far", new RemoteGraph({ graphId: "open", client: new Client() })),
);

function stoppingBefore(name, node) {
  return new StateGraph(MessagesAnnotation)
    .addNode(name, node)
    .addEdge(START, name)
    .compile({ interruptBefore: [name] });
}
