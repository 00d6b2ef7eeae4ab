import * as z from "zod/mini";
import { ProtocolError } from "../../../protocol/errors.ts";
import { canonicalJson } from "../../../protocol/list.ts";
import { fieldsSchema, type Fields } from "../../../protocol/view.ts";
import type { DialectChannel } from "../../dialect.ts";
import { ignoring, parse } from "../../refusals.ts";
import { maybe, paging, refuseFields } from "../request.ts";
import { summaryOf, wireThread } from "./wire-thread.ts";

const LIST_PAGE = 200;
/** How many threads one request may sort or count, and how many it may open to compare their values. */
const MOST = { rows: 10_000, opened: 1000 };

const searchSchema = z.object({
  ...paging,
  metadata: maybe(fieldsSchema),
  values: maybe(fieldsSchema),
  ids: maybe(z.array(z.string())),
  status: maybe(z.enum(["idle", "busy", "interrupted", "error"])),
  sort_by: maybe(z.enum(["thread_id", "status", "created_at", "updated_at"])),
  sort_order: maybe(z.enum(["asc", "desc"])),
  select: maybe(z.array(z.string())),
});
type Query = z.infer<typeof searchSchema>;

export async function searchThreads(channel: DialectChannel, body: Fields): Promise<Fields[]> {
  refuseFields(body, ["extract"]);
  const query = parse(searchSchema, body);
  const { select, limit, offset, sort_by = "updated_at", sort_order = "desc" } = query;
  const found = await matching(
    channel,
    query,
    sort_by === "updated_at" && sort_order === "desc" ? offset + limit : MOST.rows,
  );
  const sign = sort_order === "asc" ? 1 : -1;
  found.sort((a, b) => sign * (Number(a[sort_by] > b[sort_by]) - Number(a[sort_by] < b[sort_by])));

  const threads: Fields[] = [];
  channel.keepAll();
  for (const summary of found.slice(offset, offset + limit)) {
    const whole = () => channel.view(summary.thread_id).then((view) => wireThread(channel, view));
    const rest = select?.every((field) => field in summary) ? {} : await whole().catch(ignoring("not_found"));
    if (!rest) continue;
    const fields = Object.entries({ ...rest, ...summary }).filter(([field]) => select?.includes(field) !== false);
    threads.push(Object.fromEntries(fields));
  }
  return threads;
}

export async function countThreads(channel: DialectChannel, body: Fields): Promise<number> {
  const { length } = await matching(channel, parse(searchSchema, body), MOST.rows + 1);
  if (length <= MOST.rows) return length;
  throw new ProtocolError("limit", `More than ${MOST.rows} threads match, which is the most that are counted.`);
}

/** The caller's threads that match, last active first. It stops once it has as many as are wanted. */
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
    return !!view && fields.every(([field, value]) => canonicalJson(view.values[field]) === canonicalJson(value));
  }

  const found = [];
  let cursor: string | undefined;
  do {
    const page = await channel.command("list", { metadata, cursor, limit: LIST_PAGE });
    for (const { created_at, updated_at, ...thread } of page.threads) {
      const summary = { ...summaryOf(thread), created_at, updated_at };
      const fits =
        (graph_id ?? thread.graph) === thread.graph &&
        [undefined, thread.graph, summary.metadata.assistant_id].includes(assistant_id) &&
        summary.status === (status ?? summary.status) &&
        ids?.includes(thread.thread_id) !== false;
      if (!fits || (fields.length > 0 && !(await hasValues(thread.thread_id)))) continue;
      if (found.push(summary) === wanted) return found;
    }
    cursor = page.cursor;
  } while (cursor !== undefined);
  return found;
}
