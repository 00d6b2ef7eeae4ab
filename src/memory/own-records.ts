import type { MemoryBackend, StoredItem } from "../store/memory.ts";
import { nameOf, OWN, ownerBase } from "./names.ts";
import { Shelf } from "./shelf.ts";

/** One kind of Threadwire's own records, each with an owner. They lie beside long-term memory, where no graph sees them. */
export class OwnRecords<Value> {
  readonly #backend: MemoryBackend;
  /** By id, the owner. This is what makes an id one owner's alone. */
  readonly #owners: string;
  readonly #kind: string;

  constructor(backend: MemoryBackend, kind: string) {
    this.#backend = backend;
    this.#owners = `${OWN}${kind}-owners:`;
    this.#kind = kind;
  }

  async get(id: string): Promise<{ owner: string; value: Value } | undefined> {
    const owner = await this.#ownerOf(id);
    const item = owner === undefined ? undefined : await this.#backend.get(nameOf(this.#namespace(owner), id));
    return item && { owner: owner!, value: JSON.parse(item.value) as Value };
  }

  /** Does nothing if the id is another owner's or, with `ifAbsent`, if it has a record. */
  async put(owner: string, id: string, value: Value, ifAbsent = false): Promise<void> {
    await this.#backend.put(itemOf(this.#owners, id, owner), true);
    if ((await this.#ownerOf(id)) === owner)
      await this.#backend.put(itemOf(this.#namespace(owner), id, value), ifAbsent);
  }

  /** The id stays its owner's. Graphs keep memory under it, which whoever took the id next would be given. */
  async remove(owner: string, id: string): Promise<void> {
    await this.#backend.remove(nameOf(this.#namespace(owner), id));
  }

  /** One owner's records, or everyone's. `scanned` hears the size of each. */
  async *all(owner: string | undefined, scanned: (bytes: number) => void): AsyncIterable<Value> {
    const prefix = owner === undefined ? `${OWN}${this.#kind}:` : this.#namespace(owner);
    for (let page: StoredItem[] = []; (page = await this.#backend.page(prefix, page.at(-1), 100)).length > 0;)
      for (const item of page) {
        scanned(item.value.length);
        yield JSON.parse(item.value) as Value;
      }
  }

  /** Removes an owner's records, and says how many there were. Their ids stay taken, but no longer name the owner. */
  async erase(owner: string): Promise<number> {
    const count = await new Shelf(this.#backend, this.#namespace(owner)).clear("");
    // The ids of records that were removed earlier are found only by looking through all of them.
    const owners = new Shelf(this.#backend, this.#owners);
    const named = JSON.stringify(owner);
    for await (const id of owners.items("", () => {})) if (id.value === named) await owners.put({ ...id, value: '""' });
    return count;
  }

  async #ownerOf(id: string): Promise<string | undefined> {
    const item = await this.#backend.get(nameOf(this.#owners, id));
    return item && (JSON.parse(item.value) as string);
  }

  /** Records are kept by owner and then by id, so that listing one owner's records reads no other's. */
  #namespace(owner: string): string {
    return ownerBase(this.#kind, owner);
  }
}

function itemOf(namespace: string, id: string, value: unknown): StoredItem {
  const now = Date.now();
  const lasting = { vectors: "", ttlMs: null, expiresAt: null };
  return { ...nameOf(namespace, id), value: JSON.stringify(value), created: now * 1000, updatedAt: now, ...lasting };
}
