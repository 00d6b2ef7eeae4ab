// A graph that only holds a run open. The speaker's tokens go straight to the gateway's callback handler.
import { BaseChatModel } from "@langchain/core/language_models/chat_models";
import { AIMessage } from "@langchain/core/messages";
import { MessagesAnnotation, START, StateGraph } from "@langchain/langgraph";
import { answer } from "../agent.js";
import { speakThrough } from "../speaker.js";

const calls = new Map();

class OpenCall extends BaseChatModel {
  _llmType() {
    return "open";
  }

  /** The user's message names the stream. */
  async _generate(messages, _options, { handlers, runId }) {
    const gateway = handlers.find((handler) => handler.constructor.name === "Hearing");
    let text = "";
    const voice = (token) => {
      text += token;
      gateway.handleLLMNewToken(token, { prompt: 0, completion: 0 }, runId);
    };
    await new Promise((end) => calls.set(messages.at(-1).text, { voice, end }));
    return { generations: [{ text, message: new AIMessage(text) }] };
  }
}

speakThrough((stream) => calls.get(stream).voice);
answer("isOpen", (stream) => calls.has(stream));
answer("end", (stream) => {
  calls.get(stream).end();
  calls.delete(stream);
});

const model = new OpenCall({});
export const graph = new StateGraph(MessagesAnnotation)
  .addNode("relay", async ({ messages }) => ({ messages: [await model.invoke(messages)] }))
  .addEdge(START, "relay")
  .compile();
