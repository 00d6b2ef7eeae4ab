import type { DueIndex, Entry, LogName } from "../store.ts";
import type { Changes, CopyMark, Indexes, LastWrite, ReadPiece, WholeThread, WholeThreads } from "../whole.ts";
import { LOG_NAMES, piecesOf } from "../whole.ts";
import { Batcher, inLockOrder } from "./batcher.ts";
import { BULK_MS, escapeName, unescapeName, type Database } from "./database.ts";
import { ENTRY } from "./functions.ts";
import { LARGE } from "./writes.ts";

const IDS_AT_ONCE = 500;
const WRITES_AT_ONCE = 64;

/**
 * `_copies` is the count that the row must have, or null to replace any row. `_head` has the rest of the row, and with
 * `oldest` the thread is continued and not replaced. A log is its events, a line each, and their times.
 * `_sent` names the documents that went ahead, through `add_documents`.
 */
export const WRITE_THREAD = `
CREATE FUNCTION add_documents(_thread text, _copies bigint, _names text[], _bodies text[]) RETURNS boolean ${ENTRY} AS $$
BEGIN
  IF coalesce((lock_thread(_thread)).copies, -1) <> _copies THEN RETURN false; END IF;
  INSERT INTO documents SELECT _thread, name, body FROM unnest(_names, _bodies) d (name, body) ON CONFLICT DO NOTHING;
  RETURN true;
END $$;

CREATE FUNCTION write_thread(_thread text, _copies bigint, _head jsonb, _view text, _notes text[], _names text[], _bodies text[],
  _user text, _user_times bigint[], _debug text, _debug_times bigint[], _sent text[]) RETURNS boolean ${ENTRY} AS $$
DECLARE _row threads := lock_thread(_thread);
BEGIN
  IF coalesce(_row.copies, -1) <> _copies THEN RETURN false; END IF;
  IF _head ? 'oldest' THEN
    DELETE FROM events WHERE thread = _thread AND log = 'user' AND seq < (_head -> 'oldest' -> 'user')::bigint;
    DELETE FROM events WHERE thread = _thread AND log = 'debug' AND seq < (_head -> 'oldest' -> 'debug')::bigint;
    DELETE FROM notes WHERE thread = _thread;
  ELSE
    PERFORM erase(_thread, _sent);
    _row.view_seq := NULL;
  END IF;
  -- The view may have moved on here, with the log trimmed under it, since the mark was read.
  IF (_head -> 'viewSeq')::bigint >= coalesce(_row.view_seq, 0) THEN
    _row.view_seq := _head -> 'viewSeq';
    INSERT INTO views VALUES (_thread, _view) ON CONFLICT (thread) DO UPDATE SET view = _view;
  END IF;
  INSERT INTO events (thread, log, seq, at, event)
    SELECT _thread, 'user', (_head -> 'user')::bigint + n, at, event
      FROM unnest(string_to_array(_user, E'\\n'), _user_times) WITH ORDINALITY e (event, at, n)
    UNION ALL SELECT _thread, 'debug', (_head -> 'debug')::bigint + n, at, event
      FROM unnest(string_to_array(_debug, E'\\n'), _debug_times) WITH ORDINALITY e (event, at, n);
  INSERT INTO notes (thread, note) SELECT _thread, unnest(_notes);
  DELETE FROM documents WHERE thread = _thread
    AND name = ANY (ARRAY(SELECT name FROM unnest(_names, _bodies) d (name, body) WHERE body IS NULL));
  INSERT INTO documents SELECT _thread, name, body FROM unnest(_names, _bodies) d (name, body) WHERE body IS NOT NULL
    ON CONFLICT (thread, name) DO UPDATE SET body = excluded.body WHERE documents.body <> excluded.body;

  DELETE FROM hints WHERE thread = _thread;
  DELETE FROM listings WHERE thread = _thread;
  PERFORM index_thread(_thread, _head -> 'hints', NULL);
  PERFORM list_thread(directory, _thread, at) FROM jsonb_to_recordset(_head -> 'listings') l (directory text, at bigint);
  INSERT INTO threads AS t (id, revision, record, expires, copies, copied_commit, view_seq, user_seq, user_at, debug_seq, debug_at)
    VALUES (_thread, (_head -> 'revision')::bigint, _head ->> 'record', (_head ->> 'expiresAt')::bigint,
      coalesce(_row.copies, 0) + 1, _head ->> 'commit', coalesce(_row.view_seq, 0),
      coalesce((_head -> 'user')::bigint + cardinality(_user_times), 0), coalesce(_user_times[cardinality(_user_times)], 0),
      coalesce((_head -> 'debug')::bigint + cardinality(_debug_times), 0), coalesce(_debug_times[cardinality(_debug_times)], 0))
    ON CONFLICT (id) DO UPDATE SET revision = excluded.revision, record = excluded.record, expires = excluded.expires,
      copies = excluded.copies, copied_commit = excluded.copied_commit, view_seq = excluded.view_seq,
      user_seq = greatest(t.user_seq, excluded.user_seq), user_at = greatest(t.user_at, excluded.user_at),
      debug_seq = greatest(t.debug_seq, excluded.debug_seq), debug_at = greatest(t.debug_at, excluded.debug_at),
      lease = NULL, lease_until = 0;
  RETURN true;
END $$;`;

