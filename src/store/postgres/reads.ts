import type { Entry, Listing, LogName, Page, Stored } from "../store.ts";
import { Batcher } from "./batcher.ts";
import { escapeName, unescapeName, type Database } from "./database.ts";
import { ENTRY } from "./functions.ts";

/** How many of a pod's connections its batches of reads may take. */
const IN_FLIGHT = 2;
/** A batch ends with the read that takes its answer past this size. */
const BATCH_BYTES = 4 * 2 ** 20;

/** Each row has the place of the read that it answers. The last row has none, and says how many reads were answered. */
export const READ_MANY = `
CREATE FUNCTION read_many(_reads jsonb)
RETURNS TABLE (place bigint, number_1 bigint, number_2 bigint, label text, content text) STABLE ${ENTRY} AS $$
DECLARE
  _read jsonb;
  _of text;
  _rows refcursor;
  _bytes bigint := 0;
  _now bigint := now_ms();
BEGIN
  FOR _read, place IN SELECT * FROM jsonb_array_elements(_reads) WITH ORDINALITY LOOP
    _of := _read ->> 'of';
    CASE _read ->> 'get'
      WHEN 'record' THEN OPEN _rows FOR SELECT revision, lease_until, NULL, record FROM threads
        WHERE id = _of AND (expires IS NULL OR expires > _now);
      WHEN 'range' THEN OPEN _rows FOR SELECT head, 0, NULL, lines
        FROM read_log(_of, _read ->> 'log', (_read -> 'seq')::bigint, (_read -> 'limit')::bigint);
      WHEN 'view' THEN OPEN _rows FOR SELECT 0, 0, NULL, view FROM views WHERE thread = _of;
      WHEN 'documents' THEN OPEN _rows FOR SELECT 0, 0, name, body FROM documents
        WHERE thread = _of AND name = ANY (ARRAY(SELECT jsonb_array_elements_text(_read -> 'names')));
      WHEN 'names' THEN OPEN _rows FOR SELECT 0, 0, name, NULL FROM documents
        WHERE thread = _of AND name >= _read ->> 'prefix' AND starts_with(name, _read ->> 'prefix');
      WHEN 'notes' THEN OPEN _rows FOR SELECT 0, 0, NULL, note FROM notes WHERE thread = _of ORDER BY id;
      WHEN 'listings' THEN OPEN _rows FOR SELECT at, 0, thread, NULL FROM listings
        WHERE directory = _of AND (at, thread) < ((_read -> 'at')::bigint, _read ->> 'thread')
        ORDER BY at DESC, thread DESC LIMIT (_read -> 'limit')::bigint;
    END CASE;
    LOOP
      FETCH _rows INTO number_1, number_2, label, content;
      EXIT WHEN NOT FOUND;
      _bytes := _bytes + coalesce(octet_length(label), 0) + coalesce(octet_length(content), 0);
      RETURN NEXT;
    END LOOP;
    CLOSE _rows;
    EXIT WHEN _bytes > ${BATCH_BYTES};
  END LOOP;
  RETURN QUERY SELECT NULL::bigint, place, _now, NULL, NULL;
END $$;`;

/** One of the cases of the function `read_many`. */
interface Read {
  get: "record" | "range" | "view" | "documents" | "names" | "notes" | "listings";
  /** A thread, or a directory. */
  of: string;
  [field: string]: unknown;
}

type Row = [place: number, first: number, second: number, label: string, content: string];

interface Answer {
  rows: Row[];
  /** Postgres's clock. */
  now: number;
}

/**
 * A pod's reads of threads, gathered into few statements. When thousands of clients return at once, they cost a round trip
 * for each few hundred reads, and leave the other connections to the runs.
 */
export class Reads {
  readonly #database: Database;
  readonly #batcher = new Batcher((reads: Read[]) => this.#send(reads), { inFlight: IN_FLIGHT });

  constructor(database: Database) {
    this.#database = database;
  }

  async record(thread: string): Promise<Stored> {
    const { rows, now } = await this.#batcher.add({ get: "record", of: thread });
    const [, revision = 0, leaseUntil = 0, , record = null] = rows[0] ?? [];
    return { revision, record, leaseUntil, now };
  }

  async range(thread: string, log: LogName, seq: number, limit: number): Promise<Page> {
    const [, head, , , text] = (await this.#rows({ get: "range", of: thread, log, seq, limit }))[0]!;
    const lines = text?.split("\n") ?? [];
    const entries: Entry[] = [];
    for (let line = 1; line < lines.length; line += 2) {
      const [entrySeq, at] = lines[line - 1]!.split(" ");
      entries.push({ seq: Number(entrySeq), at: Number(at), event: lines[line]! });
    }
    return { entries, head: head ?? 0 };
  }

  async view(thread: string): Promise<string | null> {
    return (await this.#rows({ get: "view", of: thread }))[0]?.[4] ?? null;
  }

  async documents(thread: string, given: readonly string[]): Promise<(string | null)[]> {
    if (given.length === 0) return [];
    const names = given.map(escapeName);
    const rows = await this.#rows({ get: "documents", of: thread, names });
    const found = new Map(rows.map(([, , , name, body]) => [name, body]));
    return names.map((name) => found.get(name) ?? null);
  }

  async documentNames(thread: string, prefix: string): Promise<string[]> {
    const rows = await this.#rows({ get: "names", of: thread, prefix: escapeName(prefix) });
    return rows.map(([, , , name]) => unescapeName(name));
  }

  async notes(thread: string): Promise<string[]> {
    return (await this.#rows({ get: "notes", of: thread })).map(([, , , , note]) => note);
  }

  async listings(directory: string, after: Listing | undefined, limit: number): Promise<Listing[]> {
    const cursor = { at: after?.at ?? Number.MAX_SAFE_INTEGER, thread: escapeName(after?.thread ?? "") };
    const rows = await this.#rows({ get: "listings", of: escapeName(directory), ...cursor, limit });
    return rows.map(([, at, , thread]) => ({ thread, at }));
  }

  async #rows(read: Read): Promise<Row[]> {
    return (await this.#batcher.add(read)).rows;
  }

  async #send(reads: Read[]): Promise<Answer[]> {
    const sql = { name: "read_many", text: `SELECT * FROM ${this.#database.schema}.read_many($1)` };
    const rows = await this.#database.promptly<Row>(sql, [JSON.stringify(reads)]);
    const [, answered, now] = rows.pop()!;
    const answers = Array.from({ length: answered }, (): Answer => ({ rows: [], now }));
    for (const row of rows) answers[row[0] - 1]!.rows.push(row);
    return answers;
  }
}
