import { setImmediate as nextTurn } from "node:timers/promises";
import type { ListNamespacesOperation, MatchCondition } from "@langchain/langgraph";
import { ProtocolError } from "../protocol/errors.ts";
import type { Fields } from "../protocol/view.ts";
import { prefixEnd, type ItemName, type StoredItem } from "../store/memory.ts";
import { passes } from "./filter.ts";
import { labelsOf, namespaceOf, startsLike } from "./names.ts";
import type { MemoryView, Meter, ShelvedItem } from "./shelf.ts";
import { scoreOf } from "./vectors.ts";

/** What one search, or one list of namespaces, may read on its way to an answer. */
export const SCAN = { items: 100_000, bytes: 256 * 2 ** 20, ranked: 10_000 };

export interface Scan {
  /** Hears the size of all that is read on the way to the answer. */
  scanned?: ((bytes: number) => void) | undefined;
}

export interface Search extends Scan {
  prefix: string;
  filter: Fields | undefined;
  offset: number;
  limit: number;
}

export type Found = ShelvedItem & { score?: number | undefined };

/** The items of a search without a query, in the backend's order. It reads no further than the last of them. */
export async function* inOrder(view: MemoryView, search: Search): AsyncIterable<Found> {
  if (search.limit === 0) return;
  const end = search.offset + search.limit;
  let count = 0;
  for await (const item of view.items(search.prefix, meterFor(search), search.filter ? undefined : end)) {
    if (!fits(item, search)) continue;
    if (++count > search.offset) yield item;
    if (count === end) return;
  }
}

/** The items nearest to the query, then those with no vector. While it ranks it holds only names, and not values. */
export async function* byMeaning(view: MemoryView, search: Search, query: number[]): AsyncIterable<Found> {
  const ranked: (ItemName & Pick<Found, "shelf" | "score">)[] = [];
  for await (const item of view.items(search.prefix, meterFor(search))) {
    const { namespace, key, shelf, vectors } = item;
    if (fits(item, search) && ranked.push({ namespace, key, shelf, score: scoreOf(vectors, query) }) > SCAN.ranked)
      throw tooWide(`A query ranks at most ${SCAN.ranked} items`);
  }
  // No cosine is below -1.
  ranked.sort((one, other) => (other.score ?? -2) - (one.score ?? -2));
  for (const { score, shelf, ...name } of ranked.slice(search.offset, search.offset + search.limit)) {
    const item = await shelf.get(name);
    if (item && fits(item, search)) yield { ...item, score };
  }
}

function meterFor({ scanned }: Scan): Meter {
  let [items, bytes] = [0, 0];
  return ({ namespace, key, value, vectors }) => {
    bytes += value.length + vectors.length;
    scanned?.(value.length + vectors.length + namespace.length + key.length);
    if (++items > SCAN.items || bytes > SCAN.bytes)
      throw tooWide(`A search reads at most ${SCAN.items} items and ${SCAN.bytes / 2 ** 20} MiB`);
  };
}

function fits({ value }: StoredItem, { filter }: Search): boolean {
  return !filter || passes(JSON.parse(value) as Fields, filter);
}

export async function namespaces(
  view: MemoryView,
  { matchConditions = [], maxDepth, offset, limit, scanned }: ListNamespacesOperation & Scan,
): Promise<string[][]> {
  const path = matchConditions.find(({ matchType }) => matchType === "prefix")?.path ?? [];
  const prefix = namespaceOf(path.includes("*") ? path.slice(0, path.indexOf("*")) : path);
  const meter = meterFor({ scanned });
  const found: string[][] = [];
  let last: string | undefined;
  for (let after = "", read = 0; found.length < offset + limit; await nextTurn()) {
    const page = await view.namespaces(prefix, after, meter);
    if (page.length === 0) break;
    if ((read += page.length) > SCAN.items) throw tooWide(`A list reads at most ${SCAN.items} namespaces`);
    for (const namespace of page) {
      scanned?.(namespace.length);
      const labels = labelsOf(namespace);
      if (!matchConditions.every((condition) => meets(labels, condition))) continue;
      const shown = labels.slice(0, maxDepth);
      if (namespaceOf(shown) !== last) found.push(shown);
      last = namespaceOf(shown);
    }
    after = page.at(-1)!;
    // Deeper namespaces would all be cut to this same namespace, so the search skips them.
    if (last !== undefined && found.at(-1)!.length === maxDepth && after.startsWith(last)) {
      if (prefix.startsWith(last)) break;
      after = `${last}${prefixEnd("")}`;
    }
  }
  return found.slice(offset, offset + limit);
}

function meets(labels: string[], { matchType, path }: MatchCondition): boolean {
  return matchType === "prefix" ? startsLike(labels, path) : startsLike(labels.toReversed(), path.toReversed());
}

function tooWide(limit: string): ProtocolError {
  return new ProtocolError("bad_request", `${limit}. Name a longer prefix, or give the gateway a store of your own.`);
}
