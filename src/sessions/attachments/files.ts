import type { Attachment } from "../../protocol/attachments.ts";
import { batchesOf, joinChunks, nameOf } from "../../content/chunks.ts";
import type { Store } from "../../store/store.ts";
import { standInsIn } from "./stand-in.ts";

/** What finding a thread's files is charged as. */
const LOOK_UP_BYTES = 16 * 1024;

/** Reads documents of one thread. */
export type ReadDocuments = (names: readonly string[]) => Promise<(string | null)[]>;

/** A file that came inline: the chunks of its base64, and the secret of its stand-in. */
export interface StoredFile {
  secret: string;
  chunks: string[];
}

export interface StoredAttachment extends Attachment {
  chunks: string[];
  /** No message refers to the file yet. Until then its chunks are not shared, so that they can be erased. */
  unused?: true;
}

export const fileNames = {
  file: (hash: string) => `file:${hash}`,
  attachment: (id: string) => `attachment:${id}`,
  unusedChunk: (id: string, index: number) => `upload:${id}:${index}`,
};

/** The id comes from the file, its type and its name, so a file that comes again stores nothing more. */
export function attachmentId(contentName: string, mediaType: string, name: string | null): string {
  return `a${nameOf(JSON.stringify([contentName, mediaType, name])).slice(1)}`;
}

/** A stretch of a long answer. Its length is known before it is read, so that it can be charged for first. */
export interface Piece {
  length: number;
  read(): Promise<string>;
}

export function lengthInBase64(bytes: number): number {
  return 4 * Math.ceil(bytes / 3);
}

/** The base64 of an attachment. */
export function* piecesOfAttachment(stored: StoredAttachment, read: ReadDocuments): Generator<Piece> {
  const { attachment_id, bytes, chunks, unused } = stored;
  if (!unused) return yield* piecesOf(chunks, lengthInBase64(bytes), read);
  const own = chunks.map((_, index) => fileNames.unusedChunk(attachment_id, index));
  yield* piecesOf(own, lengthInBase64(bytes), async (names) => {
    const texts = await read(names);
    // A message may have come to refer to it since, which has moved its chunks.
    return texts.includes(null) ? read(names.map((name) => chunks[own.indexOf(name)]!)) : texts;
  });
}

/** A text with the files put back that stand-ins in it name. */
export async function* piecesOfText(text: string, filesOf: (thread: string) => ReadDocuments): AsyncGenerator<Piece> {
  const literal = (part: string): Piece => ({ length: 0, read: async () => part });
  const standIns = standInsIn(text);
  const files = new Map<string, Map<string, StoredFile | undefined>>();
  let done = 0;
  for (const { thread, hash, length, secret, start, end } of standIns) {
    if (!files.has(thread)) {
      // One read for each thread, however many look-alikes a model has written.
      yield { ...literal(""), length: LOOK_UP_BYTES };
      const hashes = new Set(standIns.flatMap((each) => (each.thread === thread ? each.hash : [])));
      files.set(thread, await readFiles([...hashes], filesOf(thread)));
    }
    const file = files.get(thread)!.get(hash);
    if (file?.secret !== secret) continue;
    yield literal(text.slice(done, start));
    yield* piecesOf(file.chunks, length, filesOf(thread));
    done = end;
  }
  yield literal(text.slice(done));
}

export function readerOf(store: Pick<Store, "documents">, thread: string): ReadDocuments {
  return (names) => store.documents(thread, names);
}

export async function joined(pieces: Iterable<Piece> | AsyncIterable<Piece>): Promise<string> {
  const texts: string[] = [];
  for await (const piece of pieces) texts.push(await piece.read());
  return texts.join("");
}

async function readFiles(hashes: string[], read: ReadDocuments): Promise<Map<string, StoredFile | undefined>> {
  const texts = await read(hashes.map(fileNames.file));
  return new Map(
    hashes.map((hash, index) => [hash, texts[index] ? (JSON.parse(texts[index]) as StoredFile) : undefined]),
  );
}

function* piecesOf(chunks: string[], length: number, read: ReadDocuments): Generator<Piece> {
  for (const names of batchesOf(chunks))
    yield { length: (length * names.length) / chunks.length, read: () => joinChunks(names, read) };
}
