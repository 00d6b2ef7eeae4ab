import { AIMessageChunk, BaseMessage } from "@langchain/core/messages";
import type { BaseCheckpointSaver } from "@langchain/langgraph";
import { LONGEST_CHUNK } from "../../content/chunks.ts";
import type { VisitHost } from "../engine.ts";
import { addNumber, FIRST_ENGINE_NUMBER, type WireItem, type WireValue } from "../values.ts";
import { isCutAtCycle, isSerialised, isUnserialisable, isWrapper } from "./internals/markers.ts";
import { hasImprint, imprintOf, ordinaryMessage, type Imprint } from "./internals/ordinary-messages.ts";

const SEARCH_DEPTH = 5;
/** What a message costs in memory beside its text: its objects, and its imprint. */
const MESSAGE_CHARS = 1500;

/** The state is kept for good, and a task's write only until its run ends. */
type Use = "state" | "write";
type Container = Record<string, unknown>;

/** A message as it was when it got its number. Graphs change messages in place, so identity alone proves nothing. */
interface Known {
  message: object;
  imprint: Imprint;
  number: number;
  chars: number;
  /** The last visit that used it. It is given out once in a visit, as a change to one copy must not change another. */
  visit: object;
}

/** The messages that a thread's visits have parsed. The next visit gets them without parsing them again. */
export class Parsed {
  readonly known = new WeakMap<object, Known>();
  readonly loaded = new Map<number, Known>();
}

/** Turns a graph's values into the texts that the gateway stores, and back, for one visit. */
export class Values {
  readonly #host: VisitHost;
  readonly #serde: BaseCheckpointSaver["serde"];
  readonly #parsed: Parsed;
  /** Stands for this visit, which the parsed messages must not keep alive. */
  readonly #visit = {};
  #next = FIRST_ENGINE_NUMBER;

  constructor(host: VisitHost, serde: BaseCheckpointSaver["serde"], parsed = new Parsed()) {
    this.#host = host;
    this.#serde = serde;
    this.#parsed = parsed;
  }

