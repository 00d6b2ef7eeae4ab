import { coerceMessageLikeToMessage, type BaseMessage, type BaseMessageLike } from "@langchain/core/messages";
import { heardMessage } from "../../engines/js/hearing/plain.ts";
import { graphMessage } from "../../engines/js/messages.ts";
import type { PlainMessage } from "../../engines/messages.ts";
import { isFields } from "../../protocol/parse.ts";
import type { Packed, Values } from "../checkpoints/values.ts";
import type { Journal } from "../journal/journal.ts";

/** A state value as the messages that a model is given, or `undefined` if it is something else. */
export function asHistory(value: unknown): BaseMessage[] | undefined {
  if (!Array.isArray(value) || !value.every(isFields)) return undefined;
  try {
    return (value as BaseMessageLike[]).map(coerceMessageLikeToMessage);
  } catch {
    return undefined;
  }
}

/** Gives the long results that `history` lacks their content. */
export function loadResults(history: BaseMessage[], journal: Journal, values: Values): Promise<void> {
  const read = async (kept: Packed) =>
    ((await values.unpack(kept)) as { messages: BaseMessage[] }).messages.map(heardMessage);
  return journal.loadResults(history, read);
}

/** Applies a rule on plain messages to a graph's own. A message that the rule leaves alone stays the same object. */
export function edited(history: BaseMessage[], edit: (plain: PlainMessage[]) => PlainMessage[]): BaseMessage[] {
  const originals = new Map(history.map((message) => [heardMessage(message), message]));
  return edit([...originals.keys()]).map((message) => originals.get(message) ?? graphMessage(message));
}
