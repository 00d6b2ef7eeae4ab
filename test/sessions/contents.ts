import { readdirSync, readFileSync } from "node:fs";
import { dirname, join } from "node:path";
import { Redis } from "ioredis";
import { sql } from "../support/servers/postgres.ts";

/** All that the stores which these options name hold, as one text to search. Close the gateway first. */
export async function contentsOf({ data, redis, redisPrefix, postgres, postgresSchema }, skippedTable?) {
  const parts = [];
  if (data)
    for (const name of readdirSync(dirname(data))) parts.push(readFileSync(join(dirname(data), name), "latin1"));
  if (redis) parts.push(await redisContents(redis, redisPrefix));
  if (postgres) {
    const tables = await sql(postgres, "SELECT tablename FROM pg_tables WHERE schemaname = $1", [postgresSchema]);
    for (const { tablename } of tables.filter((table) => table.tablename !== skippedTable)) {
      const rows = await sql(postgres, `SELECT * FROM "${postgresSchema}"."${tablename}"`);
      parts.push(...rows.flatMap((row) => Object.values(row).map(String)));
    }
  }
  return parts.join("\n");
}

async function redisContents(url, prefix) {
  const redis = new Redis(url);
  const readers = {
    hash: (key) => redis.hgetall(key),
    stream: (key) => redis.xrange(key, "-", "+"),
    string: (key) => redis.get(key),
    list: (key) => redis.lrange(key, 0, -1),
    set: (key) => redis.smembers(key),
    zset: (key) => redis.zrange(key, 0, -1),
    none: () => "",
  };
  try {
    const keys = await redis.keys(`${prefix}*`);
    return JSON.stringify(await Promise.all(keys.map(async (key) => [key, await readers[await redis.type(key)](key)])));
  } finally {
    redis.disconnect();
  }
}