  /** The messages that this visit has asked for, and about how much memory they hold, in characters. */
  release(): { parsed: Parsed; size: number } {
    const { loaded } = this.#parsed;
    let size = MESSAGE_CHARS;
    for (const known of loaded.values()) {
      if (known.visit === this.#visit) size += known.chars + MESSAGE_CHARS;
      else loaded.delete(known.number);
    }
    return { parsed: this.#parsed, size };
  }

  /** The imprint of a message that has just been unpacked, if it is an ordinary one. */
  imprintWhenRead(message: unknown): Imprint | undefined {
    return this.#parsed.known.get(message as object)?.imprint;
  }

  /** `name` says in an error which value could not be stored. */
  async pack(value: unknown, as: Use = "state", name = "A value"): Promise<WireValue> {
    const found: [string[], unknown[]][] = [];
    const packed: WireValue = [await this.#dump(withoutLists(value, [], found), name)];
    for (const [path, list] of found) {
      const items = await this.#packList(list, as, name);
      if (!items) return [await this.#dump(value, name)];
      packed.push([path, items]);
    }
    return packed;
  }

  async unpack([rest, ...lists]: WireValue): Promise<unknown> {
    const root: Container = { value: await this.#load(rest) };
    for (const [path, items] of lists) {
      const keys = ["value", ...path];
      const last = keys.pop()!;
      const holder = keys.reduce((container, key) => container[key] as Container, root);
      holder[last] = await this.#unpackList(items);
    }
    return root.value;
  }

  /** Gives nothing where an item is part of a cycle. Each item would then hold a copy of all the others. */
  async #packList(list: unknown[], as: Use, name: string): Promise<WireItem[] | undefined> {
    const items: WireItem[] = [];
    for (const item of list) {
      const known = this.#parsed.known.get(item as object);
      const holds = known && (known.number < FIRST_ENGINE_NUMBER || known.visit === this.#visit);
      if (holds && hasImprint(known.message, known.imprint)) {
        addNumber(items, known.number);
        continue;
      }
      const imprint = imprintOf(item);
      const text = await this.#dump(item, name);
      if (!BaseMessage.isInstance(item) && isCutAtCycle(text)) return undefined;
      // A streamed answer enters the state as another class, so a document of it would be a copy that nothing reads.
      if (as === "write" && text.length <= LONGEST_CHUNK && AIMessageChunk.isInstance(item)) items.push([text]);
      else if (!imprint) items.push(text);
      else {
        const number = this.#next++;
        this.#host.fact({ t: "item", number, text });
        this.#know(item as object, imprint, number, text);
        addNumber(items, number);
      }
    }
    return items;
  }

  async #unpackList(items: WireItem[]): Promise<unknown[]> {
    const list: unknown[] = [];
    const unparsed: { at: number; number?: number; text?: string }[] = [];
    const later = (item: { number?: number; text?: string }) => unparsed.push({ at: list.push(null) - 1, ...item });
    for (const item of items) {
      if (typeof item === "string" || item.length === 1) later({ text: typeof item === "string" ? item : item[0] });
      else if (typeof item[1] === "string") later({ number: item[0], text: item[1] });
      else {
        for (let number = item[0]; number < item[0] + item[1]; number++) {
          const message = this.#inherit(number);
          if (message) list.push(message);
          else later({ number });
        }
      }
    }
    const lacking = unparsed.filter(({ text }) => text === undefined);
    for (const item of unparsed) {
      if (item.text === undefined) {
        const texts = await this.#host.ask("texts", { numbers: lacking.map(({ number }) => number!) });
        for (const [index, each] of lacking.splice(0, texts.length).entries()) each.text = texts[index]!;
      }
      const { at, number, text } = item;
      const loaded = this.#load(text!, number);
      list[at] = loaded instanceof Promise ? await loaded : loaded;
    }
    return list;
  }

  #inherit(number: number): object | undefined {
    const known = this.#parsed.loaded.get(number);
    if (!known || known.visit === this.#visit || !hasImprint(known.message, known.imprint)) return undefined;
    known.visit = this.#visit;
    return known.message;
  }

  #know(message: object, imprint: Imprint, number: number, text: string): Known {
    const known = { message, imprint, number, chars: text.length, visit: this.#visit };
    this.#parsed.known.set(message, known);
    return known;
  }

  async #dump(value: unknown, name: string): Promise<string> {
    const [type, data] = await this.#serde.dumpsTyped(value);
    const bytes = Buffer.from(data.buffer, data.byteOffset, data.byteLength);
    if (type === "bytes") return `%${bytes.toString("base64")}`;
    const text = bytes.toString();
    if (!isUnserialisable(text)) return text;
    throw new Error(`${name} holds something that cannot be stored, such as a BigInt or a getter that throws.`);
  }

  #load(text: string, number?: number): unknown {
    // JSON has no text for a function or a symbol.
    if (text === "") return undefined;
    if (text.startsWith("%")) return Uint8Array.from(Buffer.from(text.slice(1), "base64"));
    const message = ordinaryMessage(text);
    if (!message) return this.#serde.loadsTyped("json", text);
    const imprint = number === undefined ? undefined : imprintOf(message);
    const known = imprint && this.#know(message, imprint, number!, text);
    if (known && text.length <= LONGEST_CHUNK) this.#parsed.loaded.set(known.number, known);
    return message;
  }
}

/** A copy of the containers in `value`, with each list of items emptied and added to `found`. */
function withoutLists(value: unknown, path: string[], found: [string[], unknown[]][], around: unknown[] = []): unknown {
  if (typeof value !== "object" || value === null || path.length > SEARCH_DEPTH) return value;
  const inside = (item: unknown, key: string) => withoutLists(item, [...path, key], found, [...around, value]);
  // This is what the serialiser writes for a value that holds itself, which it could not tell in a copy.
  if (around.includes(value)) return "[Circular]";
  if (Array.isArray(value)) {
    const wrapper =
      value.length <= 2 ? value.every((item) => Array.isArray(item) || isWrapper(item)) : value.every(isWrapper);
    if (wrapper) return value.map((item, index) => inside(item, String(index)));
    found.push([path, value]);
    return [];
  }
  const prototype = Object.getPrototypeOf(value) as object | null;
  if (prototype !== Object.prototype && !isWrapper(value)) return value;
  // These are revived from their fields, which must therefore be whole when they load.
  if (isSerialised(value) || ("toJSON" in value && prototype === Object.prototype)) return value;
  const entries = Object.entries(value).map(([key, item]) => [key, key === "__proto__" ? item : inside(item, key)]);
  return Object.setPrototypeOf(Object.fromEntries(entries), prototype);
}
