import {
  coerceMessageLikeToMessage,
  RemoveMessage,
  type BaseMessage,
  type BaseMessageLike,
} from "@langchain/core/messages";
import { toJson } from "../json.ts";
import type { PlainMessage } from "../messages.ts";

export function plainMessage(message: BaseMessage): PlainMessage {
  return toJson(message) as PlainMessage;
}

/** The message as a graph gets it. */
export function graphMessage(message: PlainMessage): BaseMessage {
  if (message.type === "remove") return new RemoveMessage({ id: message.id! });
  return coerceMessageLikeToMessage(message as BaseMessageLike);
}
