import { randomUUID } from "node:crypto";
import { Hono, type Context } from "hono";
import * as z from "zod/mini";
import type { ThreadSummary } from "../../../protocol/list.ts";
import { ProtocolError } from "../../../protocol/errors.ts";
import { fieldsSchema, type Fields, type ThreadStatus, type ThreadView } from "../../../protocol/view.ts";
import type { DialectChannel, DialectEnv, DialectHost } from "../../dialect.ts";
import { ignoring, parse } from "../../refusals.ts";
import { graphNamed } from "../resources/run-assistant.ts";
import {
  checkpointHistory,
  findCheckpoint,
  headOf,
  pastState,
  stateAt,
  subagentStates,
  type Checkpoint,
} from "./checkpoints.ts";
import { interruptsOf, valuesOf } from "../conversation.ts";
import { recentView, wholeView, withinAnswer } from "../../history.ts";
import { maybe, NotOffered, paging, refuseFields } from "../request.ts";

const LIST_PAGE = 200;
const SORTED_THREADS = 10_000;

const STATUS: Record<ThreadStatus, string> = { idle: "idle", running: "busy", stopping: "busy", paused: "interrupted" };

const metadata = maybe(z.looseObject({ graph_id: maybe(z.string()) }));
const address = z.object({ checkpoint_id: maybe(z.string()), checkpoint_ns: maybe(z.string()) });
const createSchema = z.object({
  thread_id: maybe(z.string()),
  metadata,
  if_exists: maybe(z.enum(["raise", "do_nothing"])),
});
const searchSchema = z.object({
  ...paging,
  metadata: maybe(fieldsSchema),
  ids: maybe(z.array(z.string())),
  status: maybe(z.enum(["idle", "busy", "interrupted"])),
  sort_by: maybe(z.enum(["thread_id", "status", "created_at", "updated_at"])),
  sort_order: maybe(z.enum(["asc", "desc"])),
  select: maybe(z.array(z.string())),
});
const historySchema = z.object({
  limit: paging.limit,
  before: maybe(z.union([z.string(), z.extend(address, { configurable: maybe(address) })])),
  checkpoint: maybe(address),
});

/**
 * The thread, made for the caller if the id is free. One that is someone else's, or was deleted, is `not_found`.
 * Until a run names its graph, a thread has none.
 */
export async function openThread(channel: DialectChannel, thread_id: string, graph = ""): Promise<ThreadView> {
  let view = await recentView(channel, thread_id).catch(ignoring("not_found"));
  if (!view) await channel.command("create", { thread_id, graph }).catch(ignoring("conflict"));
  view ??= await recentView(channel, thread_id);
  if (graph && !view.graph) {
    await channel.command("update", { thread_id, graph }).catch(ignoring("conflict"));
    view = await recentView(channel, thread_id);
  }
  if (!graph || view.graph === graph) return view;
  throw new ProtocolError("conflict", `Thread ${thread_id} belongs to the graph "${view.graph}", not "${graph}".`);
}

