/**
 * Names an item of long-term memory. Neither text holds a character below U+0020 or half a surrogate pair, and
 * together they are at most about a kilobyte, so any store can index them as they are.
 */
export interface ItemName {
  /** Each label followed by a colon, so that a namespace begins with the text of every namespace above it. */
  namespace: string;
  key: string;
}

/** Items are in order of `namespace`, then `created`, then `key`. Texts compare by their bytes in UTF-8. */
export interface ItemPosition extends ItemName {
  /** In microseconds since 1970, which keeps the items of one millisecond in order. Other times are milliseconds. */
  created: number;
}

export interface StoredItem extends ItemPosition {
  value: string;
  /** Opaque text, and empty for an item that has no embeddings. */
  vectors: string;
  updatedAt: number;
  /** How far `renew` moves the expiry. Both are null for an item that is kept for ever. */
  ttlMs: number | null;
  expiresAt: number | null;
}

/**
 * Where long-term memory is kept: items in order, which belong to no thread. Filters, ranking and limits are in
 * `src/memory`. Each write is atomic and safe to resend, and any method may reject with `StoreUnavailable`.
 * An expired item is read like any other until it is swept. To copy all memory, page from "" and put each item.
 */
export interface MemoryBackend {
  get(name: ItemName): Promise<StoredItem | undefined>;
  /**
   * An item of that name that had not expired by `item.updatedAt` is replaced, but keeps its `created`. With
   * `ifAbsent` it is left as it is.
   */
  put(item: StoredItem, ifAbsent?: boolean): Promise<void>;
  remove(name: ItemName): Promise<void>;
  /** Each of these items that expires after `now` then expires at `now` plus its `ttlMs`. */
  renew(names: readonly ItemName[], now: number): Promise<void>;

  /**
   * The next items whose namespace begins with `prefix`, which is a namespace or "". A page ends at `limit`, or with
   * the item that takes its values and vectors past `PAGE_BYTES`. Only an empty page says that no more are left.
   */
  page(prefix: string, after: ItemPosition | undefined, limit: number): Promise<StoredItem[]>;
  /** Lists the namespaces that begin with `prefix` and hold an item. `after` is "", or the last namespace of the page before. */
  namespaces(prefix: string, after: string, limit: number): Promise<string[]>;
  /** How many items have a namespace that begins with `prefix`, and the bytes of their values and vectors. */
  measure(prefix: string): Promise<{ items: number; bytes: number }>;
  /** Removes up to `limit` items that had expired by `now`, and says how many. */
  sweep(now: number, limit: number): Promise<number>;
}

/** The first text that sorts after every namespace which begins with `prefix`. */
export function prefixEnd(prefix: string): string {
  // A semicolon is the character after the colon. No namespace sorts after the highest character and a semicolon,
  // as `src/memory` escapes that character.
  return prefix === "" ? "\u{10FFFF};" : `${prefix.slice(0, -1)};`;
}
