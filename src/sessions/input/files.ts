import { nanoid } from "nanoid";
import type { DocumentReader } from "../../graphs/port.ts";
import type { Reference } from "../../protocol/attachments.ts";
import { pastLimit } from "../../protocol/errors.ts";
import { isFields } from "../../protocol/parse.ts";
import type { Fields } from "../../protocol/view.ts";
import { chunksOf, nameOfLong } from "../../content/chunks.ts";
import type { Draft } from "../state/draft.ts";
import { fileNames, joined, lengthInBase64, piecesOfAttachment, piecesOfText } from "../attachments/files.ts";
import type { ReadDocuments, StoredAttachment, StoredFile } from "../attachments/files.ts";
import { mayHoldStandIn, sizeOf, standInFor, storedSizeOf } from "../attachments/stand-in.ts";
import { findAttachment, keep } from "./uploads.ts";

/** Shorter base64 costs less to repeat than to look up. */
const SHORTEST_FILE = 4096;
const DATA_URL = /^data:[^,]{0,256};base64,/;
const NOT_BASE64 = /[^\w+/=-]/;

/**
 * An accepted input as it is stored: its references are checked and filled in, and its inline files are stored and
 * replaced by stand-ins. `replaced` is the input whose place it takes.
 */
export async function takeIn(draft: Draft, input: Fields, replaced?: Fields | null): Promise<Fields> {
  const filled = await withReferences(input, async ({ attachment_id }, field) => {
    const stored = await findAttachment(draft, attachment_id, `${field}.attachment_id`);
    await keep(draft, stored);
    const { media_type, bytes, name } = stored;
    return { type: "attachment", attachment_id, media_type, bytes, name };
  });
  const taken = await withStrings(filled, isFile, (text) => storeFile(draft, text));

  // No branch loads more than all that was ever added, in which each reference counts in full.
  const added = fileBytesIn(taken) - fileBytesIn(replaced ?? {});
  if (added <= 0) return taken;
  const limit = draft.settings.limits.thread_bytes;
  draft.record.fileBytes = (draft.record.fileBytes ?? 0) + added;
  if (draft.record.fileBytes > limit)
    throw pastLimit("The thread's messages hold too many files", "thread_bytes", limit);
  return taken;
}

/** A stored input as a graph is given it, with the bytes of all its files. */
export async function withFiles(reader: Pick<DocumentReader, "documents">, input: Fields): Promise<Fields> {
  const read: ReadDocuments = (names) => reader.documents(names);
  const inline = await withStrings(input, mayHoldStandIn, (text) => joined(piecesOfText(text, () => read)));
  return withReferences(inline, async ({ attachment_id }) => {
    const [text] = await read([fileNames.attachment(attachment_id)]);
    const stored = JSON.parse(text!) as StoredAttachment;
    return {
      type: /^(image|audio|video)\//.exec(stored.media_type)?.[1] ?? "file",
      mimeType: stored.media_type,
      data: await joined(piecesOfAttachment(stored, read)),
      ...(stored.name !== null && { metadata: { filename: stored.name } }),
      convert: true,
    };
  });
}

/** A message's own words are never taken for a file, as they are shown and searched. */
function isFile(text: string, key: string, holder: object): boolean {
  if (text.length < SHORTEST_FILE || key === "text" || (key === "content" && "role" in holder)) return false;
  return !NOT_BASE64.test(text.slice(DATA_URL.exec(text)?.[0].length));
}

async function storeFile(draft: Draft, text: string): Promise<string> {
  const header = DATA_URL.exec(text)?.[0] ?? "";
  const data = text.slice(header.length);
  const hash = (await nameOfLong(Buffer.from(data, "latin1"))).slice(1);
  let file = await draft.read<StoredFile>(fileNames.file(hash));
  if (!file) {
    const chunks = await chunksOf(data);
    for (const [name, chunk] of chunks) draft.documents.set(name, chunk);
    draft.write(fileNames.file(hash), (file = { secret: nanoid(21), chunks: chunks.map(([name]) => name) }));
  }
  return header + standInFor({ thread: draft.thread, hash, length: data.length, secret: file.secret });
}

function fileBytesIn(input: Fields): number {
  const referred = referencesIn(input).reduce((sum, { block }) => sum + lengthInBase64(block.bytes ?? 0), 0);
  return referred + sizeOf(input) - storedSizeOf(input);
}

function referencesIn({ messages }: Fields): { block: Reference; message: number; index: number }[] {
  return (Array.isArray(messages) ? (messages as unknown[]) : []).flatMap((each, message) => {
    const content: unknown[] = isFields(each) && Array.isArray(each.content) ? each.content : [];
    return content.flatMap((block, index) =>
      isFields(block) && block.type === "attachment"
        ? { block: { ...block, attachment_id: String(block.attachment_id) } as Reference, message, index }
        : [],
    );
  });
}

async function withReferences(
  input: Fields,
  replace: (block: Reference, field: string) => Promise<Fields>,
): Promise<Fields> {
  const references = referencesIn(input);
  if (references.length === 0) return input;
  const messages = [...(input.messages as { content: unknown[] }[])];
  for (const { block, message, index } of references) {
    const replacement = await replace(block, `input.messages.${message}.content.${index}`);
    messages[message] = { ...messages[message], content: messages[message]!.content.with(index, replacement) };
  }
  return { ...input, messages };
}

/** A copy of the input in which the strings that match are replaced, one after another. */
async function withStrings(
  input: Fields,
  matches: (text: string, key: string, holder: object) => boolean,
  replace: (text: string) => Promise<string>,
): Promise<Fields> {
  const found: [holder: Fields, key: string][] = [];
  const copied = (value: object): Fields => {
    const copy = (Array.isArray(value) ? [...(value as unknown[])] : { ...value }) as Fields;
    for (const [key, item] of Object.entries(copy)) {
      if (typeof item === "object" && item !== null) copy[key] = copied(item);
      else if (typeof item === "string" && matches(item, key, copy)) found.push([copy, key]);
    }
    return copy;
  };
  const copy = copied(input);
  for (const [holder, key] of found) holder[key] = await replace(holder[key] as string);
  return copy;
}
