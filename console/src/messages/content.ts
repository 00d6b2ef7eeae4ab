import { textOf } from "threadwire/client";
import { brief, isFields, parseFields, pretty, type Fields } from "../parts/data.tsx";

/** What a message is sent as. */
export type Content = { text: string } | { input: Fields };
/** The same, as commands and the transcript hold it. */
export type Sent = { text?: string | undefined; input?: Fields | null | undefined };

/** The blocks of an input's messages that are not text: pictures and other files. */
export function filesIn(input: Sent["input"]): Fields[] {
  const messages: unknown[] = Array.isArray(input?.messages) ? input.messages : [];
  return messages
    .flatMap((message) => (isFields(message) && Array.isArray(message.content) ? (message.content as unknown[]) : []))
    .filter(isFields)
    .filter(({ type }) => type !== "text");
}

/** The fields of an input other than its messages, if it has any. */
export function fieldsIn(input: Sent["input"]): Fields | undefined {
  const { messages: _, ...fields } = input ?? {};
  return Object.keys(fields).length > 0 ? fields : undefined;
}

export function textIn({ text, input }: Sent): string {
  try {
    return text || textOf(input);
  } catch {
    // A refused input can be of any shape.
    return "";
  }
}

export function nameOf({ name, filename, metadata, type }: Fields): string {
  const given = name ?? filename ?? (isFields(metadata) ? metadata.filename : undefined);
  return typeof given === "string" ? given : String(type).startsWith("image") ? "A picture" : "A file";
}

/** A line that stands for a message. */
export function wordsOf(sent: Sent): string {
  return textIn(sent) || filesIn(sent.input).map(nameOf).join(", ") || brief(sent.input);
}

export function contentOf(text: string, files: Fields[] = [], fields?: Fields): Content {
  const words = text.trim();
  if (files.length === 0 && !fields) return { text: words };
  const content = files.length > 0 ? [...(words ? [{ type: "text", text: words }] : []), ...files] : words;
  const messages = [fields?.messages ?? [], { role: "user", content }].flat();
  return { input: { ...fields, ...(content.length > 0 && { messages }) } };
}

/** A message in an editor: its text, beside files that stay as they are, or JSON where text would lose something. */
export interface Editable {
  text: string;
  json: boolean;
  files: Fields[];
}

export function editable(sent: Sent): Editable {
  const json = fieldsIn(sent.input) !== undefined || [sent.input?.messages].flat().length > 1;
  return json
    ? { text: pretty(sent.input), json, files: [] }
    : { text: textIn(sent), json, files: filesIn(sent.input) };
}

export function edited({ text, json, files }: Editable): Content {
  return json ? { input: parseFields(text) } : contentOf(text, files);
}