export function threadRoutes(host: DialectHost): Hono<DialectEnv> {
  const viewOf = (c: Context<DialectEnv>) => wholeView(c.var.channel, c.req.param("thread")!);

  async function state(c: Context<DialectEnv>, id: string | undefined) {
    const view = await viewOf(c);
    return stateAt(view, id === undefined ? headOf(view) : await findCheckpoint(c.var.channel, view, id));
  }

  return new Hono<DialectEnv>()
    .post("/threads", async (c) => {
      const { channel } = c.var;
      const body = await host.body(c);
      refuseFields(body, ["supersteps", "ttl"]);
      const { thread_id = randomUUID(), metadata, if_exists } = parse(createSchema, body);
      const graph = metadata?.graph_id === undefined ? "" : graphNamed(host.graphs, metadata.graph_id);
      await channel.command("create", { thread_id, graph, metadata }).catch(async (error: ProtocolError) => {
        const accepted = error.code === "conflict" && if_exists === "do_nothing";
        if (!accepted || !(await channel.view(thread_id).catch(ignoring("not_found")))) throw error;
      });
      return c.json(threadOf(await wholeView(channel, thread_id)));
    })
    .post("/threads/search", async (c) => c.json(await search(c.var.channel, await host.body(c))))
    .get("/threads/:thread", async (c) => c.json(threadOf(await viewOf(c))))
    .patch("/threads/:thread", async (c) => {
      const body = await host.body(c);
      refuseFields(body, ["ttl"]);
      const changes = parse(z.object({ metadata }), body).metadata;
      const view = await viewOf(c);
      const merged = { ...view.metadata, ...changes };
      await c.var.channel.command("update", { thread_id: view.thread_id, metadata: merged });
      return c.json(threadOf({ ...view, metadata: merged }));
    })
    .delete("/threads/:thread", async (c) => {
      await c.var.channel.command("delete", { thread_id: c.req.param("thread") });
      return c.body(null, 204);
    })
    .get("/threads/:thread/state", async (c) => {
      const { next, ...rest } = await state(c, undefined);
      // `@langchain/react` does not listen to a thread whose `next` is empty, so it would miss what other tabs do, and
      // the older hook takes any other `next` for a breakpoint. Both allow it to be absent; scripts expect it.
      const inPage = c.req.header("user-agent")?.startsWith("Mozilla/");
      return c.json(inPage ? rest : { next, ...rest });
    })
    .get("/threads/:thread/state/:checkpoint", async (c) => c.json(await state(c, c.req.param("checkpoint"))))
    .post("/threads/:thread/state/checkpoint", async (c) => {
      const { checkpoint } = parse(z.object({ checkpoint: address }), await host.body(c));
      if (!checkpoint.checkpoint_ns) return c.json(await state(c, checkpoint.checkpoint_id));
      const [found] = subagentStates(await viewOf(c), checkpoint.checkpoint_ns);
      if (found) return c.json(found);
      throw new ProtocolError("not_found", `The thread has no sub-agent in ${checkpoint.checkpoint_ns.slice(0, 200)}.`);
    })
    .post("/threads/:thread/history", async (c) => {
      const body = await host.body(c);
      refuseFields(body, ["metadata"]);
      const { limit, before: given, checkpoint } = parse(historySchema, body);
      const view = await viewOf(c);
      if (checkpoint?.checkpoint_ns) return c.json(given ? [] : subagentStates(view, checkpoint.checkpoint_ns));
      const head = headOf(view);
      const before = typeof given === "string" ? given : (given?.configurable ?? given)?.checkpoint_id;
      const show = (each: Checkpoint) => pastState(view, each, head);
      if (checkpoint?.checkpoint_id)
        return c.json([show(await findCheckpoint(c.var.channel, view, checkpoint.checkpoint_id))]);
      const found = await checkpointHistory(c.var.channel, view, { limit, before });
      const page = withinAnswer(found, show);
      const branched = found.some(({ branch }) => branch !== found[0]!.branch);
      if (page.length === found.length || !branched) return c.json(page);
      // A shorter page may have to keep another end of a branch.
      return c.json(withinAnswer(await checkpointHistory(c.var.channel, view, { limit: page.length, before }), show));
    });
}

function summaryOf(thread: Pick<ThreadSummary, "thread_id" | "graph" | "status" | "metadata">) {
  const { thread_id, graph, status, metadata } = thread;
  const named = graph ? { graph_id: graph, assistant_id: graph } : {};
  return { thread_id, status: STATUS[status], metadata: { ...metadata, ...named } as Fields };
}

function threadOf(view: ThreadView) {
  const interrupts = interruptsOf(view);
  return {
    ...summaryOf(view),
    created_at: view.created_at,
    updated_at: view.occurred_at,
    state_updated_at: view.occurred_at,
    values: valuesOf(view),
    interrupts: view.run && interrupts.length > 0 ? { [view.run.run_id]: interrupts } : {},
  };
}

async function search(channel: DialectChannel, body: Fields): Promise<Fields[]> {
  refuseFields(body, ["values", "extract"]);
  if (body.status === "error") throw new NotOffered('the thread status "error"', "A thread whose run failed is idle.");
  const query = parse(searchSchema, body);
  const { ids, status, select, limit, offset, sort_by = "updated_at", sort_order = "desc" } = query;
  const { graph_id, assistant_id, ...metadata } = query.metadata ?? {};
  const wanted = sort_by === "updated_at" && sort_order === "desc" ? offset + limit : SORTED_THREADS;

  const found = [];
  let cursor: string | undefined;
  do {
    const page = await channel.command("list", { metadata, cursor, limit: LIST_PAGE });
    for (const { created_at, updated_at, ...thread } of page.threads) {
      const summary = { ...summaryOf(thread), created_at, updated_at };
      const ofGraph = [graph_id, assistant_id].every((name) => name === undefined || name === thread.graph);
      if (ofGraph && summary.status === (status ?? summary.status) && ids?.includes(thread.thread_id) !== false)
        found.push(summary);
    }
    cursor = page.cursor;
  } while (cursor !== undefined && found.length < wanted);
  const sign = sort_order === "asc" ? 1 : -1;
  found.sort((a, b) => sign * (Number(a[sort_by] > b[sort_by]) - Number(a[sort_by] < b[sort_by])));

  const threads: Fields[] = [];
  for (const summary of found.slice(offset, offset + limit)) {
    const needsView = !select?.every((field) => field in summary);
    const view = needsView ? await wholeView(channel, summary.thread_id).catch(ignoring("not_found")) : undefined;
    if (needsView && !view) continue;
    const fields = Object.entries({ ...(view && threadOf(view)), ...summary });
    threads.push(Object.fromEntries(fields.filter(([field]) => select?.includes(field) !== false)));
  }
  return threads;
}
