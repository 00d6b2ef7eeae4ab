import { Hono, type Context } from "hono";
import * as z from "zod/mini";
import { ProtocolError } from "../../../protocol/errors.ts";
import { badField } from "../../../protocol/parse.ts";
import { fieldsSchema, type Fields, type ThreadView } from "../../../protocol/view.ts";
import type { DialectChannel, DialectEnv, DialectHost } from "../../dialect.ts";
import { reachBack, reachBackAsAllowed, withinAnswer } from "../../history.ts";
import { parse } from "../../refusals.ts";
import { stopped } from "../../stop.ts";
import { wireMessagesOf } from "../conversation.ts";
import { isEmpty, maybe, NotOffered, onlyOpen, onlyWithState, paging, updateSchema } from "../request.ts";
import { openValues, repeatsNothing } from "../input.ts";
import { checkpointHistory, findCheckpoint, headOf, idOf, pastState } from "./checkpoints.ts";
import { stateAt, subagentStates, type Checkpoint } from "./checkpoints.ts";
import { graphStates, isOfGraph, latestBranchFirst, messagesIn, showsState, stateOf } from "./graph-states.ts";

const address = z.object({ checkpoint_id: maybe(z.string()), checkpoint_ns: maybe(z.string()) });
type Address = z.infer<typeof address>;

const readSchema = z.object({ checkpoint: maybe(address), subgraphs: maybe(z.union([z.boolean(), z.stringbool()])) });
const changeSchema = z.object({
  values: maybe(updateSchema),
  as_node: maybe(z.string()),
  checkpoint: maybe(address),
  checkpoint_id: maybe(z.string()),
});
const historySchema = z.object({
  limit: paging.limit,
  before: maybe(z.union([z.string(), z.extend(address, { configurable: maybe(address) })])),
  metadata: maybe(fieldsSchema),
  checkpoint: maybe(address),
});

export function stateRoutes(host: DialectHost): Hono<DialectEnv> {
  const inPage = (c: Context<DialectEnv>) => c.req.header("user-agent")?.startsWith("Mozilla/") === true;
  const subgraphsIn = (c: Context<DialectEnv>) => parse(readSchema, { subgraphs: c.req.query("subgraphs") }).subgraphs;

  /** The older hook reads the state right after its cancel, and would take a step that is left for a breakpoint. */
  async function viewOf(c: Context<DialectEnv>): Promise<ThreadView> {
    const { channel } = c.var;
    const view = await channel.view(c.req.param("thread")!);
    if (view.status !== "stopping") return view;
    await stopped(channel, view.thread_id);
    return channel.view(view.thread_id);
  }

  return new Hono<DialectEnv>()
    .get("/threads/:thread/state", async (c) => {
      const view = await viewOf(c);
      return c.json(await (inPage(c) ? forPage(c.var.channel, view) : state(c.var.channel, view, {}, subgraphsIn(c))));
    })
    .get("/threads/:thread/state/:checkpoint", async (c) =>
      c.json(await state(c.var.channel, await viewOf(c), { checkpoint_id: c.req.param("checkpoint") }, subgraphsIn(c))),
    )
    .post("/threads/:thread/state/checkpoint", async (c) => {
      const { checkpoint = {}, subgraphs } = parse(readSchema, await host.body(c));
      return c.json(await state(c.var.channel, await viewOf(c), checkpoint, subgraphs));
    })
    .post("/threads/:thread/state", async (c) => {
      const { values, as_node, checkpoint, checkpoint_id } = parse(changeSchema, await host.body(c));
      const view = await viewOf(c);
      const named = checkpoint?.checkpoint_id ?? checkpoint_id;
      const checkpoint_ns = checkpoint?.checkpoint_ns ?? "";
      const made = await updateState(c.var.channel, view, { values, as_node, checkpoint_id: named, checkpoint_ns });
      const configurable = { thread_id: view.thread_id, checkpoint_ns, checkpoint_id: made };
      // LangGraph's server answers with the first, and the SDK's types promise the second.
      return c.json({ checkpoint: configurable, configurable });
    })
    .on(["GET", "POST"], "/threads/:thread/history", async (c) => {
      const query = parse(historySchema, c.req.method === "GET" ? c.req.query() : await host.body(c));
      return c.json(await history(c.var.channel, await viewOf(c), query, inPage(c)));
    });
}

/** Resolves with the checkpoint that has the change. */
export async function updateState(
  channel: DialectChannel,
  view: ThreadView,
  change: { values: Fields | undefined; as_node?: string | undefined } & Address,
): Promise<string | undefined> {
  const { thread_id, graph } = view;
  if (!graph) throw badField("graph_id", `Thread ${thread_id} has no graph yet. Create it with a "graph_id".`);
  if (!channel.isOpen(graph)) throw onlyOpen(`POST /threads/${thread_id}/state`, graph);
  const { as_node, checkpoint_ns, values: given = {} } = change;
  if (checkpoint_ns) return updateSubgraph(channel, view, { ...change, checkpoint_ns });
  const named = change.checkpoint_id === idOf(headOf(view)) ? undefined : change.checkpoint_id;
  const { checkpoint_id, held } = await startingPoint(channel, view, named, given);
  const made = await channel.command("set_state", {
    thread_id,
    values: openValues(given, held),
    as_node,
    checkpoint_id,
  });
  return showsState(channel, view) ? made.checkpoint_id : idOf(headOf(await channel.view(thread_id)));
}

