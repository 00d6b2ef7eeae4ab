import { hasRedis, startRedis } from "./redis.ts";

/** One Redis for all tests that do not break theirs. Each keeps to a key prefix of its own. */
export default async function setup(project) {
  if (!hasRedis) {
    console.warn("There is no redis-server on PATH, so the tests that need one are skipped.");
    return undefined;
  }
  const redis = await startRedis();
  project.provide("redisUrl", redis.url);
  return redis.stop;
}
