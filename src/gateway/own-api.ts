import { AsyncLocalStorage } from "node:async_hooks";
import { createServer, request as send, type IncomingMessage, type RequestListener, type Server } from "node:http";
import type { Socket } from "node:net";
import { duplexPair, Readable, type Duplex } from "node:stream";
import { pipeline } from "node:stream/promises";
import { createClient, type Client } from "../client/client.ts";
import { abortableRequest } from "../engines/js/own-api.ts";
import type { Principal } from "../sessions/access/access.ts";

/** Headers that describe a connection, or that would name another caller. */
const DROPPED = /^(host|connection|upgrade|keep-alive|transfer-encoding|content-length|origin|authorization|cookie)$/;
const NO_BODY = new Set([204, 205, 304]);

/**
 * Lets code in this process call the gateway as a given principal. A request goes over a connection that exists only in
 * memory, so it passes the same routes, middleware, limits and checks of access as one from the network.
 */
export class OwnApi {
  readonly #basePath: string;
  /** It never listens. */
  readonly #server: Server = createServer();
  readonly #callers = new Map<Duplex, Principal>();
  #serving!: () => void;
  readonly #ready = new Promise<void>((resolve) => (this.#serving = resolve));
  /** A request must not inherit its caller's async context, or a run that it starts would take itself for a subgraph. */
  readonly #apart = AsyncLocalStorage.snapshot();
  #closed = false;

  constructor(basePath: string) {
    this.#basePath = basePath;
  }

  /** Requests are answered from now on. A run that makes one earlier, as its pod starts, is kept waiting. */
  serve(listener: RequestListener): void {
    this.#server.on("request", listener);
    this.#serving();
  }

  /** The principal of a request that came through `fetch`. */
  callerOf({ socket }: IncomingMessage): Principal | undefined {
    return this.#callers.get(socket);
  }

  /** Only the path and the query of the request's URL count, and the path is without the base path. */
  fetch(request: Request, caller: Principal): Promise<Response> {
    return this.#apart(() => this.#send(request, caller));
  }

  /** Threadwire's own client, on this fetch. While it is idle it holds nothing, so it need not be closed. */
  client(caller: Principal): Client {
    const client = createClient({
      url: "http://threadwire.invalid",
      transport: "http",
      silenceMs: Infinity,
      fetch: (url, init) => {
        // It would otherwise wait for ever for the gateway to come back.
        if (this.#closed) client.close();
        return this.fetch(abortableRequest(url, init), caller);
      },
    });
    return client;
  }

  /** Cuts the requests that are still under way. */
  close(): void {
    this.#closed = true;
    this.#serving();
    for (const connection of this.#callers.keys()) connection.destroy();
  }

  async #send(request: Request, caller: Principal): Promise<Response> {
    await this.#ready;
    if (this.#closed) throw new Error("The gateway has closed.");
    const { pathname, search } = new URL(request.url);
    const headers = Object.fromEntries([...request.headers].filter(([name]) => !DROPPED.test(name)));
    // Node sends a DELETE's body without saying where it ends, unless it is told to.
    if (request.body) headers["transfer-encoding"] = "chunked";
    const outgoing = send({
      createConnection: () => this.#connect(caller),
      method: request.method,
      path: this.#basePath + pathname + search,
      headers,
      signal: request.signal,
    });
    const answered = new Promise<IncomingMessage>((resolve, reject) =>
      outgoing.on("response", resolve).on("error", reject),
    );
    // A refusal may come before the body is through. Any other failure is the request's too, and is reported there.
    if (request.body) pipeline(request.body, outgoing).catch(() => {});
    else outgoing.end();
    return responseOf(await answered);
  }

  #connect(caller: Principal): Socket {
    const [near, far] = duplexPair();
    // The gateway gives a client that does not read a time to finish, which a connection in memory has no use for.
    for (const end of [near, far]) Object.assign(end, { setTimeout: () => end });
    near.on("close", () => far.destroy());
    far.on("close", () => {
      this.#callers.delete(far);
      // What the gateway wrote before it closed is still to be read.
      if (far.writableEnded) near.end();
      else near.destroy();
    });
    this.#callers.set(far, caller);
    this.#server.emit("connection", far);
    return near as Socket;
  }
}

function responseOf(incoming: IncomingMessage): Response {
  const status = incoming.statusCode!;
  const headers = Object.entries(incoming.headersDistinct).flatMap(([name, values]) =>
    DROPPED.test(name) ? [] : values!.map((value): [string, string] => [name, value]),
  );
  if (NO_BODY.has(status)) incoming.resume();
  return new Response(NO_BODY.has(status) ? null : (Readable.toWeb(incoming) as ReadableStream), { status, headers });
}
