import { execFileSync } from "node:child_process";
import { readFileSync } from "node:fs";
import { join } from "node:path";
import { afterAll, beforeAll, describe, expect, onTestFinished, test, vi } from "vitest";
import { Database } from "../../../src/store/postgres/database.ts";
import { migrate, MIGRATIONS } from "../../../src/store/postgres/migrations.ts";
import { parseUrl } from "../../../src/store/postgres/url.ts";
import { FORMAT_VERSION } from "../../../src/store/store.ts";
import { CLI } from "../../support/pods.ts";
import { POSTGRES_BIN, sql, startPostgres } from "../../support/servers/postgres.ts";
import { freePort, launch, scratchFolder, which } from "../../support/programs.ts";
import { postgresOptions } from "../../support/stores.ts";
import { commitOf, storeOn } from "./pods.ts";

const PASSWORD = "p@ss/w:rd?#&%+";
const ACCESS = `host all admin 127.0.0.1/32 trust
hostssl all secure 127.0.0.1/32 scram-sha-256
host all app 127.0.0.1/32 scram-sha-256
hostnossl all plain 127.0.0.1/32 scram-sha-256
host all bare 127.0.0.1/32 password
`;

for (const [name, bin] of Object.entries({
  Postgres: POSTGRES_BIN,
  "the newest Postgres": process.env.NEWEST_POSTGRES_BIN,
}))
  describe.skipIf(!bin || !which("openssl"))(`starting on ${name}`, () => starting(bin));

