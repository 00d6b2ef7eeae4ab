import type { GetOperation, Operation, PutOperation, SearchOperation } from "@langchain/langgraph";
import { ProtocolError } from "../protocol/errors.ts";
import type { Fields } from "../protocol/view.ts";
import type { ItemName, MemoryBackend, StoredItem } from "../store/memory.ts";
import { idOf, keyOf, labelsOf, nameOf, namespaceOf } from "./names.ts";
import type { PlainItem } from "./plain.ts";
import { byMeaning, inOrder, namespaces, type Found, type Scan } from "./search.ts";
import { Shelf, type MemoryView } from "./shelf.ts";
import { UserView } from "./user-view.ts";
import { embedAll, type Embedder, type Index } from "./vectors.ts";

export type { Embedder };

/** An item's value and vectors. */
export const ITEM_BYTES = 8 * 2 ** 20;
/** The values that the reads of one batch return. */
const ANSWER_BYTES = 32 * 2 ** 20;
const SWEPT_AT_ONCE = 200;
const RENEWED_AT_ONCE = 200;

export interface MemoryOptions {
  /**
   * Prefixes of the namespaces that all users share, in which "*" stands for any label, such as
   * `[["handbook"], ["*", "notes"]]`. With auth, any other item belongs to the user who wrote it. `[[]]` shares everything.
   */
  shared?: string[][] | undefined;
  /** Turns on semantic search. */
  embeddings?: Embedder | undefined;
  /** Paths of the texts to embed. The default is `["$"]`, the whole value. */
  fields?: string[] | undefined;
  /** How long an item is kept after it was last written or read. The default is for ever. */
  ttlMs?: number | undefined;
  /** With `false`, only a write keeps an item longer. */
  refreshOnRead?: boolean | undefined;
  /** How often expired items are erased. The default is a minute. */
  sweepMs?: number | undefined;
}

/** LangGraph's operations as plain JSON (see `plain.ts`), with what its HTTP API and an import add to them. */
export type MemoryOperation = Operation & {
  /** The item's own time to live, in minutes. */
  ttl?: number | null | undefined;
  refreshTtl?: boolean | undefined;
  /** When an imported item was made and last changed. */
  times?: { created: number; updated: number };
};

export interface MemoryCaller extends Scan {
  /** The user whose run or request this is. With none, as without auth, only items with no owner are read and written. */
  owner: string | undefined;
  /** A graph's own embedder and fields, which take the place of the gateway's. */
  index?: Index | undefined;
}

type Put = PutOperation & MemoryOperation;
type Read = (GetOperation | SearchOperation) & MemoryOperation;

/** What the operations of one batch have in common. */
interface Batch extends Scan {
  view: MemoryView;
  index: Index;
  /** How much more its reads may return. */
  bytesLeft: number;
}

/** Counts so many more bytes of an owner's, or rejects if they have no room for that. */
export type Admit = (owner: string, bytes: number) => Promise<void>;

interface Log {
  warn(fields: object, message: string): void;
}

/** LangGraph's long-term store, on any backend. */
export class Memory {
  readonly #backend: MemoryBackend;
  readonly #ownerless: Shelf;
  readonly #options: MemoryOptions;
  readonly #admit: Admit | undefined;
  readonly #timer: NodeJS.Timeout;
  #sweeping: Promise<void> | undefined;
  #closed = false;
  #lastCreated = 0;

  constructor(backend: MemoryBackend, options: MemoryOptions, log: Log, admit?: Admit) {
    this.#backend = backend;
    this.#ownerless = new Shelf(backend, "");
    this.#options = options;
    this.#admit = admit;
    this.#timer = setInterval(() => {
      this.#sweeping ??= this.#sweep()
        .catch((err: unknown) => log.warn({ err }, "expired items of long-term memory could not be erased"))
        .finally(() => (this.#sweeping = undefined));
    }, options.sweepMs ?? 60_000);
  }

