import { setImmediate as nextTurn } from "node:timers/promises";
import type { ListNamespacesOperation, MatchCondition } from "@langchain/langgraph";
import { ProtocolError } from "../protocol/errors.ts";
import type { Fields } from "../protocol/view.ts";
import { prefixEnd, type ItemName, type MemoryBackend, type StoredItem } from "../store/memory.ts";
import { passes } from "./filter.ts";
import { labelsOf, namespaceOf, OWN } from "./names.ts";
import { unpackValue } from "./values.ts";
import { scoreOf } from "./vectors.ts";

/** What one search, or one list of namespaces, may read on its way to an answer. */
export const SCAN = { items: 100_000, bytes: 256 * 2 ** 20, ranked: 10_000 };
const PAGE_ITEMS = 100;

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

export type Found = StoredItem & { score?: number | undefined };

export function isLive(item: StoredItem | undefined): item is StoredItem {
  return item !== undefined && (item.expiresAt === null || item.expiresAt > Date.now());
}

/** The items of a search without a query, in the backend's order. It reads no further than the last of them. */
export async function* inOrder(backend: MemoryBackend, search: Search): AsyncIterable<Found> {
  if (search.limit === 0) return;
  const end = search.offset + search.limit;
  let count = 0;
  for await (const item of matching(backend, search, search.filter ? PAGE_ITEMS : Math.min(end, PAGE_ITEMS))) {
    if (++count > search.offset) yield item;
    if (count === end) return;
  }
}

/** The items nearest to the query, then those with no vector. While it ranks it holds only names, and not values. */
export async function* byMeaning(backend: MemoryBackend, search: Search, query: number[]): AsyncIterable<Found> {
  const ranked: (ItemName & { score: number | undefined })[] = [];
  for await (const { namespace, key, vectors } of matching(backend, search, PAGE_ITEMS)) {
    if (ranked.push({ namespace, key, score: scoreOf(vectors, query) }) > SCAN.ranked)
      throw tooWide(`A query ranks at most ${SCAN.ranked} items`);
  }
  // No cosine is below -1.
  ranked.sort((one, other) => (other.score ?? -2) - (one.score ?? -2));
  for (const { score, ...name } of ranked.slice(search.offset, search.offset + search.limit)) {
    const item = await backend.get(name);
    if (isLive(item) && fits(item, search)) yield { ...item, score };
  }
}

async function* matching(backend: MemoryBackend, search: Search, pageItems: number): AsyncIterable<StoredItem> {
  let [items, bytes] = [0, 0];
  for (let after: StoredItem | undefined; ;) {
    const page: StoredItem[] = await backend.page(search.prefix, after, after ? PAGE_ITEMS : pageItems);
    if (page.length === 0) return;
    for (const item of page) {
      const size = item.value.length + item.vectors.length;
      bytes += size;
      search.scanned?.(size + item.namespace.length + item.key.length);
      if (++items > SCAN.items || bytes > SCAN.bytes)
        throw tooWide(`A search reads at most ${SCAN.items} items and ${SCAN.bytes / 2 ** 20} MiB`);
      if (isLive(item) && fits(item, search)) yield item;
    }
    after = page.at(-1);
    // SQLite answers at once, so a long search would otherwise hold up every run of the pod.
    await nextTurn();
  }
}

function fits({ namespace, value }: StoredItem, { prefix, filter }: Search): boolean {
  if (prefix === "" && namespace.startsWith(OWN)) return false;
  return !filter || passes(unpackValue(value), filter);
}

export async function namespaces(
  backend: MemoryBackend,
  { matchConditions = [], maxDepth, offset, limit, scanned }: ListNamespacesOperation & Scan,
): Promise<string[][]> {
  const path = matchConditions.find(({ matchType }) => matchType === "prefix")?.path ?? [];
  const prefix = namespaceOf(path.includes("*") ? path.slice(0, path.indexOf("*")) : path);
  const found: string[][] = [];
  let last: string | undefined;
  for (let after = "", read = 0; found.length < offset + limit; await nextTurn()) {
    const page = await backend.namespaces(prefix, after, PAGE_ITEMS);
    if (page.length === 0) break;
    if ((read += page.length) > SCAN.items) throw tooWide(`A list reads at most ${SCAN.items} namespaces`);
    for (const namespace of page) {
      scanned?.(namespace.length);
      if (namespace.startsWith(OWN)) continue;
      const labels = labelsOf(namespace);
      if (!matchConditions.every((condition) => meets(labels, condition))) continue;
      const shown = labels.slice(0, maxDepth);
      if (namespaceOf(shown) !== last) found.push(shown);
      last = namespaceOf(shown);
    }
    after = page.at(-1)!;
    // All that lies under a namespace of the full depth would be shown as that namespace, so it is jumped over.
    if (last !== undefined && found.at(-1)!.length === maxDepth && after.startsWith(last)) {
      if (prefix.startsWith(last)) break;
      after = `${last}${prefixEnd("")}`;
    }
  }
  return found.slice(offset, offset + limit);
}

function meets(labels: string[], { matchType, path }: MatchCondition): boolean {
  const from = matchType === "prefix" ? 0 : labels.length - path.length;
  return path.length <= labels.length && path.every((label, at) => label === "*" || label === labels[from + at]);
}

function tooWide(limit: string): ProtocolError {
  return new ProtocolError("bad_request", `${limit}. Name a longer prefix, or give the gateway a store of your own.`);
}
