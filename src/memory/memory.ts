import type { GetOperation, Item, Operation, PutOperation, SearchOperation } from "@langchain/langgraph";
import { ProtocolError } from "../protocol/errors.ts";
import type { ItemName, MemoryBackend, StoredItem } from "../store/memory.ts";
import { keyOf, labelsOf, nameOf, namespaceOf } from "./names.ts";
import { byMeaning, inOrder, isLive, namespaces, type Found, type Scan } from "./search.ts";
import { packValue, unpackValue } from "./values.ts";
import { packVectors, textsAt } from "./vectors.ts";

/** An item's value and vectors. */
export const ITEM_BYTES = 8 * 2 ** 20;
/** The values that the reads of one batch return. */
const ANSWER_BYTES = 32 * 2 ** 20;
const SWEPT_AT_ONCE = 200;
const RENEWED_AT_ONCE = 200;

/** LangChain's `Embeddings` are such. */
export interface Embedder {
  embedDocuments(texts: string[]): Promise<number[][]>;
  embedQuery(text: string): Promise<number[]>;
}

export interface MemoryOptions {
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

/** LangGraph's operations, with what its HTTP API and an import add to them. */
export type MemoryOperation = Operation &
  Scan & {
    /** The item's own time to live, in minutes. */
    ttl?: number | null | undefined;
    refreshTtl?: boolean | undefined;
    /** When an imported item was made and last changed. */
    times?: { created: number; updated: number };
  };

type Put = PutOperation & MemoryOperation;
type Read = (GetOperation | SearchOperation) & MemoryOperation;

interface Log {
  warn(fields: object, message: string): void;
}

/** LangGraph's long-term store, on any backend. */
export class Memory {
  readonly #backend: MemoryBackend;
  readonly #options: MemoryOptions;
  readonly #timer: NodeJS.Timeout;
  #sweeping: Promise<void> | undefined;
  #closed = false;
  #lastCreated = 0;

  constructor(backend: MemoryBackend, options: MemoryOptions, log: Log) {
    this.#backend = backend;
    this.#options = options;
    this.#timer = setInterval(() => {
      this.#sweeping ??= this.#sweep()
        .catch((err: unknown) => log.warn({ err }, "expired items of long-term memory could not be erased"))
        .finally(() => (this.#sweeping = undefined));
    }, options.sweepMs ?? 60_000);
  }

