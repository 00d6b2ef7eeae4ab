import { randomUUID } from "node:crypto";
import { Hono, type Context } from "hono";
import * as z from "zod/mini";
import { badField } from "../../../protocol/parse.ts";
import type { Fields, ThreadView } from "../../../protocol/view.ts";
import type { RunDetails } from "../../../sessions/queries/run-details.ts";
import type { DialectEnv, DialectHost } from "../../dialect.ts";
import { parse } from "../../refusals.ts";
import { stopped } from "../../stop.ts";
import { sentMessages } from "../conversation.ts";
import { recentView } from "../../history.ts";
import { maybe, NotOffered, paging, runNamed } from "../request.ts";
import { checkModes, checkModesOf, SUBGRAPHS } from "./modes.ts";
import {
  findRun,
  pendingRuns,
  replayOf,
  runOver,
  STATUS,
  streamRun,
  wireError,
  type RunState,
  type StreamStart,
} from "./run.ts";
import { withDefault, type Delivery } from "./run-request.ts";
import { shownInterrupts, shownValues } from "../threads/graph-states.ts";
import { submit } from "./submission.ts";

type RouteContext = Context<DialectEnv>;

/** Where neither a join nor its run names any modes, it gets what the hook reads. */
const JOIN_MODES = ["values", "messages-tuple", "updates", "custom"];

const deliverySchema = z.object({
  stream_mode: maybe(z.union([z.string(), z.array(z.string())])),
  stream_subgraphs: maybe(z.boolean()),
  on_disconnect: maybe(z.enum(["cancel", "continue"])),
  on_completion: maybe(z.enum(["delete", "keep"])),
});
const listSchema = z.object({
  ...paging,
  status: maybe(z.enum(["pending", "running", "error", "success", "timeout", "interrupted"])),
});

