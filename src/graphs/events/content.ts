import {
  BaseMessage,
  coerceMessageLikeToMessage,
  ToolMessage,
  type AIMessage,
  type BaseMessageLike,
} from "@langchain/core/messages";
import { isCommand } from "@langchain/langgraph";
import { isFields } from "../../protocol/parse.ts";
import type { Fields, TextChannel } from "../../protocol/view.ts";
import { isFinal, withoutOverwrite } from "../internals/markers.ts";

const NO_BLOCKS: Fields[] = [];

/** `part` is the provider's index of the block that the text belongs to. */
export type TakeText = (channel: TextChannel, text: string, part?: unknown) => void;

/** Calls `take` for each piece of text in a message or chunk, in the forms that providers' clients give it. */
export function readText(message: BaseMessage, take: TakeText): void {
  const { content, additional_kwargs: extra } = message;
  const blocks = Array.isArray(content) ? (content as unknown[]).filter(isFields) : NO_BLOCKS;
  if (!blocks.some(isThought)) {
    const reasoning = extra.reasoning_content ?? summaryOf(extra.reasoning);
    if (isText(reasoning)) take("thinking", reasoning);
  }
  if (isText(content)) take("answer", content);
  for (const block of blocks) {
    if (isThought(block)) {
      const text = block.thinking ?? block.reasoning ?? block.text;
      if (isText(text)) take("thinking", text, block.index ?? blocks.indexOf(block));
    } else if ((block.type === "text" || block.type === "text_delta") && isText(block.text)) take("answer", block.text);
  }
  if (isText(extra.refusal)) take("answer", extra.refusal);
}

export function isThought(block: Fields): boolean {
  return block.type === "reasoning" || block.type === "thinking" || block.thought === true;
}

function isText(value: unknown): value is string {
  return typeof value === "string" && value !== "";
}

function summaryOf(reasoning: unknown): string | undefined {
  if (!isFields(reasoning) || !Array.isArray(reasoning.summary)) return undefined;
  return (reasoning.summary as { text?: string }[]).map((part) => part.text ?? "").join("\n\n");
}

export function answerOf(message: BaseMessage): string {
  let answer = "";
  readText(message, (channel, text) => {
    if (channel === "answer") answer += text;
  });
  return answer;
}

/** The fields that a node's or a tool's return value writes. */
export function updatesOf(output: unknown): [field: string, value: unknown][] {
  if (Array.isArray(output)) return output.some(isCommand) ? output.flatMap(updatesOf) : [];
  if (isFinal(output)) return updatesOf(output.value);
  if (isCommand(output)) return Array.isArray(output.update) ? output.update : updatesOf(output.update);
  return isFields(output) && !BaseMessage.isInstance(output) ? Object.entries(output) : [];
}

/** The messages that a return value writes to `messages`. Those under another field are state, and stay private. */
export function messagesIn(output: unknown): BaseMessage[] {
  return updatesOf(output)
    .filter(([field]) => field === "messages")
    .flatMap(([, value]) => withoutOverwrite(value))
    .flatMap((item) => {
      try {
        return coerceMessageLikeToMessage(item as BaseMessageLike);
      } catch {
        // A field called "messages" may hold something else.
        return [];
      }
    });
}

/** The ids of the tool calls that these messages make and do not answer. */
export function openCalls(messages: BaseMessage[]): Set<string | undefined> {
  const open = new Set(messages.flatMap((message) => (message as AIMessage).tool_calls ?? []).map((call) => call.id));
  for (const message of messages) if (ToolMessage.isInstance(message)) open.delete(message.tool_call_id);
  return open;
}