  /** As in LangGraph's own stores, the reads of a batch come before its writes, and of two writes to one item the last counts. */
  async batch(operations: MemoryOperation[]): Promise<unknown[]> {
    const puts = new Map<string, [ItemName, Put]>();
    for (const put of operations.filter((operation) => "value" in operation)) {
      if (put.value !== null && (put.namespace.length === 0 || put.namespace[0] === "langgraph"))
        throw new ProtocolError("bad_request", 'An item needs a namespace, which does not begin with "langgraph".');
      const name = nameOf(namespaceOf(put.namespace), put.key);
      puts.set(`${name.namespace}\n${name.key}`, [name, put]);
    }
    const budget = { bytes: ANSWER_BYTES };
    const results: unknown[] = [];
    // A graph can ask for thousands of items at once, which must not all be under way when the budget runs out.
    for (const some of chunks(operations, 16))
      results.push(...(await Promise.all(some.map((operation) => this.#answer(operation, budget)))));
    await this.#write([...puts.values()]);
    return results;
  }

  async close(): Promise<void> {
    this.#closed = true;
    clearInterval(this.#timer);
    await this.#sweeping;
  }

  async #answer(operation: MemoryOperation, budget: { bytes: number }): Promise<unknown> {
    if ("value" in operation) return null;
    if ("namespacePrefix" in operation) {
      const found = await this.#take(await this.#search(operation), operation, budget);
      return found.map((item) => ({ ...itemOf(item), score: item.score }));
    }
    if ("key" in operation) {
      const item = await this.#backend.get(nameOf(namespaceOf(operation.namespace), operation.key));
      return (await this.#take(isLive(item) ? [item] : [], operation, budget)).map(itemOf)[0] ?? null;
    }
    // A namespace is listed while it holds any item, so those that have expired go first.
    await this.#backend.sweep(Date.now(), SWEPT_AT_ONCE);
    return namespaces(this.#backend, { ...operation, ...windowOf(operation, 100) });
  }

  async #search(operation: SearchOperation & Scan): Promise<AsyncIterable<Found>> {
    const { namespacePrefix, filter, query, scanned } = operation;
    const search = { prefix: namespaceOf(namespacePrefix), filter, scanned, ...windowOf(operation, 10) };
    const vector = query ? await this.#options.embeddings?.embedQuery(query) : undefined;
    return vector ? byMeaning(this.#backend, search, vector) : inOrder(this.#backend, search);
  }

  /** Gathers what a read returns, and keeps those items longer. */
  async #take(items: AsyncIterable<Found> | Found[], read: Read, budget: { bytes: number }): Promise<Found[]> {
    const taken: Found[] = [];
    for await (const item of items) {
      if ((budget.bytes -= item.value.length + item.namespace.length + item.key.length) < 0)
        throw new ProtocolError(
          "bad_request",
          `Memory returns at most ${mib(ANSWER_BYTES)} at once. Ask for fewer items.`,
        );
      taken.push({ ...item, vectors: "" });
    }
    if (read.refreshTtl ?? this.#options.refreshOnRead ?? true) {
      const expiring = taken.filter(({ ttlMs }) => ttlMs !== null);
      for (const some of chunks(expiring, RENEWED_AT_ONCE)) await this.#backend.renew(some, Date.now());
    }
    return taken;
  }

  /** Every item is checked and embedded before the first is written. */
  async #write(puts: [ItemName, Put][]): Promise<void> {
    const kept = puts
      .filter(([, put]) => put.value !== null)
      .map(([name, put]) => ({ name, put, value: withinLimit(packValue(put.value)), texts: this.#textsOf(put) }));
    const vectorOf = await this.#embed(kept.flatMap(({ texts }) => texts));
    const now = Date.now();
    const items = kept.map(({ name, put, value, texts }): StoredItem => {
      const vectors = packVectors(texts.map(vectorOf));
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
    await Promise.all([
      ...items.map((item) => this.#backend.put(item)),
      ...puts.filter(([, put]) => put.value === null).map(([name]) => this.#backend.remove(name)),
    ]);
  }

  /** An empty text is left out, as providers refuse to embed it. */
  #textsOf({ value, index }: Put): string[] {
    if (!this.#options.embeddings || index === false) return [];
    const paths = index ?? this.#options.fields ?? ["$"];
    return [...new Set(paths.flatMap((path) => textsAt(value, path)))].filter(Boolean);
  }

  /** Embeds all texts in one call, and returns a way to look each one up. */
  async #embed(all: string[]): Promise<(text: string) => number[]> {
    const texts = [...new Set(all)];
    const vectors = texts.length > 0 ? await this.#options.embeddings!.embedDocuments(texts) : [];
    if (vectors.length !== texts.length)
      throw new Error(`The embedder gave ${vectors.length} vectors for ${texts.length} texts.`);
    const byText = new Map(texts.map((text, index) => [text, vectors[index]!]));
    return (text) => byText.get(text)!;
  }

  async #sweep(): Promise<void> {
    while (!this.#closed && (await this.#backend.sweep(Date.now(), SWEPT_AT_ONCE)) === SWEPT_AT_ONCE);
  }
}

function itemOf(item: StoredItem): Item {
  return {
    value: unpackValue(item.value),
    key: keyOf(item),
    namespace: labelsOf(item.namespace),
    createdAt: new Date(Math.floor(item.created / 1000)),
    updatedAt: new Date(item.updatedAt),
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

function chunks<Each>(list: Each[], size: number): Each[][] {
  return Array.from({ length: Math.ceil(list.length / size) }, (_, at) => list.slice(at * size, (at + 1) * size));
}
