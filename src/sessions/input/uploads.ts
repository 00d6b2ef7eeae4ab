import type { Attachment } from "../../protocol/attachments.ts";
import { pastLimit, ProtocolError } from "../../protocol/errors.ts";
import { chunksOf, nameOfLong, type Chunk } from "../../content/chunks.ts";
import type { Draft } from "../state/draft.ts";
import type { Upload } from "../state/record.ts";
import { attachmentId, fileNames, piecesOfAttachment, type StoredAttachment } from "../attachments/files.ts";

/** A file that is ready to be stored. */
export interface Prepared {
  attachment: Attachment;
  chunks: Chunk[];
}

export async function prepare(file: Buffer, media_type: string, name: string | null): Promise<Prepared> {
  const attachment_id = attachmentId(await nameOfLong(file), media_type, name);
  const attachment = { attachment_id, media_type, bytes: file.length, name };
  return { attachment, chunks: await chunksOf(file.toString("base64")) };
}

export async function upload(draft: Draft, { attachment, chunks }: Prepared): Promise<Attachment> {
  const { record, settings } = draft;
  const { attachment_id: id, bytes } = attachment;
  const name = fileNames.attachment(id);
  const earlier = await draft.read<StoredAttachment>(name);
  if (earlier && !earlier.unused) return attachment;

  const { uploads: limit, upload_ms } = settings.limits;
  const others = record.uploads?.filter((each) => each.id !== id) ?? [];
  if (others.length >= limit) throw pastLimit("Too many files wait for a message", "uploads", limit);
  record.uploads = [...others, { id, bytes, chunks: chunks.length, expiresAt: draft.now + upload_ms }];
  draft.write(name, { ...attachment, chunks: chunks.map(([hash]) => hash), unused: true } satisfies StoredAttachment);
  if (!earlier)
    for (const [index, [, text]] of chunks.entries()) draft.documents.set(fileNames.unusedChunk(id, index), text);
  return attachment;
}

/** `field` is where the command gave the id. */
export async function findAttachment(draft: Draft, id: string, field?: string): Promise<StoredAttachment> {
  const stored = await draft.read<StoredAttachment>(fileNames.attachment(id));
  if (stored) return stored;
  const message = `Thread ${draft.thread} has no attachment ${id.slice(0, 200)}. One that no message uses expires.`;
  throw new ProtocolError("not_found", message, field === undefined ? undefined : { field });
}

/** Keeps an attachment for as long as the thread, under the names by which checkpoints will find its chunks. */
export async function keep(draft: Draft, { unused, ...stored }: StoredAttachment): Promise<void> {
  const waiting = draft.record.uploads?.find(({ id }) => id === stored.attachment_id);
  if (!unused || !waiting) return;
  let index = 0;
  const moving = async (names: readonly string[]) => {
    const texts = await draft.texts(names);
    if (!texts.includes(null)) for (const text of texts) draft.documents.set(stored.chunks[index++]!, text);
    return texts;
  };
  for (const piece of piecesOfAttachment({ ...stored, unused }, moving)) await piece.read();
  forget(draft, waiting);
  draft.write(fileNames.attachment(waiting.id), stored);
}

export function expireUploads(draft: Draft): void {
  for (const waiting of draft.record.uploads ?? []) {
    if (waiting.expiresAt > draft.now) continue;
    forget(draft, waiting);
    draft.write(fileNames.attachment(waiting.id), null);
  }
}

function forget(draft: Draft, { id, chunks }: Upload): void {
  const left = draft.record.uploads!.filter((each) => each.id !== id);
  draft.record.uploads = left.length > 0 ? left : undefined;
  for (let index = 0; index < chunks; index++) draft.write(fileNames.unusedChunk(id, index), null);
}
