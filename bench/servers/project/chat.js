import { setTimeout as sleep } from "node:timers/promises";
import { interrupt, MessagesAnnotation, START, StateGraph } from "@langchain/langgraph";
import { ScriptedModel } from "../../../examples/scripted-model.ts";
import { token } from "../../tokens.js";

/** The user's message is the script, as JSON. */
const model = new ScriptedModel(async function* (messages, signal) {
  const { tokens, everyMs = 0, repeat = 1 } = JSON.parse(messages.at(-1).text);
  for (let index = 0; index < tokens; index++) {
    if (index > 0 && everyMs > 0) await sleep(everyMs, undefined, { signal });
    yield token(index).repeat(repeat);
  }
});

async function chat({ messages }) {
  if (messages.at(-1).text === '"pause"') interrupt("Go on?");
  return { messages: [await model.invoke(messages)] };
}

export const graph = new StateGraph(MessagesAnnotation).addNode("chat", chat).addEdge(START, "chat").compile();
