import { Redis } from "ioredis";
import Sqlite from "libsql";
import { onTestFinished } from "vitest";
import { MIGRATIONS } from "../../src/store/postgres/migrations.ts";
import { sql } from "../support/servers/postgres.ts";

// All that a store holds, as JSON and back. They go by the gateway's options, and share no code with the stores
// but the migrations of Postgres, which never change once they are released.

export const sqlite = {
  dump({ data }) {
    const db = new Sqlite(data);
    const rows = (sql) => db.prepare(sql).raw().all();
    const tables = rows("SELECT name FROM sqlite_master WHERE type = 'table'").map(String);
    const dump = {
      version: rows("PRAGMA user_version")[0][0],
      schema: rows("SELECT sql FROM sqlite_master WHERE sql IS NOT NULL").flat(),
      tables: Object.fromEntries(tables.map((table) => [table, rows(`SELECT * FROM ${table}`)])),
    };
    db.close();
    return dump;
  },

  load({ data }, { version, schema, tables }) {
    const db = new Sqlite(data);
    const literal = (value) => (typeof value === "string" ? `'${value.replaceAll("'", "''")}'` : String(value));
    db.exec(`${schema.join(";")}; PRAGMA user_version = ${version}`);
    for (const [table, rows] of Object.entries(tables))
      for (const row of rows) db.exec(`INSERT INTO ${table} VALUES (${row.map(literal).join()})`);
    db.close();
  },
};

/** For each type of key: the commands that would write it again, less the key. */
const WRITES = {
  string: async (client, key) => [["set", await client.get(key)]],
  hash: async (client, key) => Object.entries(await client.hgetall(key)).map((pair) => ["hset", ...pair]),
  list: async (client, key) => (await client.lrange(key, 0, -1)).map((item) => ["rpush", item]),
  stream: async (client, key) => (await client.xrange(key, "-", "+")).map(([id, fields]) => ["xadd", id, ...fields]),
  async zset(client, key) {
    const members = await client.zrange(key, 0, -1);
    return Promise.all(members.map(async (member) => ["zadd", await client.zscore(key, member), member]));
  },
};

function clientOf(url) {
  const client = new Redis(url);
  onTestFinished(() => client.disconnect());
  return client;
}

export const redis = {
  async dump({ redis: url, redisPrefix }) {
    const client = clientOf(url);
    const dump = {};
    for (const key of await client.keys(`${redisPrefix}*`)) {
      const lasts = (await client.pttl(key)) === -1;
      if (lasts) dump[key.slice(redisPrefix.length)] = await WRITES[await client.type(key)](client, key);
    }
    return dump;
  },

  async load({ redis: url, redisPrefix }, dump) {
    const client = clientOf(url);
    for (const [key, writes] of Object.entries(dump))
      for (const [command, ...args] of writes) await client.call(command, redisPrefix + key, ...args);
  },
};

/** Tables that a migration fills, or whose rows last only moments. */
const NOT_DUMPED = ["versions", "deployment", "notices", "commits"];

export const postgres = {
  async dump({ postgres: url, postgresSchema: schema }) {
    const [{ migrations, format }] = await sql(url, `TABLE ${schema}.versions`);
    const tables = {};
    for (const { tablename } of await sql(url, "SELECT tablename FROM pg_tables WHERE schemaname = $1", [schema]))
      if (!NOT_DUMPED.includes(tablename)) tables[tablename] = await sql(url, `TABLE ${schema}.${tablename}`);
    return { migrations, format, tables };
  },

  async load({ postgres: url, postgresSchema: schema }, { migrations, format, tables }) {
    await sql(
      url,
      `CREATE SCHEMA ${schema}; SET search_path = ${schema}, pg_temp; ${MIGRATIONS.slice(0, migrations).join(";")};
       CREATE TABLE versions AS SELECT ${migrations} AS migrations, ${format} AS format`,
    );
    for (const [name, rows] of Object.entries(tables)) {
      const table = `${schema}.${name}`;
      const insert = `INSERT INTO ${table} OVERRIDING SYSTEM VALUE SELECT * FROM json_populate_recordset(NULL::${table}, $1)`;
      await sql(url, insert, [JSON.stringify(rows)]);
    }
    await sql(url, `SELECT setval(pg_get_serial_sequence('${schema}.notes', 'id'), max(id)) FROM ${schema}.notes`);
  },
};
