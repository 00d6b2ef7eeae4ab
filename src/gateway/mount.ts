import { STATUS_CODES, type IncomingMessage, type Server, type ServerResponse } from "node:http";
import type { Duplex } from "node:stream";
import type { ProtocolError } from "../protocol/errors.ts";
import { failure, httpStatus } from "./replies.ts";

export interface Handlers {
  /** Each returns whether it took the request. */
  request(request: IncomingMessage, response: ServerResponse): boolean;
  upgrade(request: IncomingMessage, socket: Duplex, head: Buffer): boolean;
}

/**
 * Puts the gateway ahead of a server's listeners, present and future, which never see what it takes. A listener of
 * our own could not do that: every listener gets every request. Returns the function that undoes it.
 */
export function mount(server: Server, handlers: Handlers): () => void {
  const emit = server.emit.bind(server) as (event: string, ...args: unknown[]) => boolean;
  let mounted = true;
  // Node only upgrades a connection when there is a listener for it.
  const unclaimed = (request: IncomingMessage, socket: Duplex, head: Buffer) => {
    if (server.listenerCount("upgrade") > 1) return;
    if (request.headers.upgrade === "h2c" && !("encrypted" in socket)) declineUpgrade(server, request, socket, head);
    else endUpgrade(socket, 404, "");
  };
  server.on("upgrade", unclaimed);
  server.emit = (event: string, ...args: unknown[]) => {
    if (mounted && event === "request" && handlers.request(...(args as Parameters<Handlers["request"]>))) return true;
    if (mounted && event === "upgrade" && handlers.upgrade(...(args as Parameters<Handlers["upgrade"]>))) return true;
    return emit(event, ...args);
  };
  return () => {
    mounted = false;
    server.off("upgrade", unclaimed);
  };
}

/** The path after the base path, if the request is under it. */
export function pathOf({ url = "" }: IncomingMessage, basePath: string): string | undefined {
  return url.startsWith(`${basePath}/`) ? url.split("?", 1)[0]!.slice(basePath.length) : undefined;
}

export async function answerUpgrade(socket: Duplex, response: Response): Promise<void> {
  endUpgrade(socket, response.status, await response.text(), response.headers.get("content-type") ?? "text/plain");
}

export function refuseUpgrade(socket: Duplex, error: ProtocolError): void {
  endUpgrade(socket, httpStatus(error), JSON.stringify(failure(null, error)));
}

/**
 * Java's HTTP client and `curl --http2` offer HTTP/2 with ordinary requests. Node has let go of the connection by now,
 * so it gets it back, with the request in front and the offer left out.
 */
function declineUpgrade(server: Server, request: IncomingMessage, socket: Duplex, head: Buffer): void {
  const { upgrade: _, ...headers } = request.headersDistinct;
  const lines = Object.entries(headers).flatMap(([name, values]) => values!.map((value) => `${name}: ${value}\r\n`));
  const start = `${request.method} ${request.url} HTTP/${request.httpVersion}\r\n${lines.join("")}\r\n`;
  socket.unshift(Buffer.concat([Buffer.from(start, "latin1"), head]));
  server.emit("connection", socket);
}

function endUpgrade(socket: Duplex, status: number, body: string, type = "application/json"): void {
  const headers = `Connection: close\r\nContent-Type: ${type}\r\nContent-Length: ${Buffer.byteLength(body)}`;
  socket.on("error", () => socket.destroy());
  socket.end(`HTTP/1.1 ${status} ${STATUS_CODES[status]}\r\n${headers}\r\n\r\n${body}`, () => socket.destroy());
}
