import { Hono } from "hono";
import * as z from "zod/mini";
import { ProtocolError } from "../../protocol/errors.ts";
import { fieldsSchema } from "../../protocol/view.ts";
import type { DialectEnv, DialectHost } from "../dialect.ts";
import { parse } from "../refusals.ts";
import { maybe, paging } from "./request.ts";

const searchSchema = z.object({
  ...paging,
  graph_id: maybe(z.string()),
  name: maybe(z.string()),
  metadata: maybe(fieldsSchema),
});

/** Each graph is one assistant, whose id is the graph's name. */
export function assistantNamed(graphs: string[], id: string): string {
  if (graphs.includes(id)) return id;
  throw new ProtocolError("not_found", `There is no assistant ${id.slice(0, 200)}. Use one of: ${graphs.join(", ")}.`);
}

export function assistantRoutes(host: DialectHost): Hono<DialectEnv> {
  const started = new Date().toISOString();
  const metadata: Record<string, unknown> = { created_by: "system" };
  const assistant = (name: string) => ({
    assistant_id: name,
    graph_id: name,
    name,
    description: null,
    config: {},
    context: {},
    metadata,
    version: 1,
    created_at: started,
    updated_at: started,
  });

  return new Hono<DialectEnv>()
    .get("/assistants/:id", (c) => c.json(assistant(assistantNamed(host.graphs, c.req.param("id")))))
    .post("/assistants/search", async (c) => {
      const { graph_id, name = "", limit, offset, metadata: wanted = {} } = parse(searchSchema, await host.body(c));
      if (Object.entries(wanted).some(([key, value]) => metadata[key] !== value)) return c.json([]);
      const found = host.graphs.filter(
        (graph) => graph === (graph_id ?? graph) && graph.toLowerCase().includes(name.toLowerCase()),
      );
      return c.json(found.slice(offset, offset + limit).map(assistant));
    });
}
