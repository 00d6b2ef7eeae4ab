import type { MessageEdit, Update } from "../../engines/engine.ts";
import type { PlainMessage } from "../../engines/messages.ts";

/** The edits that turn `history` into `whole`. A message that is the same object in both stays as the engine has it. */
export function editsFrom(history: PlainMessage[], whole: PlainMessage[]): MessageEdit[] {
  const places = new Map(history.map((message, index) => [message, index]));
  const edits: MessageEdit[] = [];
  for (const message of whole) {
    const place = places.get(message);
    const last = edits.at(-1);
    if (place === undefined) edits.push(message);
    else if (Array.isArray(last) && last[0] + last[1] === place) last[1]++;
    else edits.push([place, 1]);
  }
  return edits;
}

/** The update that does the same. Messages that are only added go through the graph's reducer. */
export function updateFrom(history: PlainMessage[], whole: PlainMessage[]): Update {
  const appended = history.every((message, index) => whole[index] === message);
  return appended
    ? { values: { messages: whole.slice(history.length) } }
    : { values: {}, edits: editsFrom(history, whole) };
}

export function isSame(history: PlainMessage[], whole: PlainMessage[]): boolean {
  return whole.length === history.length && whole.every((message, index) => message === history[index]);
}
