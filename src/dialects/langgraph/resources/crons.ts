import { Hono } from "hono";
import * as z from "zod/mini";
import { ProtocolError } from "../../../protocol/errors.ts";
import { badField, isFields } from "../../../protocol/parse.ts";
import { fieldsSchema, type Fields } from "../../../protocol/view.ts";
import { matchesFilter } from "../../../sessions/access/langgraph-auth.ts";
import type { ScheduleDetails } from "../../../sessions/schedules/details.ts";
import type { DialectChannel, DialectEnv, DialectHost } from "../../dialect.ts";
import { parse } from "../../refusals.ts";
import { holdsAll, maybe, paging, selected } from "../request.ts";
import { laterRun } from "../runs/later.ts";
import { readRunRequest } from "../runs/run-request.ts";
import { openThread } from "../threads/routes.ts";

// A cron is one of the caller's schedules that repeats. The `Auth` object's handlers for crons can narrow which of those
// the caller may use, and never show anyone else's.

/** What a request says of the cron itself. The rest of it is the request of each run. */
const cronSchema = z.looseObject({
  schedule: z.string(),
  timezone: maybe(z.string()),
  end_time: maybe(z.string()),
  enabled: maybe(z.boolean()),
  metadata: maybe(fieldsSchema),
  on_run_completed: maybe(z.enum(["delete", "keep"])),
});
type CronRequest = z.infer<typeof cronSchema>;

const searchSchema = z.object({
  ...paging,
  assistant_id: maybe(z.string()),
  thread_id: maybe(z.string()),
  enabled: maybe(z.boolean()),
  metadata: maybe(fieldsSchema),
  sort_by: maybe(
    z.enum(["cron_id", "assistant_id", "thread_id", "created_at", "updated_at", "next_run_date", "end_time"]),
  ),
  sort_order: maybe(z.enum(["asc", "desc"])),
  select: maybe(z.array(z.string())),
});

export function cronRoutes(host: DialectHost): Hono<DialectEnv> {
  /** Sets a new cron, or replaces `earlier`. */
  async function set(
    channel: DialectChannel,
    request: CronRequest,
    thread: string | undefined,
    earlier?: ScheduleDetails,
  ) {
    const { schedule: cron, timezone, end_time: until, enabled, metadata, on_run_completed, ...payload } = request;
    const run = await readRunRequest(channel, host, { ...payload, metadata }, { how: "background", modes: [] });
    const params = await laterRun(
      channel,
      run,
      thread === undefined ? undefined : await openThread(channel, thread, run.graph),
      true,
    );
    const new_thread = thread === undefined ? { graph: run.graph, keep: on_run_completed === "keep" } : undefined;
    const place = { thread_id: earlier?.thread_id ?? thread, schedule_id: earlier?.schedule_id, new_thread };
    const { schedule_id } = await channel.command("schedule", {
      ...params,
      ...place,
      cron,
      timezone,
      until,
      enabled,
      metadata,
      payload,
    });
    return wireCron(await own(channel, schedule_id));
  }

  return new Hono<DialectEnv>()
    .on("POST", ["/runs/crons", "/threads/:thread/runs/crons"], async (c) => {
      const { channel } = c.var;
      const thread_id = c.req.param("thread");
      const request = parse(cronSchema, await host.body(c));
      if (thread_id !== undefined && request.on_run_completed === "delete")
        throw badField("on_run_completed", 'A cron of a thread keeps that thread. Leave out "on_run_completed".');
      const metadata = { ...request.metadata };
      const value = {
        payload: { ...request, metadata },
        schedule: request.schedule,
        thread_id,
        end_time: request.end_time,
        metadata,
      };
      if ((await channel.crons.ask("create", value)) === false)
        throw new ProtocolError("forbidden", "You may not create crons.");
      // Handlers stamp the metadata in either place.
      return c.json(
        await set(channel, { ...request, metadata: { ...value.payload.metadata, ...value.metadata } }, thread_id),
      );
    })
    .post("/runs/crons/search", async (c) => {
      const {
        limit,
        offset,
        select,
        sort_by = "created_at",
        sort_order,
        ...query
      } = parse(searchSchema, await host.body(c));
      const found = await matching(c.var.channel, { ...query, limit, offset });
      found.sort((a, b) => (sort_order === "asc" ? 1 : -1) * (a[sort_by] ?? "").localeCompare(b[sort_by] ?? ""));
      return c.json(found.slice(offset, offset + limit).map((cron) => selected(cron, select)));
    })
    .post("/runs/crons/count", async (c) =>
      c.json((await matching(c.var.channel, parse(searchSchema, await host.body(c)))).length),
    )
    .get("/runs/crons/:id", async (c) =>
      c.json(wireCron((await permitted(c.var.channel, "read", { cron_id: c.req.param("id") })).cron)),
    )
    .patch("/runs/crons/:id", async (c) => {
      const { channel } = c.var;
      const { assistant_id: _, ...change } = await host.body(c);
      const given = isFields(change.metadata) ? { ...change.metadata } : {};
      const value = { cron_id: c.req.param("id"), payload: change, schedule: change.schedule, metadata: given };
      const { cron, pinned } = await permitted(channel, "update", value);
      const { payload, thread_id, ...before } = wireCron(cron);
      const { schedule, timezone, end_time, enabled, on_run_completed } = before;
      const request = parse(cronSchema, {
        ...payload,
        schedule,
        timezone,
        end_time,
        enabled,
        on_run_completed,
        ...change,
      });
      const metadata = { ...cron.metadata, ...value.metadata, ...pinned };
      return c.json(await set(channel, { ...request, metadata }, thread_id ?? undefined, cron));
    })
    .delete("/runs/crons/:id", async (c) => {
      const { thread_id, schedule_id } = (await permitted(c.var.channel, "delete", { cron_id: c.req.param("id") }))
        .cron;
      await c.var.channel.command("unschedule", { thread_id, schedule_id });
      return c.body(null, 204);
    });
}

