import { randomUUID } from "node:crypto";
import { addNumber, FIRST_ENGINE_NUMBER, type WireItem, type WireValue } from "../../engines/values.ts";
import { allOf, Texts, type Ref, type TextPort } from "./texts.ts";

const FAN_OUT = 16;
/** With more lists than this, a packed value is itself stored, or each checkpoint would repeat all their ends. */
const INLINE_LISTS = 8;
/** Comes before the ref of such a packed value. */
const STORED = "&";
/** What a number costs in the maps that hold it, in characters. */
const NUMBER_CHARS = 100;
/** An engine is sent about this much of long texts at a time. A process does nothing else while it writes or parses one answer. */
const ANSWER_CHARS = 1024 * 1024;

/**
 * A list as a tree: level 0 holds its last items, and each ref at level n a full chunk of refs of level n - 1.
 * Two lists with a common start share all but their last few chunks.
 */
export type List = Ref[][];

/** A value as it is stored: the value with its lists taken out, and where they go back in. */
export type Packed = [rest: Ref, ...lists: [path: string[], list: List][]];

const released = (): never => {
  throw new Error("The attempt has ended.");
};
const NO_PORT: TextPort = { documents: released, put: released };

/** An item on its way to the store: its number, or else its ref. */
type Item = number | Ref | Promise<Ref>;

/** A full chunk of a list's items that all have numbers. A long conversation is mostly the leaves of its last step. */
interface Leaf {
  ref: Ref;
  numbers: number[];
}

/**
 * An engine's values, stored by their content. A conversation's messages recur in every checkpoint, in subgraphs' state
 * and in the arguments of each `Send`; here each is stored once for the thread.
 */
export class Values {
  /** Names the numbers that this object has given to items, so that an engine knows whether its own still hold. */
  readonly numbering = randomUUID();
  readonly #texts: Texts;
  /** The refs of the items that were sent to an engine, by their numbers, and the other way round. */
  readonly #sent: Ref[] = [];
  readonly #numbers = new Map<Ref, number>();
  /** The items that the visit's engine has numbered. */
  readonly #received = new Map<number, Ref | Promise<Ref>>();
  /** The leaves of items that were sent, by their refs, and all leaves by their first number. */
  readonly #sentLeaves = new Map<Ref, Leaf>();
  readonly #leaves = new Map<number, Leaf>();

  constructor(port: TextPort) {
    this.#texts = new Texts(port);
  }

  /** About how much memory it holds, in characters. */
  get size(): number {
    return this.#texts.size + NUMBER_CHARS * this.#sent.length;
  }

  /** Drops its reference to the finished attempt. */
  release(): void {
    this.#texts.port = NO_PORT;
  }

  /** Serves a later attempt on the same thread. */
  reuse(port: TextPort): void {
    this.#texts.port = port;
  }

