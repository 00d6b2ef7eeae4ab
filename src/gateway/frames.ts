import { ProtocolError } from "../protocol/errors.ts";
import type { Reply } from "../protocol/frames.ts";
import { badField, isFields } from "../protocol/parse.ts";
import type { Fields } from "../protocol/view.ts";
import type { Limits } from "./limits.ts";

/** A frame's `id`, and either the rest of it or why that cannot be used. */
export type Incoming = { id: Reply["id"] } & ({ fields: Fields } | { refusal: ProtocolError });

export function readFrame(text: string, limits: Limits): Incoming {
  let value: unknown;
  try {
    value = JSON.parse(text);
  } catch {
    return { id: null, refusal: new ProtocolError("bad_request", "The frame is not JSON.") };
  }
  if (!isFields(value))
    return { id: null, refusal: new ProtocolError("bad_request", "A frame must be one JSON object.") };
  const { id = null, ...fields } = value;
  if (id !== null && typeof id !== "string" && typeof id !== "number") {
    return { id: null, refusal: badField("id", 'The field "id" must be a string or a number.') };
  }
  if (!deeperThan(value, limits.json_depth)) return { id, fields };
  const message = `The frame is nested too deeply: json_depth is ${limits.json_depth}.`;
  return { id, refusal: new ProtocolError("limit", message, { limit: "json_depth" }) };
}

function deeperThan(value: unknown, depth: number): boolean {
  if (typeof value !== "object" || value === null) return false;
  return depth === 0 || Object.values(value).some((item) => deeperThan(item, depth - 1));
}
