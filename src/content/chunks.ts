import { createHash } from "node:crypto";
import { setImmediate as nextTurn } from "node:timers/promises";

// Long texts are stored as chunks, each a document named by its content. A chunk ends where the last 32 characters say
// so, not at a fixed length. Two texts therefore share the chunks of any long stretch that they have in common, wherever
// it lies in each: a field and its next version, or a photo and the message that holds it.

const SHORTEST = 4 * 1024;
/** No chunk is longer, and no shorter text is cut. */
export const LONGEST_CHUNK = 24 * 1024;
/** One position in 2 ** 13 has this many leading zeros in its rolling hash. */
const ZEROS = 13;
const WINDOW = 32;
/** So many are cut, or read, before other work gets a turn. They come to about a quarter of a megabyte. */
const BATCH = 24;

/** A fixed random number for each byte. Other numbers would read the same data, but share nothing with it. */
const GEAR = Int32Array.from({ length: 256 }, (_, byte) =>
  createHash("sha256").update(Uint8Array.of(byte)).digest().readInt32LE(),
);

export type Chunk = [name: string, text: string];

/** The name of the document that holds this content. */
export function nameOf(text: string): string {
  return nameFrom(createHash("sha256").update(text).digest());
}

/** Names content without hashing it on the event loop, where long content would stall the pod. */
export async function nameOfLong(bytes: Uint8Array): Promise<string> {
  return nameFrom(Buffer.from(await crypto.subtle.digest("SHA-256", bytes as Uint8Array<ArrayBuffer>)));
}

function nameFrom(hash: Buffer): string {
  return `#${hash.toString("base64url", 0, 15)}`;
}

export async function chunksOf(text: string): Promise<Chunk[]> {
  const chunks: Chunk[] = [];
  for (let start = 0; start < text.length;) {
    const chunk = text.slice(start, (start = endOfChunk(text, start)));
    if (chunks.push([nameOf(chunk), chunk]) % BATCH === 0) await nextTurn();
  }
  return chunks;
}

function endOfChunk(text: string, start: number): number {
  const last = Math.min(text.length, start + LONGEST_CHUNK - 1);
  let end = Math.min(last, start + SHORTEST - WINDOW);
  for (let hash = 0; end < last;) {
    const code = text.charCodeAt(end++);
    hash = ((hash << 1) + GEAR[(code ^ (code >> 8)) & 255]!) | 0;
    if (hash >>> (32 - ZEROS) === 0 && end - start >= SHORTEST) break;
  }
  // Half of a surrogate pair cannot be stored as UTF-8.
  return text.codePointAt(end - 1)! > 0xffff ? end + 1 : end;
}

/** The names in groups, each small enough for one read. */
export function* batchesOf(names: readonly string[]): Generator<string[]> {
  for (let from = 0; from < names.length; from += BATCH) yield names.slice(from, from + BATCH);
}

/** Reads a text back from its chunks, a little at a time, so that neither the pod nor the store is held up. */
export async function joinChunks(
  names: readonly string[],
  read: (names: string[]) => Promise<(string | null)[]>,
): Promise<string> {
  const texts: string[] = [];
  for (const batch of batchesOf(names)) {
    for (const [index, text] of (await read(batch)).entries()) {
      if (text === null) throw new Error(`The stored chunk ${batch[index]} is missing.`);
      texts.push(text);
    }
    await nextTurn();
  }
  return texts.join("");
}