  /** An engine's numbers hold for one visit. */
  beginVisit(): void {
    this.#received.clear();
    for (const [first, { numbers }] of this.#leaves)
      if (numbers.some((number) => number >= FIRST_ENGINE_NUMBER)) this.#leaves.delete(first);
  }

  number(number: number, text: string): void {
    const ref = this.#texts.store(text);
    // Whoever stores a value that has the item hears of the error.
    if (ref instanceof Promise) ref.catch(() => {});
    this.#received.set(number, ref);
  }

  async texts(numbers: number[]): Promise<string[]> {
    return this.#texts.readSome(await allOf(numbers.map((number) => this.#refOf(number))), ANSWER_CHARS);
  }

  async store([rest, ...lists]: WireValue): Promise<Packed> {
    const packed: Packed = [await this.#texts.store(rest)];
    for (const [path, items] of lists) packed.push([path, await this.#storeList(items)]);
    return lists.length > INLINE_LISTS ? [STORED + (await this.#texts.store(JSON.stringify(packed)))] : packed;
  }

  async load([rest, ...lists]: Packed): Promise<WireValue> {
    const stored = rest.startsWith(STORED);
    const [[text], ...items] = await Promise.all([
      this.#texts.read([stored ? rest.slice(STORED.length) : rest]),
      ...lists.map(([, list]) => this.#loadList(list)),
    ]);
    if (stored) return this.load(JSON.parse(text!) as Packed);
    return [text!, ...lists.map(([path], index): [string[], WireItem[]] => [path, items[index]!])];
  }

  /** A new list with these short texts after the old one's, which is not read. */
  append(list: List, texts: string[]): List {
    return this.#extend(
      list,
      texts.map((text) => this.#texts.storeWhole(text)),
    );
  }

  async items(list: List): Promise<string[]> {
    return this.#texts.read(await this.#itemRefs(list));
  }

  async #storeList(given: WireItem[]): Promise<List> {
    const items: Item[] = [];
    for (const item of given) {
      if (typeof item === "string") items.push(this.#texts.store(item));
      else if (item.length === 1) items.push(item[0]);
      else for (let count = 0; count < (item[1] as number); count++) items.push(item[0] + count);
    }
    const leaves: (Ref | Promise<Ref>)[] = [];
    for (let from = 0; from + FAN_OUT <= items.length; from += FAN_OUT) {
      const known = this.#leaves.get(items[from] as number);
      const same = known?.numbers.every((number, index) => items[from + index] === number);
      leaves.push(same ? known!.ref : this.#storeLeaf(items.slice(from, from + FAN_OUT)));
    }
    const [last, above] = await Promise.all([this.#refsOf(items.slice(leaves.length * FAN_OUT)), allOf(leaves)]);
    return last.length + above.length === 0 ? [] : [last, ...this.#extend([], above)];
  }

  async #storeLeaf(items: Item[]): Promise<Ref> {
    // A leaf outlives its run, so an item that was to stay in a task's write gets a document after all.
    const refs = (await this.#refsOf(items)).map((ref) => (ref.startsWith("#") ? ref : this.#texts.storeWhole(ref)));
    const ref = this.#texts.storeWhole(JSON.stringify(refs));
    if (items.every((item) => typeof item === "number")) this.#leaves.set(items[0]!, { ref, numbers: items });
    return ref;
  }

  #refsOf(items: Item[]): Ref[] | Promise<Ref[]> {
    return allOf(items.map((item) => (typeof item === "number" ? this.#refOf(item) : item)));
  }

  #refOf(number: number): Ref | Promise<Ref> {
    const ref = number < FIRST_ENGINE_NUMBER ? this.#sent[number] : this.#received.get(number);
    if (ref === undefined) throw new Error(`An engine used the number ${number}, which no item has.`);
    return ref;
  }

  async #loadList([last = [], ...above]: List): Promise<WireItem[]> {
    const leaves = (await this.#itemRefs(above)).map((ref) => this.#sentLeaves.get(ref) ?? ref);
    const chunks = await this.#chunks(leaves.filter((leaf) => typeof leaf === "string"));
    const unsent = [...new Set([...chunks.flat(), ...last].filter((ref) => !this.#numbers.has(ref)))];
    const texts = await this.#texts.readShort(unsent);
    const textOf = new Map(unsent.map((ref, index) => [ref, texts[index]]));

    const items: WireItem[] = [];
    const add = (ref: Ref): number | undefined => {
      if (!ref.startsWith("#")) return void items.push(ref);
      const known = this.#numbers.get(ref);
      if (known !== undefined) return (addNumber(items, known), known);
      const number = this.#sent.push(ref) - 1;
      this.#numbers.set(ref, number);
      // The engine asks for a long text by its number.
      const text = textOf.get(ref);
      if (text === undefined) addNumber(items, number);
      else items.push([number, text]);
      return number;
    };
    let read = 0;
    for (const leaf of leaves) {
      if (typeof leaf !== "string") {
        for (const number of leaf.numbers) addNumber(items, number);
        continue;
      }
      const numbers = chunks[read++]!.map(add);
      if (!numbers.every((number) => number !== undefined)) continue;
      this.#sentLeaves.set(leaf, { ref: leaf, numbers });
      this.#leaves.set(numbers[0]!, { ref: leaf, numbers });
    }
    last.forEach(add);
    return items;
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

  async #chunks(refs: Ref[]): Promise<Ref[][]> {
    return (await this.#texts.read(refs)).map((chunk) => JSON.parse(chunk) as Ref[]);
  }
}
