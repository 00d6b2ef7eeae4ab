import { Hono, type Context } from "hono";
import { ProtocolError } from "../../protocol/errors.ts";
import type { ThreadView } from "../../protocol/view.ts";
import { attachmentsPath } from "../attachments.ts";
import type { Dialect, DialectEnv, DialectHost } from "../dialect.ts";
import { follow } from "../follower.ts";
import { currentRun, stopAll } from "../graph-thread.ts";
import { reachBack } from "../history.ts";
import { Chat } from "./chat.ts";
import type { UiParts } from "./parts.ts";
import { parseRequest } from "./request.ts";
import { MessageStream } from "./stream.ts";
import { turnOfRun, uiMessages } from "./turns.ts";

const errorText = "The token expired before the answer ended. The run goes on: resume the stream with a new token.";
const EXPIRED = `data: ${JSON.stringify({ type: "error", errorText })}\n\n`;

/** `useChat` posts its whole history, photos included, unless it is told not to. */
function adviseOnSize(error: unknown): never {
  if (!(error instanceof ProtocolError) || error.code !== "limit") throw error;
  const advice =
    "Only the new message is read, so give the transport a prepareSendMessagesRequest that sends no other.";
  throw new ProtocolError("limit", `${error.message} ${advice}`, error.details);
}

/** The UI message stream of Vercel's AI SDK, which `useChat` reads. A chat's id is its thread's. */
export function aiSdkDialect(host: DialectHost): Dialect {
  function chatOf(c: Context<DialectEnv>, id = c.req.param("id")!): Chat {
    return new Chat(c.var.channel, c.req.param("graph")!, id);
  }

  async function streamRun(c: Context<DialectEnv>, latest: ThreadView, runId: string, held: UiParts = new Map()) {
    const { channel } = c.var;
    const queued = latest.queue.some(({ run_id }) => run_id === runId);
    const view = queued ? latest : await reachBack(channel, latest, (each) => turnOfRun(each, runId));
    // A page that asks for replays rejoins a stream that just ends. Any other would take its answer for a whole one.
    const rejoins = c.req.query("replay") === "true";
    const cutShort = (expired: boolean) => (expired && !rejoins ? EXPIRED : "");
    const { wire, response } = host.stream(c, { "X-Vercel-AI-UI-Message-Stream": "v1" }, cutShort);
    const stream = new MessageStream(host, wire, view, runId, held);
    if (!stream.ended) await follow(channel, view, stream, { pace: wire });
    return response;
  }

  const routes = new Hono<DialectEnv>()
    .post("/:graph", async (c) => {
      const request = parseRequest(await host.body(c).catch(adviseOnSize));
      const chat = chatOf(c, request.thread_id);
      const runId = await (request.wants === "continue" ? chat.continue(request) : chat.say(request));
      return streamRun(c, await chat.thread.view(), runId, request.wants === "continue" ? request.held : undefined);
    })
    .get("/:graph/:id/stream", async (c) => {
      const view = await chatOf(c).thread.find();
      const runId = view && (currentRun(view) ?? (c.req.query("replay") === "true" && view.run?.run_id));
      return runId ? streamRun(c, view, runId) : c.body(null, 204);
    })
    .get("/:graph/:id/messages", async (c) => {
      const view = await chatOf(c).thread.find();
      if (!view) return c.json([]);
      const { messages } = await reachBack(c.var.channel, view);
      return c.json(uiMessages(messages, attachmentsPath(c, view.thread_id)));
    })
    .post("/:graph/:id/stop", async (c) => {
      return c.json(await stopAll(c.var.channel, await chatOf(c).thread.view()));
    });
  return { prefix: "/ai-sdk", routes };
}
