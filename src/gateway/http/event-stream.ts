import type { ServerResponse } from "node:http";
import type { Context } from "hono";
import type { Command } from "../../protocol/commands.ts";
import type { ProtocolError } from "../../protocol/errors.ts";
import type { ListScope } from "../../protocol/list.ts";
import { badField, parseCommand } from "../../protocol/parse.ts";
import { Delivery } from "../../sessions/delivery/sink.ts";
import type { Channel, Holder } from "../channel.ts";
import { EVENT_STREAM, Outlet } from "../outlet.ts";

const COMMENT_MS = 15_000;
const RETRY_MS = 1000;
const CUT_MS = 2000;
/** Files wait for their principal's turn between two pieces, which must not be taken for a client that does not read. */
const CUT_FILES_MS = 30_000;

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

/** The list that a query names: `owner=bob`, `group.org=acme`, or for a value that is not text, `group={"org":7}`. */
export function listScope({ owner, group: json, ...query }: Record<string, string>): ListScope {
  const fields = Object.entries(query).flatMap(([name, value]) =>
    name.startsWith("group.") ? [[name.slice(6), value]] : [],
  );
  let group: unknown = fields.length > 0 ? Object.fromEntries(fields) : undefined;
  try {
    if (json !== undefined) group = JSON.parse(json);
  } catch {
    throw badField("group", 'The parameter group is JSON, such as {"org":"acme"}.');
  }
  return parseCommand({ type: "subscribe_list", owner, group }) as Command<"subscribe_list">;
}

/**
 * An `EventSource` gives up for good on an error status, and reconnects after a stream that ends. So where waiting would
 * help, it gets an empty stream that says how long to wait. Other clients do not ask for a stream, and get the error.
 */
export function comeBackLater(c: Context, { code, details }: ProtocolError): Response | undefined {
  if (c.req.header("accept") !== "text/event-stream" || (code !== "unavailable" && code !== "rate_limited")) return;
  const wait = Math.max(Number(details?.retry_after_ms ?? 0), RETRY_MS * (1 + Math.random()));
  return c.body(`: ${code}\nretry: ${Math.ceil(wait)}\n\n`, 200, { "Content-Type": "text/event-stream" });
}

/** All of a gateway's event streams. */
export class EventStreams {
  readonly #open = new Set<EventStream>();
  #closed = false;

  /**
   * A stream that begins during shutdown is ended, not refused: an `EventSource` gives up for good on an error status.
   */
  begin(stream: EventStream, headers?: Record<string, string>): void {
    stream.begin(headers);
    this.#open.add(stream);
    stream.onClose(() => this.#open.delete(stream));
    if (this.#closed) stream.end();
  }

  close(): void {
    this.#closed = true;
    for (const stream of this.#open) stream.end();
  }
}

/** A response of server-sent events, which counts as a connection. */
export class EventStream implements Holder {
  readonly transport = "sse";
  readonly outlet: Outlet;
  /**
   * `filler` is written to keep the response alive, and `last` when the gateway ends it. A dialect's slow JSON answer sets them to
   * whitespace and its body.
   */
  filler = ": alive\n\n";
  last: (expired: boolean) => string = () => "";
  readonly #channel: Channel;
  readonly #response: ServerResponse;
  #ended = false;

  constructor(channel: Channel, response: ServerResponse) {
    this.#channel = channel;
    this.#response = response;
    this.outlet = new Outlet(response, EVENT_STREAM, channel);
  }

  begin(headers?: Record<string, string>): void {
    if (this.#response.destroyed) return;
    this.#channel.hold(this);
    this.#response.writeHead(200, {
      "Content-Type": "text/event-stream",
      "Cache-Control": "no-cache, no-transform",
      "X-Accel-Buffering": "no",
      ...headers,
    });
    // The headers leave in one write with the first events, if those are ready.
    const { socket } = this.#response;
    socket?.cork();
    setImmediate(() => socket?.uncork());
    this.#response.flushHeaders();
    const timer = setInterval(() => {
      if (!this.outlet.full) this.write(this.filler);
      this.#channel.reauthorize();
    }, COMMENT_MS);
    this.onClose(() => clearInterval(timer));
    if (this.#response.req.method === "HEAD") this.end();
  }

  write(text: string): void {
    if (!this.#ended) this.outlet.send(new Delivery([{ type: "", text }]));
  }

  onClose(listener: () => void): void {
    if (this.#response.destroyed) queueMicrotask(listener);
    else this.#response.once("close", listener);
  }

  expire(): void {
    this.end(this.last(true));
  }

  end(last = this.last(false)): void {
    if (this.#ended) return;
    if (last) this.write(last);
    this.#ended = true;
    this.#channel.close();
    // A client that does not read would otherwise keep the connection for ever.
    this.#response.setTimeout(this.outlet.sendingFiles ? CUT_FILES_MS : CUT_MS);
    this.outlet.afterSending(() => this.#response.end());
  }
}
