import { describe, expect, onTestFinished, test } from "vitest";
import { Database } from "../../../src/store/postgres/database.ts";
import { parseUrl } from "../../../src/store/postgres/url.ts";
import { hasPostgres, PGBOUNCER, startPgBouncer } from "../../support/servers/postgres.ts";
import { ownPostgres } from "./servers.ts";

const PREPARED = "SELECT name FROM pg_prepared_statements ORDER BY name";
const LIMITS = { name: "limits", text: "SELECT current_setting('statement_timeout'), current_setting('lock_timeout')" };

function databaseAt(url) {
  const database = new Database(parseUrl(url), "public");
  onTestFinished(() => database.close());
  return database;
}

describe.skipIf(!hasPostgres)("a statement with a name", () => {
  const postgres = ownPostgres();

  test("is prepared on a direct connection, and has its own time limit each time", async () => {
    const database = databaseAt(postgres.url);

    expect(await database.promptly(LIMITS, [], 60_000)).toEqual([["59s", "4s"]]);
    expect(await database.promptly(LIMITS)).toEqual([["4s", "4s"]]);
    expect(await database.rows(PREPARED)).toEqual([["limits"], ["settings"]]);
  });

  test("works later, though it could not be prepared at first", async () => {
    const database = databaseAt(postgres.url);
    const count = { name: "count", text: "SELECT count(*) FROM later" };

    await expect(database.promptly(count)).rejects.toThrow("Postgres refused the command.");
    await database.rows("CREATE TABLE later ()");
    expect(await database.promptly(count)).toEqual([[0]]);
  });

  test.skipIf(!PGBOUNCER)("leaves nothing in a session that a pooler lends", async () => {
    const pooler = await startPgBouncer(postgres);
    onTestFinished(() => pooler.stop());
    const database = databaseAt(pooler.url);

    expect(await database.promptly(LIMITS)).toEqual([["4s", "4s"]]);
    expect(await database.rows(PREPARED)).toEqual([]);
  });
});
