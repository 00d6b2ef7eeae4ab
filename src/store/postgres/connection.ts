import pg from "pg";
import type { Server } from "./url.ts";

/** Half of the default lease, so that a run outlives a connection that went silent. */
export const SILENCE_MS = 5000;
/** The server gives a statement up this long before the pod would, so that the pod never leaves one running. */
const HEAD_START_MS = 1000;

/** Every `bigint` here is a time or a count, and fits a number. The driver's own parsers are shared with the application. */
const types = new pg.TypeOverrides();
types.setTypeParser(pg.types.builtins.INT8, Number);

/**
 * Sets the time limits and a durable commit for one transaction alone, as a pooler would not pass on the settings of a session.
 * It takes the statement's time limit.
 */
const SETTINGS = {
  name: "settings",
  text: `SELECT WHERE concat(set_config('statement_timeout', $1, true),
    set_config('lock_timeout', '${SILENCE_MS - HEAD_START_MS}', true),
    CASE current_setting('synchronous_commit') WHEN 'off' THEN set_config('synchronous_commit', 'on', true) END) = ''`,
};

/** A statement with a name is parsed and planned only once on a direct connection, so its plan must suit all values. */
export type Statement = string | { name: string; text: string };

const direct = new WeakSet<pg.Client>();

/** Whether the connection leads straight to Postgres, and so keeps one session. Through a pooler it may not. */
export function isDirect(client: pg.Client): boolean {
  return direct.has(client);
}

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
    // A pooler makes up the process id that it greets a client with.
    const { rows } = await client.query<{ pid: number }>("SELECT pg_backend_pid() AS pid");
    if (rows[0]!.pid !== (client as { processID?: number }).processID) return client;
    await client.query(SETTINGS, [SILENCE_MS]);
    direct.add(client);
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

/** Runs a statement as a transaction of its own, in one round trip. The settings travel ahead of it. */
export function run<Row>(
  client: pg.Client,
  statement: Statement,
  values: unknown[],
  timeoutMs: number,
): Promise<Row[]> {
  const { name, text } = typeof statement === "string" ? { name: undefined, text: statement } : statement;
  const prepares = isDirect(client);
  return new Promise((resolve, reject) => {
    const config = { name: prepares ? name : undefined, text, values, rowMode: "array", queryMode: "extended" };
    const query = new pg.Query(config as pg.QueryConfig, (error, results) =>
      error ? reject(error) : resolve((results as unknown as pg.QueryResult[])[1]!.rows as Row[]),
    );
    const submitStatement = query.submit.bind(query);
    const submit = (connection: pg.Connection) => {
      connection.stream.cork();
      if (!prepares) connection.parse({ text: SETTINGS.text, name: "", types: [] }, true);
      connection.bind({ statement: prepares ? SETTINGS.name : "", values: [String(timeoutMs - HEAD_START_MS)] }, true);
      connection.execute({}, true);
      submitStatement(connection);
      connection.stream.uncork();
    };
    client.query(Object.assign(query, { submit, query_timeout: timeoutMs }));
  });
}
