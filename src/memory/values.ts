import { ProtocolError } from "../protocol/errors.ts";
import { isFields } from "../protocol/parse.ts";
import type { Fields } from "../protocol/view.ts";

// A value is stored as JSON. Deep agents keep binary files in memory as bytes, which JSON would turn into an object
// with a field for each byte, so bytes become `{"\0bytes": base64}`.

const BYTES = "\0bytes";
const BYTES_IN_JSON = JSON.stringify(BYTES);

export function packValue(value: unknown): string {
  if (value === undefined) throw new ProtocolError("bad_request", "An item needs a value. To remove it, use delete.");
  return JSON.stringify(value, function (this: Fields, name, converted: unknown) {
    // A Buffer has turned itself into JSON by now, so it is the original that is looked at.
    const original = this[name];
    return original instanceof Uint8Array ? { [BYTES]: Buffer.from(original).toString("base64") } : converted;
  });
}

export function unpackValue(text: string): Fields {
  return JSON.parse(text, text.includes(BYTES_IN_JSON) ? reviveBytes : undefined) as Fields;
}

function reviveBytes(_: string, value: unknown): unknown {
  const encoded = isFields(value) && value[BYTES];
  return typeof encoded === "string" ? new Uint8Array(Buffer.from(encoded, "base64")) : value;
}
