import { randomUUID } from "node:crypto";
import { Hono, type Context } from "hono";
import type { ThreadView } from "../../protocol/view.ts";
import { attachmentsPath } from "../attachments.ts";
import type { Dialect, DialectEnv, DialectHost } from "../dialect.ts";
import { follow } from "../follower.ts";
import { currentRun, GraphThread, stopAll } from "../graph-thread.ts";
import { recentView } from "../history.ts";
import { ignoring, parse } from "../refusals.ts";
import { requestSchema } from "./request.ts";
import { DISCONNECTED, encode, RunStream, started, type Watch } from "./stream.ts";
import { Submission } from "./submit.ts";

/** AG-UI, which CopilotKit and `HttpAgent` speak. A `threadId` is a thread's id. */
export function agUiDialect(host: DialectHost): Dialect {
  /** `view` may be from before the request's commands. */
  async function stream(c: Context<DialectEnv>, view: ThreadView | undefined, watch: Omit<Watch, "attachments">) {
    const { wire, response } = host.stream(c, {}, () => DISCONNECTED);
    if (!view) {
      wire.write(encode([started(watch), { type: "RUN_FINISHED", ...watch.ids }]));
      wire.end();
      return response;
    }
    const follower = new RunStream(host, wire, { ...watch, attachments: attachmentsPath(c, view.thread_id) });
    await follow(c.var.channel, view, follower, { pace: wire, whole: true });
    return response;
  }

  const routes = new Hono<DialectEnv>()
    .post("/:graph", async (c) => {
      const { channel } = c.var;
      const graph = c.req.param("graph");
      const request = parse(requestSchema, await host.body(c));
      const thread = new GraphThread(channel, graph, request.threadId);
      const { run, before } = await new Submission(channel, thread, host.terms(graph), request).submit();
      const { threadId, runId, messages, resume = [] } = request;
      const [held, answered] = [messages.map(({ id }) => id), resume.map(({ interruptId }) => interruptId)];
      return stream(c, before, { ids: { threadId, runId }, run, held, answered });
    })
    .get("/threads/:id/events", async (c) => {
      const threadId = c.req.param("id");
      const view = await recentView(c.var.channel, threadId).catch(ignoring("not_found"));
      const run = c.req.query("run_id") ?? (view && currentRun(view));
      return stream(c, view, { ids: { threadId, runId: run ?? randomUUID() }, run, held: [] });
    })
    .post("/threads/:id/stop", async (c) => {
      const { channel } = c.var;
      return c.json(await stopAll(channel, await channel.view(c.req.param("id"))));
    });
  return { prefix: "/ag-ui", routes };
}
