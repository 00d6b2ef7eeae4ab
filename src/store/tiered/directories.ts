import type { Listing } from "../store.ts";
import type { Tiers } from "./mover.ts";

/**
 * A page of a directory. Postgres lists every thread that has been copied, and Redis those with recent activity, so a
 * thread may be in both, and then counts at the later of its two times.
 */
export async function mergedListings(
  { redis, postgres }: Tiers,
  directory: string,
  after: Listing | undefined,
  limit: number,
): Promise<Listing[]> {
  // Redis is asked first, so that a thread which leaves it in between is found in Postgres.
  const recent = await redis.listings(directory, after, limit);
  const copied: Listing[] = [];
  for (let cursor = after; copied.length < limit;) {
    const page = await postgres.listings(directory, cursor, limit);
    const newer = await Promise.all(page.map(async ({ thread }) => after && redis.threads.listing(directory, thread)));
    // A thread that Redis lists ahead of the cursor was on an earlier page.
    copied.push(...page.filter((_, index) => !newer[index] || latestFirst(newer[index], after!) > 0));
    if (page.length < limit) break;
    cursor = page.at(-1);
  }
  const seen = new Set<string>();
  const all = [...recent, ...copied].sort(latestFirst);
  return all.filter(({ thread }) => !seen.has(thread) && seen.add(thread)).slice(0, limit);
}

function latestFirst(a: Listing, b: Listing): number {
  return b.at - a.at || Number(b.thread > a.thread) - Number(b.thread < a.thread);
}
