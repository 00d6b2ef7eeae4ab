import type { StoredItem } from "./memory.ts";

// An item as a row of the table `memory`, which SQLite and Postgres both have.

export type Row = [string, string, number, number, number | null, number | null, string, string];

export const COLUMNS = "namespace, key, created, updated_at, ttl_ms, expires_at, value, vectors";

export function itemOf([namespace, key, created, updatedAt, ttlMs, expiresAt, value, vectors]: Row): StoredItem {
  return { namespace, key, created, updatedAt, ttlMs, expiresAt, value, vectors };
}

export function rowOf(item: StoredItem): Row {
  return [item.namespace, item.key, item.created, item.updatedAt, item.ttlMs, item.expiresAt, item.value, item.vectors];
}
