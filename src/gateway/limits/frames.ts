import { pastLimit, ProtocolError } from "../../protocol/errors.ts";
import type { Reply } from "../../protocol/frames.ts";
import { badField, isFields } from "../../protocol/parse.ts";
import type { Fields } from "../../protocol/view.ts";
import type { Limits } from "./limits.ts";

/** A frame's `id`, and either the rest of it or why that cannot be used. */
export type ClientFrame = { id: Reply["id"] } & ({ fields: Fields } | { refusal: ProtocolError });

/** A frame that is refused unread is still parsed for its `id`, up to this size. */
const CHEAP_BYTES = 16 * 1024;
const [QUOTE, BACKSLASH, COMMA, OPEN_LIST, CLOSE_LIST, OPEN_OBJECT, CLOSE_OBJECT] = Buffer.from('"\\,[]{}');

export function readFrame(bytes: Buffer, limits: Limits, refusal = measure(bytes, limits)): ClientFrame {
  if (refusal) return { id: idOfRefused(bytes), refusal };
  const value = parse(bytes.toString());
  if (value === undefined) return { id: null, refusal: new ProtocolError("bad_request", "This is not JSON.") };
  if (!isFields(value)) return { id: null, refusal: new ProtocolError("bad_request", "This must be one JSON object.") };
  const { id = null } = value;
  return isId(id)
    ? { id, fields: value }
    : { id: null, refusal: badField("id", 'The field "id" must be a string or a number.') };
}

/**
 * Checks depth and breadth on the bytes. Parsing first would let one frame of empty objects take half a second and
 * hundreds of megabytes. Strings, where a photo's bytes are, are skipped at the speed of a memory search.
 */
function measure(bytes: Buffer, { json_depth, json_values }: Limits): ProtocolError | undefined {
  let depth = 0;
  let values = 0;
  for (let at = 0; at < bytes.length; at++) {
    const byte = bytes[at];
    if (byte === QUOTE) at = endOfString(bytes, at + 1);
    else if (byte === CLOSE_LIST || byte === CLOSE_OBJECT) depth--;
    else if (byte === OPEN_LIST || byte === OPEN_OBJECT || byte === COMMA) {
      if (byte !== COMMA && ++depth > json_depth)
        return pastLimit("The JSON is nested too deeply", "json_depth", json_depth);
      if (++values > json_values) return pastLimit("The JSON has too many values", "json_values", json_values);
    }
  }
  return undefined;
}

function endOfString(bytes: Buffer, start: number): number {
  const quote = bytes.indexOf(QUOTE!, start);
  if (quote < 0) return bytes.length;
  if (bytes[quote - 1] !== BACKSLASH) return quote;
  let at = start;
  while (at < bytes.length && bytes[at] !== QUOTE) at += bytes[at] === BACKSLASH ? 2 : 1;
  return at;
}

/** Of a large frame, the `id` is read only where it is the first or the last field. */
function idOfRefused(bytes: Buffer): Reply["id"] {
  const small = bytes.length <= CHEAP_BYTES;
  const found = small
    ? undefined
    : (/^\s*\{\s*"id"\s*:\s*("[^"\\]*"|[\d.-]+)\s*,/.exec(bytes.toString("utf8", 0, 300)) ??
      /,\s*"id"\s*:\s*("[^"\\]*"|[\d.-]+)\s*\}\s*$/.exec(bytes.toString("utf8", bytes.length - 300)));
  const id = small ? (parse(bytes.toString()) as Fields | undefined)?.id : parse(found?.[1] ?? "");
  return isId(id) ? id : null;
}

function isId(id: unknown): id is Reply["id"] {
  return id === null || typeof id === "string" || Number.isFinite(id);
}

function parse(text: string): unknown {
  try {
    return JSON.parse(text);
  } catch {
    return undefined;
  }
}
