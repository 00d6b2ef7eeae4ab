import type { Store } from "../../store/store.ts";
import { directoryOf, pagesOf, scheduledDirectory, writtenDirectory } from "../state/directories.ts";
import type { Draft, Threads } from "../state/draft.ts";
import type { Ledger } from "../usage/ledger.ts";

const BATCH = 16;

/** Where a principal's data is. */
export interface Holdings {
  store: Store;
  threads: Threads;
  ledger: Ledger;
}

/** The ids of the threads that a principal owns or has written in, a page at a time. Each comes once. */
export async function* threadsOf(store: Store, owner: string): AsyncGenerator<string[]> {
  const seen = new Set<string>();
  const own = [false, true].map((archived) => directoryOf({ owner, archived }));
  // A thread that gets active, or leaves the archive, moves to the top of the first directory, so that is read twice.
  for (const directory of [scheduledDirectory(owner), ...own, writtenDirectory(owner), own[0]!])
    for await (const page of pagesOf(store, directory))
      yield page.map(({ thread }) => thread).filter((thread) => !seen.has(thread) && seen.add(thread));
}

/** A thread's documents whose names begin so, in the order of their names. Only a few are in memory at a time. */
export async function* documentsOf<Document>(draft: Draft, prefix: string): AsyncGenerator<[string, Document]> {
  const names = (await draft.port.documentNames(prefix)).sort();
  for (let at = 0; at < names.length; at += BATCH) {
    const batch = names.slice(at, at + BATCH);
    for (const [index, text] of (await draft.texts(batch)).entries())
      if (text !== null) yield [batch[index]!, JSON.parse(text) as Document];
  }
}
