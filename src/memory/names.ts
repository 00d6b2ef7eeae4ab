import { createHash } from "node:crypto";
import { ProtocolError } from "../protocol/errors.ts";
import type { ItemName } from "../store/memory.ts";

/** Postgres cannot index a much longer one. */
const NAME_BYTES = 1024;

/** What Threadwire's own namespaces begin with. No label is stored so, as `escape` never writes this escape. */
export const OWN = "\\own:";

/** What the namespaces of one owner's rows of some kind begin with. A principal's id can be any text of any length. */
export function ownerBase(kind: string, owner: string): string {
  return `${OWN}${kind}:${createHash("sha256").update(JSON.stringify(owner)).digest("base64url")}:`;
}

/** A namespace or prefix as backends hold it. It refuses the labels that LangGraph's own stores refuse. */
export function namespaceOf(labels: readonly unknown[]): string {
  return labels
    .map((label) => {
      if (typeof label === "string" && /^[^.:\0]+$/.test(label)) return `${escape(label)}:`;
      const shown = JSON.stringify(label)?.slice(0, 100);
      throw new ProtocolError(
        "bad_request",
        `A namespace's label is a text with no dot or colon, and ${shown} is not.`,
      );
    })
    .join("");
}

export function labelsOf(namespace: string): string[] {
  return namespace.split(":").slice(0, -1).map(unescape);
}

/** Whether the labels begin with a pattern, in which "*" stands for any label. */
export function startsLike(labels: readonly string[], pattern: readonly (string | number)[]): boolean {
  return pattern.length <= labels.length && pattern.every((label, at) => label === "*" || label === labels[at]);
}

/** One text for a name, which no other name has. */
export function idOf({ namespace, key }: ItemName): string {
  return `${namespace}\n${key}`;
}

/** A number counts as its text, since graphs use ids of either kind as keys. */
export function nameOf(namespace: string, key: string | number): ItemName {
  if (typeof key !== "string" && typeof key !== "number")
    throw new ProtocolError("bad_request", `An item's key is a text, and this one is ${typeof key}.`);
  const name = { namespace, key: escape(String(key)) };
  if (Buffer.byteLength(name.namespace + name.key) > NAME_BYTES)
    throw new ProtocolError("bad_request", `An item's namespace and key are at most ${NAME_BYTES} bytes together.`);
  return name;
}

export function keyOf({ key }: ItemName): string {
  return unescape(key);
}

/** JSON's escapes take out what some store cannot hold: control characters and halves of surrogate pairs. */
function escape(text: string): string {
  return JSON.stringify(text).slice(1, -1).replaceAll("\u{10FFFF}", "\\udbff\\udfff");
}

function unescape(text: string): string {
  return JSON.parse(`"${text}"`) as string;
}
