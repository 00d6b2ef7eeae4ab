import pg from "pg";
import { BULK_MS, type Database } from "./database.ts";

// How a pod that starts finds out whether others are running on its schema. A list of sessions would not tell: it does not
// name the schema, and shows little of another user or through a pooler. But every running pod keeps coming back to the same
// tables, so the newcomer locks them and looks whether anybody begins to wait. That holds a running pod up for about 20 ms.

/** From format 3 on, every pod probes each second. */
const PROBED_MS = 2500;
/** A pod of format 2 that runs no graphs comes back only to tidy up, every ten seconds. */
const TIDIED_MS = 11_000;

/** The statement that every pod sends each second. Postgres refuses it if it is read-only, or if the tables are locked. */
export function probeOf(schema: string): string {
  const read = ["threads", "events", "views", "documents", "notes", "listings"].map((table) => `${schema}.${table}`);
  return `SELECT format, beside_redis FROM ${schema}.versions, ${schema}.deployment
    WHERE NOT EXISTS (SELECT FROM ${schema}.hints WHERE false FOR UPDATE)
      AND NOT EXISTS (SELECT FROM ${read.join()} WHERE false)`;
}

/** Runs PL/pgSQL with the schema as its search path. Pods that start together take turns. */
export async function inTurn(database: Database, statements: string): Promise<void> {
  const name = pg.escapeLiteral(database.schema);
  const block = `BEGIN
    PERFORM set_config('search_path', ${name} || ', pg_temp', true), set_config('client_min_messages', 'error', true),
      set_config('lock_timeout', '0', true);
    PERFORM pg_advisory_xact_lock(hashtext(${name}), 0);
    ${statements}
  END`;
  await database.rows(`DO ${pg.escapeLiteral(block)}`, [], BULK_MS);
}

/** PL/pgSQL that fails with this message if a pod of that format is running on the schema. */
export function refuseIfPodsRun(format: number, message: string): string {
  const refuse = `RAISE USING MESSAGE = ${pg.escapeLiteral(message)};`;
  return `DECLARE _until timestamptz := clock_timestamp() + interval '${format < 3 ? TIDIED_MS : PROBED_MS} ms';
  BEGIN
    LOCK TABLE commits, hints IN EXCLUSIVE MODE;
    WHILE clock_timestamp() < _until LOOP
      PERFORM pg_sleep(0.02), pg_stat_clear_snapshot();
      -- A pod always has a connection, so there is no need to wait in a database that nobody else is connected to.
      EXIT WHEN NOT EXISTS (SELECT FROM pg_stat_activity
        WHERE datname = current_database() AND usename IS NOT NULL AND pid <> pg_backend_pid());
      IF EXISTS (SELECT FROM pg_locks JOIN pg_database d ON d.oid = database AND datname = current_database()
        WHERE NOT granted AND relation IN ('commits'::regclass, 'hints'::regclass)
          AND mode IN ('RowShareLock', 'RowExclusiveLock')) THEN ${refuse} END IF;
    END LOOP;
  EXCEPTION WHEN deadlock_detected THEN ${refuse}
  END;`;
}

/**
 * Records whether the schema's pods have a Redis. Pods with one and pods without cannot see each other's leases, so that
 * changes only while no pod is running. Leaving Redis must also be asked for, as a forgotten flag would look the same.
 */
export async function joinPods(database: Database, besideRedis: boolean, leaveRedis: boolean): Promise<void> {
  const [[found]] = (await database.rows(`SELECT beside_redis FROM ${database.schema}.deployment`)) as [
    [boolean | null],
  ];
  if (found === besideRedis) return;
  const running = `pods ${besideRedis ? "without" : "with"} Redis are running on this schema; stop all of them first`;
  const forgotten = "pods with Redis use this schema; add --redis, or stop all of them and pass --leave-redis";
  const check = besideRedis || leaveRedis ? refuseIfPodsRun(3, running) : `RAISE ${pg.escapeLiteral(forgotten)};`;
  await inTurn(
    database,
    `IF (SELECT beside_redis FROM deployment) <> ${besideRedis} THEN ${check} END IF;
     UPDATE deployment SET beside_redis = ${besideRedis};`,
  );
}