  /**
   * Gives a result for each operation: a `PlainItem` or null, a list of them, or a list of namespaces. As in LangGraph's
   * own stores, the reads of a batch come before its writes, and of two writes to one item the last counts.
   */
  async batch(operations: MemoryOperation[], { owner, index, scanned }: MemoryCaller): Promise<unknown[]> {
    const puts = new Map<string, [ItemName, Put]>();
    for (const put of operations.filter((operation) => "value" in operation)) {
      if (put.value !== null && (put.namespace.length === 0 || put.namespace[0] === "langgraph"))
        throw new ProtocolError("bad_request", 'An item needs a namespace, which does not begin with "langgraph".');
      const name = nameOf(namespaceOf(put.namespace), put.key);
      puts.set(idOf(name), [name, put]);
    }
    const view = owner === undefined ? this.#ownerless : this.#viewOf(owner);
    const batch = { view, index: index ?? this.#options, scanned, bytesLeft: ANSWER_BYTES };
    const results: unknown[] = [];
    // A graph can ask for thousands of items at once, which must not all be under way when the bytes run out.
    for (const some of slices(operations, 16))
      results.push(...(await Promise.all(some.map((operation) => this.#answer(operation, batch)))));
    await this.#write([...puts.values()], batch);
    return results;
  }

  /** What a user's own items count for in `stored_bytes`. */
  bytesOf(owner: string): Promise<number> {
    return this.#viewOf(owner).bytes();
  }

  /** A user's own items, and those with no owner under the prefixes. Being read here keeps no item longer. */
  async *itemsOf(owner: string, prefixes: string[][]): AsyncIterable<PlainItem> {
    for (const [shelf, prefix] of this.#placesOf(owner, prefixes))
      for await (const item of shelf.items(prefix, () => {})) yield itemOf(item);
  }

  /** Removes those same items, and says how many there were. */
  async erase(owner: string, prefixes: string[][]): Promise<number> {
    let count = 0;
    for (const [shelf, prefix] of this.#placesOf(owner, prefixes)) count += await shelf.clear(prefix);
    await this.#viewOf(owner).hidden.clear("");
    return count;
  }

  async close(): Promise<void> {
    this.#closed = true;
    clearInterval(this.#timer);
    await this.#sweeping;
  }

  #viewOf(owner: string): UserView {
    return new UserView(this.#backend, owner, this.#options.shared ?? []);
  }

  #placesOf(owner: string, prefixes: string[][]): [Shelf, string][] {
    return [
      [this.#viewOf(owner).own, ""],
      ...prefixes.map((labels): [Shelf, string] => [this.#ownerless, namespaceOf(labels)]),
    ];
  }

  async #answer(operation: MemoryOperation, batch: Batch): Promise<unknown> {
    if ("value" in operation) return null;
    if ("namespacePrefix" in operation) {
      const found = await this.#take(await search(operation, batch), operation, batch);
      return found.map((item) => ({ ...itemOf(item), score: item.score }));
    }
    if ("namespace" in operation) {
      const item = await batch.view.get(nameOf(namespaceOf(operation.namespace), operation.key));
      return (await this.#take(item ? [item] : [], operation, batch)).map(itemOf)[0] ?? null;
    }
    // A namespace is listed while it holds any item, so those that have expired go first.
    await this.#backend.sweep(Date.now(), SWEPT_AT_ONCE);
    return namespaces(batch.view, { ...operation, ...windowOf(operation, 100), scanned: batch.scanned });
  }

  /** Gathers what a read returns, and keeps those items longer. */
  async #take(items: AsyncIterable<Found> | Found[], read: Read, batch: Batch): Promise<Found[]> {
    const taken: Found[] = [];
    for await (const item of items) {
      if ((batch.bytesLeft -= item.value.length + item.namespace.length + item.key.length) < 0)
        throw new ProtocolError(
          "bad_request",
          `Memory returns at most ${mib(ANSWER_BYTES)} at once. Ask for fewer items.`,
        );
      taken.push({ ...item, vectors: "" });
    }
    if (read.refreshTtl ?? this.#options.refreshOnRead ?? true) {
      for (const shelf of new Set(taken.map((item) => item.shelf))) {
        const expiring = taken.filter((item) => item.shelf === shelf && item.ttlMs !== null);
        for (const some of slices(expiring, RENEWED_AT_ONCE)) await shelf.renew(some);
      }
    }
    return taken;
  }

  /** Every item is checked and embedded before the first is written. */
  async #write(puts: [ItemName, Put][], { view, index }: Batch): Promise<void> {
    const kept = puts
      .filter(([, put]) => put.value !== null)
      .map(([name, put]) => ({ name, put, value: withinLimit(JSON.stringify(put.value)) }));
    const allVectors = await embedAll(
      kept.map(({ put }) => put),
      index,
    );
    const now = Date.now();
    const items = kept.map(({ name, put, value }, at): StoredItem => {
      const vectors = allVectors[at]!;
      withinLimit(value, vectors.length);
      const ttlMs = put.ttl === undefined ? (this.#options.ttlMs ?? null) : put.ttl && Math.ceil(put.ttl * 60_000);
      this.#lastCreated = Math.max(now * 1000, this.#lastCreated + 1);
      const created = put.times ? put.times.created * 1000 : this.#lastCreated;
      return {
        ...name,
        created,
        value,
        vectors,
        updatedAt: put.times?.updated ?? now,
        ttlMs,
        expiresAt: ttlMs === null ? null : now + ttlMs,
      };
    });
    if (this.#admit && view instanceof UserView) {
      const growth = await view.growthBy(items);
      if (growth > 0) await this.#admit(view.owner, growth);
    }
    await Promise.all([
      ...items.map((item) => view.put(item)),
      ...puts.filter(([, put]) => put.value === null).map(([name]) => view.remove(name)),
    ]);
  }

  async #sweep(): Promise<void> {
    while (!this.#closed && (await this.#backend.sweep(Date.now(), SWEPT_AT_ONCE)) === SWEPT_AT_ONCE);
  }
}

async function search(operation: SearchOperation, { view, index, scanned }: Batch): Promise<AsyncIterable<Found>> {
  const { namespacePrefix, filter, query } = operation;
  const asked = { prefix: namespaceOf(namespacePrefix), filter, scanned, ...windowOf(operation, 10) };
  const vector = query ? await index.embeddings?.embedQuery(query) : undefined;
  return vector ? byMeaning(view, asked, vector) : inOrder(view, asked);
}

function itemOf(item: StoredItem): PlainItem {
  return {
    value: JSON.parse(item.value) as Fields,
    key: keyOf(item),
    namespace: labelsOf(item.namespace),
    createdAt: new Date(Math.floor(item.created / 1000)).toISOString(),
    updatedAt: new Date(item.updatedAt).toISOString(),
  };
}

function windowOf(asked: { offset?: number; limit?: number }, usualLimit: number): { offset: number; limit: number } {
  const window = { offset: asked.offset ?? 0, limit: asked.limit ?? usualLimit };
  for (const [name, count] of Object.entries(window)) {
    if (!(count >= 0 && count === Math.floor(count)))
      throw new ProtocolError("bad_request", `A search's ${name} is a whole number from 0, and ${count} is not.`);
  }
  return window;
}

function withinLimit(value: string, moreBytes = 0): string {
  if (Buffer.byteLength(value) + moreBytes <= ITEM_BYTES) return value;
  throw new ProtocolError("bad_request", `An item of memory, with its vectors, is at most ${mib(ITEM_BYTES)}.`);
}

function mib(bytes: number): string {
  return `${bytes / 2 ** 20} MiB`;
}

function slices<Each>(list: Each[], size: number): Each[][] {
  return Array.from({ length: Math.ceil(list.length / size) }, (_, at) => list.slice(at * size, (at + 1) * size));
}