/** Takes the place of `write_thread` where a run has only appended since the last copy. `_notes` has only the new notes. */
export const EXTEND_THREAD = `
CREATE FUNCTION extend_thread(_thread text, _copies bigint, _head jsonb, _notes text[], _names text[], _bodies text[],
  _user text, _user_times bigint[], _debug text, _debug_times bigint[]) RETURNS boolean ${ENTRY} AS $$
BEGIN
  UPDATE threads SET copies = copies + 1,
      user_seq = greatest(user_seq, (_head -> 'user')::bigint + cardinality(_user_times)),
      user_at = greatest(user_at, _user_times[cardinality(_user_times)]),
      debug_seq = greatest(debug_seq, (_head -> 'debug')::bigint + cardinality(_debug_times)),
      debug_at = greatest(debug_at, _debug_times[cardinality(_debug_times)])
    WHERE id = _thread AND copies = _copies AND copied_commit = _head ->> 'commit'
      -- After a failover of Postgres, the count of copies can repeat.
      AND (SELECT count(*) FROM notes WHERE thread = _thread) = (_head -> 'notesBefore')::bigint;
  IF NOT FOUND THEN RETURN false; END IF;
  INSERT INTO events (thread, log, seq, at, event)
    SELECT _thread, 'user', (_head -> 'user')::bigint + n, at, event
      FROM unnest(string_to_array(_user, E'\\n'), _user_times) WITH ORDINALITY e (event, at, n)
    UNION ALL SELECT _thread, 'debug', (_head -> 'debug')::bigint + n, at, event
      FROM unnest(string_to_array(_debug, E'\\n'), _debug_times) WITH ORDINALITY e (event, at, n);
  INSERT INTO notes (thread, note) SELECT _thread, unnest(_notes);
  IF array_position(_bodies, NULL) IS NOT NULL THEN
    DELETE FROM documents WHERE thread = _thread
      AND name = ANY (ARRAY(SELECT name FROM unnest(_names, _bodies) d (name, body) WHERE body IS NULL));
  END IF;
  INSERT INTO documents SELECT _thread, name, body FROM unnest(_names, _bodies) d (name, body) WHERE body IS NOT NULL
    ON CONFLICT (thread, name) DO UPDATE SET body = excluded.body WHERE documents.body <> excluded.body;
  RETURN true;
END $$;`;

/** A thread that no working set wrote is named by its own last write. */
const COMMIT = "coalesce(copied_commit, revision || '@' || user_at)";

type Part = "thread" | "view" | "document" | "deferred" | "note" | LogName;

/** The arguments of `write_thread`. */
interface Encoded {
  thread: string;
  json: string;
}

export class PostgresThreads implements WholeThreads {
  readonly #db: Database;
  readonly #marks = new Batcher((threads: string[]) => this.#readMarks(threads));
  readonly #writes = new Batcher(
    inLockOrder((writes: Encoded[]) => this.#send(writes, "promptly")),
    { size: WRITES_AT_ONCE },
  );

