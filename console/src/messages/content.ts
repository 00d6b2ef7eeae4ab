import { textOf } from "threadwire/client";
import { brief, isFields, parseFields, pretty, type Fields } from "../parts/data.tsx";

/** A file of a message: one that is still to be uploaded, or the content block of one that the gateway has. */
export type Attached = Blob | Fields;
/** What a message is sent as. */
export type Content = ({ text: string } | { input: Fields }) & { files?: Blob[] };
/** The same, as commands and the transcript hold it. */
export type Sent = { text?: string | undefined; input?: Fields | null | undefined; files?: Blob[] | undefined };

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

export function nameOf(file: Attached): string {
  const { name, filename, metadata, type, media_type = type } = file as Fields;
  const given = name ?? filename ?? (isFields(metadata) ? metadata.filename : undefined);
  return typeof given === "string" ? given : String(media_type).startsWith("image") ? "A picture" : "A file";
}

/** A line that stands for a message. */
export function wordsOf(sent: Sent): string {
  return textIn(sent) || [...filesIn(sent.input), ...(sent.files ?? [])].map(nameOf).join(", ") || brief(sent.input);
}

export function contentOf(text: string, attached: Attached[] = [], fields?: Fields): Content {
  const words = text.trim();
  const blocks = attached.filter((file) => !(file instanceof Blob));
  const uploads = blocks.length < attached.length && { files: attached.filter((file) => file instanceof Blob) };
  if (blocks.length === 0 && !fields) return { text: words, ...uploads };
  const content = blocks.length > 0 ? [...(words ? [{ type: "text", text: words }] : []), ...blocks] : words;
  const messages = [fields?.messages ?? [], { role: "user", content }].flat();
  return { input: { ...fields, ...(content.length > 0 && { messages }) }, ...uploads };
}

/** A message in an editor: its text beside its files, or JSON where text would lose something. */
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

export function edited({ text, json, files }: Editable, added: Attached[]): Content {
  return json ? contentOf("", added, parseFields(text)) : contentOf(text, [...files, ...added]);
}
