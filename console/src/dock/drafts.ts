import { pretty } from "../parts/data.tsx";
import type { Desk } from "../shell/storage.ts";
import { fieldsIn, textIn, type Sent } from "../messages/content.ts";

// A thread's draft is the text in its message box, and the JSON of any other input. A new thread's has the id "".

export const textDraft = (thread: string) => `draft ${thread}`;
export const inputDraft = (thread: string) => `input ${thread}`;

export function forgetDraft(desk: Desk, thread: string): void {
  for (const name of [textDraft(thread), inputDraft(thread)]) desk.write("localStorage", name, "");
}

/** A new thread's text suits any graph, but its other input only one, so that is set aside when another is chosen. */
export function changeGraph(desk: Desk, from: string, to: string): void {
  const move = (source: string, target: string) => {
    desk.write("localStorage", target, desk.read("localStorage", source));
    desk.write("localStorage", source, "");
  };
  move(inputDraft(""), `aside ${from}`);
  move(`aside ${to}`, inputDraft(""));
}

/** Puts a message that was not sent back in the box, ahead of what has been typed since. */
export function putBack(desk: Desk, thread: string, sent: Sent): void {
  const [name, text] = fieldsIn(sent.input)
    ? [inputDraft(thread), pretty(sent.input)]
    : [textDraft(thread), textIn(sent)];
  desk.write("localStorage", name, [text, desk.read("localStorage", name)].filter(Boolean).join("\n\n"));
}