export function runRoutes(host: DialectHost): Hono<DialectEnv> {
  /** Runs `act` when the response has closed. Its caller is gone by then, so a fault can only be logged. */
  function afterwards(c: RouteContext, act: (byPeer: boolean) => Promise<unknown> | false): void {
    const { outgoing } = c.env;
    const closed = () => void Promise.resolve(act(!outgoing.writableEnded)).catch((error) => host.refusal(error));
    if (outgoing.closed) closed();
    else outgoing.once("close", closed);
  }

  function cancelOnDisconnect(c: RouteContext, thread_id: string, run_id: string): void {
    afterwards(c, (byPeer) => byPeer && c.var.channel.command("cancel", { thread_id, run_id }));
  }

  /** A run with no thread gets one of its own, which goes with the response unless the run is in the background. */
  async function start(c: RouteContext, how: Delivery["how"]) {
    const attached = how !== "background";
    const { channel } = c.var;
    const body = await host.body(c);
    const { stream_mode = [], stream_subgraphs, on_disconnect, on_completion } = parse(deliverySchema, body);
    const asked = [stream_mode].flat();
    if (attached) checkModes(asked);
    const modes = [...asked, ...(stream_subgraphs ? [SUBGRAPHS] : [])];
    const named = c.req.param("thread");
    const thread_id = named ?? randomUUID();
    // The deletion is arranged only after `submit`. Otherwise an early disconnect would run it before the thread
    // exists.
    const { run_id, before, recorded } = await submit(channel, host, thread_id, body, { modes, how }).finally(() => {
      if (!named && attached && on_completion !== "keep") afterwards(c, () => channel.command("delete", { thread_id }));
    });
    if (attached && on_disconnect === "cancel") cancelOnDisconnect(c, thread_id, run_id);
    return { thread_id, run_id, before, recorded, modes: withDefault(modes) };
  }

  async function find(c: RouteContext, thread_id = c.req.param("thread")!, run_id = runNamed(c.req.param("run")!)) {
    const view = await recentView(c.var.channel, thread_id);
    const run = await findRun(c.var.channel, view, run_id);
    if (["1", "true"].includes(c.req.query("cancel_on_disconnect") ?? "")) cancelOnDisconnect(c, thread_id, run_id);
    return { view, run };
  }

  async function describe(c: RouteContext, view: ThreadView, run: RunState): Promise<Fields> {
    return wireRun(view, run, await c.var.channel.runDetails(view.thread_id, run.run_id));
  }

  /** Streams a run that the request has not just made. A client that names no modes gets those that the run was asked for. */
  async function join(c: RouteContext, view: ThreadView, run: RunState, asked: string[], from: StreamStart | "start") {
    const { channel } = c.var;
    checkModesOf(channel, view.graph, asked);
    const { config, delivery } = await channel.runDetails(view.thread_id, run.run_id);
    // A page that rejoins is taken to want the sub-agents that the graph lets speak.
    const nested = channel.isOpen(view.graph) || view.run?.nodes.some((node) => node.parent_id) ? [SUBGRAPHS] : [];
    const ofRun = delivery?.modes.some((mode) => mode !== SUBGRAPHS) ? delivery.modes : [...JOIN_MODES, ...nested];
    const replay = from === "start" && delivery ? await replayOf(channel, view, run.run_id, delivery) : undefined;
    const start = from === "start" ? (replay ?? "so far") : from;
    return stream(c, view, run, { modes: asked.length > 0 ? asked : ofRun, recorded: config.stream_mode, start });
  }

  function stream(c: RouteContext, view: ThreadView, run: RunState, how: Parameters<typeof streamRun>[3]): Response {
    const { channel } = c.var;
    const { modes, start } = how;
    const recorded = channel.isOpen(view.graph) ? (how.recorded ?? []) : undefined;
    const query = new URLSearchParams(modes.map((mode) => ["stream_mode", mode]));
    const location = `${pathOf(view, run)}/stream?${query}`;
    const { wire, response } = host.stream(c, { ...headersOf(view, run), Location: location });
    streamRun({ host, channel, wire }, view, run, { modes, recorded, start });
    return response;
  }

  function wait(c: RouteContext, found: { view: ThreadView; run: RunState }): Response {
    const { run_id } = found.run;
    const message = `The gateway ended the request before run ${run_id} was over. Join the run again.`;
    const { send, response } = host.answer(
      c,
      headersOf(found.view, found.run),
      failure({ code: "unavailable", message }),
    );
    runOver(c.var.channel, found.view, found.run)
      .then(async ({ view, error }) => {
        if (error) return send(failure(error));
        const open = c.var.channel.isOpen(view.graph);
        const values = await shownValues(c.var.channel, view);
        const paused = view.run?.run_id === run_id && view.status === "paused";
        send(paused ? { ...(values as Fields), __interrupt__: shownInterrupts(view, open) } : (values as Fields));
      })
      .catch((error: unknown) => send(failure(host.refusal(error).error.toJSON())));
    return response;
  }

  return new Hono<DialectEnv>()
    .on("POST", ["/threads/:thread/runs/stream", "/runs/stream"], async (c) => {
      const { thread_id, run_id, before, recorded, modes } = await start(c, "stream");
      if (before) return stream(c, before, { run_id, status: "queued" }, { modes, recorded, start: "new" });
      const { view, run } = await find(c, thread_id, run_id);
      return join(c, view, run, modes, "so far");
    })
    .on("POST", ["/threads/:thread/runs/wait", "/runs/wait"], async (c) => {
      const { thread_id, run_id } = await start(c, "wait");
      return wait(c, await find(c, thread_id, run_id));
    })
    .on("POST", ["/threads/:thread/runs", "/runs"], async (c) => {
      const { thread_id, run_id } = await start(c, "background");
      const { view, run } = await find(c, thread_id, run_id);
      return c.json(await describe(c, view, run), 200, headersOf(view, run));
    })
    .get("/threads/:thread/runs", async (c) => {
      const { limit, offset, status } = parse(listSchema, c.req.query());
      const view = await recentView(c.var.channel, c.req.param("thread"));
      const runs: Fields[] = [];
      for (const id of runIdsOf(view, status)) {
        if (runs.length === offset + limit) break;
        const run = await findRun(c.var.channel, view, id);
        if (STATUS[run.status] !== (status ?? STATUS[run.status])) continue;
        const details = await c.var.channel.runDetails(view.thread_id, id);
        if (!details.setsState) runs.push(wireRun(view, run, details));
      }
      return c.json(runs.slice(offset));
    })
    .get("/threads/:thread/runs/:run", async (c) => {
      const { view, run } = await find(c);
      return c.json(await describe(c, view, run));
    })
    .get("/threads/:thread/runs/:run/join", async (c) => wait(c, await find(c)))
    .get("/threads/:thread/runs/:run/stream", async (c) => {
      const modes = joinModes(c.req.queries("stream_mode") ?? []);
      const from = startAfter(c.req.header("last-event-id"));
      const { view, run } = await find(c);
      return join(c, view, run, modes, from);
    })
    .post("/threads/:thread/runs/:run/cancel", async (c) => {
      const { channel } = c.var;
      const thread_id = c.req.param("thread");
      const run_id = runNamed(c.req.param("run"));
      if (c.req.query("action") === "rollback")
        throw new NotOffered('the cancel action "rollback"', 'Send the next run with multitask_strategy "rollback".');
      const { status } = await channel.command("cancel", { thread_id, run_id });
      const waits = ["1", "true"].includes(c.req.query("wait") ?? "");
      const over = status !== "stopping" || (waits && (await stopped(channel, thread_id)));
      return c.body(null, over ? 204 : 202);
    });
}

