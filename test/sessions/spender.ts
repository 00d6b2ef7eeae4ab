import { interrupt } from "@langchain/langgraph";
import { chain, never, ScriptedModel } from "../support/graphs.ts";

/** What each finished call of the model reports. */
export const CALL = { input_tokens: 70, output_tokens: 30, total_tokens: 100 };

export const times = (count) =>
  Object.fromEntries(Object.entries(CALL).map(([field, tokens]) => [field, tokens * count]));

/**
 * A graph that calls its model, then does what the user's message says, then calls it again. "ask" pauses, "fail" throws,
 * and with "hang" the second call says some words and never ends. `between` is awaited after the first call.
 */
export function spender(between = async () => {}) {
  const calls = { finished: 0 };
  const model = new ScriptedModel(async function* (messages) {
    yield "Some words of an answer. ";
    if (messages.at(-2)?.text === "hang") await never;
    calls.finished++;
    const details = { input_token_details: { cache_read: 50 }, output_token_details: { reasoning: 10 } };
    yield { usage_metadata: { ...CALL, ...details } };
  });
  model.getLsParams = () => ({ ls_model_type: "chat", ls_model_name: "small-1" });
  const call = async ({ messages }) => ({ messages: [await model.invoke(messages)] });
  const act = async ({ messages }) => {
    await between();
    if (messages.at(-2).text === "ask") interrupt("Go on?");
    if (messages.at(-2).text === "fail") throw new Error("The tool is down.");
  };
  return { calls, graph: chain({ first: call, act, second: call }) };
}
