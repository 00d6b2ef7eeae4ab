import * as z from "zod/mini";
import { ProtocolError } from "../../../protocol/errors.ts";
import { fieldsSchema, type Fields } from "../../../protocol/view.ts";
import type { DialectChannel } from "../../dialect.ts";
import { ignoring, parse } from "../../refusals.ts";
import { holdsAll, maybe, paging, selected } from "../request.ts";
import { extracted, extractSchema } from "./extract.ts";
import { rowOf, summaryOf, wireThread } from "./wire-thread.ts";

const LIST_PAGE = 200;
/** How many threads one request may sort or count, and how many it may open to compare their values. */
const MOST = { rows: 10_000, opened: 1000 };

const searchSchema = z.object({
  ...paging,
  metadata: maybe(fieldsSchema),
  values: maybe(fieldsSchema),
  ids: maybe(z.array(z.string()).check(z.maxLength(MOST.opened))),
  status: maybe(z.enum(["idle", "busy", "interrupted", "error"])),
  sort_by: maybe(z.enum(["thread_id", "status", "created_at", "updated_at", "state_updated_at"])),
  sort_order: maybe(z.enum(["asc", "desc"])),
  select: maybe(z.array(z.string())),
  extract: maybe(extractSchema),
});
type Query = z.infer<typeof searchSchema>;
type Row = ReturnType<typeof rowOf>;

export async function searchThreads(channel: DialectChannel, body: Fields): Promise<Fields[]> {
  const query = parse(searchSchema, body);
  const { select, extract, limit, offset, sort_order = "desc" } = query;
  const sort_by = query.sort_by === "state_updated_at" ? "updated_at" : (query.sort_by ?? "updated_at");
  const inOrder = sort_by === "updated_at" && sort_order === "desc" && !query.ids;
  const found = inOrder ? await matching(channel, query, offset + limit) : await allMatching(channel, query, "sorted");
  const sign = sort_order === "asc" ? 1 : -1;
  found.sort((a, b) => sign * (Number(a[sort_by] > b[sort_by]) - Number(a[sort_by] < b[sort_by])));

  const threads: Fields[] = [];
  channel.keepAll();
  for (const summary of found.slice(offset, offset + limit)) {
    const whole = () => channel.view(summary.thread_id).then((view) => wireThread(channel, view));
    const isListed = !extract && select?.every((field) => field in summary);
    const rest = isListed ? {} : await whole().catch(ignoring("not_found"));
    if (!rest) continue;
    const thread = { ...summary, ...rest, updated_at: summary.updated_at };
    const more = extract && { extracted: extracted(thread, extract) };
    for (const value of Object.values(more?.extracted ?? {})) await channel.repeat(value);
    threads.push({ ...selected(thread, select), ...more });
  }
  return threads;
}

export async function countThreads(channel: DialectChannel, body: Fields): Promise<number> {
  return (await allMatching(channel, parse(searchSchema, body), "counted")).length;
}

async function allMatching(channel: DialectChannel, query: Query, purpose: "sorted" | "counted"): Promise<Row[]> {
  const found = await matching(channel, query, MOST.rows + 1);
  if (found.length <= MOST.rows) return found;
  const fix = purpose === "sorted" ? 'Filter them, or leave out "sort_by" and "sort_order".' : "Filter them.";
  throw new ProtocolError(
    "limit",
    `More than ${MOST.rows} threads match, which is the most that are ${purpose}. ${fix}`,
  );
}

/** The threads that match, last active first unless `ids` names them. It stops once it has as many as are wanted. */
async function matching(channel: DialectChannel, { ids, status, values = {}, ...query }: Query, wanted: number) {
  const { graph_id, assistant_id, ...metadata } = query.metadata ?? {};
  const fields = Object.entries(values);
  let opened = 0;
  async function hasValues(thread: string): Promise<boolean> {
    if (++opened > MOST.opened)
      throw new ProtocolError(
        "limit",
        `"values" is compared in at most ${MOST.opened} threads. Filter by "metadata" too.`,
      );
    const view = await channel.view(thread).catch(ignoring("not_found"));
    return !!view && holdsAll(view.values, values);
  }

  const found: Row[] = [];
  for await (const row of ids ? named(channel, ids, metadata) : listed(channel, metadata)) {
    const graph = row.metadata.graph_id;
    const fits =
      (graph_id ?? graph) === graph &&
      [undefined, graph, row.metadata.assistant_id].includes(assistant_id) &&
      row.status === (status ?? row.status);
    if (!fits || (fields.length > 0 && !(await hasValues(row.thread_id)))) continue;
    if (found.push(row) === wanted) break;
  }
  return found;
}

/** The threads that the caller may list, last active first. */
async function* listed(channel: DialectChannel, metadata: Fields): AsyncGenerator<Row> {
  let cursor: string | undefined;
  do {
    const page = await channel.command("list", { metadata, cursor, limit: LIST_PAGE, by_filter: true });
    for (const { created_at, updated_at, ...thread } of page.threads)
      yield { ...summaryOf(thread), created_at, updated_at };
    cursor = page.cursor;
  } while (cursor !== undefined);
}

/** Those of these threads that the caller may read. An id that no thread can have matches nothing. */
async function* named(channel: DialectChannel, ids: string[], metadata: Fields): AsyncGenerator<Row> {
  for (const id of new Set(ids)) {
    const view = await channel.view(id).catch(ignoring("not_found")).catch(ignoring("bad_request"));
    if (view && !view.archived && holdsAll(view.metadata, metadata)) yield rowOf(view);
  }
}
