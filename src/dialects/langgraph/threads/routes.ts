import { randomUUID } from "node:crypto";
import { Hono } from "hono";
import * as z from "zod/mini";
import { ProtocolError } from "../../../protocol/errors.ts";
import { badField } from "../../../protocol/parse.ts";
import { fieldsSchema, type ThreadView } from "../../../protocol/view.ts";
import type { DialectChannel, DialectEnv, DialectHost } from "../../dialect.ts";
import { recentView } from "../../history.ts";
import { ignoring, parse } from "../../refusals.ts";
import { maybe, onlyOpen, refuseFields, updateSchema } from "../request.ts";
import { graphNamed } from "../run-assistant.ts";
import { countThreads, searchThreads } from "./search.ts";
import { updateState } from "./state-routes.ts";
import { wireThread } from "./wire-thread.ts";

/** Each is a commit of its own. */
const MOST_UPDATES = 100;

const metadata = maybe(z.looseObject({ graph_id: maybe(z.string()) }));
const stepUpdate = z.object({ values: maybe(updateSchema), command: maybe(fieldsSchema), as_node: z.string() });
const createSchema = z.object({
  thread_id: maybe(z.string()),
  metadata,
  if_exists: maybe(z.enum(["raise", "do_nothing"])),
  supersteps: maybe(z.array(z.object({ updates: z.array(stepUpdate) }))),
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
  const read = async (channel: DialectChannel, thread: string) => wireThread(channel, await channel.view(thread));

  return new Hono<DialectEnv>()
    .post("/threads", async (c) => {
      const { channel } = c.var;
      const body = await host.body(c);
      refuseFields(body, ["ttl"]);
      const { thread_id = randomUUID(), metadata, if_exists, supersteps = [] } = parse(createSchema, body);
      const graph = metadata?.graph_id === undefined ? "" : graphNamed(host.graphs, metadata.graph_id);
      const updates = updatesIn(channel, graph, supersteps);
      const made = await channel
        .command("create", { thread_id, graph, metadata })
        .catch(async (error: ProtocolError) => {
          const accepted = error.code === "conflict" && if_exists === "do_nothing";
          if (!accepted || !(await channel.view(thread_id).catch(ignoring("not_found")))) throw error;
        });
      if (made) for (const update of updates) await updateState(channel, await channel.view(thread_id), update);
      return c.json(await read(channel, thread_id));
    })
    .post("/threads/search", async (c) => c.json(await searchThreads(c.var.channel, await host.body(c))))
    .post("/threads/count", async (c) => c.json(await countThreads(c.var.channel, await host.body(c))))
    .get("/threads/:thread", async (c) => c.json(await read(c.var.channel, c.req.param("thread"))))
    .patch("/threads/:thread", async (c) => {
      const body = await host.body(c);
      refuseFields(body, ["ttl"]);
      const thread_id = c.req.param("thread");
      await c.var.channel.command("update", { thread_id, ...parse(z.object({ metadata }), body), merge: true });
      return c.json(await read(c.var.channel, thread_id));
    })
    .post("/threads/:thread/copy", async (c) => {
      const { channel } = c.var;
      const { thread_id: source, graph } = await channel.view(c.req.param("thread"));
      if (graph && !channel.isOpen(graph)) throw onlyOpen("a thread's copy", graph);
      const thread_id = randomUUID();
      await channel.copy(source, thread_id);
      return c.json(await read(channel, thread_id));
    })
    .delete("/threads/:thread", async (c) => {
      await c.var.channel.command("delete", { thread_id: c.req.param("thread") });
      return c.body(null, 204);
    });
}

/** The history with which a thread is created. */
function updatesIn(channel: DialectChannel, graph: string, supersteps: { updates: z.infer<typeof stepUpdate>[] }[]) {
  const updates = supersteps.flatMap((step) => step.updates);
  if (updates.length === 0) return [];
  if (!graph) throw badField("metadata.graph_id", 'A thread with "supersteps" needs a "graph_id".');
  if (!channel.isOpen(graph)) throw onlyOpen('"supersteps"', graph);
  if (updates.length > MOST_UPDATES)
    throw new ProtocolError("limit", `"supersteps" may have ${MOST_UPDATES} updates. One can hold many messages.`);
  return updates.map(({ values, command, as_node }) => {
    refuseFields(command ?? {}, ["goto", "resume"], "supersteps.updates.command.");
    return { values: command ? parse(z.object({ update: maybe(updateSchema) }), command).update : values, as_node };
  });
}
