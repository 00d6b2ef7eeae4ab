import type { PlainCall, PlainMessage } from "../../engines/messages.ts";
import { blocksOf, isAnyThought, isText } from "./blocks.ts";
import { leavesCallOpen } from "./provider-calls.ts";
import { refusalOf, type ModelFailure, type Refusal } from "./refusals.ts";

// What a model call can leave in a history, or find in it, that would make a provider refuse every later turn.

export type { ModelFailure, Refusal };

/** The part of a run's journal that remembers flaws until the turn is closed. */
export interface FlawNotes {
  readonly flawed: boolean;
  /** By task: why the provider refused the task's last model call. */
  readonly refusals: ReadonlyMap<string, Refusal>;
  add(note: { t: "flawed" } | { t: "refused"; task: string; refusal?: Refusal }): void;
}

/** A call that succeeds after one that was refused is its retry or its fallback. */
export function noteAnswer(journal: FlawNotes, task: string, reply: PlainMessage): void {
  if (journal.refusals.has(task)) journal.add({ t: "refused", task });
  if (journal.flawed) return;
  if (malformedCalls(reply).length > 0 || saysNothing(reply) || leavesCallOpen(reply)) journal.add({ t: "flawed" });
}

export function noteError(journal: FlawNotes, task: string, failure: ModelFailure): void {
  const refusal = refusalOf(failure);
  if (refusal) journal.add({ t: "refused", task, refusal });
}

/** The calls whose arguments were not JSON. No tool answers them, yet clients send them back to the provider. */
export function malformedCalls(message: PlainMessage): PlainCall[] {
  return (message.invalid_tool_calls ?? []).filter(({ name }) => name);
}

/** Whether a model's message has nothing but thoughts and white space, which most providers refuse to be sent. */
export function saysNothing(message: PlainMessage): boolean {
  if (message.type !== "ai" || message.tool_calls?.length || malformedCalls(message).length > 0) return false;
  const { audio, function_call, tool_outputs, refusal } = message.additional_kwargs ?? {};
  if (audio || function_call || tool_outputs || refusal) return false;
  if (typeof message.content === "string") return message.content.trim() === "";
  return blocksOf(message).every((block) => isAnyThought(block) || (isText(block) && block.text.trim() === ""));
}
