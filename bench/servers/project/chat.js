import { once } from "node:events";
import { setTimeout as sleep } from "node:timers/promises";
import { interrupt, MessagesAnnotation, START, StateGraph } from "@langchain/langgraph";
import { ScriptedModel } from "../../../examples/scripted-model.ts";
import { now, token } from "../../tokens.js";
import { answer } from "../agent.js";

/** When the model of each run that is to be cancelled was told to stop, by the name in its script. */
const stops = new Map();
answer("stoppedAt", (name) => stops.get(name).finally(() => stops.delete(name)));

/** The user's message is the script, as JSON. */
const model = new ScriptedModel(async function* (messages, signal) {
  const { tokens, first = 0, everyMs = 0, repeat = 1, name, blockMs = 0 } = JSON.parse(messages.at(-1).text);
  if (name) stops.set(name, once(signal, "abort").then(now));
  for (const end = now() + blockMs; blockMs > 0 && now() < end;);
  for (let index = 0; index < tokens; index++) {
    if (index > 0 && everyMs > 0) await sleep(everyMs, undefined, { signal });
    yield token(first + index).repeat(repeat);
  }
});

async function chat({ messages }) {
  if (messages.at(-1).text === '"pause"') interrupt("Go on?");
  return { messages: [await model.invoke(messages)] };
}

export const graph = new StateGraph(MessagesAnnotation).addNode("chat", chat).addEdge(START, "chat").compile();
