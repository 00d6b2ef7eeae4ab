import { MessagesAnnotation, START, StateGraph } from "@langchain/langgraph";
import { ScriptedModel } from "../../examples/scripted-model.ts";

export { ScriptedModel, toolCalls } from "../../examples/scripted-model.ts";

/** Holds a script or a tool until the test opens it. */
export function gate() {
  let open;
  const opened = new Promise((resolve) => (open = resolve));
  return { open, opened };
}

export const never = new Promise(() => {});

/** A model that follows a script, and keeps each history that it was given, a line for each message. */
export function recordingModel(script) {
  const prompts = [];
  const model = new ScriptedModel((messages, signal) => {
    prompts.push(withoutNotes(messages).map(promptLine));
    return script(messages, signal);
  });
  return { model, prompts };
}

/** Leaves out the note that closes a turn with no answer. The tests in test/providers show where it belongs. */
export function withoutNotes(messages) {
  return messages.filter(({ content }) => content !== "[The turn ended here, with no answer.]");
}

function promptLine(message) {
  const calls = (message.tool_calls ?? []).map((call) => `[${call.name}]`);
  return `${message.type}: ${[message.text, ...calls].filter(Boolean).join(" ")}`;
}

/** A graph whose nodes run one after another. */
export function chain(nodes, state = MessagesAnnotation, options = {}) {
  const builder = new StateGraph(state);
  let previous = START;
  for (const [name, node] of Object.entries(nodes)) {
    builder.addNode(name, node).addEdge(previous, name);
    previous = name;
  }
  return builder.compile(options);
}

export function asking(model) {
  return async ({ messages }) => ({ messages: [await model.invoke(messages)] });
}

/** A chat that answers "re: <text>". To "hang" it says "so far " and never finishes. */
export function echo() {
  const { model, prompts } = recordingModel(async function* (messages) {
    const { text } = messages.at(-1);
    yield* text === "hang" ? ["so ", "far "] : ["re: ", text];
    if (text === "hang") await never;
  });
  return { graph: chain({ chat: asking(model) }), prompts };
}
