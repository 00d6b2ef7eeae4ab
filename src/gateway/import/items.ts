import { createHash } from "node:crypto";
import { isDeepStrictEqual } from "node:util";
import type { Item } from "@langchain/langgraph";
import type { MemoryOperation } from "../../memory/memory.ts";
import { OwnRecords } from "../../memory/own-records.ts";
import type { MemoryBackend } from "../../store/memory.ts";
import type { Source, SourceItem } from "./source.ts";

type Address = Pick<SourceItem, "namespace" | "key">;

/** What an import brought of one item, under the item's address on the other server. */
export interface Brought extends Address {
  /** When that version was written there, and the time that it has here. A store of the project's own sets its own. */
  there: number;
  here: number;
}

/** Brings one server's items of long-term memory, as items that have no owner. */
export class ItemImport {
  readonly #source: Source;
  readonly #batch: (operations: MemoryOperation[]) => Promise<unknown[]>;
  /** The labels that are spelled differently here. */
  readonly #labels: Map<string, string>;
  readonly #brought: OwnRecords<Brought>;
  readonly #seen = new Set<string>();

  constructor(
    source: Source,
    backend: MemoryBackend,
    batch: (operations: MemoryOperation[]) => Promise<unknown[]>,
    labels: Map<string, string>,
  ) {
    this.#source = source;
    this.#batch = batch;
    this.#labels = labels;
    this.#brought = new OwnRecords(backend, "imported");
  }

  /** Returns false for an item that is here already, or that has since been changed or deleted here. */
  async bring(item: SourceItem): Promise<boolean> {
    const { namespace, key, value, created_at: created, updated_at: updated } = item;
    const id = this.#idOf(item);
    this.#seen.add(id);
    if (((await this.#brought.get(id))?.value.there ?? -1) >= updated) return false;
    if (((await this.#held(item))?.updatedAt.getTime() ?? -1) >= updated) return false;
    await this.#batch([{ ...this.#here(item), value: value as object, times: { created, updated } }]);
    const held = await this.#held(item);
    if (!held || !isDeepStrictEqual(held.value, value))
      throw new Error("The store gives back another value than it got.");
    await this.#brought.put(this.#source.id, id, { namespace, key, there: updated, here: held.updatedAt.getTime() });
    return true;
  }

  /** After a whole pass: the items that an earlier import brought, and that this one has not met. */
  async *missing(): AsyncIterable<Brought> {
    for await (const brought of this.#brought.all(this.#source.id, () => {}))
      if (!this.#seen.has(this.#idOf(brought))) yield brought;
  }

  /** Returns true if the item is gone there and unchanged here, and so was deleted. */
  async removeIfGone(brought: Brought): Promise<boolean> {
    // The server's pages shift when it is in use, so a pass can miss an item that is still there.
    if (await this.#source.hasItem(brought)) return false;
    const unchanged = (await this.#held(brought))?.updatedAt.getTime() === brought.here;
    if (unchanged) await this.#batch([{ ...this.#here(brought), value: null }]);
    await this.#brought.remove(this.#source.id, this.#idOf(brought));
    return unchanged;
  }

  async #held(address: Address): Promise<Item | null> {
    return (await this.#batch([{ ...this.#here(address), refreshTtl: false }]))[0] as Item | null;
  }

  #here({ namespace, key }: Address): Address {
    return { namespace: namespace.map((label) => this.#labels.get(label) ?? label), key };
  }

  #idOf({ namespace, key }: Address): string {
    return createHash("sha256")
      .update(JSON.stringify([this.#source.id, namespace, key]))
      .digest("base64url");
  }
}
