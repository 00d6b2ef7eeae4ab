import type { Command } from "../../protocol/commands.ts";
import { listKey, type ListScope } from "../../protocol/list.ts";
import type { Transport, TransportEvents } from "./transport.ts";

/** The gateway writes a comment to each stream every 15 s, so a stream that is silent for this long is dead. */
const SILENT_STREAM_MS = 35_000;
const SLOW_REQUEST_MS = 120_000;

/** Stands in for a socket: commands are POSTs, and each subscription is a stream of server-sent events. */
export class HttpTransport implements Transport {
  readonly #fetch: typeof fetch;
  readonly #base: string;
  readonly #events: TransportEvents;
  readonly #requests = new Set<AbortController>();
  readonly #streams = new Map<string, AbortController>();
  #token: string | undefined;

  constructor(fetcher: typeof fetch, base: string, events: TransportEvents) {
    this.#fetch = (...request) => fetcher(...request);
    this.#base = base;
    this.#events = events;
  }

  send(id: number, command: Command): void {
    const request = new AbortController();
    this.#requests.add(request);
    let timer: ReturnType<typeof setTimeout> | undefined;
    const allow = (ms: number) => {
      clearTimeout(timer);
      timer = setTimeout(() => this.#events.lost("The gateway has gone silent."), ms);
    };
    allow(SLOW_REQUEST_MS);
    void this.#carry(id, command, request, allow)
      .catch((error: Error) => {
        if (!request.signal.aborted) this.#events.lost((error.cause as Error | undefined)?.message || error.message);
      })
      .finally(() => {
        clearTimeout(timer);
        this.#requests.delete(request);
      });
  }

  backlog(): number {
    return 0;
  }

  close(): void {
    for (const request of this.#requests) request.abort();
  }

  async #carry(id: number, command: Command, request: AbortController, allow: (ms: number) => void): Promise<void> {
    if (command.type === "hello") {
      this.#token = command.token;
      const response = await this.#request("info", request);
      if (!response.ok) return this.#relay(id, response);
      const info = (await response.json().catch(() => null)) as { limits?: unknown } | null;
      if (!info?.limits) throw new Error(strange(response));
      return this.#succeed(id, info);
    }
    if (!command.type.includes("subscribe")) {
      return this.#relay(id, await this.#request("commands", request, JSON.stringify(command)));
    }
    const { type, thread_id, ...fields } = command as Command<"subscribe"> & ListScope;
    const source = type.endsWith("list") ? "list" : `threads/${encodeURIComponent(thread_id)}`;
    const key = `${fields.view} ${source} ${listKey(fields)}`;
    this.#streams.get(key)?.abort();
    this.#streams.delete(key);
    if (type.startsWith("un")) return queueMicrotask(() => this.#succeed(id, {}));

    this.#streams.set(key, request);
    const query = new URLSearchParams();
    for (const [name, value] of Object.entries(fields))
      if (value !== undefined) query.set(name, typeof value === "string" ? value : JSON.stringify(value));
    const response = await this.#request(`${source}/events?${query}`, request);
    if (!response.ok) return this.#relay(id, response);
    let last = "";
    for await (const line of linesOf(response)) {
      request.signal.throwIfAborted();
      allow(SILENT_STREAM_MS);
      if (line.startsWith("data:")) this.#events.frame(line.slice(5));
      else if (line.startsWith("event:")) last = line.slice(6).trim();
      else if (line.startsWith(": open")) this.#succeed(id, { seq: Number(line.slice(6)) });
    }
    if (last !== "unsubscribed") throw new Error("The event stream ended.");
  }

  #request(path: string, { signal }: AbortController, body?: string): Promise<Response> {
    const headers = {
      ...(this.#token && { authorization: `Bearer ${this.#token}` }),
      ...(body && { "content-type": "application/json" }),
    };
    return this.#fetch(`${this.#base}/v1/${path}`, { method: body ? "POST" : "GET", headers, body, signal });
  }

  /**
   * Passes on the gateway's reply. Any other answer is a proxy's: its 413 refuses the command, and the rest count as an
   * outage.
   */
  async #relay(id: number, response: Response): Promise<void> {
    const reply = (await response.json().catch(() => null)) as { type?: unknown } | null;
    const message = strange(response);
    if (reply?.type === "reply") this.#reply(id, reply);
    else if (response.status === 413) this.#reply(id, { ok: false, error: { code: "limit", message } });
    else throw new Error(message);
  }

  #succeed(id: number, result: unknown): void {
    this.#reply(id, { ok: true, result });
  }

  #reply(id: number, reply: object): void {
    this.#events.frame(JSON.stringify({ ...reply, type: "reply", id }));
  }
}

function strange({ status }: Response): string {
  return `The server answered ${status}, and not as a gateway does.`;
}

async function* linesOf(response: Response): AsyncIterable<string> {
  const reader = response.body!.pipeThrough(new TextDecoderStream()).getReader();
  let rest = "";
  for (let read = await reader.read(); !read.done; read = await reader.read()) {
    const lines = read.value.split("\n");
    lines[0] = rest + lines[0];
    rest = lines.pop()!;
    yield* lines;
  }
}
