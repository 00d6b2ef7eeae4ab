import type { Database } from "./database.ts";
import { prefixEnd, type ItemName, type ItemPosition, type MemoryBackend, type StoredItem } from "../memory.ts";
import { COLUMNS, itemOf, rowOf, type Row } from "../memory-rows.ts";
import { PAGE_BYTES } from "../store.ts";

/** Long-term memory in the table `memory` of the data file. */
export class SqliteMemory implements MemoryBackend {
  readonly #db: Database;

  constructor(db: Database) {
    this.#db = db;
  }

  async get({ namespace, key }: ItemName): Promise<StoredItem | undefined> {
    const row = this.#db.row<Row>(`SELECT ${COLUMNS} FROM memory WHERE namespace = ? AND key = ?`, namespace, key);
    return row && itemOf(row);
  }

  async put(item: StoredItem, ifAbsent = false): Promise<void> {
    const sql = `INSERT INTO memory (${COLUMNS}) VALUES (?1, ?2, ?3, ?4, ?5, ?6, ?7, ?8)
      ON CONFLICT DO UPDATE SET created = iif(expires_at <= ?4, ?3, created),
        updated_at = ?4, ttl_ms = ?5, expires_at = ?6, value = ?7, vectors = ?8
      WHERE NOT ?9 OR expires_at <= ?4`;
    await this.#db.write(() => this.#db.run(sql, ...rowOf(item), Number(ifAbsent)));
    await this.#db.sync();
  }

  async remove({ namespace, key }: ItemName): Promise<void> {
    await this.#erase("DELETE FROM memory WHERE namespace = ? AND key = ?", namespace, key);
    await this.#db.sync();
  }

  renew(names: readonly ItemName[], now: number): Promise<void> {
    const sql = "UPDATE memory SET expires_at = ?3 + ttl_ms WHERE namespace = ?1 AND key = ?2 AND expires_at > ?3";
    return this.#db.write(() => {
      for (const { namespace, key } of names) this.#db.run(sql, namespace, key, now);
    });
  }

  async page(prefix: string, after: ItemPosition | undefined, limit: number): Promise<StoredItem[]> {
    const { namespace, created, key } = after ?? { namespace: prefix, created: -1, key: "" };
    // SQLite knows a text's size without reading it, so only the values that fit on the page are read.
    const sizes = this.#db.rows<[number, number]>(
      `SELECT id, octet_length(value) + octet_length(vectors) FROM memory
       WHERE (namespace, created, key) > (?, ?, ?) AND namespace < ? ORDER BY namespace, created, key LIMIT ?`,
      namespace,
      created,
      key,
      prefixEnd(prefix),
      limit,
    );
    const items: StoredItem[] = [];
    let bytes = 0;
    for (const [id, size] of sizes) {
      items.push(itemOf(this.#db.row<Row>(`SELECT ${COLUMNS} FROM memory WHERE id = ?`, id)!));
      if ((bytes += size) > PAGE_BYTES) break;
    }
    return items;
  }

  async namespaces(prefix: string, after: string, limit: number): Promise<string[]> {
    // Each step jumps over one namespace's items, where DISTINCT would walk through them.
    const sql = `WITH RECURSIVE found (namespace) AS (
        SELECT min(namespace) FROM memory WHERE namespace >= ?1 AND namespace < ?2
        UNION ALL
        SELECT (SELECT min(namespace) FROM memory WHERE namespace > found.namespace AND namespace < ?2)
        FROM found WHERE namespace IS NOT NULL LIMIT ?3)
      SELECT namespace FROM found WHERE namespace IS NOT NULL`;
    return this.#db.rows<[string]>(sql, after ? `${after} ` : prefix, prefixEnd(prefix), limit).flat();
  }

  async measure(prefix: string): Promise<{ items: number; bytes: number }> {
    const sql = `SELECT count(*), total(octet_length(value) + octet_length(vectors)) FROM memory
      WHERE namespace >= ? AND namespace < ?`;
    const [items, bytes] = this.#db.row<[number, number]>(sql, prefix, prefixEnd(prefix))!;
    return { items, bytes };
  }

  sweep(now: number, limit: number): Promise<number> {
    return this.#erase(
      "DELETE FROM memory WHERE id IN (SELECT id FROM memory WHERE expires_at <= ? LIMIT ?)",
      now,
      limit,
    );
  }

  #erase(sql: string, ...values: (string | number)[]): Promise<number> {
    return this.#db.write(() => {
      const count = this.#db.run(sql, ...values);
      if (count > 0) this.#db.scrubSoon();
      return count;
    });
  }
}
