import type { ServerResponse } from "node:http";
import type { Command } from "../protocol/commands.ts";
import { badField, parseCommand } from "../protocol/parse.ts";
import type { Channel, Holder } from "./channel.ts";
import { eventStreamBytes, Outlet } from "./outlet.ts";

const COMMENT_MS = 15_000;
const CUT_MS = 2000;

/** The `subscribe` command that a request for server-sent events stands for. */
export function subscribeCommand(
  thread_id: string,
  query: Record<string, string>,
  lastEventId?: string,
): Command<"subscribe"> {
  const { after_seq, ...rest } = query;
  const given = after_seq === undefined ? {} : { after_seq: /^\d+$/.test(after_seq) ? Number(after_seq) : after_seq };
  const [, seq, after_at] = /^[^@]*:(\d+)(?:@(.+))?$/.exec(lastEventId ?? "") ?? [];
  if (lastEventId && !seq) throw badField("Last-Event-ID", 'Last-Event-ID must be the "id" of an event.');
  const cursor = seq ? { after_seq: Number(seq), after_at } : given;
  return parseCommand({ ...rest, ...cursor, type: "subscribe", thread_id }) as Command<"subscribe">;
}

/** A response of server-sent events, which counts as a connection. */
export class EventStream implements Holder {
  readonly transport = "sse";
  readonly outlet: Outlet;
  readonly #channel: Channel;
  readonly #response: ServerResponse;
  #ended = false;

  constructor(channel: Channel, response: ServerResponse) {
    this.#channel = channel;
    this.#response = response;
    this.outlet = new Outlet(response, eventStreamBytes);
  }

  /** `open` holds it for as long as it lasts. */
  begin(open: Set<EventStream>, headers?: Record<string, string>): void {
    if (this.#response.destroyed) return;
    this.#channel.hold(this);
    this.#response.writeHead(200, {
      "Content-Type": "text/event-stream",
      "Cache-Control": "no-cache, no-transform",
      "X-Accel-Buffering": "no",
      ...headers,
    });
    this.#response.flushHeaders();
    const timer = setInterval(() => {
      if (!this.outlet.full) this.write(": alive\n\n");
      this.#channel.reauthorize();
    }, COMMENT_MS);
    open.add(this);
    this.onClose(() => {
      clearInterval(timer);
      open.delete(this);
    });
  }

  write(text: string): void {
    if (!this.#ended) this.#response.write(text);
  }

  onClose(listener: (byPeer: boolean) => void): void {
    if (this.#response.destroyed) queueMicrotask(() => listener(!this.#ended));
    else this.#response.once("close", () => listener(!this.#ended));
  }

  expire(): void {
    this.end();
  }

  end(): void {
    if (this.#ended) return;
    this.#ended = true;
    this.#channel.close();
    // A client that does not read would otherwise keep the connection for ever.
    this.#response.setTimeout(CUT_MS).end();
  }
}