/** Only the checkpoint at which a subgraph waits can be changed, as its run goes on from no other. */
async function updateSubgraph(
  channel: DialectChannel,
  view: ThreadView,
  { values = {}, as_node, checkpoint_ns, checkpoint_id }: Parameters<typeof updateState>[2] & { checkpoint_ns: string },
): Promise<string | undefined> {
  const { thread_id } = view;
  if (!showsState(channel, view)) throw onlyWithState('"checkpoint_ns"', view);
  const [latest] = await channel.states(thread_id, { checkpoint_ns, bare: true });
  if (!latest) throw new ProtocolError("not_found", `The thread has no subgraph in ${checkpoint_ns.slice(0, 200)}.`);
  if (checkpoint_id !== undefined && checkpoint_id !== latest.checkpoint?.checkpoint_id)
    throw new NotOffered("an update at an earlier checkpoint of a subgraph", 'Leave out "checkpoint_id".');
  const change = { thread_id, values: openValues(values, messagesIn(latest)), as_node, checkpoint_ns };
  return (await channel.command("set_state", change)).checkpoint_id;
}

/**
 * The id of one of the graph's checkpoints, unless it is the latest, which clients name out of habit. `held` has the
 * messages at that checkpoint, as far as `values` may repeat them.
 */
export async function startingPoint(
  channel: DialectChannel,
  view: ThreadView,
  named: string | undefined,
  values: Fields,
) {
  const { thread_id } = view;
  if (!showsState(channel, view)) {
    if (named !== undefined) throw onlyWithState("an earlier checkpoint here", view);
    return {
      checkpoint_id: undefined,
      held: headOf(await reachBackAsAllowed(channel, view)).branch.flatMap(wireMessagesOf),
    };
  }
  // Most turns send one new message, which is no reason to read the whole state.
  if (named === undefined && repeatsNothing(values, view)) return { checkpoint_id: undefined, held: [] };
  const latest = await stateOf(channel, thread_id);
  const checkpoint_id = named === latest.checkpoint?.checkpoint_id ? undefined : named;
  const from = checkpoint_id === undefined ? latest : await stateOf(channel, thread_id, checkpoint_id);
  return { checkpoint_id, held: messagesIn(from) };
}

async function state(channel: DialectChannel, recent: ThreadView, at: Address, subgraphs?: boolean) {
  const { checkpoint_id, checkpoint_ns } = at;
  const ofGraph = isOfGraph(channel, recent, checkpoint_id);
  const view = ofGraph && !checkpoint_ns ? recent : await reachBack(channel, recent);
  const [agent] = checkpoint_ns ? subagentStates(view, checkpoint_ns) : [];
  const found = agent ?? (ofGraph ? (await graphStates(channel, view, { ...at, subgraphs }))[0] : undefined);
  if (found) return found;
  if (checkpoint_ns)
    throw new ProtocolError("not_found", `The thread has no sub-agent in ${checkpoint_ns.slice(0, 200)}.`);
  return stateAt(view, checkpoint_id === undefined ? headOf(view) : await findCheckpoint(channel, view, checkpoint_id));
}

/**
 * `@langchain/react` does not listen to a thread whose `next` is empty, so it would miss what other tabs do, and the
 * older hook takes any other `next` for a breakpoint. Both allow it to be absent; scripts expect it.
 */
async function forPage(channel: DialectChannel, view: ThreadView): Promise<object> {
  // Only the transcript has an answer's text so far.
  const resting = view.status === "idle" || view.status === "paused";
  if (resting && showsState(channel, view)) {
    const [latest] = await graphStates(channel, view, {});
    return {
      ...latest,
      next: undefined,
      metadata: { ...latest!.metadata, step: view.status === "idle" ? undefined : 0 },
    };
  }
  const whole = await reachBack(channel, view);
  return { ...stateAt(whole, headOf(whole)), next: undefined };
}

async function history(
  channel: DialectChannel,
  recent: ThreadView,
  query: z.infer<typeof historySchema>,
  inPage: boolean,
) {
  const { limit, before: given, checkpoint = {} } = query;
  const before = typeof given === "string" ? given : (given?.configurable ?? given)?.checkpoint_id;
  const metadata = isEmpty(query.metadata) ? undefined : query.metadata;
  const ofGraph = isOfGraph(channel, recent, checkpoint.checkpoint_id ?? before);
  if (metadata && !ofGraph) throw onlyWithState('"metadata"', recent);
  const view = await (ofGraph ? reachBackAsAllowed(channel, recent) : reachBack(channel, recent));
  if (checkpoint.checkpoint_ns) {
    const ofAgent = subagentStates(view, checkpoint.checkpoint_ns);
    if (ofAgent.length > 0 || !ofGraph) return given ? [] : ofAgent;
  }
  if (ofGraph) {
    const states = await graphStates(channel, view, { ...checkpoint, history: { limit, before, metadata } });
    return inPage && before === undefined ? latestBranchFirst(states) : states;
  }

  const head = headOf(view);
  const show = (each: Checkpoint) => pastState(view, each, head);
  if (checkpoint.checkpoint_id) return [show(await findCheckpoint(channel, view, checkpoint.checkpoint_id))];
  const found = await checkpointHistory(channel, view, { limit, before });
  const page = withinAnswer(found, show);
  const branched = found.some(({ branch }) => branch !== found[0]!.branch);
  if (page.length === found.length || !branched) return page;
  // A shorter page may have to keep another end of a branch.
  return withinAnswer(await checkpointHistory(channel, view, { limit: page.length, before }), show);
}
