import { createHash } from "node:crypto";
import type { BaseCheckpointSaver } from "@langchain/langgraph";
import { imprintOf, ordinaryMessage, sameImprint, type Imprint } from "../internals/ordinary-messages.ts";
import type { RunPort } from "../port.ts";
import { isSerialised, isWrapper } from "../internals/markers.ts";

const FAN_OUT = 16;
const INLINE_CHARS = 48;
const SEARCH_DEPTH = 5;

/** A short text itself, or "#" and the name of the document that holds a longer one. */
type Ref = string;

/**
 * A list as a tree: level 0 holds its last items, and each ref at level n a full chunk of refs of level n - 1.
 * Two lists with a common start share all but their last few chunks.
 */
export type List = Ref[][];

/** A value with its lists taken out, and where they go back in. */
export type Packed = [rest: Ref, ...lists: [path: string[], list: List][]];

type Container = Record<string, unknown>;

/**
 * State values, stored by their content. A conversation's messages recur in every checkpoint, in subgraphs' state and
 * in the arguments of each `Send`; here each is stored once for the thread.
 */
export class Values {
  readonly #port: Pick<RunPort, "documents" | "put">;
  readonly #serde: BaseCheckpointSaver["serde"];
  readonly #refs = new Map<string, Ref>();
  readonly #texts = new Map<Ref, string>();
  /** Each message as it was last stored or loaded. Graphs change messages in place, so identity alone proves nothing. */
  readonly #messages = new WeakMap<object, { imprint: Imprint; ref: Ref }>();

  constructor(port: Pick<RunPort, "documents" | "put">, serde: BaseCheckpointSaver["serde"]) {
    this.#port = port;
    this.#serde = serde;
  }

  async pack(value: unknown): Promise<Packed> {
    const found: [string[], unknown[]][] = [];
    const packed: Packed = [await this.#dump(withoutLists(value, [], found))];
    for (const [path, items] of found) {
      packed.push([path, this.#extend([], await Promise.all(items.map((item) => this.#dump(item))))]);
    }
    return packed;
  }

  async unpack([rest, ...lists]: Packed): Promise<unknown> {
    const [[text], ...itemTexts] = await Promise.all([
      this.#read([rest]),
      ...lists.map(([, list]) => this.items(list)),
    ]);
    const root: Container = { value: await this.#load(text!) };
    for (const [index, [path]] of lists.entries()) {
      const keys = ["value", ...path];
      const last = keys.pop()!;
      const holder = keys.reduce((container, key) => container[key] as Container, root);
      holder[last] = await Promise.all(itemTexts[index]!.map((item) => this.#load(item)));
    }
    return root.value;
  }

  /** A new list with these texts after the old one's, which is not read. */
  append(list: List, texts: string[]): List {
    return this.#extend(
      list,
      texts.map((text) => this.#store(text)),
    );
  }

  async items(list: List): Promise<string[]> {
    let refs: Ref[] = [];
    for (const level of list.toReversed()) {
      const chunks = await this.#read(refs);
      refs = [...chunks.flatMap((chunk) => JSON.parse(chunk) as Ref[]), ...level];
    }
    return this.#read(refs);
  }

  #extend(list: List, refs: Ref[]): List {
    const levels: List = [];
    for (let carried = refs; carried.length > 0 || levels.length < list.length;) {
      const level = [...(list[levels.length] ?? []), ...carried];
      const full = Math.floor(level.length / FAN_OUT);
      carried = Array.from({ length: full }, (_, chunk) =>
        this.#store(JSON.stringify(level.slice(chunk * FAN_OUT, (chunk + 1) * FAN_OUT))),
      );
      levels.push(level.slice(full * FAN_OUT));
    }
    return levels;
  }

  async #dump(value: unknown): Promise<Ref> {
    const imprint = imprintOf(value);
    const known = imprint && this.#messages.get(value as object);
    if (known && sameImprint(known.imprint, imprint)) return known.ref;
    const [type, data] = await this.#serde.dumpsTyped(value);
    const bytes = Buffer.from(data.buffer, data.byteOffset, data.byteLength);
    const ref = this.#store(type === "bytes" ? `%${bytes.toString("base64")}` : bytes.toString());
    if (imprint) this.#messages.set(value as object, { imprint, ref });
    return ref;
  }

  async #load(text: string): Promise<unknown> {
    if (text.startsWith("%")) return Uint8Array.from(Buffer.from(text.slice(1), "base64"));
    const message = ordinaryMessage(text);
    if (!message) return this.#serde.loadsTyped("json", text);
    const imprint = imprintOf(message);
    if (imprint) this.#messages.set(message, { imprint, ref: this.#store(text) });
    return message;
  }

  #store(text: string): Ref {
    if (text.length <= INLINE_CHARS) return text;
    let ref = this.#refs.get(text);
    if (ref === undefined) {
      ref = `#${createHash("sha256").update(text).digest("base64url").slice(0, 20)}`;
      this.#port.put(ref, text);
      this.#remember(ref, text);
    }
    return ref;
  }

  async #read(refs: Ref[]): Promise<string[]> {
    const missing = [...new Set(refs.filter((ref) => ref.startsWith("#") && !this.#texts.has(ref)))];
    const texts = missing.length > 0 ? await this.#port.documents(missing) : [];
    for (const [index, text] of texts.entries()) {
      if (text === null) throw new Error(`The stored value ${missing[index]} is missing.`);
      this.#remember(missing[index]!, text);
    }
    return refs.map((ref) => this.#texts.get(ref) ?? ref);
  }

  #remember(ref: Ref, text: string): void {
    this.#refs.set(text, ref);
    this.#texts.set(ref, text);
  }
}

/** A copy of the containers in `value`, with each list of items emptied and added to `found`. */
function withoutLists(value: unknown, path: string[], found: [string[], unknown[]][]): unknown {
  if (typeof value !== "object" || value === null || path.length > SEARCH_DEPTH) return value;
  if (Array.isArray(value)) {
    const wrapper =
      value.length <= 2 ? value.every((item) => Array.isArray(item) || isWrapper(item)) : value.every(isWrapper);
    if (wrapper) return value.map((item, index) => withoutLists(item, [...path, String(index)], found));
    found.push([path, value]);
    return [];
  }
  const prototype = Object.getPrototypeOf(value) as object | null;
  if (prototype !== Object.prototype && !isWrapper(value)) return value;
  // These are revived from their fields, which must therefore be whole when they load.
  if (isSerialised(value) || ("toJSON" in value && prototype === Object.prototype)) return value;
  const entries = Object.entries(value).map(([key, item]) => [
    key,
    key === "__proto__" ? item : withoutLists(item, [...path, key], found),
  ]);
  return Object.setPrototypeOf(Object.fromEntries(entries), prototype);
}
