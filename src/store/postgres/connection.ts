import pg from "pg";
import type { Server } from "./url.ts";

/** Half of the default lease, so that a run outlives a connection that went silent. */
export const SILENCE_MS = 5000;
/** The server gives a statement up this long before the pod would, so that the pod never leaves one running. */
const HEAD_START_MS = 1000;

/** Every `bigint` here is a time or a count, and fits a number. The driver's own parsers are shared with the application. */
const types = new pg.TypeOverrides();
types.setTypeParser(pg.types.builtins.INT8, Number);

/** Opens a connection. With `sslmode=prefer` it goes without TLS only if the server turns TLS down, as psql does. */
export async function connect(server: Server): Promise<pg.Client> {
  try {
    return await open(server.url, server);
  } catch (error) {
    const { code, message } = error as NodeJS.ErrnoException;
    const turnedDown = message.includes("does not support SSL") || (code === "28000" && message.includes("pg_hba"));
    if (!turnedDown || !server.plainUrl) throw error;
    return open(server.plainUrl, server);
  }
}

/** `end` says goodbye, and would then wait for ever on a connection that went silent. */
export function hangUp(client: pg.Client): void {
  client.end().catch(() => {});
  client.connection.stream.destroy();
}

async function open(connectionString: string, { channelBinding }: Server): Promise<pg.Client> {
  const client = new pg.Client({
    connectionString,
    fallback_application_name: "threadwire",
    connectionTimeoutMillis: SILENCE_MS,
    query_timeout: SILENCE_MS,
    keepAlive: true,
    enableChannelBinding: channelBinding === "require",
    types,
  });
  // Whoever uses the connection hears of a failure through its statement.
  client.on("error", () => {});
  if (channelBinding === "require") requireChannelBinding(client);
  try {
    await client.connect();
    return client;
  } catch (error) {
    hangUp(client);
    throw error;
  }
}

/** The driver binds when the server offers that, but does not insist. These listeners run before it sends a password. */
function requireChannelBinding({ connection }: pg.Client): void {
  let proven = false;
  const refuse = () => {
    connection.stream.destroy();
    connection.emit("error", new Error("it did not log in with channel binding, which the URL requires"));
  };
  connection
    .on("authenticationCleartextPassword", refuse)
    .on("authenticationMD5Password", refuse)
    .on("authenticationSASL", ({ mechanisms }: { mechanisms: string[] }) => {
      if (!mechanisms.includes("SCRAM-SHA-256-PLUS")) refuse();
    })
    .on("authenticationSASLFinal", () => (proven = true))
    .on("readyForQuery", () => proven || refuse());
}

/**
 * Runs a statement as a transaction of its own, in one round trip. Its time limits and a durable commit are set for that
 * transaction alone, by a statement that travels ahead of it. A pooler would not pass on the settings of a session.
 */
export function run<Row>(client: pg.Client, text: string, values: unknown[], timeoutMs: number): Promise<Row[]> {
  const settings = `SELECT WHERE concat(set_config('statement_timeout', '${timeoutMs - HEAD_START_MS}', true),
    set_config('lock_timeout', '${SILENCE_MS - HEAD_START_MS}', true),
    CASE current_setting('synchronous_commit') WHEN 'off' THEN set_config('synchronous_commit', 'on', true) END) = ''`;
  return new Promise((resolve, reject) => {
    const config = { text, values, rowMode: "array", queryMode: "extended" } as pg.QueryConfig;
    const query = new pg.Query(config, (error, results) =>
      error ? reject(error) : resolve((results as unknown as pg.QueryResult[])[1]!.rows as Row[]),
    );
    const submitStatement = query.submit.bind(query);
    const submit = (connection: pg.Connection) => {
      connection.stream.cork();
      connection.parse({ text: settings, name: "", types: [] }, true);
      connection.bind({}, true);
      connection.execute({}, true);
      submitStatement(connection);
      connection.stream.uncork();
    };
    client.query(Object.assign(query, { submit, query_timeout: timeoutMs }));
  });
}
