import { parseFields, pretty, type Fields } from "../parts/data.tsx";
import type { Desk } from "../shell/storage.ts";
import { editable, textIn, type Sent } from "../messages/content.ts";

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
  const { text, json } = editable(sent);
  const name = json ? inputDraft(thread) : textDraft(thread);
  const since = desk.read("localStorage", name);
  // A form that nobody has touched holds an empty object.
  desk.write("localStorage", name, [text, json && since === "{}" ? "" : since].filter(Boolean).join("\n\n"));
}

/** A form has no field for messages, so the words of an input that was put back move to the message box beside it. */
export function separateText(desk: Desk, thread: string): void {
  let input: Fields;
  try {
    input = parseFields(desk.read("localStorage", inputDraft(thread)));
  } catch {
    return;
  }
  const { messages, ...fields } = input;
  const text = textIn({ input });
  if (pretty(messages) !== pretty([{ role: "user", content: text }])) return;
  desk.write("localStorage", inputDraft(thread), pretty(fields));
  putBack(desk, thread, { text });
}
