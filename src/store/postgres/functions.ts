import { COMMIT_ID_MS, PAGE_BYTES } from "../store.ts";

// Each write is a function, so that it is one round trip and one transaction, with plans that the server keeps.

const NOTICE_MS = 30_000;

/**
 * For a function that pods call. A plan is made once, perhaps while the tables are still empty, and then only a plan
 * that walks indexes stays quick. Walking them in the order of the arguments also keeps two batches from deadlocking.
 */
export const ENTRY = `LANGUAGE plpgsql SET search_path FROM CURRENT SET plan_cache_mode = force_generic_plan
  SET enable_seqscan = off SET enable_hashjoin = off SET enable_mergejoin = off SET enable_bitmapscan = off SET jit = off`;

export const FUNCTIONS = `
CREATE FUNCTION now_ms() RETURNS bigint LANGUAGE sql AS $$
  SELECT floor(date_part('epoch', clock_timestamp()) * 1000)::bigint
$$;

-- Tells every pod. What is too long for NOTIFY, or must reach pods that cannot listen, goes through a table.
CREATE FUNCTION post(_body text) RETURNS void ${ENTRY} AS $$
DECLARE _deployment deployment;
BEGIN
  SELECT * INTO _deployment FROM deployment;
  IF octet_length(_body) >= 8000 OR _deployment.polled_until > now_ms() THEN
    INSERT INTO notices (at, body) VALUES (now_ms(), _body);
    _body := '';
  END IF;
  PERFORM pg_notify(_deployment.id, _body);
END $$;

CREATE FUNCTION erase(_thread text, _but_documents text[] DEFAULT '{}') RETURNS void LANGUAGE plpgsql AS $$
BEGIN
  DELETE FROM threads WHERE id = _thread;
  DELETE FROM events WHERE thread = _thread;
  DELETE FROM views WHERE thread = _thread;
  DELETE FROM documents WHERE thread = _thread AND name NOT IN (SELECT unnest(_but_documents));
  DELETE FROM notes WHERE thread = _thread;
END $$;

-- Locks the thread, also one that does not exist yet, and returns its row.
CREATE FUNCTION lock_thread(_thread text) RETURNS threads LANGUAGE plpgsql AS $$
DECLARE _row threads;
BEGIN
  SELECT * INTO _row FROM threads WHERE id = _thread FOR UPDATE;
  IF NOT FOUND THEN
    PERFORM pg_advisory_xact_lock(hashtextextended(current_schema() || _thread, 0));
    SELECT * INTO _row FROM threads WHERE id = _thread FOR UPDATE;
  END IF;
  IF _row.expires <= now_ms() THEN
    PERFORM erase(_thread);
    RETURN NULL;
  END IF;
  RETURN _row;
END $$;

-- Returns the log's last seq before and after, its time before, and its time after.
CREATE FUNCTION add_events(_thread text, _log text, _events jsonb, _seq bigint, _at bigint) RETURNS bigint[]
LANGUAGE plpgsql AS $$
DECLARE _now bigint := greatest(now_ms(), _at);
BEGIN
  IF _events = '[]' THEN RETURN ARRAY[_seq, _seq, _at, _at]; END IF;
  INSERT INTO events (thread, log, seq, at, event)
    SELECT _thread, _log, _seq + n, _now, event FROM jsonb_array_elements_text(_events) WITH ORDINALITY e (event, n);
  RETURN ARRAY[_seq, _seq + jsonb_array_length(_events), _at, _now];
END $$;

-- Takes pairs of a name and a body, which is null for a document that goes.
CREATE FUNCTION put_documents(_thread text, _documents jsonb) RETURNS void LANGUAGE plpgsql AS $$
BEGIN
  IF _documents = '[]' THEN RETURN; END IF;
  WITH given AS (SELECT d ->> 0 AS name, d ->> 1 AS body FROM jsonb_array_elements(_documents) d),
    removed AS (
      DELETE FROM documents WHERE thread = _thread AND name = ANY (ARRAY(SELECT name FROM given WHERE body IS NULL)))
  INSERT INTO documents SELECT _thread, name, body FROM given WHERE body IS NOT NULL
    ON CONFLICT (thread, name) DO UPDATE SET body = excluded.body WHERE documents.body <> excluded.body;
END $$;

CREATE FUNCTION list_thread(_directory text, _thread text, _at bigint) RETURNS void LANGUAGE plpgsql AS $$
BEGIN
  INSERT INTO listings (thread, directory, at) VALUES (_thread, _directory, _at)
    ON CONFLICT (thread, directory) DO UPDATE SET at = greatest(listings.at, _at);
END $$;

CREATE FUNCTION index_thread(_thread text, _hints jsonb, _listed jsonb) RETURNS void LANGUAGE plpgsql AS $$
BEGIN
  INSERT INTO hints (kind, name, at, thread)
    SELECT index, name, at, _thread FROM jsonb_to_recordset(_hints) h (index text, name text, at bigint)
    ON CONFLICT (kind, name) DO UPDATE SET at = least(hints.at, excluded.at);
  IF _listed IS NOT NULL THEN PERFORM list_thread(_listed ->> 'directory', _thread, (_listed -> 'at')::bigint); END IF;
END $$;

CREATE FUNCTION commit_thread(_thread text, _commit jsonb) RETURNS jsonb LANGUAGE plpgsql AS $$
DECLARE
  _row threads := lock_thread(_thread);
  _lease jsonb := _commit -> 'lease';
  _now bigint := now_ms();
  _user bigint[];
BEGIN
  IF EXISTS (SELECT FROM commits WHERE id = _commit ->> 'id') THEN RETURN '"repeated"'; END IF;
  IF coalesce(_row.revision, 0) <> (_commit -> 'revision')::bigint
    OR encode(sha256(convert_to(_row.record, 'UTF8')), 'hex') <> _commit ->> 'previous'
    OR (_lease -> 'ifExpired' = 'true' AND _row.lease_until > _now) THEN RETURN '"conflict"'; END IF;
  IF (_commit -> 'appended')::bigint > coalesce(_row.number, 0) THEN RETURN '"refused"'; END IF;

  INSERT INTO commits VALUES (_commit ->> 'id', _now);
  IF _commit ? 'eraseFor' THEN PERFORM erase(_thread); END IF;
  IF _commit -> 'clearNotes' = 'true' THEN DELETE FROM notes WHERE thread = _thread; END IF;
  PERFORM put_documents(_thread, _commit -> 'documents');
  PERFORM index_thread(_thread, _commit -> 'hints', _commit -> 'listed');
  _user := add_events(_thread, 'user', _commit -> 'events', coalesce(_row.user_seq, 0), coalesce(_row.user_at, 0));
  INSERT INTO threads AS t (id, revision, record, expires, user_seq, user_at, lease, lease_until)
    VALUES (_thread, coalesce(_row.revision, 0) + 1, _commit ->> 'record', _now + (_commit -> 'eraseFor')::bigint,
      _user[2], _user[4], _lease ->> 'token', coalesce(_now + (_lease -> 'ms')::bigint, 0))
    ON CONFLICT (id) DO UPDATE SET revision = excluded.revision, record = excluded.record, copied_commit = NULL,
      user_seq = excluded.user_seq, user_at = excluded.user_at,
      lease = CASE WHEN _lease IS NULL THEN t.lease ELSE excluded.lease END,
      lease_until = CASE WHEN _lease IS NULL THEN t.lease_until ELSE excluded.lease_until END,
      number = CASE WHEN _lease IS NULL THEN t.number ELSE 0 END;
  RETURN jsonb_build_object('user', _user);
END $$;

CREATE FUNCTION append_to_thread(_thread text, _append jsonb) RETURNS jsonb LANGUAGE plpgsql AS $$
DECLARE
  _row threads;
  _number bigint := _append -> 'number';
  _user bigint[];
  _debug bigint[];
BEGIN
  SELECT * INTO _row FROM threads WHERE id = _thread AND lease = _append ->> 'lease' FOR UPDATE;
  IF NOT FOUND OR _number > _row.number + 1 THEN RETURN '"refused"'; END IF;
  IF _number <= _row.number THEN RETURN '"repeated"'; END IF;

  PERFORM put_documents(_thread, _append -> 'documents');
  INSERT INTO notes (thread, note) SELECT _thread, jsonb_array_elements_text(_append -> 'notes');
  _user := add_events(_thread, 'user', _append -> 'events', _row.user_seq, _row.user_at);
  _debug := add_events(_thread, 'debug', _append -> 'debug', _row.debug_seq, _row.debug_at);
  UPDATE threads SET number = _number, user_seq = _user[2], user_at = _user[4], debug_seq = _debug[2], debug_at = _debug[4]
    WHERE id = _thread;
  RETURN jsonb_build_object('user', _user, 'debug', _debug);
END $$;

-- Carries out a list of writes, and posts one notice for them all. Returns a row for each.
CREATE FUNCTION write(_pod text, _writes jsonb) RETURNS SETOF jsonb ${ENTRY} AS $$
DECLARE
  _write jsonb;
  _thread text;
  _reply jsonb;
  _log text;
  _notice text := '';
BEGIN
  FOR _write IN SELECT jsonb_array_elements(_writes) LOOP
    _thread := _write ->> 'thread';
    _reply := 'true';
    CASE _write ->> 'do'
      WHEN 'commit' THEN _reply := commit_thread(_thread, _write);
      WHEN 'append' THEN _reply := append_to_thread(_thread, _write);
      WHEN 'renew' THEN
        UPDATE threads SET lease_until = now_ms() + (_write -> 'ms')::bigint WHERE id = _thread AND lease = _write ->> 'lease';
        _reply := to_jsonb(FOUND);
      WHEN 'list' THEN
        PERFORM list_thread(_write ->> 'directory', _thread, (_write -> 'at')::bigint);
        SELECT to_jsonb(count(*)) INTO _reply FROM listings WHERE directory = _write ->> 'directory';
      WHEN 'unlist' THEN
        DELETE FROM listings WHERE thread = _thread AND directory = _write ->> 'directory' AND at < (_write -> 'at')::bigint;
      WHEN 'moveHint' THEN
        UPDATE hints SET at = (_write -> 'at')::bigint WHERE kind = _write ->> 'index' AND name = _write ->> 'name';
      WHEN 'dropHint' THEN DELETE FROM hints WHERE kind = _write ->> 'index' AND name = _write ->> 'name';
      WHEN 'post' THEN _notice := _notice || E'\\n' || (_write ->> 'line');
    END CASE;
    FOREACH _log IN ARRAY ARRAY['user', 'debug'] LOOP
      CONTINUE WHEN (_reply -> _log -> 0 <> _reply -> _log -> 1) IS NOT TRUE;
      _notice := concat_ws(' ', _notice || E'\\n' || _log, _thread, _reply -> _log -> 0, _reply -> _log -> 1, _reply -> _log -> 2);
    END LOOP;
    RETURN NEXT _reply;
  END LOOP;
  IF _notice <> '' THEN PERFORM post(_pod || _notice); END IF;
END $$;

-- Appends that hold nothing but events, which is nearly all of them. Each has its events in one text, a line each.
-- Returns a line for each append that was stored: its place in the arguments, and then what add_events returns.
CREATE FUNCTION append_events(_pod text, _threads text[], _leases text[], _numbers bigint[], _lines text[]) RETURNS text
${ENTRY} AS $$
DECLARE
  _now bigint := now_ms();
  _notice text;
  _reply text;
BEGIN
  WITH given AS (
    SELECT thread, lease, number, string_to_array(lines, E'\\n') AS events, place
    FROM unnest(_threads, _leases, _numbers, _lines) WITH ORDINALITY g (thread, lease, number, lines, place)
  ), stored AS (
    UPDATE threads t SET number = g.number, user_seq = t.user_seq + cardinality(g.events), user_at = greatest(t.user_at, _now)
    FROM given g, threads was
    WHERE was.id = g.thread AND t.id = was.id AND t.lease = g.lease AND t.number = g.number - 1 AND t.user_seq = was.user_seq
    RETURNING g.place, g.thread, g.events, was.user_seq AS after, t.user_seq AS last, was.user_at AS previous, t.user_at AS at
  ), added AS (
    INSERT INTO events (thread, log, seq, at, event)
    SELECT thread, 'user', after + n, at, event FROM stored, unnest(events) WITH ORDINALITY e (event, n)
  )
  SELECT string_agg(concat_ws(' ', 'user', thread, after, last, previous), E'\\n'),
    string_agg(concat_ws(' ', place, after, last, previous, at), E'\\n') INTO _notice, _reply FROM stored;
  IF _notice IS NOT NULL THEN PERFORM post(_pod || E'\\n' || _notice); END IF;
  RETURN _reply;
END $$;

-- Returns the log's head, and lines that alternate between an entry's seq and time, and its event.
CREATE FUNCTION read_log(_thread text, _log text, _seq bigint, _limit bigint, OUT head bigint, OUT lines text)
STABLE ${ENTRY} AS $$
BEGIN
  SELECT CASE _log WHEN 'user' THEN user_seq ELSE debug_seq END INTO head FROM threads
    WHERE id = _thread AND (expires IS NULL OR expires > now_ms());
  IF head IS NULL OR head < _seq OR _limit = 0 THEN RETURN; END IF;
  SELECT string_agg(concat(seq, ' ', at, E'\\n', event), E'\\n' ORDER BY seq) INTO lines FROM (
    SELECT *, sum(octet_length(event)) OVER earlier - first_value(octet_length(event)) OVER earlier AS before
    FROM (SELECT seq, at, event FROM events WHERE thread = _thread AND log = _log AND seq >= _seq ORDER BY seq LIMIT _limit) page
    WINDOW earlier AS (ORDER BY seq ROWS BETWEEN UNBOUNDED PRECEDING AND 1 PRECEDING)) sized
  WHERE coalesce(before, 0) <= ${PAGE_BYTES};
END $$;

CREATE FUNCTION put_view(_thread text, _seq bigint, _view text, _keep_events bigint, _keep_ms bigint) RETURNS void
${ENTRY} AS $$
DECLARE
  _row threads;
  _log text;
  _head bigint;
  _oldest bigint;
  _cutoff bigint := now_ms() - _keep_ms;
BEGIN
  UPDATE threads SET view_seq = _seq WHERE id = _thread AND _seq BETWEEN view_seq AND user_seq AND expires IS NULL
    RETURNING * INTO _row;
  IF NOT FOUND THEN RETURN; END IF;
  INSERT INTO views VALUES (_thread, _view) ON CONFLICT (thread) DO UPDATE SET view = _view;
  FOREACH _log IN ARRAY ARRAY['user', 'debug'] LOOP
    _head := CASE _log WHEN 'user' THEN _row.user_seq ELSE _row.debug_seq END;
    SELECT seq INTO _oldest FROM events
      WHERE thread = _thread AND log = _log AND seq > _head - _keep_events AND at > _cutoff ORDER BY seq LIMIT 1;
    DELETE FROM events
      WHERE thread = _thread AND log = _log AND seq < least(_oldest, CASE _log WHEN 'user' THEN _seq ELSE _head END);
  END LOOP;
END $$;

CREATE FUNCTION take_due(_kind text, _limit bigint, _hold_ms bigint) RETURNS TABLE (hint text, of_thread text) ${ENTRY} AS $$
DECLARE _now bigint := now_ms();
BEGIN
  RETURN QUERY
    WITH due AS (SELECT name, at FROM hints WHERE kind = _kind AND at <= _now ORDER BY at LIMIT _limit FOR UPDATE SKIP LOCKED),
      held AS (
        UPDATE hints h SET at = _now + _hold_ms FROM due WHERE h.kind = _kind AND h.name = due.name
        RETURNING h.name, h.thread, due.at)
    SELECT name, thread FROM held ORDER BY at;
END $$;

-- Removes what has run out. One pod at a time is enough.
CREATE FUNCTION tidy() RETURNS void ${ENTRY} AS $$
DECLARE _now bigint := now_ms();
BEGIN
  IF NOT pg_try_advisory_xact_lock(hashtext(current_schema()), 1) THEN RETURN; END IF;
  DELETE FROM commits WHERE at < _now - ${COMMIT_ID_MS};
  DELETE FROM notices WHERE at < _now - ${NOTICE_MS};
  PERFORM erase(id) FROM (SELECT id FROM threads WHERE expires <= _now LIMIT 1000 FOR UPDATE SKIP LOCKED) expired;
END $$;`;
