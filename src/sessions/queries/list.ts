import type { Params, Result } from "../../protocol/commands.ts";
import { matchesList, type ThreadSummary } from "../../protocol/list.ts";
import type { Listing, Store } from "../../store/store.ts";
import type { Principal, Visible } from "../access/access.ts";
import type { Charge } from "../delivery/snapshots.ts";
import { directoryOf } from "../state/directories.ts";
import type { Threads } from "../state/draft.ts";
import { rowMaker } from "./rows.ts";

const PAGE_THREADS = 50;
/** A filter that matches little returns a short page and a cursor after looking at this many threads. */
const SCAN_THREADS = 2000;
/** What asking for a record is charged as, beside its text. */
const LOOK_UP_BYTES = 1024;

/** A page of the principal's threads. The directory is only a hint, so each is checked against its record. */
export async function list(
  store: Store,
  threads: Threads,
  principal: Principal,
  params: Params<"list">,
  visible: Visible,
  charge: Charge,
): Promise<Result<"list">> {
  const { archived = false, limit = PAGE_THREADS, cursor } = params;
  const directory = directoryOf({ owner: principal.id, archived });
  const rowOf = rowMaker(store);
  const found: ThreadSummary[] = [];
  let after = cursor === undefined ? undefined : listingAt(cursor);

  for (let scanned = 0; ;) {
    const wanted = scanned === 0 ? limit + 1 : Math.max(limit, PAGE_THREADS);
    const listings = await store.listings(directory, after, wanted);
    const drafts = await Promise.all(listings.map(({ thread }) => threads.read(thread)));
    for (const { stored } of drafts) charge(LOOK_UP_BYTES + (stored.record?.length ?? 0));
    for (const [index, { live, thread }] of drafts.entries()) {
      if (found.length === limit || scanned++ === SCAN_THREADS)
        return { threads: found, cursor: `${after!.at}~${after!.thread}` };
      const row = live?.owner === principal.id && visible(live) && (await rowOf(thread, live));
      if (row && matchesList(row, params)) found.push(row);
      after = listings[index];
    }
    if (listings.length < wanted) return { threads: found };
  }
}

function listingAt(cursor: string): Listing {
  const [at, thread = ""] = cursor.split("~");
  return { at: Number(at), thread };
}
