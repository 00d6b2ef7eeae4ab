import { Hono, type Context } from "hono";
import { ProtocolError } from "../../protocol/errors.ts";
import { attachmentsPath } from "../attachments.ts";
import type { Dialect, DialectEnv, DialectHost } from "../dialect.ts";
import { follow } from "../follower.ts";
import { currentRun, stopAll } from "../graph-thread.ts";
import { reachBack } from "../history.ts";
import { Chat, type Submitted } from "./chat.ts";
import type { UiParts } from "./parts.ts";
import { parseRequest } from "./request.ts";
import { cutShort, encode, MessageStream } from "./stream.ts";
import { turnOfRun, uiMessages } from "./turns.ts";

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

  /** `before` may be from before the request's commands. */
  async function streamRun(c: Context<DialectEnv>, { before, run }: Submitted, held: UiParts = new Map()) {
    const attachments = attachmentsPath(c, before.thread_id);
    const watch = { run, held, attachments, rejoins: c.req.query("replay") === "true" };
    const headers = { "X-Vercel-AI-UI-Message-Stream": "v1" };
    const { wire, response } = host.stream(c, headers, (expired) => encode(cutShort(watch, expired)));
    await follow(c.var.channel, before, new MessageStream(host, wire, watch), { pace: wire });
    return response;
  }

  const routes = new Hono<DialectEnv>()
    .post("/:graph", async (c) => {
      const request = parseRequest(await host.body(c).catch(adviseOnSize));
      const chat = chatOf(c, request.thread_id);
      if (request.wants === "continue") return streamRun(c, await chat.continue(request), request.held);
      return streamRun(c, await chat.say(request));
    })
    .get("/:graph/:id/stream", async (c) => {
      const view = await chatOf(c).thread.find();
      const run = view && (currentRun(view) ?? (c.req.query("replay") === "true" && view.run?.run_id));
      if (!run) return c.body(null, 204);
      const queued = view.queue.some(({ run_id }) => run_id === run);
      const before = await reachBack(c.var.channel, view, (each) => queued || turnOfRun(each, run));
      return streamRun(c, { before, run });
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
