import { afterAll, beforeAll } from "vitest";
import { startPostgres } from "../../support/servers/postgres.ts";

/** A Postgres for the tests of the suite that calls this. The object has its fields once they run. */
export function ownPostgres(options) {
  const postgres = {};
  beforeAll(async () => void Object.assign(postgres, await startPostgres(options)));
  afterAll(() => postgres.stop());
  return postgres;
}

/** A log that keeps its messages. */
export function keptLog() {
  const messages = [];
  const keep = (_, message) => messages.push(message);
  return { messages, info: keep, warn: keep };
}
