import { AIMessageChunk } from "@langchain/core/messages";
import type { BaseCheckpointSaver } from "@langchain/langgraph";
import { LONGEST_CHUNK } from "../../content/chunks.ts";
import { hasImprint, imprintOf, ordinaryMessage, type Imprint } from "../internals/ordinary-messages.ts";
import { isSerialised, isWrapper } from "../internals/markers.ts";
import { allOf, Texts, type Ref, type TextPort } from "./texts.ts";

const FAN_OUT = 16;
const SEARCH_DEPTH = 5;
/** With more lists than this, a packed value is itself stored, or each checkpoint would repeat all their ends. */
const INLINE_LISTS = 8;
/** Comes before the ref of such a packed value. */
const STORED = "&";
/** What a message costs in memory beside its text: its objects, and its imprint. */
const MESSAGE_CHARS = 1500;

/**
 * A list as a tree: level 0 holds its last items, and each ref at level n a full chunk of refs of level n - 1.
 * Two lists with a common start share all but their last few chunks.
 */
export type List = Ref[][];

/** A value with its lists taken out, and where they go back in. */
export type Packed = [rest: Ref, ...lists: [path: string[], list: List][]];

const released = (): never => {
  throw new Error("The attempt has ended.");
};
const NO_PORT: TextPort = { documents: released, put: released };

/** A full chunk of a list's items, all of them messages. A long conversation is mostly the leaves of its last step. */
interface Leaf {
  ref: Ref;
  messages: object[];
  imprints: Imprint[];
}

/** The state is kept for good, and a task's write only until its run ends. */
type Use = "state" | "write";

type Container = Record<string, unknown>;

/**
 * State values, stored by their content. A conversation's messages recur in every checkpoint, in subgraphs' state and
 * in the arguments of each `Send`; here each is stored once for the thread.
 */
export class Values {
  readonly #texts: Texts;
  readonly #serde: BaseCheckpointSaver["serde"];
  /** Each message as it was last stored or loaded. Graphs change messages in place, so identity alone proves nothing. */
  readonly #messages = new WeakMap<object, { imprint: Imprint; ref: Ref; short: boolean }>();
  /** The same for whole leaves, by their first message. */
  readonly #leaves = new WeakMap<object, Leaf>();
  /** The leaves of short messages that this attempt has loaded, and those of the last that it has yet to ask for. */
  #loaded = new Map<Ref, Leaf>();
  #inherited = new Map<Ref, Leaf>();

  constructor(port: TextPort, serde: BaseCheckpointSaver["serde"]) {
    this.#texts = new Texts(port);
    this.#serde = serde;
  }

  /** About how much memory it holds, in characters. A message's text is held twice, stored and parsed. */
  get size(): number {
    return 2 * this.#texts.size + MESSAGE_CHARS * FAN_OUT * (this.#loaded.size + 1);
  }

  /** Drops its reference to the finished attempt, and the inherited messages which that attempt never asked for. */
  release(): void {
    this.#texts.port = NO_PORT;
    this.#inherited.clear();
  }

