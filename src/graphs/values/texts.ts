import { Mutex } from "../../async/mutex.ts";
import { chunksOf, joinChunks, LONGEST_CHUNK, nameOf, nameOfLong } from "../../content/chunks.ts";
import type { RunPort } from "../port.ts";

const INLINE_CHARS = 48;
/** How much of what it has stored or read a run keeps at hand. */
const CACHE_CHARS = 8 * 1024 * 1024;
/** What a ref costs in the sets and maps that hold it. */
const REF_CHARS = 100;
/** Begins the document of a long text, which holds a ref to the list of its chunks. No value's text begins so. */
const CHUNKED = "*";

/** Either a short text itself, or "#" and the name of the document that holds the text. */
export type Ref = string;

export type TextPort = Pick<RunPort, "documents" | "put">;

/** A thread's texts, each stored once under a name that comes from its content. */
export class Texts {
  port: TextPort;
  /** The documents that the thread is known to have. */
  readonly #stored = new Set<Ref>();
  readonly #refs = new Map<string, Ref>();
  readonly #cache = new Map<Ref, string>();
  #cached = 0;
  readonly #joining = new Mutex();

  constructor(port: TextPort) {
    this.port = port;
  }

  /** About how much memory it holds, in characters. */
  get size(): number {
    return this.#cached + REF_CHARS * this.#stored.size;
  }

  /** For a text that is known to be short. */
  storeWhole(text: string): Ref {
    if (text.length <= INLINE_CHARS) return text;
    let ref = this.#refs.get(text);
    if (ref === undefined) {
      this.#put((ref = nameOf(text)), text);
      this.#remember(ref, text);
    }
    return ref;
  }

  /** A long text shares its chunks with the thread's other texts and files. */
  store(text: string): Ref | Promise<Ref> {
    return text.length <= LONGEST_CHUNK ? this.storeWhole(text) : this.#storeLong(text);
  }

  async #storeLong(text: string): Promise<Ref> {
    const ref = await nameOfLong(Buffer.from(text));
    if (this.#stored.has(ref)) return ref;
    const chunks = await chunksOf(text);
    for (const [name, chunk] of chunks) this.#put(name, chunk);
    this.#put(ref, CHUNKED + (await this.store(JSON.stringify(chunks.map(([name]) => name)))));
    return ref;
  }

  /** Long texts are read one after another, so that the store is not asked for all their chunks at once. */
  async read(refs: Ref[]): Promise<string[]> {
    return allOf((await this.#bodies(refs)).map((body) => this.#textOf(body)));
  }

  /** Like `read`, but a long text is left out. */
  async readShort(refs: Ref[]): Promise<(string | undefined)[]> {
    return (await this.#bodies(refs)).map((body) => (body.startsWith(CHUNKED) ? undefined : body));
  }

  /** Like `read`, but it ends with the first long text that takes it past so many characters. */
  async readSome(refs: Ref[], chars: number): Promise<string[]> {
    const texts: string[] = [];
    for (const body of await this.#bodies(refs)) {
      const text = await this.#textOf(body);
      texts.push(text);
      if (text !== body && (chars -= text.length) < 0) break;
    }
    return texts;
  }

  #textOf(body: string): string | Promise<string> {
    return body.startsWith(CHUNKED) ? this.#joining.take(() => this.#join(body)) : body;
  }

  async #join(body: string): Promise<string> {
    if (!body.startsWith(CHUNKED)) return body;
    const [list] = await this.#bodies([body.slice(CHUNKED.length)]);
    const names = JSON.parse(await this.#join(list!)) as string[];
    const text = await joinChunks(names, (batch) => this.port.documents(batch));
    for (const name of names) this.#stored.add(name);
    return text;
  }

  async #bodies(refs: Ref[]): Promise<string[]> {
    const bodies = refs.map((ref) => (ref.startsWith("#") ? this.#cache.get(ref) : ref));
    const missing = [...new Set(refs.filter((_, index) => bodies[index] === undefined))];
    if (missing.length === 0) return bodies as string[];
    const read = new Map<Ref, string>();
    for (const [index, body] of (await this.port.documents(missing)).entries()) {
      const ref = missing[index]!;
      if (body === null) throw new Error(`The stored value ${ref} is missing.`);
      read.set(ref, body);
      this.#stored.add(ref);
      this.#remember(ref, body);
    }
    return refs.map((ref, index) => bodies[index] ?? read.get(ref)!);
  }

  #put(ref: Ref, body: string): void {
    if (!this.#stored.has(ref)) this.port.put(ref, body);
    this.#stored.add(ref);
  }

  /** What was remembered first is forgotten first. */
  #remember(ref: Ref, body: string): void {
    if (body.length > LONGEST_CHUNK || this.#cache.has(ref)) return;
    this.#refs.set(body, ref);
    this.#cache.set(ref, body);
    this.#cached += body.length;
    if (this.#cached <= CACHE_CHARS) return;
    for (const [oldest, text] of this.#cache) {
      this.#cache.delete(oldest);
      this.#refs.delete(text);
      if ((this.#cached -= text.length) <= CACHE_CHARS / 2) return;
    }
  }
}

/** `Promise.all`, which would make a promise for each of the thousands of items that need none. */
export function allOf<Item>(items: (Item | Promise<Item>)[]): Item[] | Promise<Item[]> {
  const late: Promise<unknown>[] = [];
  for (const [index, item] of items.entries())
    if (item instanceof Promise) late.push(item.then((done) => (items[index] = done)));
  return late.length === 0 ? (items as Item[]) : Promise.all(late).then(() => items as Item[]);
}
