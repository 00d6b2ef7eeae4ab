import { createHash } from "node:crypto";
import { canonicalJson } from "../protocol/list.ts";

/** The same for equal JSON, whatever the order of its keys. */
export function digest(value: unknown): string {
  return createHash("sha256").update(canonicalJson(value)).digest("base64url").slice(0, 22);
}