async function own(channel: DialectChannel, id: string): Promise<ScheduleDetails> {
  const found = (await channel.crons.all()).find(({ schedule_id }) => schedule_id === id);
  if (found) return found;
  throw noSuchCron(id);
}

/** The cron, with the metadata that the handler's filter goes by, which an update must leave as it is. */
async function permitted(
  channel: DialectChannel,
  action: "read" | "update" | "delete",
  value: Fields & { cron_id: string },
) {
  const cron = await own(channel, value.cron_id);
  const filter = (await channel.crons.ask(action, value)) ?? {};
  if (filter === false) throw new ProtocolError("forbidden", `You may not ${action} this cron.`);
  if (!matchesFilter(cron.metadata, filter)) throw noSuchCron(value.cron_id);
  return { cron, pinned: Object.fromEntries(Object.entries(cron.metadata).filter(([key]) => key in filter)) };
}

async function matching(channel: DialectChannel, query: Omit<z.infer<typeof searchSchema>, "select">) {
  const filter = (await channel.crons.ask("search", structuredClone(query))) ?? {};
  if (filter === false) throw new ProtocolError("forbidden", "You may not list crons.");
  const { assistant_id, thread_id, enabled, metadata = {} } = query;
  return (await channel.crons.all())
    .map(wireCron)
    .filter((cron) => matchesFilter(cron.metadata, filter) && holdsAll(cron.metadata, metadata))
    .filter((cron) => cron.assistant_id === (assistant_id ?? cron.assistant_id))
    .filter((cron) => cron.thread_id === (thread_id ?? cron.thread_id) && cron.enabled === (enabled ?? cron.enabled));
}

/** LangGraph's `Cron`. One that was set with the gateway's own command has only its input as its payload. */
function wireCron(details: ScheduleDetails) {
  const { new_thread, input, payload, metadata, enabled, created_at, updated_at } = details;
  const assistant_id = details.assistant_id ?? details.graph;
  return {
    cron_id: details.schedule_id,
    assistant_id,
    thread_id: new_thread ? null : details.thread_id,
    on_run_completed: new_thread && (new_thread.keep ? "keep" : "delete"),
    schedule: details.cron,
    timezone: details.timezone ?? null,
    end_time: details.until ?? null,
    next_run_date: details.next_at ?? null,
    user_id: details.by,
    payload: isFields(payload) ? payload : { assistant_id, input },
    metadata,
    enabled,
    created_at,
    updated_at,
  };
}

function noSuchCron(id: string): ProtocolError {
  return new ProtocolError("not_found", `There is no cron ${id.slice(0, 200)}.`);
}
