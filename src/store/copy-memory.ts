import { hash } from "node:crypto";
import { inParallel } from "./in-parallel.ts";
import type { MemoryBackend, StoredItem } from "./memory.ts";

const ITEMS_AT_ONCE = 100;
/** Like the namespaces of all of Threadwire's own records, this is one that no graph can name. */
const RECEIPTS = "\\own:copied:";

export async function* pagesOf(memory: MemoryBackend, prefix = ""): AsyncIterable<StoredItem[]> {
  for (let page: StoredItem[] = []; (page = await memory.page(prefix, page.at(-1), ITEMS_AT_ONCE)).length > 0;)
    yield page;
}

/** Gives the target the item, unless it has a later version. Rejects if the item does not read back as it was written. */
export async function copyItem(item: StoredItem, to: MemoryBackend): Promise<void> {
  if (item.updatedAt < ((await to.get(item))?.updatedAt ?? 0)) return;
  await to.put(item);
  const stored = await to.get(item);
  // The target may be in use, and have changed or swept the item since.
  if (stored ? stored.updatedAt > item.updatedAt : (item.expiresAt ?? Infinity) <= Date.now()) return;
  if (stored?.value !== item.value || stored.vectors !== item.vectors)
    throw new Error(
      `The item ${item.namespace}${item.key} of long-term memory did not arrive in the target as it was.`,
    );
}

/**
 * Copies all long-term memory, and resolves with how many items it removed from the target.
 *
 * A deleted item leaves no trace, so the target keeps a receipt for each version that came from this source: a hash of its
 * name and time. With that, a later copy can tell an item that was deleted on one side from one that is new on the other.
 */
export async function copyMemory(
  from: MemoryBackend,
  to: MemoryBackend,
  source: { name: string; hasThreads: boolean },
  copied: () => void,
): Promise<number> {
  const namespace = `${RECEIPTS}${digest(source.name)}:`;
  const oldPages = new Set<string>();
  const earlier = new Set<string>();
  for await (const page of pagesOf(to, namespace))
    for (const { key, value } of page) {
      oldPages.add(key);
      for (const receipt of JSON.parse(value) as string[]) earlier.add(receipt);
    }

  const gone = new Set(earlier);
  let inUse = source.hasThreads;
  for await (const page of pagesOf(from)) {
    const items = page.filter((item) => !item.namespace.startsWith(RECEIPTS));
    await inParallel(items, ITEMS_AT_ONCE, async (item) => {
      gone.delete(receiptFor(item));
      if (earlier.has(receiptFor(item)) && !(await to.get(item))) return;
      await copyItem(item, to);
      copied();
    });
    const receipts = receiptsItem(namespace, items);
    await to.put(receipts);
    oldPages.delete(receipts.key);
    inUse = true;
  }
  // A source that has nothing at all has been wiped, which says nothing of what its users deleted.
  if (!inUse) return 0;

  let removed = 0;
  if (gone.size > 0)
    for await (const page of pagesOf(to))
      for (const item of page) {
        if (!gone.has(receiptFor(item)) || (await from.get(item))) continue;
        await to.remove(item);
        removed++;
      }
  await inParallel(oldPages, ITEMS_AT_ONCE, (key) => to.remove({ namespace, key }));
  return removed;
}

function receiptFor({ namespace, key, updatedAt }: StoredItem): string {
  return digest(`${namespace}\n${key}\n${updatedAt}`);
}

function receiptsItem(namespace: string, items: StoredItem[]): StoredItem {
  const value = JSON.stringify(items.map(receiptFor));
  const now = Date.now();
  const lasting = { vectors: "", ttlMs: null, expiresAt: null };
  return { namespace, key: digest(value), value, created: now * 1000, updatedAt: now, ...lasting };
}

function digest(text: string): string {
  return hash("sha256", text, "base64url").slice(0, 22);
}
