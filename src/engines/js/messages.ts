import { coerceMessageLikeToMessage, RemoveMessage } from "@langchain/core/messages";
import type { BaseMessage, BaseMessageLike } from "@langchain/core/messages";
import { isFields } from "../../protocol/parse.ts";
import type { MessageEdit } from "../engine.ts";
import type { PlainMessage } from "../messages.ts";

/** The message as a graph gets it. */
export function graphMessage(message: PlainMessage): BaseMessage {
  if (message.type === "remove") return new RemoveMessage({ id: message.id! });
  return coerceMessageLikeToMessage(message as BaseMessageLike);
}

/** The messages that a value is, or has in `messages`, as a model is given them. Nothing if it holds anything else. */
export function historyIn(value: unknown): BaseMessage[] | undefined {
  const list = listIn(value);
  if (!Array.isArray(list) || !list.every(isFields)) return undefined;
  try {
    return (list as BaseMessageLike[]).map(coerceMessageLikeToMessage);
  } catch {
    return undefined;
  }
}

/** The value's messages after the edits. What the author saved as plain objects stays so. */
export function edited(value: unknown, edits: MessageEdit[]): unknown[] {
  const old = listIn(value) as unknown[];
  return edits.flatMap((edit) => (Array.isArray(edit) ? old.slice(edit[0], edit[0] + edit[1]) : graphMessage(edit)));
}

function listIn(value: unknown): unknown {
  return isFields(value) ? value.messages : value;
}
