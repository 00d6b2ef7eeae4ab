import { setImmediate as nextTurn } from "node:timers/promises";
import { prefixEnd, type ItemName, type ItemPosition, type MemoryBackend, type StoredItem } from "../store/memory.ts";
import { OWN } from "./names.ts";

export const PAGE_ITEMS = 100;

/** An item under the name that its caller knows it by. */
export interface ShelvedItem extends StoredItem {
  /** Where it is kept. */
  shelf: Shelf;
}

/** Hears of each item that a scan reads, and may end the scan by throwing. */
export type Meter = (item: StoredItem) => void;

/** Long-term memory as one caller sees it. No method returns an item that has expired. */
export interface MemoryView {
  get(name: ItemName): Promise<ShelvedItem | undefined>;
  put(item: StoredItem): Promise<void>;
  remove(name: ItemName): Promise<void>;
  /** The items under a prefix, in the backend's order. `expected` is how many the caller is likely to take. */
  items(prefix: string, meter: Meter, expected?: number): AsyncGenerator<ShelvedItem>;
  /** The next namespaces under a prefix, after the text `after`. Only an empty list says that no more are left. */
  namespaces(prefix: string, after: string, meter: Meter): Promise<string[]>;
}

/**
 * The rows of a backend whose namespaces begin with one text, the base, which callers never see. The base "" holds the
 * items that have no owner. Every other base begins with `OWN`, and the shelf with no base jumps over those rows.
 */
export class Shelf implements MemoryView {
  readonly #backend: MemoryBackend;
  readonly #base: string;

  constructor(backend: MemoryBackend, base: string) {
    this.#backend = backend;
    this.#base = base;
  }

  async get(name: ItemName): Promise<ShelvedItem | undefined> {
    const item = await this.#backend.get(this.#stored(name));
    return item && isLive(item) ? this.#shown(item) : undefined;
  }

  put(item: StoredItem): Promise<void> {
    return this.#backend.put({ ...item, ...this.#stored(item) });
  }

  remove(name: ItemName): Promise<void> {
    return this.#backend.remove(this.#stored(name));
  }

  renew(names: readonly ItemName[]): Promise<void> {
    return this.#backend.renew(
      names.map((name) => this.#stored(name)),
      Date.now(),
    );
  }

  async *items(prefix: string, meter: Meter, expected = PAGE_ITEMS): AsyncGenerator<ShelvedItem> {
    for await (const item of this.#rows(prefix, Math.min(expected, PAGE_ITEMS))) {
      meter(item);
      if (isLive(item)) yield item;
    }
  }

  async namespaces(prefix: string, after: string): Promise<string[]> {
    const page = await this.#backend.namespaces(this.#base + prefix, after && this.#base + after, PAGE_ITEMS);
    const ours = page.filter((namespace) => this.#holds(namespace));
    if (ours.length === 0 && page.length > 0) return this.namespaces(prefix, prefixEnd(OWN));
    return ours.map((namespace) => namespace.slice(this.#base.length));
  }

  measure(): Promise<{ items: number; bytes: number }> {
    return this.#backend.measure(this.#base);
  }

  /** Removes every item under a prefix, expired or not, and says how many there were. */
  async clear(prefix: string): Promise<number> {
    let count = 0;
    for await (const item of this.#rows(prefix, PAGE_ITEMS)) {
      await this.remove(item);
      count++;
    }
    return count;
  }

  async *#rows(prefix: string, firstPage: number): AsyncGenerator<ShelvedItem> {
    for (let after: ItemPosition | undefined; ;) {
      const page: StoredItem[] = await this.#backend.page(this.#base + prefix, after, after ? PAGE_ITEMS : firstPage);
      const last = page.at(-1);
      if (!last) return;
      for (const item of page) if (this.#holds(item.namespace)) yield this.#shown(item);
      after = this.#holds(last.namespace) ? last : { namespace: prefixEnd(OWN), created: 0, key: "" };
      // SQLite answers at once, so a long scan would otherwise hold up every run of the pod.
      await nextTurn();
    }
  }

  #holds(namespace: string): boolean {
    return this.#base !== "" || !namespace.startsWith(OWN);
  }

  #stored({ namespace, key }: ItemName): ItemName {
    return { namespace: this.#base + namespace, key };
  }

  #shown(item: StoredItem): ShelvedItem {
    return { ...item, namespace: item.namespace.slice(this.#base.length), shelf: this };
  }
}

function isLive({ expiresAt }: StoredItem): boolean {
  return expiresAt === null || expiresAt > Date.now();
}
