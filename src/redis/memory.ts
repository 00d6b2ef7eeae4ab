import { prefixEnd, type ItemName, type ItemPosition, type MemoryBackend, type StoredItem } from "../store/memory.ts";
import type { Keys } from "./keys.ts";
import type { MEMORY_SCRIPTS } from "./memory-scripts.ts";
import type { Replicas } from "./replicas.ts";
import type { Router } from "./router.ts";

type Script = <Reply>(name: keyof typeof MEMORY_SCRIPTS, keys: string[], args: (string | number)[]) => Promise<Reply>;
type Fields = [position: string, updated: string, ttl: string, expires: string, value: string, vectors: string];

const CREATED_DIGITS = 16;
const MEASURED_AT_ONCE = 100;

/** Long-term memory on plain Redis. `memory-scripts.ts` describes the layout. */
export class RedisMemory implements MemoryBackend {
  readonly #redis: Router;
  readonly #keys: Keys;
  readonly #script: Script;
  readonly #replicas: Replicas;
  readonly #order: string;
  readonly #expiry: string;

  constructor(redis: Router, keys: Keys, script: Script, replicas: Replicas) {
    this.#replicas = replicas;
    this.#redis = redis;
    this.#keys = keys;
    this.#script = script;
    this.#order = keys.memory("order");
    this.#expiry = keys.memory("expiry");
  }

  async get(name: ItemName): Promise<StoredItem | undefined> {
    return (await this.#read([name]))[0];
  }

  async put(item: StoredItem, ifAbsent = false): Promise<void> {
    const { updatedAt, ttlMs, expiresAt, value, vectors } = item;
    const args = [memberOf(item), updatedAt, ttlMs ?? "", expiresAt ?? "", value, vectors, ifAbsent ? "absent" : ""];
    await this.#change("putItem", item, args);
  }

  async remove(name: ItemName): Promise<void> {
    await this.#change("removeItem", name, []);
  }

  async renew(names: readonly ItemName[], now: number): Promise<void> {
    await this.#script("renewItems", [this.#expiry, ...names.map((name) => this.#keyOf(name))], [now]);
  }

  async page(prefix: string, after: ItemPosition | undefined, limit: number): Promise<StoredItem[]> {
    for (let from = after ? `(${memberOf(after)}` : `[${prefix}`; ;) {
      const members = await this.#range(this.#order, from, `(${prefixEnd(prefix)}`, "BYLEX", limit);
      if (members.length === 0) return [];
      // Between the two reads an item can be removed, or be made anew at a later position, where it will be met again.
      const items = (await this.#read(members.map(positionOf))).filter(
        (item, index): item is StoredItem => item !== undefined && memberOf(item) === members[index],
      );
      if (items.length > 0) return items;
      from = `(${members[0]}`;
    }
  }

  namespaces(prefix: string, after: string, limit: number): Promise<string[]> {
    // A space sorts after the line break that ends a namespace in a member.
    const from = after ? `${after} ` : prefix;
    return this.#script("namespaces", [this.#order], [`[${from}`, `(${prefixEnd(prefix)}`, limit]);
  }

  async measure(prefix: string): Promise<{ items: number; bytes: number }> {
    const total = { items: 0, bytes: 0 };
    for (let from = `[${prefix}`; ;) {
      const members = await this.#range(this.#order, from, `(${prefixEnd(prefix)}`, "BYLEX", MEASURED_AT_ONCE);
      if (members.length === 0) return total;
      const items = members.map((member) => this.#keyOf(positionOf(member)));
      total.items += members.length;
      total.bytes += await this.#script<number>("measureItems", items, []);
      from = `(${members.at(-1)}`;
    }
  }

  async sweep(now: number, limit: number): Promise<number> {
    const members = await this.#range(this.#expiry, "-inf", now, "BYSCORE", limit);
    if (members.length === 0) return 0;
    const items = members.map((member) => this.#keyOf(positionOf(member)));
    return this.#script("sweepItems", [this.#order, this.#expiry, ...items], [now, ...members]);
  }

  /** The change is sent again if a failover may have lost it. */
  async #change(script: "putItem" | "removeItem", name: ItemName, args: (string | number)[]): Promise<void> {
    const send = () => this.#script(script, [this.#keyOf(name), this.#order, this.#expiry], args);
    await send();
    if (!(await this.#replicas.confirm(this.#keys.memory("waited")))) await send();
  }

  #range(set: string, from: string, to: string | number, by: "BYLEX" | "BYSCORE", limit: number): Promise<string[]> {
    return this.#redis.send(
      set,
      (redis) => redis.call("zrange", set, from, to, by, "LIMIT", 0, limit) as Promise<string[]>,
    );
  }

  async #read(names: ItemName[]): Promise<(StoredItem | undefined)[]> {
    const keys = names.map((name) => this.#keyOf(name));
    return (await this.#script<(Fields | [])[]>("readItems", keys, [])).map((fields) => {
      if (fields.length === 0) return undefined;
      const [position, updated, ttl, expires, value, vectors] = fields;
      const expiry = ttl ? { ttlMs: Number(ttl), expiresAt: Number(expires) } : { ttlMs: null, expiresAt: null };
      return { ...positionOf(position), updatedAt: Number(updated), ...expiry, value, vectors };
    });
  }

  #keyOf({ namespace, key }: ItemName): string {
    // No label is empty, so the second colon marks where the key begins.
    return this.#keys.memory(`item:${namespace}:${key}`);
  }
}

function memberOf({ namespace, created, key }: ItemPosition): string {
  return `${namespace}\n${String(created).padStart(CREATED_DIGITS, "0")}${key}`;
}

function positionOf(member: string): ItemPosition {
  const [namespace, rest] = member.split("\n") as [string, string];
  return { namespace, created: Number(rest.slice(0, CREATED_DIGITS)), key: rest.slice(CREATED_DIGITS) };
}
