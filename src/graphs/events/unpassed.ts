import type { PlainMessage } from "../../engines/messages.ts";
import type { Fields } from "../../protocol/view.ts";
import type { Held, ToolCall } from "../journal/notes.ts";
import { withContent } from "../history/blocks.ts";

/** What a model gets in place of a tool's result that the graph's own checks never passed. */
export const WITHHELD = "[This call returned a result, which was withheld because it had not been checked.]";

/** The part of a run's journal that remembers what was held for a guard. */
export interface HeldNotes {
  readonly held: ReadonlyMap<string, Held>;
  readonly calls: ReadonlyMap<string, ToolCall>;
  finished(task: string): boolean;
}

/** Whether the state may hold text that no guard has passed. */
export function hasUnpassed({ held }: HeldNotes): boolean {
  return [...held.values()].some(({ state }) => state !== "passed");
}

/**
 * The history without the text that its guard never passed. The user has not seen that text, and a guard checks only the
 * newest messages, so a later turn would get it unchecked. A message that needs no change is the same object.
 */
export function withoutUnpassed(history: PlainMessage[], journal: HeldNotes): PlainMessage[] {
  const edited: (PlainMessage | undefined)[] = [...history];
  for (const held of journal.held.values()) {
    const index = history.findLastIndex((message) => isOf(held, message));
    const message = history[index];
    if (!message) continue;
    const { content } = "message" in held ? held.message : journal.calls.get(held.call)!.result!;
    if (held.state === "passed") {
      // The run may have ended between a guard's change and the write of that change.
      const isLost = held.revisedBy && !journal.finished(held.revisedBy) && content !== undefined;
      if (isLost) edited[index] = withContent(message, content as PlainMessage["content"]);
    } else if ("call" in held) edited[index] = { ...withContent(message, WITHHELD), artifact: undefined };
    else edited[index] = held.callsShown || history[index + 1]?.type === "tool" ? onlyCalls(message) : undefined;
  }
  return edited.filter((message) => message !== undefined);
}

/** A message that a node returned as a plain object had no id yet. */
function isOf(held: Held, message: PlainMessage): boolean {
  if (held.id !== undefined) return message.id === held.id;
  if ("call" in held) return false;
  return message.type === "ai" && JSON.stringify(message.content) === JSON.stringify(held.message.content);
}

/** Providers check that the signed thoughts before a call are still there. */
function onlyCalls(message: PlainMessage): PlainMessage {
  const { content } = message;
  const isText = (block: Fields | string) => typeof block === "string" || block.type === "text";
  return withContent(message, typeof content === "string" ? "" : content.filter((block) => !isText(block)));
}