function starting(bin) {
  let postgres, folder, cert;
  beforeAll(async () => {
    folder = scratchFolder();
    cert = join(folder.path, "cert.pem");
    const key = join(folder.path, "key.pem");
    const request = "req -x509 -newkey ec -pkeyopt ec_paramgen_curve:P-256 -nodes -days 1 -subj /CN=postgres.test";
    const rest = ["-addext", "subjectAltName=IP:127.0.0.1", "-keyout", key, "-out", cert];
    execFileSync("openssl", [...request.split(" "), ...rest], { stdio: "pipe" });
    const files = { "server.crt": readFileSync(cert), "server.key": readFileSync(key), "pg_hba.conf": ACCESS };
    postgres = await startPostgres({ bin, settings: { ssl: "on" }, files });
    const login = `LOGIN PASSWORD '${PASSWORD}'`;
    await sql(
      postgres.url,
      `CREATE ROLE app ${login}; CREATE ROLE plain ${login}; CREATE ROLE bare ${login}; CREATE ROLE secure ${login} SUPERUSER`,
    );
  });
  afterAll(() => postgres.stop().then(folder.remove));

  const urlOf = (user, rest = "postgres", password = PASSWORD) =>
    `postgresql://${user}:${encodeURIComponent(password)}@127.0.0.1:${postgres.port}/${rest}`;
  const refusal = (url, options) =>
    storeOn({ ...postgresOptions(url), ...options }).then(
      () => "It started.",
      ({ message }) => message.replace(`Cannot use Postgres at 127.0.0.1:${postgres.port}: `, ""),
    );
  const works = async (options) =>
    expect(await (await storeOn(options)).commit("t", commitOf(0, { events: ["e"] }))).toMatchObject({ seq: 1 });

  test("sslmode means what it does to psql", async () => {
    await works(postgresOptions(urlOf("secure", `postgres?sslmode=verify-full&sslrootcert=${cert}`)));
    await works(postgresOptions(urlOf("secure", "postgres?sslmode=require&channel_binding=require")));

    for (const query of ["sslmode=verify-full", "sslrootcert=system"]) {
      expect(await refusal(urlOf("secure", `postgres?${query}`))).toBe(
        "its certificate is not trusted; add sslrootcert=<file> to the URL.",
      );
    }
    expect(await refusal(urlOf("secure", "postgres?sslmode=disable"))).toBe(
      "it does not admit this user without TLS; add sslmode=verify-full to the URL.",
    );
  });

  test("a URL with no sslmode is encrypted wherever the server allows, and psql's variables count", async () => {
    const encrypts = async (url) => {
      const database = new Database(parseUrl(url), "none");
      onTestFinished(() => database.close());
      return (await database.rows("SELECT ssl FROM pg_stat_ssl WHERE pid = pg_backend_pid()"))[0][0];
    };
    onTestFinished(() => vi.unstubAllEnvs());

    expect([await encrypts(urlOf("app")), await encrypts(urlOf("plain"))]).toEqual([true, false]);
    for (const query of ["sslmode=require", "ssl=no-verify", "requiressl=1"])
      expect(await refusal(urlOf("plain", `postgres?${query}`))).toContain("no pg_hba.conf entry");
    vi.stubEnv("PGSSLMODE", "verify-full");
    expect(await refusal(urlOf("app"))).toContain("its certificate is not trusted");
    vi.stubEnv("PGSSLROOTCERT", cert);
    expect(await encrypts(urlOf("app"))).toBe(true);
  });

  test.for([
    ["asks for no password", "admin", ""],
    ["asks for the password itself", "bare", ""],
    ["is reached without TLS", "app", "&sslmode=disable"],
  ])("channel_binding=require refuses a server that %s", async ([, user, more]) => {
    expect(await refusal(urlOf(user, `postgres?channel_binding=require${more}`))).toBe(
      "it did not log in with channel binding, which the URL requires.",
    );
  });

  test.for([
    ["localhost:5432", "it must start with postgres:// or postgresql://"],
    ["postgres://u:se/cret@127.0.0.1/db", "percent-encode each @, /, ? and # in a password"],
    ["postgres://u:se#cret@127.0.0.1/db", "percent-encode each @, /, ? and # in a password"],
    ["postgres://u:se?cret@127.0.0.1/db", "it takes one host and port"],
    ["postgres://u:secret@127.0.0.1:1,127.0.0.1:2/db", "it takes one host and port"],
    ["postgres://u:secret@127.0.0.1/db?sslmode=on", "sslmode must be one of"],
    ["postgres://u:secret@127.0.0.1/db?sslcrl=revoked.pem", "Threadwire cannot make the check that sslcrl asks for"],
    ["postgres://u:secret@127.0.0.1/db?sslrootcert=/no/such", "the file /no/such cannot be read (ENOENT)"],
  ])("the URL %s is refused, without its password", ([url, why]) => {
    expect(() => parseUrl(url)).toThrow(`The Postgres URL is not valid: ${why}`);
    expect(() => parseUrl(url)).not.toThrow("cret");
  });

  test("a wrong login, database or server is named", async () => {
    await sql(postgres.url, "CREATE DATABASE latin ENCODING LATIN1 TEMPLATE template0");
    const closed = `postgres://127.0.0.1:${await freePort()}`;

    expect(await refusal(urlOf("app", "postgres", "wrong"))).toBe("the user name or password is wrong.");
    expect(await refusal(urlOf("app", "postgres", ""))).toBe("it needs a password.");
    expect(await refusal(urlOf("app", "other"))).toBe('database "other" does not exist.');
    expect(await refusal(urlOf("app", "latin"))).toBe("the database's encoding is LATIN1, and Threadwire needs UTF8.");
    expect(await refusal(`${postgres.url}?options=-c%20default_transaction_read_only%3Don`)).toBe(
      "it is read-only, and Threadwire needs the primary.",
    );
    expect(await refusal(postgres.url, { postgresListen: closed })).toMatch(/: the connection was refused\.$/);
  });

  test("the command says it in one line", async () => {
    const flags = ["--config", "test/fixtures/pods/langgraph.json", "--log-level", "silent"];
    const env = { THREADWIRE_POSTGRES: urlOf("app", "postgres", "wrong") };
    const pod = launch(process.execPath, [CLI, "serve", ...flags], { env });

    expect(await pod.exited).toBe(1);
    expect(pod.printed.stderr).toBe(
      `threadwire: Cannot use Postgres at 127.0.0.1:${postgres.port}: the user name or password is wrong.\n`,
    );
  });

  test("a user needs a schema of its own, or the right to make one", async () => {
    const options = { postgres: urlOf("app"), postgresSchema: "My-chats" };
    expect(await refusal(options.postgres, options)).toBe("permission denied for database postgres.");

    await sql(postgres.url, 'CREATE SCHEMA "My-chats" AUTHORIZATION app');
    await works(options);
  });

  test("once the tables are there, the right to use them is enough, and a missing one is named", async () => {
    const options = { postgres: urlOf("app"), postgresSchema: "made" };
    await storeOn({ ...options, postgres: postgres.url });
    expect(await refusal(options.postgres, options)).toBe("permission denied for schema made.");

    await sql(postgres.url, "GRANT USAGE ON SCHEMA made TO app; GRANT SELECT ON ALL TABLES IN SCHEMA made TO app");
    const [, grant] = /^its user lacks INSERT on the table \w+; run (.+)\.$/.exec(
      await refusal(options.postgres, options),
    );
    await sql(postgres.url, grant);
    await works(options);
  });

  test("a newer format is refused", async () => {
    const options = postgresOptions(postgres.url);
    await storeOn(options);
    await sql(postgres.url, `UPDATE ${options.postgresSchema}.versions SET format = format + 1`);

    expect(await refusal(postgres.url, options)).toBe(
      `it holds format ${FORMAT_VERSION + 1}, and this Threadwire reads up to ${FORMAT_VERSION}. Upgrade it.`,
    );
  });

  test("pods that upgrade at once run each migration once, one that fails leaves nothing, and older pods go on", async () => {
    const options = postgresOptions(postgres.url);
    const databases = Array.from({ length: 6 }, () => new Database(parseUrl(postgres.url), options.postgresSchema));
    onTestFinished(() => Promise.all(databases.map((database) => database.close())));
    const next = "CREATE TABLE added AS SELECT 1 AS once FROM pg_sleep(0.1);";

    await Promise.all(databases.map((database) => migrate(database)));
    await expect(migrate(databases[0], [...MIGRATIONS, next, "SELECT 1 / 0"])).rejects.toThrow("refused");
    await Promise.all(databases.map((database) => migrate(database, [...MIGRATIONS, next])));

    expect(await sql(postgres.url, `SELECT * FROM ${options.postgresSchema}.added`)).toEqual([{ once: 1 }]);
    await works(options);
  });
}
