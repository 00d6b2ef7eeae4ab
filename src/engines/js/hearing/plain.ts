import type { AIMessage, AIMessageChunk, BaseMessage, ToolMessage } from "@langchain/core/messages";
import type { Fields } from "../../../protocol/view.ts";
import type { Chunk } from "../../facts.ts";
import { toJson } from "../../json.ts";
import type { PlainMessage } from "../../messages.ts";

/** A message as it is at this moment. What LangChain would serialise lacks the fields that were set after it was made. */
export function heardMessage(message: BaseMessage): PlainMessage {
  const { type, id, name, content, additional_kwargs, response_metadata } = message;
  const { tool_calls, invalid_tool_calls, usage_metadata } = message as AIMessage;
  const { tool_call_id, status, artifact } = message as ToolMessage & { artifact: unknown };
  const asked = { tool_calls, invalid_tool_calls, usage_metadata, additional_kwargs, response_metadata };
  const fields = toJson({ type, id, name, ...asked, tool_call_id, status, artifact });
  // A long text needs no copy.
  return {
    ...(fields as PlainMessage),
    content: typeof content === "string" ? content : (toJson(content) as Fields[]),
  };
}

/** The text of a chunk that holds nothing else which the gateway reads. */
export function onlyText({ content, additional_kwargs: extra, tool_call_chunks }: AIMessageChunk): string | undefined {
  if (tool_call_chunks?.length || extra.reasoning_content || extra.reasoning || extra.refusal) return undefined;
  if (typeof content === "string") return content;
  const block = content[0] as Fields | undefined;
  const isText = content.length === 1 && block?.type === "text" && !block.thought && typeof block.text === "string";
  return isText ? (block.text as string) : undefined;
}

export function heardChunk({ id, content, additional_kwargs, tool_call_chunks }: AIMessageChunk): Chunk["chunk"] {
  const { reasoning_content, reasoning, refusal } = additional_kwargs;
  return { id, content, additional_kwargs: { reasoning_content, reasoning, refusal }, tool_call_chunks };
}

/** The length of the text in a prompt, with the arguments of its tool calls. */
export function charsIn(prompt: BaseMessage[]): number {
  let chars = 0;
  for (const message of prompt) {
    const { content, tool_calls } = message as AIMessage;
    if (typeof content === "string") chars += content.length;
    else for (const block of content as (Fields | null)[]) chars += lengthOf(block?.text);
    for (const { args } of tool_calls ?? []) for (const name in args) chars += name.length + lengthOf(args[name]);
  }
  return chars;
}

function lengthOf(value: unknown): number {
  return typeof value === "string" ? value.length : 0;
}

/** A graph may have turned a file into any block of its provider's, so each block that is not text counts. */
export function hasBlocks({ type, content }: BaseMessage): boolean {
  return type !== "ai" && Array.isArray(content) && content.some((block: Fields | null) => block?.type !== "text");
}
