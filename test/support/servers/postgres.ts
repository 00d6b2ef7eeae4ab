import { execFileSync } from "node:child_process";
import { chownSync, existsSync, readdirSync, realpathSync, writeFileSync } from "node:fs";
import { dirname, join } from "node:path";
import pg from "pg";
import { freePort, launch, scratchFolder, which } from "../programs.ts";

/** Debian keeps the server's programs off PATH. */
function installed() {
  const onPath = which("initdb");
  if (onPath) return dirname(realpathSync(onPath));
  const versions = existsSync("/usr/lib/postgresql") ? readdirSync("/usr/lib/postgresql") : [];
  return versions.map((version) => `/usr/lib/postgresql/${version}/bin`).find((bin) => existsSync(join(bin, "initdb")));
}

export const POSTGRES_BIN = installed();
export const hasPostgres = POSTGRES_BIN !== undefined;
export const PGBOUNCER = which("pgbouncer") ?? ["/usr/sbin/pgbouncer"].find((path) => existsSync(path));

/** Neither Postgres nor PgBouncer runs as root, so root runs them as nobody. */
const USER = process.getuid?.() === 0 ? { uid: 65_534, gid: 65_534 } : {};

function ownFolder() {
  const folder = scratchFolder();
  const own = (path) => USER.uid && chownSync(path, USER.uid, USER.gid);
  own(folder.path);
  const write = (name, text) => {
    const path = join(folder.path, name);
    writeFileSync(path, text, { mode: 0o600 });
    own(path);
    return path;
  };
  return { ...folder, write };
}

/**
 * A Postgres of the caller's own, on loopback, whose superuser `admin` needs no password. `files` are written into its
 * data folder. Without `fsync` it survives being killed, though not a power cut.
 */
export async function startPostgres({ bin = POSTGRES_BIN, settings = {}, files = {} } = {}) {
  const folder = ownFolder();
  const data = join(folder.path, "data");
  const as = { ...USER, cwd: folder.path };
  const init = ["-D", data, "-U", "admin", "-A", "trust", "-E", "UTF8", "--no-locale", "--no-sync"];
  execFileSync(join(bin, "initdb"), init, { ...as, stdio: "pipe" });
  for (const [name, text] of Object.entries(files)) folder.write(join("data", name), text);
  const port = await freePort();
  const all = { port, listen_addresses: "127.0.0.1", unix_socket_directories: "", fsync: "off", ...settings };
  const args = ["-D", data, ...Object.entries(all).flatMap(([name, value]) => ["-c", `${name}=${value}`])];
  const postgres = {
    port,
    url: `postgres://admin@127.0.0.1:${port}/postgres`,
    server: undefined,
    async start() {
      postgres.server = launch(join(bin, "postgres"), args, as);
      await postgres.server.prints(/ready to accept connections/);
    },
    /** Ends it as a crash would: the next start recovers from the write-ahead log. */
    crash() {
      postgres.server.signal("SIGQUIT");
      return postgres.server.exited;
    },
    stop: () => postgres.crash().then(folder.remove),
  };
  await postgres.start();
  return postgres;
}

/** A pooler in transaction mode, with fewer connections than a pod has. */
export async function startPgBouncer(postgres) {
  const folder = ownFolder();
  const port = await freePort();
  const settings = `[databases]
postgres = host=127.0.0.1 port=${postgres.port}
[pgbouncer]
listen_addr = 127.0.0.1
listen_port = ${port}
unix_socket_dir =
auth_type = trust
auth_file = ${folder.write("users", '"admin" ""\n')}
pool_mode = transaction
default_pool_size = 3
server_round_robin = 1
`;
  const server = launch(PGBOUNCER, [folder.write("pgbouncer.ini", settings)], { ...USER, cwd: folder.path });
  await server.prints(/process up/);
  return { url: `postgres://admin@127.0.0.1:${port}/postgres`, server, stop: () => server.kill().then(folder.remove) };
}

/** Runs statements on a connection of their own, and gives the rows of a single one. */
export async function sql(url, text, values) {
  const client = new pg.Client({ connectionString: url });
  await client.connect();
  try {
    return (await client.query(text, values)).rows;
  } finally {
    await client.end();
  }
}
