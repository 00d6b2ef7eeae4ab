import type { Item } from "@langchain/langgraph";
import { Hono } from "hono";
import * as z from "zod/mini";
import { fieldsSchema } from "../../../protocol/view.ts";
import type { DialectEnv, DialectHost } from "../../dialect.ts";
import { parse } from "../../refusals.ts";
import { maybe, NotOffered } from "../request.ts";

const labels = z.array(z.string());
const count = (usual: number, most: number) =>
  z.pipe(
    maybe(z.int().check(z.gte(0), z.lte(most))),
    z.transform((given) => given ?? usual),
  );
const offset = count(0, 100_000);

const addressSchema = z.object({ namespace: labels, key: z.string() });
const getSchema = z.object({
  namespace: z.pipe(
    z.optional(z.string()),
    z.transform((joined) => (joined ? joined.split(".") : [])),
  ),
  key: z.string(),
  refresh_ttl: z.optional(z.stringbool()),
});
const putSchema = z.extend(addressSchema, {
  value: fieldsSchema,
  index: maybe(z.union([z.literal(false), labels], "expected false or a list of paths")),
  // In minutes, of at most a century. Null keeps the item for ever, whatever the default is.
  ttl: z.nullish(z.number().check(z.gt(0), z.lte(52_600_000))),
});
const searchSchema = z.object({
  namespace_prefix: labels,
  filter: maybe(fieldsSchema),
  query: maybe(z.string()),
  limit: count(10, 10_000),
  offset,
  refresh_ttl: maybe(z.boolean()),
});
const listSchema = z.object({
  prefix: maybe(labels),
  suffix: maybe(labels),
  max_depth: maybe(z.int().check(z.gte(1))),
  limit: count(100, 10_000),
  offset,
});

export function storeRoutes(host: DialectHost): Hono<DialectEnv> {
  return new Hono<DialectEnv>()
    .use("/store/*", (c, next) => {
      if (host.servesMemory) return next();
      const fix = 'It is served where an Auth object has a handler for "store", or without auth where a graph is open.';
      throw new NotOffered(`${c.req.method} ${c.req.path.slice(0, 200)} here`, fix);
    })
    .get("/store/items", async (c) => {
      const item = await c.var.channel.memory.get(parse(getSchema, c.req.query()));
      return c.json(item && wireItem(item));
    })
    .put("/store/items", async (c) => {
      await c.var.channel.memory.put(parse(putSchema, await host.body(c)));
      return c.body(null, 204);
    })
    .delete("/store/items", async (c) => {
      await c.var.channel.memory.delete(parse(addressSchema, await host.body(c)));
      return c.body(null, 204);
    })
    .post("/store/items/search", async (c) => {
      const { namespace_prefix: namespace, ...rest } = parse(searchSchema, await host.body(c));
      return c.json({ items: (await c.var.channel.memory.search({ namespace, ...rest })).map(wireItem) });
    })
    .post("/store/namespaces", async (c) => {
      const { prefix: namespace, ...rest } = parse(listSchema, await host.body(c));
      return c.json({ namespaces: await c.var.channel.memory.namespaces({ namespace, ...rest }) });
    });
}

function wireItem({ createdAt, updatedAt, ...item }: Item): object {
  return { ...item, created_at: createdAt, updated_at: updatedAt };
}
