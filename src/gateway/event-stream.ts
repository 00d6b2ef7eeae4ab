import type { ServerResponse } from "node:http";
import type { Command } from "../protocol/commands.ts";
import { badField, parseCommand } from "../protocol/parse.ts";
import type { Channel } from "./channel.ts";
import { eventStreamBytes, Outlet } from "./outlet.ts";

const COMMENT_MS = 15_000;

/** The `subscribe` command that a request for server-sent events stands for. */
export function subscribeCommand(
  thread_id: string,
  query: Record<string, string>,
  lastEventId: string | undefined,
): Command<"subscribe"> {
  const { after_seq, ...rest } = query;
  const given = after_seq === undefined ? {} : { after_seq: /^\d+$/.test(after_seq) ? Number(after_seq) : after_seq };
  const [, seq, after_at] = /^[^@]*:(\d+)(?:@(.+))?$/.exec(lastEventId ?? "") ?? [];
  if (lastEventId && !seq) throw badField("Last-Event-ID", 'Last-Event-ID must be the "id" of an event.');
  const cursor = seq ? { after_seq: Number(seq), after_at } : given;
  return parseCommand({ ...rest, ...cursor, type: "subscribe", thread_id }) as Command<"subscribe">;
}

/** Follows a thread on an HTTP response, until either side ends it. Rejects if it cannot begin. */
export async function streamEvents(
  channel: Channel,
  command: Command<"subscribe">,
  response: ServerResponse,
): Promise<void> {
  response.on("close", () => channel.close());
  const subscription = await channel.subscribe(command, new Outlet(response, eventStreamBytes), () => response.end());
  if (response.destroyed) return channel.close();
  response.writeHead(200, {
    "Content-Type": "text/event-stream",
    "Cache-Control": "no-cache, no-transform",
    "X-Accel-Buffering": "no",
  });
  response.write(": open\n\n");
  const timer = setInterval(() => response.writableEnded || response.write(": alive\n\n"), COMMENT_MS);
  response.on("close", () => clearInterval(timer));
  subscription.start();
}
