import { Hono } from "hono";
import * as z from "zod/mini";
import { fieldsSchema } from "../../../protocol/view.ts";
import type { DialectChannel, DialectEnv, DialectHost } from "../../dialect.ts";
import { ignoring, parse } from "../../refusals.ts";
import { holdsAll, maybe, paging, selected } from "../request.ts";

const searchSchema = z.object({
  ...paging,
  graph_id: maybe(z.string()),
  name: maybe(z.string()),
  metadata: maybe(fieldsSchema),
  sort_by: maybe(z.enum(["assistant_id", "graph_id", "name", "created_at", "updated_at"])),
  sort_order: maybe(z.enum(["asc", "desc"])),
  select: maybe(z.array(z.string())),
});
const changeSchema = z.object({
  graph_id: maybe(z.string()),
  name: maybe(z.string()),
  description: maybe(z.string()),
  config: maybe(
    z.looseObject({
      configurable: maybe(fieldsSchema),
      tags: maybe(z.array(z.string())),
      recursion_limit: maybe(z.int().check(z.gte(1))),
    }),
  ),
  context: maybe(fieldsSchema),
  metadata: maybe(fieldsSchema),
});
const createSchema = z.extend(changeSchema, {
  graph_id: z.string(),
  assistant_id: maybe(z.guid("expected a UUID")),
  if_exists: maybe(z.enum(["raise", "do_nothing"])),
});
const flagsSchema = z.partial(
  z.object({
    xray: z.union(
      [z.stringbool(), z.coerce.number().check(z.multipleOf(1), z.gte(0))],
      "expected true, false or a depth",
    ),
    recurse: z.stringbool(),
    delete_threads: z.stringbool(),
  }),
);

export function assistantRoutes(host: DialectHost): Hono<DialectEnv> {
  return new Hono<DialectEnv>()
    .post("/assistants", async (c) =>
      c.json(await c.var.channel.assistants.create(parse(createSchema, await host.body(c)))),
    )
    .post("/assistants/search", async (c) => {
      const { select, ...query } = parse(searchSchema, await host.body(c));
      const { assistants, total } = await c.var.channel.assistants.search(query);
      const end = query.offset + query.limit;
      if (end < total) c.header("X-Pagination-Next", String(end));
      c.header("X-Pagination-Total", String(total));
      return c.json(assistants.map((each) => selected(each, select)));
    })
    .post("/assistants/count", async (c) => {
      const query = { ...parse(searchSchema, await host.body(c)), limit: 0 };
      return c.json((await c.var.channel.assistants.search(query)).total);
    })
    .get("/assistants/:id", async (c) => c.json(await c.var.channel.assistants.get(c.req.param("id"))))
    .patch("/assistants/:id", async (c) =>
      c.json(await c.var.channel.assistants.update(c.req.param("id"), parse(changeSchema, await host.body(c)))),
    )
    .delete("/assistants/:id", async (c) => {
      const { delete_threads } = parse(flagsSchema, c.req.query());
      const id = c.req.param("id");
      await c.var.channel.assistants.delete(id);
      if (delete_threads) await deleteThreads(c.var.channel, id);
      return c.json([id]);
    })
    .post("/assistants/:id/versions", async (c) => {
      const { metadata = {}, limit, offset } = parse(searchSchema, await host.body(c));
      const versions = await c.var.channel.assistants.versions(c.req.param("id"));
      return c.json(versions.filter((each) => holdsAll(each.metadata, metadata)).slice(offset, offset + limit));
    })
    .post("/assistants/:id/latest", async (c) => {
      const { version } = parse(z.object({ version: z.int() }), await host.body(c));
      return c.json(await c.var.channel.assistants.setLatest(c.req.param("id"), version));
    })
    .get("/assistants/:id/schemas", async (c) => c.json(await c.var.channel.assistants.schemas(c.req.param("id"))))
    .get("/assistants/:id/graph", async (c) => {
      const { xray = false } = parse(flagsSchema, c.req.query());
      return c.json(await c.var.channel.assistants.drawing(c.req.param("id"), xray));
    })
    .get("/assistants/:id/subgraphs/:namespace?", async (c) => {
      const { recurse = false } = parse(flagsSchema, c.req.query());
      return c.json(await c.var.channel.assistants.subgraphs(c.req.param("id"), c.req.param("namespace"), recurse));
    });
}

/** Those of the caller's own threads whose metadata names the assistant. */
async function deleteThreads(channel: DialectChannel, assistant_id: string): Promise<void> {
  for (const archived of [false, true]) {
    let cursor: string | undefined;
    do {
      const page = await channel.command("list", { metadata: { assistant_id }, archived, cursor });
      for (const { thread_id } of page.threads)
        await channel.command("delete", { thread_id }).catch(ignoring("not_found"));
      cursor = page.cursor;
    } while (cursor);
  }
}
