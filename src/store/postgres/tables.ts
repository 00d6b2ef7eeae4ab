// Times are milliseconds since 1970. JSON is kept as text, because jsonb refuses an escaped NUL and half a surrogate
// pair, which a tool's output or a split token can hold. Names sort by their bytes, as they do in the other stores.

export const TABLES = `
CREATE TABLE deployment (
  id text PRIMARY KEY DEFAULT 'threadwire_' || replace(gen_random_uuid()::text, '-', ''),
  polled_until bigint NOT NULL DEFAULT 0);
INSERT INTO deployment DEFAULT VALUES;

-- Every append updates its thread's row. Free space on the page lets Postgres do that without touching an index.
CREATE TABLE threads (
  id text COLLATE "C" PRIMARY KEY,
  revision bigint NOT NULL, expires bigint,
  lease_until bigint NOT NULL DEFAULT 0, number bigint NOT NULL DEFAULT 0,
  user_seq bigint NOT NULL DEFAULT 0, user_at bigint NOT NULL DEFAULT 0,
  debug_seq bigint NOT NULL DEFAULT 0, debug_at bigint NOT NULL DEFAULT 0,
  view_seq bigint NOT NULL DEFAULT 0, copies bigint NOT NULL DEFAULT 0,
  lease text, copied_commit text, record text NOT NULL) WITH (fillfactor = 70);
CREATE INDEX threads_expiry ON threads (expires) WHERE expires IS NOT NULL;

CREATE TABLE events (
  seq bigint, at bigint NOT NULL, thread text COLLATE "C", log text COLLATE "C", event text NOT NULL,
  PRIMARY KEY (thread, log, seq));
CREATE TABLE views (thread text COLLATE "C" PRIMARY KEY, view text NOT NULL);
CREATE TABLE documents (thread text COLLATE "C", name text COLLATE "C", body text NOT NULL, PRIMARY KEY (thread, name));
CREATE TABLE notes (
  id bigint GENERATED ALWAYS AS IDENTITY, thread text COLLATE "C", note text NOT NULL, PRIMARY KEY (thread, id));

CREATE TABLE commits (id text COLLATE "C" PRIMARY KEY, at bigint NOT NULL);
CREATE TABLE hints (
  at bigint NOT NULL, kind text COLLATE "C", name text COLLATE "C", thread text COLLATE "C" NOT NULL,
  PRIMARY KEY (kind, name));
CREATE INDEX hints_due ON hints (kind, at);
CREATE INDEX hints_thread ON hints (thread);
CREATE TABLE listings (
  at bigint NOT NULL, thread text COLLATE "C", directory text COLLATE "C", PRIMARY KEY (thread, directory));
CREATE INDEX listings_order ON listings (directory, at, thread);

CREATE UNLOGGED TABLE notices (
  id bigint GENERATED ALWAYS AS IDENTITY PRIMARY KEY,
  writer xid8 NOT NULL DEFAULT pg_current_xact_id(), at bigint NOT NULL, body text NOT NULL);
CREATE INDEX notices_writer ON notices (writer);

CREATE TABLE memory (
  namespace text COLLATE "C", key text COLLATE "C", created bigint NOT NULL, updated_at bigint NOT NULL,
  ttl_ms bigint, expires_at bigint, value text NOT NULL, vectors text NOT NULL, PRIMARY KEY (namespace, key));
CREATE INDEX memory_order ON memory (namespace, created, key);
CREATE INDEX memory_expiry ON memory (expires_at) WHERE expires_at IS NOT NULL;`;

/** Whether the schema's pods have a Redis, or null until the first has started. In format 2, its latest thread tells. */
export const BESIDE_REDIS = `
ALTER TABLE deployment ADD beside_redis boolean;
UPDATE deployment SET beside_redis = (SELECT nullif(copied_commit IS NOT NULL, false) FROM threads ORDER BY user_at DESC LIMIT 1);`;
