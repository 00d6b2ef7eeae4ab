import type { Params, Result } from "../../protocol/commands.ts";
import { matchesList, type ThreadSummary } from "../../protocol/list.ts";
import type { Store } from "../../store/store.ts";
import type { Visible } from "../access/access.ts";
import type { Scope } from "../access/scope.ts";
import type { Charge } from "../delivery/snapshots.ts";
import { hookedThread } from "../hooks.ts";
import type { Threads } from "../state/draft.ts";
import type { Cursors } from "./cursors.ts";
import { rowMaker } from "./rows.ts";

const PAGE_THREADS = 50;
/** A filter that matches little returns a short page and a cursor after looking at this many threads. */
const SCAN_THREADS = 2000;
/** What asking for a record is charged as, beside its text. */
const LOOK_UP_BYTES = 1024;

/** A page of an owner's or a group's threads. The directory only says where to look, so each is checked against its record. */
export async function list(
  { store, threads, cursors }: { store: Store; threads: Threads; cursors: Cursors },
  params: Params<"list">,
  { scope, visible }: { scope: Scope; visible: Visible },
  charge: Charge,
): Promise<Result<"list">> {
  const { archived = false, limit = PAGE_THREADS, cursor } = params;
  const directory = scope.directory(archived);
  const rowOf = rowMaker(store);
  const found: ThreadSummary[] = [];
  let after = cursor === undefined ? undefined : await cursors.open(directory, cursor);
  const examine = async (thread: string) => {
    const { live, stored } = await threads.read(thread);
    charge(LOOK_UP_BYTES + (stored.record?.length ?? 0));
    return live && (await visible(hookedThread(thread, live))) ? live : undefined;
  };

  for (let scanned = 0; ;) {
    const wanted = scanned === 0 ? limit + 1 : Math.max(limit, PAGE_THREADS);
    const listings = await store.listings(directory, after, wanted);
    const records = await Promise.all(listings.map(({ thread }) => examine(thread)));
    for (const [index, listing] of listings.entries()) {
      const record = records[index];
      // A full page has a cursor only if a thread follows that the caller may see.
      if ((record && found.length === limit) || scanned++ === SCAN_THREADS)
        return { threads: found, cursor: await cursors.seal(directory, after!) };
      const row = record && (await rowOf(listing.thread, record));
      if (row && matchesList(row, params)) found.push(row);
      after = listing;
    }
    if (listings.length < wanted) return { threads: found };
  }
}
