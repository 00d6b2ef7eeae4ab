import { hasPostgres, startPostgres } from "./servers/postgres.ts";
import { hasRedis, startRedis } from "./servers/redis.ts";

/** One server for all tests that do not break theirs. Each keeps to a key prefix or a schema of its own. */
export default async function setup(project) {
  const onPostgres = project.vite.config.mode === "postgres";
  if (!hasRedis) console.warn("There is no redis-server on PATH, so the tests that need one are skipped.");
  const redis = hasRedis ? await startRedis() : undefined;
  const postgres = onPostgres && hasPostgres ? await startPostgres({ settings: { max_connections: 500 } }) : undefined;
  project.provide("redisUrl", redis?.url);
  project.provide("onPostgres", onPostgres);
  project.provide("postgresUrl", postgres?.url);
  return () => Promise.all([redis?.stop(), postgres?.stop()]);
}
