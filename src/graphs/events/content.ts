import { createHash } from "node:crypto";
import type { PlainMessage } from "../../engines/messages.ts";
import { isFields } from "../../protocol/parse.ts";
import type { Fields, TextChannel } from "../../protocol/view.ts";
import { isThought } from "../history/blocks.ts";

const NO_BLOCKS: Fields[] = [];
const NO_EXTRAS: Fields = {};

/** A message, or a piece of one. */
export type Said = Pick<PlainMessage, "content" | "additional_kwargs">;

/** `part` is the provider's index of the block that the text belongs to. */
export type TakeText = (channel: TextChannel, text: string, part?: unknown) => void;

/** Calls `take` for each piece of text in a message or chunk, in the forms that providers' clients give it. */
export function readText({ content, additional_kwargs: extra = NO_EXTRAS }: Said, take: TakeText): void {
  const blocks = blocksOf(content);
  if (!blocks.some(isThought)) {
    const reasoning = extra.reasoning_content ?? summaryOf(extra.reasoning);
    if (isText(reasoning)) take("thinking", reasoning);
  }
  if (isText(content)) take("answer", content);
  for (const block of blocks) {
    if (isThought(block)) {
      const text = block.thinking ?? block.reasoning ?? block.text ?? summaryOf(block);
      if (isText(text)) take("thinking", text, block.index ?? blocks.indexOf(block));
    } else if (isAnswerText(block)) take("answer", block.text);
  }
  if (isText(extra.refusal)) take("answer", extra.refusal);
}

/** Python's clients can put a bare string among a message's blocks. */
export function blocksOf(content: unknown): Fields[] {
  if (!Array.isArray(content)) return NO_BLOCKS;
  return content
    .map((item: unknown) => (typeof item === "string" ? { type: "text", text: item } : item))
    .filter(isFields);
}

export function isAnswerText(block: Fields): block is Fields & { text: string } {
  return (block.type === "text" || block.type === "text_delta") && !isThought(block) && isText(block.text);
}

function isText(value: unknown): value is string {
  return typeof value === "string" && value !== "";
}

function summaryOf(reasoning: unknown): string | undefined {
  if (!isFields(reasoning) || !Array.isArray(reasoning.summary)) return undefined;
  return (reasoning.summary as { text?: string }[]).map((part) => part.text ?? "").join("\n\n");
}

export function answerOf(message: Said): string {
  let answer = "";
  readText(message, (channel, text) => {
    if (channel === "answer") answer += text;
  });
  return answer;
}

export function hasThoughts(message: Said): boolean {
  let found = false;
  readText(message, (channel) => void (found ||= channel === "thinking"));
  return found;
}

export function withoutThoughts(message: PlainMessage): PlainMessage {
  const { reasoning_content: _content, reasoning: _summary, ...additional_kwargs } = message.additional_kwargs ?? {};
  const { content } = message;
  const said = typeof content === "string" ? content : blocksOf(content).filter((block) => !isThought(block));
  return { ...message, additional_kwargs, content: said };
}

/** The ids of the tool calls that these messages make and do not answer. */
export function openCalls(messages: Pick<PlainMessage, "tool_calls" | "tool_call_id">[]): Set<string | undefined> {
  const open = new Set(messages.flatMap((message) => message.tool_calls ?? []).map((call) => call.id));
  for (const { tool_call_id } of messages) if (tool_call_id !== undefined) open.delete(tool_call_id);
  return open;
}

/** A short text that stands for a long one in the journal. */
export function digest(text: string): string {
  return createHash("sha256").update(text).digest("base64url").slice(0, 20);
}