  /** Serves a later attempt on the same thread, which gets the messages of the last one without parsing them again. */
  reuse(port: TextPort): void {
    this.#texts.port = port;
    [this.#inherited, this.#loaded] = [this.#loaded, new Map()];
  }

  async pack(value: unknown, as: Use = "state"): Promise<Packed> {
    const found: [string[], unknown[]][] = [];
    const packed: Packed = [this.#refOfUnchanged(value) ?? (await this.#dump(withoutLists(value, [], found), as))];
    for (const [path, items] of found) packed.push([path, await this.#packList(items, as)]);
    return found.length > INLINE_LISTS
      ? [STORED + (await this.#texts.store(Buffer.from(JSON.stringify(packed))))]
      : packed;
  }

  async unpack([rest, ...lists]: Packed): Promise<unknown> {
    if (rest.startsWith(STORED)) {
      const [packed] = await this.#texts.read([rest.slice(STORED.length)], (text) => JSON.parse(text) as Packed);
      return this.unpack(packed!);
    }
    const [[value], ...items] = await Promise.all([
      this.#texts.read([rest], this.#load),
      ...lists.map(([, list]) => this.#unpackList(list)),
    ]);
    const root: Container = { value };
    for (const [index, [path]] of lists.entries()) {
      const keys = ["value", ...path];
      const last = keys.pop()!;
      const holder = keys.reduce((container, key) => container[key] as Container, root);
      holder[last] = items[index];
    }
    return root.value;
  }

  /** A new list with these texts after the old one's, which is not read. */
  append(list: List, texts: string[]): List {
    return this.#extend(
      list,
      texts.map((text) => this.#texts.storeWhole(text)),
    );
  }

  async items(list: List): Promise<string[]> {
    return this.#texts.read(await this.#itemRefs(list), (text) => text);
  }

  async #packList(items: unknown[], as: Use): Promise<List> {
    const leaves: (Ref | Promise<Ref>)[] = [];
    for (let from = 0; from + FAN_OUT <= items.length; from += FAN_OUT) {
      const known = this.#leaves.get(items[from] as object);
      leaves.push(known && isAt(known, items, from) ? known.ref : this.#packLeaf(items.slice(from, from + FAN_OUT)));
    }
    const [last, above] = await Promise.all([this.#refsOf(items.slice(leaves.length * FAN_OUT), as), allOf(leaves)]);
    return last.length + above.length === 0 ? [] : [last, ...this.#extend([], above)];
  }

  async #packLeaf(items: unknown[]): Promise<Ref> {
    const refs = await this.#refsOf(items, "state");
    const ref = this.#texts.storeWhole(JSON.stringify(refs));
    this.#noteLeaf(ref, refs, items);
    return ref;
  }

  #refsOf(items: unknown[], as: Use): Promise<Ref[]> {
    return allOf(items.map((item) => this.#refOfUnchanged(item) ?? this.#dump(item, as)));
  }

  async #unpackList([last = [], ...above]: List): Promise<unknown[]> {
    const leaves = (await this.#itemRefs(above)).map((ref) => this.#inherit(ref) ?? ref);
    const chunks = await this.#chunks(leaves.filter((leaf) => typeof leaf === "string"));
    const refs = [...chunks.flat(), ...last];
    const loaded = await this.#texts.read(refs, this.#load);
    const items: unknown[] = [];
    let used = 0;
    for (const each of leaves) {
      if (typeof each !== "string") items.push(...each.messages);
      else {
        const own = loaded.slice(used, used + FAN_OUT);
        const leaf = this.#noteLeaf(each, refs.slice(used, (used += FAN_OUT)), own);
        if (leaf?.messages.every((message) => this.#messages.get(message)!.short)) this.#loaded.set(each, leaf);
        items.push(...own);
      }
    }
    return items.concat(loaded.slice(used));
  }

  /** A leaf is given out once, as a graph that changes one of two equal messages must not change the other. */
  #inherit(ref: Ref): Leaf | undefined {
    const leaf = this.#inherited.get(ref);
    this.#inherited.delete(ref);
    if (!leaf || !isAt(leaf, leaf.messages, 0)) return undefined;
    this.#loaded.set(ref, leaf);
    return leaf;
  }

  #noteLeaf(ref: Ref, refs: Ref[], items: unknown[]): Leaf | undefined {
    const messages = items as object[];
    const known = messages.map((message) => this.#messages.get(message));
    if (!known.every((each, index) => each?.ref === refs[index])) return undefined;
    const leaf = { ref, messages, imprints: known.map((each) => each!.imprint) };
    this.#leaves.set(messages[0]!, leaf);
    return leaf;
  }

  #extend(list: List, refs: Ref[]): List {
    const levels: List = [];
    for (let carried = refs; carried.length > 0 || levels.length < list.length;) {
      const level = [...(list[levels.length] ?? []), ...carried];
      const full = Math.floor(level.length / FAN_OUT);
      carried = Array.from({ length: full }, (_, chunk) =>
        this.#texts.storeWhole(JSON.stringify(level.slice(chunk * FAN_OUT, (chunk + 1) * FAN_OUT))),
      );
      levels.push(level.slice(full * FAN_OUT));
    }
    return levels;
  }

  async #itemRefs(list: List): Promise<Ref[]> {
    let refs: Ref[] = [];
    for (const level of list.toReversed()) refs = [...(await this.#chunks(refs)).flat(), ...level];
    return refs;
  }

  #chunks(refs: Ref[]): Promise<Ref[][]> {
    return this.#texts.read(refs, (chunk) => JSON.parse(chunk) as Ref[]);
  }

  #refOfUnchanged(value: unknown): Ref | undefined {
    const known = this.#messages.get(value as object);
    return known && hasImprint(value as object, known.imprint) ? known.ref : undefined;
  }

  async #dump(value: unknown, as: Use): Promise<Ref> {
    const imprint = imprintOf(value);
    const [type, data] = await this.#serde.dumpsTyped(value);
    const bytes = Buffer.from(data.buffer, data.byteOffset, data.byteLength);
    // A streamed answer enters the state as another class, so a document of it would be a second copy that nothing reads.
    if (as === "write" && bytes.length <= LONGEST_CHUNK && AIMessageChunk.isInstance(value)) return bytes.toString();
    const ref = await this.#texts.store(type === "bytes" ? Buffer.from(`%${bytes.toString("base64")}`) : bytes);
    if (imprint) this.#messages.set(value as object, { imprint, ref, short: false });
    return ref;
  }

  readonly #load = (text: string, ref: Ref): unknown => {
    // JSON has no text for a function or a symbol.
    if (text === "") return undefined;
    if (text.startsWith("%")) return Uint8Array.from(Buffer.from(text.slice(1), "base64"));
    const message = ordinaryMessage(text);
    if (!message) return this.#serde.loadsTyped("json", text);
    const imprint = ref === text ? undefined : imprintOf(message);
    if (imprint) this.#messages.set(message, { imprint, ref, short: text.length <= LONGEST_CHUNK });
    return message;
  };
}

/** Whether the items from there on begin with the leaf's messages, all unchanged. */
function isAt({ messages, imprints }: Leaf, items: unknown[], from: number): boolean {
  return messages.every((message, index) => items[from + index] === message && hasImprint(message, imprints[index]!));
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
