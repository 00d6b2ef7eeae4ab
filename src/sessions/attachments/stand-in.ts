import { isDeepStrictEqual } from "node:util";
import { isFields } from "../../protocol/parse.ts";
import { nameOf } from "../../content/chunks.ts";

// A file that a client sends inline is stored once. A short string stands in for its base64 in requests, events, views
// and transcripts, and is replaced on the way to a client or a graph. Neither ever sees one, so neither can know its
// secret, and a look-alike that one of them writes stays text.

const OPENING = "~file:";
const STAND_IN = /~file:([\w.:-]{1,128})\/([\w-]{20})\/(\d{1,10})\/([\w-]{21})~/g;

export interface StandIn {
  thread: string;
  /** The hash and the length of the base64. */
  hash: string;
  length: number;
  secret: string;
}

export function standInFor({ thread, hash, length, secret }: StandIn): string {
  return `${OPENING}${thread}/${hash}/${length}/${secret}~`;
}

export function mayHoldStandIn(text: string): boolean {
  return text.includes(OPENING);
}

/** What looks like a stand-in in the text, with where it begins and ends. */
export function standInsIn(text: string): (StandIn & { start: number; end: number })[] {
  if (!mayHoldStandIn(text)) return [];
  return Array.from(text.matchAll(STAND_IN), ({ 0: whole, 1: thread, 2: hash, 3: length, 4: secret, index }) => ({
    thread: thread!,
    hash: hash!,
    length: Number(length),
    secret: secret!,
    start: index,
    end: index + whole.length,
  }));
}

/** The text for a copy of the thread, which has the same files. */
export function standInsMoved(text: string, from: string, to: string): string {
  return text.replaceAll(`${OPENING}${from}/`, `${OPENING}${to}/`);
}

/** Near enough the bytes of a value's JSON as a client gets it, without the cost of making that. */
export function sizeOf(value: unknown): number {
  return measure(value, (text) => standInsIn(text).reduce((sum, { length }) => sum + length, 0));
}

/** The same, as the value is stored and held in memory, which is without its files. */
export function storedSizeOf(value: unknown): number {
  return measure(value, () => 0);
}

function measure(value: unknown, filesIn: (text: string) => number): number {
  if (typeof value === "string")
    return 3 + (value.length < 48 ? value.length : Buffer.byteLength(value) + filesIn(value));
  if (typeof value !== "object" || value === null) return 5;
  let size = 2;
  if (Array.isArray(value)) for (const item of value) size += measure(item, filesIn);
  else for (const key in value) size += key.length + 3 + measure(Reflect.get(value, key), filesIn);
  return size;
}

/** Whether a client has sent again what the thread holds, in which files are stand-ins and references are filled in. */
export function sameData(held: unknown, sent: unknown): boolean {
  if (typeof held === "string" && typeof sent === "string" && held !== sent) {
    const [file] = standInsIn(held);
    return !!file && sent.startsWith(held.slice(0, file.start)) && nameOf(sent.slice(file.start)) === `#${file.hash}`;
  }
  if (Array.isArray(held) && Array.isArray(sent))
    return held.length === sent.length && held.every((item, index) => sameData(item, sent[index]));
  if (!isFields(held) || !isFields(sent)) return isDeepStrictEqual(held, sent);
  if (held.type === "attachment" && sent.type === "attachment") return held.attachment_id === sent.attachment_id;
  const keys = Object.keys(held);
  return keys.length === Object.keys(sent).length && keys.every((key) => sameData(held[key], sent[key]));
}
