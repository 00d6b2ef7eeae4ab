import type { PendingCommand } from "threadwire/client";
import { parseFields, pretty, type Fields } from "../parts/data.tsx";
import type { Desk } from "../shell/storage.ts";
import { editable, textIn, type Sent } from "../messages/content.ts";

// A thread's draft is the text and the files in its message box, the JSON of any other input, and the answers that have
// been begun to its approvals. A new thread's draft has the id "".

export const textDraft = (thread: string) => `draft ${thread}`;
export const inputDraft = (thread: string) => `input ${thread}`;
export const answerDraft = (thread: string, approval = "") => `answer ${thread} ${approval}`;

export function forgetAnswers(desk: Desk, thread: string, except: string[] = []): void {
  for (const approval of desk.namesAfter("localStorage", answerDraft(thread)))
    if (!except.includes(approval)) desk.write("localStorage", answerDraft(thread, approval), "");
}

export function forgetDraft(desk: Desk, thread: string): void {
  forgetAnswers(desk, thread);
  desk.setFiles(textDraft(thread), []);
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
  // A form in which nothing is filled in holds an empty object.
  desk.write("localStorage", name, [text, json && since === "{}" ? "" : since].filter(Boolean).join("\n\n"));
}

/**
 * Puts the files of a message that was not sent back in a thread's box. Returns false if it could not do so with all of
 * them: a reload loses a file that was not uploaded, and an upload can be used only in its own thread.
 */
export function putFilesBack(
  desk: Desk,
  thread: string,
  { command, uploads = [], uploading, error }: PendingCommand,
): boolean {
  // An input that goes back as JSON takes the references to its uploads along.
  const { json, files: blocks } = editable(command as Sent);
  const local = uploading || !json ? uploads.map(({ file }) => file) : [];
  const stored = uploading ? blocks : blocks.slice(0, blocks.length - local.length);
  const usable = stored.filter(({ type }) => type !== "attachment" || thread === command.thread_id);
  desk.setFiles(textDraft(thread), [...usable, ...local, ...desk.files(textDraft(thread))]);
  return usable.length === stored.length && !error?.details?.files_lost;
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
