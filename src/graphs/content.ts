import { BaseMessage, coerceMessageLikeToMessage, type BaseMessageLike } from "@langchain/core/messages";
import { isCommand } from "@langchain/langgraph";
import { isFields } from "../protocol/parse.ts";
import type { Fields, TextChannel } from "../protocol/view.ts";

/** Calls `take` for each piece of text in a message or chunk, in the forms that providers' clients give it. */
export function readText(message: BaseMessage, take: (channel: TextChannel, text: string) => void): void {
  const { content, additional_kwargs: extra } = message;
  if (
    typeof content === "string" ||
    !content.some((block) => block.type === "reasoning" || block.type === "thinking")
  ) {
    const reasoning = extra.reasoning_content ?? summaryOf(extra.reasoning);
    if (reasoning && typeof reasoning === "string") take("thinking", reasoning);
  }
  if (typeof content === "string") {
    if (content) take("answer", content);
    return;
  }
  for (const block of content as Fields[]) {
    const answer = block.type === "text" || block.type === "text_delta";
    const text = answer
      ? block.text
      : block.type === "thinking"
        ? block.thinking
        : block.type === "reasoning" && block.reasoning;
    if (text && typeof text === "string") take(answer && !block.thought ? "answer" : "thinking", text);
  }
}

function summaryOf(reasoning: unknown): string | undefined {
  if (!isFields(reasoning) || !Array.isArray(reasoning.summary)) return undefined;
  return (reasoning.summary as { text?: string }[]).map((part) => part.text ?? "").join("");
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
  if (isCommand(output)) return Array.isArray(output.update) ? output.update : updatesOf(output.update);
  return isFields(output) && !BaseMessage.isInstance(output) ? Object.entries(output) : [];
}

/** The messages that it writes to `messages`. Those under any other field are state, which clients do not see. */
export function messagesIn(output: unknown): BaseMessage[] {
  return updatesOf(output)
    .filter(([field]) => field === "messages")
    .flatMap(([, value]) => overwritten(value))
    .flatMap((item) => {
      try {
        return coerceMessageLikeToMessage(item as BaseMessageLike);
      } catch {
        // A field called "messages" may hold something else.
        return [];
      }
    });
}

function overwritten(value: unknown): unknown {
  return isFields(value) && "__overwrite__" in value ? value.__overwrite__ : value;
}