function failure(error: Parameters<typeof wireError>[0]): Fields {
  return { __error__: wireError(error) };
}

function pathOf({ thread_id }: ThreadView, { run_id }: RunState): string {
  return `/threads/${thread_id}/runs/${run_id}`;
}

/** The SDK learns a run's id from this header. */
function headersOf(view: ThreadView, run: RunState): Record<string, string> {
  return { "Content-Location": pathOf(view, run) };
}

/** SDK 1.17 repeats the parameter, where earlier versions send one JSON list. */
function joinModes(given: string[]): string[] {
  const modes = given.flatMap((each) => each.match(/[\w-]+/g) ?? []);
  checkModes(modes);
  return modes;
}

function startAfter(lastEventId = ""): StreamStart | "start" {
  if (lastEventId === "") return "so far";
  if (lastEventId === "-1") return "start";
  if (/^\d{1,15}$/.test(lastEventId)) return Number(lastEventId);
  throw badField("Last-Event-ID", "Last-Event-ID must be the id of an event of this stream, or -1 for all of it.");
}

/** The current branch's runs, latest first. The queue alone is in its own order, which is how the SDK shows it. */
function runIdsOf(view: ThreadView, status: string | undefined): string[] {
  const { run, messages } = view;
  const queued = pendingRuns(view);
  if (status === "pending") return queued;
  const started = [...(status === "running" ? [] : messages), ...(run ? [run] : [])].map(({ run_id }) => run_id);
  return [...new Set([...started, ...queued])].reverse();
}

/** LangGraph's `Run`. */
function wireRun({ thread_id, graph, queue }: ThreadView, { run_id, status }: RunState, details: RunDetails): Fields {
  const queued = queue.find((entry) => entry.run_id === run_id);
  const messages = sentMessages(queued?.input ?? null).map(({ id, client_id = id, content }) => ({
    type: "human",
    id: client_id,
    content,
  }));
  const time = (ms: number | undefined) => (ms === undefined ? null : new Date(ms).toISOString());
  return {
    run_id,
    thread_id,
    assistant_id: details.assistantId ?? graph,
    status: STATUS[status],
    metadata: details.config.metadata ?? {},
    multitask_strategy: null,
    created_at: time(details.createdAt),
    updated_at: time(details.updatedAt),
    kwargs: queued ? { input: queued.input && { ...queued.input, ...(messages.length > 0 && { messages }) } } : {},
  };
}
