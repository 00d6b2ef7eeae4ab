// The graph of the row `heavy`. A message whose text is a JSON object is its script; any other gets a short answer.
import { setImmediate as nextTurn } from "node:timers/promises";
import { AIMessage } from "@langchain/core/messages";
import { Annotation, END, MessagesAnnotation, START, StateGraph } from "@langchain/langgraph";
import { ScriptedModel } from "../../../examples/scripted-model.ts";
import { token, TOKEN_CHARS } from "../../tokens.js";

const TOKEN_BYTES = 10_000;
const FIELD = Array.from({ length: 1_000_000 / TOKEN_CHARS }, (_, index) => token(index)).join("");

function scriptOf(messages) {
  const { text } = messages.at(-1);
  return text.startsWith("{") ? JSON.parse(text) : {};
}

const model = new ScriptedModel(async function* (messages) {
  for (let index = 0; index < scriptOf(messages).answerBytes / TOKEN_BYTES; index++) {
    // A provider's tokens come from a socket, so they never arrive all in one turn of the event loop.
    await nextTurn();
    yield token(index).repeat(TOKEN_BYTES / TOKEN_CHARS);
  }
});

async function work({ messages, notes = FIELD, line = 0 }, { writer, signal }) {
  const { steps = 0, writes = 0, answerBytes } = scriptOf(messages);
  if (line < steps) return { notes: `${notes}\nline ${line}`, line: line + 1 };
  for (let count = 0; count < writes && !signal.aborted; count++) {
    // The loop itself would be a stall, whatever the gateway does with what it writes.
    if (count % 100 === 0) await nextTurn();
    writer({ count });
  }
  return { messages: [answerBytes ? await model.invoke(messages) : new AIMessage("Done.")] };
}

const State = Annotation.Root({ ...MessagesAnnotation.spec, notes: Annotation(), line: Annotation() });
export const graph = new StateGraph(State)
  .addNode("work", work)
  .addEdge(START, "work")
  .addConditionalEdges("work", ({ messages }) => (messages.at(-1).type === "ai" ? END : "work"))
  .compile()
  .withConfig({ recursionLimit: 10_000 });