  constructor(db: Database) {
    this.#db = db;
  }

  async *ids(): AsyncIterable<string[]> {
    const sql = `SELECT id FROM ${this.#db.schema}.threads WHERE id > $1 ORDER BY id LIMIT ${IDS_AT_ONCE}`;
    for (let after = ""; ;) {
      const ids = (await this.#db.rows<[string]>(sql, [after])).flat();
      if (ids.length === 0) return;
      yield ids;
      after = ids.at(-1)!;
    }
  }

  async lastWrite(thread: string): Promise<LastWrite | undefined> {
    const mark = await this.mark(thread);
    return mark && { revision: mark.revision, ...mark.heads.user };
  }

  /** Documents past `room` bytes are deferred. */
  async read(thread: string, room = Number.MAX_SAFE_INTEGER): Promise<Changes | undefined> {
    const { schema } = this.#db;
    // One statement sees one state of all the tables.
    const rows = await this.#db.rows<[Part, number, number, string, string]>(
      `SELECT 'thread', revision, expires, ${COMMIT}, record FROM ${schema}.threads WHERE id = $1 AND ${this.#lasts}
       UNION ALL SELECT 'view', view_seq, 0, '', view FROM ${schema}.views JOIN ${schema}.threads ON id = thread WHERE id = $1
       UNION ALL SELECT log, seq, at, '', event FROM ${schema}.events WHERE thread = $1
       UNION ALL SELECT CASE WHEN fits THEN 'document' ELSE 'deferred' END, 0, octet_length(body), name, CASE WHEN fits THEN body END
         FROM (SELECT name, body, sum(octet_length(body)) OVER (ORDER BY name) <= $2 AS fits
           FROM ${schema}.documents WHERE thread = $1) sized
       UNION ALL SELECT 'note', id, 0, '', note FROM ${schema}.notes WHERE thread = $1`,
      [thread, room],
      BULK_MS,
    );
    const of = (part: Part) => rows.filter((row) => row[0] === part).sort((a, b) => a[1] - b[1]);
    const entries = (log: LogName) => of(log).map(([, seq, at, , event]): Entry => ({ seq, at, event }));
    const [[head], [view]] = [of("thread"), of("view")];
    if (!head) return undefined;
    const [, revision, expiresAt, commit, record] = head;
    return {
      revision,
      record,
      expiresAt,
      commit,
      logs: { user: entries("user"), debug: entries("debug") },
      view: view ? { seq: view[1], text: view[4] } : null,
      documents: new Map(of("document").map(([, , , name, body]) => [unescapeName(name), body])),
      deferred: of("deferred").map(([, , bytes, name]) => [unescapeName(name), bytes]),
      notes: of("note").map((row) => row[4]),
    };
  }

  async write(thread: string, whole: WholeThread, indexes: Indexes): Promise<void> {
    await this.#write(thread, null, { ...whole, commit: undefined }, indexes);
  }

  mark(thread: string): Promise<CopyMark | undefined> {
    return this.#marks.add(thread);
  }

