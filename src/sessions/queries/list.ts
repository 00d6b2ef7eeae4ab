import { isDeepStrictEqual } from "node:util";
import type { Params, Result, ThreadSummary } from "../../protocol/commands.ts";
import type { Fields } from "../../protocol/view.ts";
import type { Listing, Store } from "../../store/store.ts";
import type { Principal } from "../access/access.ts";
import { directoryOf, statusOf, type ThreadRecord } from "../state/record.ts";
import type { Committer } from "../state/committer.ts";

const PAGE_THREADS = 50;
/** A filter that matches little returns a short page and a cursor after looking at this many threads. */
const SCAN_THREADS = 2000;

/** A page of the principal's threads. The directory is only a hint, so each is checked against its record. */
export async function list(
  store: Store,
  threads: Committer,
  principal: Principal,
  params: Params<"list">,
  visible: (metadata: Fields) => boolean,
): Promise<Result<"list">> {
  const { archived = false, metadata = {}, limit = PAGE_THREADS, cursor } = params;
  const directory = directoryOf({ owner: principal.id, archived });
  const matches = (record: ThreadRecord) =>
    directoryOf(record) === directory &&
    visible(record.metadata) &&
    Object.entries(metadata).every(([key, value]) => isDeepStrictEqual(record.metadata[key], value));
  const found: ThreadSummary[] = [];
  let after = cursor === undefined ? undefined : listingAt(cursor);

  for (let scanned = 0; ;) {
    const wanted = scanned === 0 ? limit + 1 : Math.max(limit, PAGE_THREADS);
    const listings = await store.listings(directory, after, wanted);
    const drafts = await Promise.all(listings.map(({ thread }) => threads.read(thread)));
    for (const [index, { live, thread }] of drafts.entries()) {
      if (found.length === limit || scanned++ === SCAN_THREADS)
        return { threads: found, cursor: `${after!.at}~${after!.thread}` };
      if (live && matches(live)) found.push(summaryOf(thread, live));
      after = listings[index];
    }
    if (listings.length < wanted) return { threads: found };
  }
}

function listingAt(cursor: string): Listing {
  const [at, thread = ""] = cursor.split("~");
  return { at: Number(at), thread };
}

function summaryOf(thread_id: string, record: ThreadRecord): ThreadSummary {
  const { graph, title, metadata, archived } = record;
  const times = {
    created_at: new Date(record.createdAt).toISOString(),
    updated_at: new Date(record.activeAt).toISOString(),
  };
  return { thread_id, graph, title, status: statusOf(record), metadata, archived, ...times };
}
