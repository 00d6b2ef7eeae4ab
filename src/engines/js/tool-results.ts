import { ToolMessage } from "@langchain/core/messages";
import { Command, isCommand, Send } from "@langchain/langgraph";
import { isFields } from "../../protocol/parse.ts";

/** A tool's result in a form that the serialiser keeps whole. It would turn a `Command` into a plain object. */
export type KeptResult =
  | { value: [unknown] }
  | { update: unknown; resume: unknown; graph: string | undefined; goto: (string | [node: string, input: unknown])[] };

export function keptResult(output: unknown): KeptResult {
  // In a list, a message is stored under the same name as when its node writes it, and so only once.
  if (!isCommand(output)) return { value: [output] };
  const { update, resume, graph } = output;
  const targets = [output.goto ?? []].flat() as (string | Send)[];
  return { update, resume, graph, goto: targets.map((to) => (typeof to === "string" ? to : [to.node, to.args])) };
}

/** The result as the tool gave it. Messages that answered the call under its old id answer it under the new one. */
export function revivedResult(kept: KeptResult, ids: { old: string | undefined; now: string | undefined }): unknown {
  const readdress = (message: unknown) => {
    if (ids.now && isFields(message) && message.tool_call_id === ids.old) message.tool_call_id = ids.now;
    return message;
  };
  if ("value" in kept) return ToolMessage.isInstance(kept.value[0]) ? readdress(kept.value[0]) : kept.value[0];
  if (isFields(kept.update)) [kept.update.messages].flat().forEach(readdress);
  const goto = kept.goto.map((to) => (typeof to === "string" ? to : new Send(...to)));
  return new Command({ ...kept, update: kept.update as never, goto });
}