  /** Writes what a working set has, unless the copy is no longer the one that `mark` describes. */
  async continue(
    thread: string,
    mark: CopyMark | undefined,
    changes: Changes,
    indexes: Indexes,
    read: ReadPiece,
  ): Promise<boolean> {
    const copies = mark?.copies ?? -1;
    // Nothing refers to these until the rest is written. One that an earlier try has sent need not go again.
    for (const names of piecesOf(await this.#lacking(thread, changes.deferred))) {
      const piece = await read(names);
      if (!piece) return false;
      const sql = `SELECT ${this.#db.schema}.add_documents($1, $2, $3, $4)`;
      const values = [thread, copies, names.map(escapeName), [...piece.values()]];
      if (!(await this.#db.large<[boolean]>(sql, values))[0]![0]) return false;
    }
    return this.#write(thread, copies, { ...changes, notesBefore: mark?.notes }, indexes);
  }

  /** Like the store's `takeDue`, with each hint's thread. */
  takeDue(index: DueIndex, limit: number, holdMs: number): Promise<[hint: string, thread: string][]> {
    return this.#db.rows(`SELECT * FROM ${this.#db.schema}.take_due($1, $2, $3)`, [index, limit, holdMs]);
  }

  get #lasts(): string {
    return `(expires IS NULL OR expires > ${this.#db.schema}.now_ms())`;
  }

  async #lacking(thread: string, deferred: Changes["deferred"]): Promise<Changes["deferred"]> {
    if (deferred.length === 0) return [];
    const sql = `SELECT name FROM ${this.#db.schema}.documents WHERE thread = $1`;
    const held = new Set((await this.#db.rows<[string]>(sql, [thread])).flat());
    return deferred.filter(([name]) => !held.has(escapeName(name)));
  }

  async #write(
    thread: string,
    copies: number | null,
    {
      logs,
      view,
      notes,
      documents,
      deferred = [],
      ...row
    }: WholeThread & Partial<Changes> & { notesBefore?: number | undefined },
    { hints, listings }: Indexes,
  ): Promise<boolean> {
    const head = {
      ...row,
      ...Object.fromEntries(LOG_NAMES.map((log) => [log, logs[log][0] && logs[log][0].seq - 1])),
      viewSeq: view?.seq,
      hints,
      listings: listings.map(({ directory, at }) => ({ directory: escapeName(directory), at })),
    };
    const json = JSON.stringify({
      thread,
      copies,
      head,
      view: view?.text,
      notes,
      names: Array.from(documents.keys(), escapeName),
      bodies: [...documents.values()],
      user_events: logs.user.map(({ event }) => event).join("\n"),
      user_times: logs.user.map(({ at }) => at),
      debug_events: logs.debug.map(({ event }) => event).join("\n"),
      debug_times: logs.debug.map(({ at }) => at),
      sent: deferred.map(([name]) => escapeName(name)),
    });
    const batched = json.length <= LARGE ? await this.#writes.add({ thread, json }) : null;
    return batched ?? (await this.#send([{ thread, json }], "large"))[0]!;
  }

  /** A batch does not wait for a thread that is locked. It answers null for that one, which is then sent alone. */
  async #send(writes: Encoded[], how: "promptly" | "large"): Promise<(boolean | null)[]> {
    const { schema } = this.#db;
    const row = `SELECT FROM ${schema}.threads WHERE id = thread`;
    const isFree = how === "large" ? "true" : `EXISTS (${row} FOR UPDATE SKIP LOCKED) OR NOT EXISTS (${row} OFFSET 0)`;
    const rows = await this.#db[how]<[boolean | null]>(
      `SELECT CASE WHEN NOT (${isFree}) THEN NULL
         WHEN head ? 'onlyAppended' THEN ${schema}.extend_thread(thread, copies, head, notes, names, bodies,
           user_events, user_times, debug_events, debug_times)
         ELSE ${schema}.write_thread(thread, copies, head, view, notes, names, bodies,
           user_events, user_times, debug_events, debug_times, sent) END
       FROM json_to_recordset($1) w (thread text, copies bigint, head jsonb, view text, notes text[], names text[], bodies text[],
         user_events text, user_times bigint[], debug_events text, debug_times bigint[], sent text[])`,
      [`[${writes.map(({ json }) => json).join()}]`],
    );
    return rows.flat();
  }

  async #readMarks(threads: string[]): Promise<(CopyMark | undefined)[]> {
    const rows = await this.#db.promptly<[string, CopyMark]>(
      `SELECT id, json_build_object('commit', ${COMMIT}, 'revision', revision, 'copies', copies, 'viewSeq', view_seq,
         'notes', (SELECT count(*) FROM ${this.#db.schema}.notes WHERE thread = threads.id),
         'foreign', copied_commit IS NULL, 'deleted', expires IS NOT NULL, 'heads', json_build_object(
           'user', json_build_object('seq', user_seq, 'at', user_at), 'debug', json_build_object('seq', debug_seq, 'at', debug_at)))
       FROM ${this.#db.schema}.threads WHERE id = ANY ($1) AND ${this.#lasts}`,
      [threads],
    );
    const found = new Map(rows);
    return threads.map((thread) => found.get(thread));
  }
}
