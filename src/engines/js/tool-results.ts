import type { BaseMessage } from "@langchain/core/messages";
import { Command, isCommand, Send } from "@langchain/langgraph";
import { isFields } from "../../protocol/parse.ts";

/** A tool's result in a form that the serialiser keeps whole. It would turn a `Command` into a plain object. */
export type KeptResult = { messages: BaseMessage[] } & (
  | { value?: [unknown] }
  | { update: unknown; resume: unknown; graph: string | undefined; goto: (string | [node: string, input: unknown])[] }
);

/** `message` is the tool message that the result is or holds. */
export function keptResult(output: unknown, message: BaseMessage | undefined): KeptResult {
  // In a list, a message is stored under the same name as when its node writes it, and so only once.
  const messages = message ? [message] : [];
  if (!isCommand(output)) return output === message && message ? { messages } : { messages, value: [output] };
  const { update, resume, graph } = output;
  const targets = [output.goto ?? []].flat() as (string | Send)[];
  return {
    messages,
    update,
    resume,
    graph,
    goto: targets.map((to) => (typeof to === "string" ? to : [to.node, to.args])),
  };
}

/** The result as the tool gave it. Messages that answered the call under its old id answer it under the new one. */
export function revivedResult(kept: KeptResult, ids: { old: string | undefined; now: string | undefined }): unknown {
  const readdress = (message: unknown) => {
    if (ids.now && isFields(message) && message.tool_call_id === ids.old) message.tool_call_id = ids.now;
    return message;
  };
  if (!("goto" in kept)) return kept.value ? kept.value[0] : readdress(kept.messages[0]);
  if (isFields(kept.update)) [kept.update.messages].flat().forEach(readdress);
  const goto = kept.goto.map((to) => (typeof to === "string" ? to : new Send(...to)));
  return new Command({ resume: kept.resume, graph: kept.graph, update: kept.update as never, goto });
}
