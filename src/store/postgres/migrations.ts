import pg from "pg";
import { FORMAT_VERSION, olderPodsRun, refuseNewerFormat } from "../store.ts";
import type { Database } from "./database.ts";
import { FUNCTIONS } from "./functions.ts";
import { inTurn, refuseIfPodsRun } from "./neighbours.ts";
import { READ_MANY } from "./reads.ts";
import { BESIDE_REDIS, TABLES } from "./tables.ts";
import { EXTEND_THREAD, WRITE_THREAD } from "./threads.ts";

const OLDEST_MAJOR = 14;

/**
 * Each runs once, with the schema as its search path. One that has been released never changes: add another, which
 * pods of the release before can go on working with, or else raise `FORMAT_VERSION` too.
 */
export const MIGRATIONS: readonly string[] = [
  TABLES + FUNCTIONS + WRITE_THREAD,
  BESIDE_REDIS + READ_MANY,
  EXTEND_THREAD,
];

/** Rejects, with a clause that names the cause, unless the store can work on this server. */
export async function checkServer(database: Database): Promise<void> {
  const [[version, encoding, readOnly]] = (await database.rows(
    `SELECT current_setting('server_version'), current_setting('server_encoding'),
       current_setting('transaction_read_only')::boolean`,
  )) as [[string, string, boolean]];
  if (Number.parseInt(version) < OLDEST_MAJOR)
    throw new Error(`it is version ${version}, and Threadwire needs ${OLDEST_MAJOR} or later`);
  if (encoding !== "UTF8") throw new Error(`the database's encoding is ${encoding}, and Threadwire needs UTF8`);
  if (readOnly) throw new Error("it is read-only, and Threadwire needs the primary");
}

/** How many migrations the schema has had, and the format of its threads. Both are 0 if it has no tables yet. */
export async function versionsOf(database: Database): Promise<{ migrations: number; format: number }> {
  const table = `${database.schema}.versions`;
  const [[exists]] = (await database.rows("SELECT to_regclass($1) IS NOT NULL", [table])) as [[boolean]];
  const [[migrations, format] = [0, 0]] = exists
    ? await database.rows<[number, number]>(`SELECT migrations, format FROM ${table}`)
    : [];
  refuseNewerFormat(format, "it");
  return { migrations, format };
}

/**
 * Makes or upgrades the tables, in one transaction. Pods that start together take turns, and all but the first find
 * nothing left to do. A schema that is up to date is not written to, so its user needs no right to create anything.
 */
export async function migrate(database: Database, migrations = MIGRATIONS): Promise<void> {
  const found = await versionsOf(database);
  if (found.migrations >= migrations.length && found.format === FORMAT_VERSION) return;
  const { schema } = database;
  const name = pg.escapeLiteral(schema);
  const steps = migrations.map(
    (sql, index) => `IF (SELECT migrations FROM versions) <= ${index} THEN EXECUTE ${pg.escapeLiteral(sql)}; END IF;`,
  );
  const older = refuseIfPodsRun(found.format, olderPodsRun(found.format));
  await inTurn(
    database,
    `-- Asking the catalog by a query, and not its cache, shows what the pod that had its turn before has just made.
    IF NOT EXISTS (SELECT FROM pg_namespace WHERE nspname = (parse_ident(${name}))[1]) THEN
      CREATE SCHEMA ${schema};
    END IF;
    CREATE TABLE IF NOT EXISTS ${schema}.versions AS SELECT 0 AS migrations, 0 AS format;
    IF (SELECT format FROM versions) BETWEEN 1 AND ${FORMAT_VERSION - 1} THEN ${older} END IF;
    ${steps.join("\n")}
    UPDATE versions SET migrations = greatest(migrations, ${migrations.length}), format = greatest(format, ${FORMAT_VERSION});`,
  );
  await versionsOf(database);
}

/** Rejects, with the statement that would mend it, if the user may not use every table. */
export async function checkRights(database: Database, schema: string): Promise<void> {
  const [lacking] = await database.rows<[string, string, string]>(
    `SELECT needed, relname, quote_ident(current_user) FROM pg_class JOIN pg_namespace n ON n.oid = relnamespace,
       unnest(ARRAY['SELECT', 'INSERT', 'UPDATE', 'DELETE']) needed
     WHERE nspname = $1 AND relname = ANY ($2) AND NOT has_table_privilege(pg_class.oid, needed) LIMIT 1`,
    [schema, Array.from(MIGRATIONS.join().matchAll(/TABLE (\w+) \(/g), ([, table]) => table)],
  );
  if (!lacking) return;
  const [right, table, user] = lacking;
  const grant = `GRANT SELECT, INSERT, UPDATE, DELETE ON ALL TABLES IN SCHEMA ${database.schema} TO ${user}`;
  throw new Error(`its user lacks ${right} on the table ${table}; run ${grant}`);
}
