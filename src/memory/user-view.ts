import type { ItemName, ItemPosition, MemoryBackend, StoredItem } from "../store/memory.ts";
import { idOf, labelsOf, ownerBase, startsLike } from "./names.ts";
import { Shelf, type MemoryView, type Meter, type ShelvedItem } from "./shelf.ts";

/** What an item costs beside its value and vectors: its name, and its place in the indexes. */
const EMPTY_ITEM_BYTES = 1024;

/**
 * Memory as one user sees it: their own items, and those that have no owner. An item with no owner is hidden from them
 * once they have replaced or deleted it, unless it is in a shared namespace, where they change it for everyone.
 */
export class UserView implements MemoryView {
  readonly owner: string;
  readonly own: Shelf;
  /** Holds an empty mark under the name of each hidden item. Marks never expire, as the user's own version may. */
  readonly hidden: Shelf;
  readonly #ownerless: Shelf;
  readonly #shared: string[][];

  constructor(backend: MemoryBackend, owner: string, shared: string[][]) {
    this.owner = owner;
    this.own = new Shelf(backend, ownerBase("items", owner));
    this.hidden = new Shelf(backend, ownerBase("hidden", owner));
    this.#ownerless = new Shelf(backend, "");
    this.#shared = shared;
  }

  isShared({ namespace }: ItemName): boolean {
    return this.#shared.some((pattern) => startsLike(labelsOf(namespace), pattern));
  }

  async bytes(): Promise<number> {
    const { items, bytes } = await this.own.measure();
    return items * EMPTY_ITEM_BYTES + bytes;
  }

  /** How much `bytes` would rise if these items were put. */
  async growthBy(items: StoredItem[]): Promise<number> {
    let growth = 0;
    for (const item of items) if (!this.isShared(item)) growth += sizeOf(item) - sizeOf(await this.own.get(item));
    return growth;
  }

  async get(name: ItemName): Promise<ShelvedItem | undefined> {
    return (await this.own.get(name)) ?? this.#visible(name);
  }

  async put(item: StoredItem): Promise<void> {
    if (this.isShared(item)) return this.#ownerless.put(item).then(() => this.#forget(item));
    const replaced = await this.#visible(item);
    await this.own.put({ ...item, created: replaced?.created ?? item.created });
    if (replaced) await this.#hide(item);
  }

  async remove(name: ItemName): Promise<void> {
    if (this.isShared(name)) return this.#ownerless.remove(name).then(() => this.#forget(name));
    if (await this.#visible(name)) await this.#hide(name);
    await this.own.remove(name);
  }

  async *items(prefix: string, meter: Meter, expected?: number): AsyncGenerator<ShelvedItem> {
    const [own, others] = [this.own.items(prefix, meter, expected), this.#allVisible(prefix, meter, expected)];
    let [mine, theirs] = await Promise.all([own.next(), others.next()]);
    while (!mine.done || !theirs.done) {
      if (!mine.done && (theirs.done || byPosition(mine.value, theirs.value) < 0)) {
        yield mine.value;
        mine = await own.next();
      } else {
        yield theirs.value as ShelvedItem;
        theirs = await others.next();
      }
    }
  }

  async namespaces(prefix: string, after: string, meter: Meter): Promise<string[]> {
    const pages = await Promise.all(
      [this.own, this.#ownerless, this.hidden].map((shelf) => shelf.namespaces(prefix, after)),
    );
    const [own, ownerless, marked] = pages as [string[], string[], string[]];
    // Each page may stop short of its shelf's end, so only what lies before the first such stop is known in full.
    const end = pages.flatMap((page) => page.slice(-1)).sort(byBytes)[0];
    if (end === undefined) return [];
    const found: string[] = [];
    for (const namespace of [...new Set([...own, ...ownerless])].sort(byBytes)) {
      if (byBytes(namespace, end) > 0) break;
      const sure = own.includes(namespace) || !marked.includes(namespace);
      if (sure || (await this.#allVisible(namespace, meter).next()).value?.namespace === namespace)
        found.push(namespace);
    }
    return found.length > 0 ? found : this.namespaces(prefix, end, meter);
  }

  /** The item of that name with no owner, unless it is hidden. */
  async #visible(name: ItemName): Promise<ShelvedItem | undefined> {
    const item = await this.#ownerless.get(name);
    return item && !(await this.hidden.get(name)) ? item : undefined;
  }

  /** The items with no owner that the user has neither hidden nor a version of. */
  async *#allVisible(prefix: string, meter: Meter, expected?: number): AsyncGenerator<ShelvedItem, undefined> {
    let taken: Set<string> | undefined;
    for await (const item of this.#ownerless.items(prefix, meter, expected)) {
      // Most prefixes hold no item without an owner, and then these names are never read.
      taken ??= await this.#takenNames(prefix, meter);
      if (!taken.has(idOf(item))) yield item;
    }
  }

  async #takenNames(prefix: string, meter: Meter): Promise<Set<string>> {
    const names = new Set<string>();
    for (const shelf of [this.own, this.hidden])
      for await (const item of shelf.items(prefix, meter)) names.add(idOf(item));
    return names;
  }

  #hide({ namespace, key }: ItemName): Promise<void> {
    const mark = { value: "", vectors: "", created: 0, updatedAt: Date.now(), ttlMs: null, expiresAt: null };
    return this.hidden.put({ namespace, key, ...mark });
  }

  /** The user may have written under this name before its namespace was shared. That version would hide the new one. */
  async #forget(name: ItemName): Promise<void> {
    await Promise.all([this.own.remove(name), this.hidden.remove(name)]);
  }
}

function sizeOf(item: StoredItem | undefined): number {
  return item ? EMPTY_ITEM_BYTES + Buffer.byteLength(item.value) + item.vectors.length : 0;
}

function byBytes(one: string, other: string): number {
  return one === other ? 0 : Buffer.compare(Buffer.from(one), Buffer.from(other));
}

function byPosition(one: ItemPosition, other: ItemPosition): number {
  return byBytes(one.namespace, other.namespace) || one.created - other.created || byBytes(one.key, other.key);
}
