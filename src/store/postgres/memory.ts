import { prefixEnd, type ItemName, type ItemPosition, type MemoryBackend, type StoredItem } from "../memory.ts";
import { COLUMNS, itemOf, rowOf, type Row } from "../memory-rows.ts";
import { PAGE_BYTES } from "../store.ts";
import type { Database } from "./database.ts";

/** Long-term memory in the table `memory`. Its names have the collation "C", so they sort by their bytes. */
export class PostgresMemory implements MemoryBackend {
  readonly #db: Database;
  readonly #table: string;

  constructor(db: Database) {
    this.#db = db;
    this.#table = `${db.schema}.memory`;
  }

  async get({ namespace, key }: ItemName): Promise<StoredItem | undefined> {
    const sql = `SELECT ${COLUMNS} FROM ${this.#table} WHERE namespace = $1 AND key = $2`;
    return (await this.#db.rows<Row>(sql, [namespace, key])).map(itemOf)[0];
  }

  async put(item: StoredItem, ifAbsent = false): Promise<void> {
    await this.#db.rows(
      `INSERT INTO ${this.#table} AS item (${COLUMNS}) VALUES ($1, $2, $3, $4, $5, $6, $7, $8)
       ON CONFLICT (namespace, key) DO UPDATE SET created = CASE WHEN item.expires_at <= $4 THEN $3 ELSE item.created END,
         updated_at = $4, ttl_ms = $5, expires_at = $6, value = $7, vectors = $8
       WHERE NOT $9 OR item.expires_at <= $4`,
      [...rowOf(item), ifAbsent],
    );
  }

  async remove({ namespace, key }: ItemName): Promise<void> {
    await this.#db.rows(`DELETE FROM ${this.#table} WHERE namespace = $1 AND key = $2`, [namespace, key]);
  }

  async renew(names: readonly ItemName[], now: number): Promise<void> {
    await this.#db.rows(
      `UPDATE ${this.#table} SET expires_at = $3 + ttl_ms
       WHERE (namespace, key) IN (SELECT * FROM unnest($1::text[], $2::text[])) AND expires_at > $3`,
      [names.map(({ namespace }) => namespace), names.map(({ key }) => key), now],
    );
  }

  async page(prefix: string, after: ItemPosition | undefined, limit: number): Promise<StoredItem[]> {
    const { namespace, created, key } = after ?? { namespace: prefix, created: -1, key: "" };
    // Postgres keeps a large text apart from its row and knows its size, so only the values that are returned are read.
    const rows = await this.#db.rows<Row>(
      `SELECT ${COLUMNS} FROM (
         SELECT *, sum(size) OVER (ORDER BY namespace, created, key) - size AS before FROM (
           SELECT *, octet_length(value) + octet_length(vectors) AS size FROM ${this.#table}
           WHERE (namespace, created, key) > ($1, $2, $3) AND namespace >= $1 AND namespace < $4
           ORDER BY namespace, created, key LIMIT $5) AS next) AS summed
       WHERE before <= ${PAGE_BYTES} ORDER BY namespace, created, key`,
      [namespace, created, key, prefixEnd(prefix), limit],
    );
    return rows.map(itemOf);
  }

  async namespaces(prefix: string, after: string, limit: number): Promise<string[]> {
    // Each step jumps over one namespace's items, where DISTINCT would walk through them.
    const rows = await this.#db.rows<[string]>(
      `WITH RECURSIVE found (name) AS (
         SELECT min(namespace) FROM ${this.#table} WHERE namespace >= $1 AND namespace < $2
         UNION ALL
         SELECT (SELECT min(namespace) FROM ${this.#table} WHERE namespace > name AND namespace < $2)
         FROM found WHERE name IS NOT NULL)
       SELECT name FROM found WHERE name IS NOT NULL LIMIT $3`,
      [after ? `${after} ` : prefix, prefixEnd(prefix), limit],
    );
    return rows.flat();
  }

  async measure(prefix: string): Promise<{ items: number; bytes: number }> {
    const sql = `SELECT count(*), coalesce(sum(octet_length(value) + octet_length(vectors)), 0)
      FROM ${this.#table} WHERE namespace >= $1 AND namespace < $2`;
    const [items, bytes] = (await this.#db.rows<[number, number]>(sql, [prefix, prefixEnd(prefix)]))[0]!;
    return { items, bytes };
  }

  async sweep(now: number, limit: number): Promise<number> {
    const erased = await this.#db.rows(
      `DELETE FROM ${this.#table} WHERE (namespace, key) IN (
         SELECT namespace, key FROM ${this.#table} WHERE expires_at <= $1 LIMIT $2 FOR UPDATE SKIP LOCKED)
       RETURNING 1`,
      [now, limit],
    );
    return erased.length;
  }
}
