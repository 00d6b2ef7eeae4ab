import { STATUS_CODES, type IncomingMessage, type Server, type ServerResponse } from "node:http";
import type { Duplex } from "node:stream";
import type { ProtocolError } from "../protocol/errors.ts";
import { failure, HTTP_STATUS } from "./replies.ts";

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
  const unclaimed = (_: IncomingMessage, socket: Duplex) => {
    if (server.listenerCount("upgrade") === 1) endUpgrade(socket, 404, "");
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

export function refuseUpgrade(socket: Duplex, error: ProtocolError): void {
  endUpgrade(socket, HTTP_STATUS[error.code], JSON.stringify(failure(null, error)));
}

function endUpgrade(socket: Duplex, status: number, body: string): void {
  const headers = `Connection: close\r\nContent-Type: application/json\r\nContent-Length: ${Buffer.byteLength(body)}`;
  socket.on("error", () => socket.destroy());
  socket.end(`HTTP/1.1 ${status} ${STATUS_CODES[status]}\r\n${headers}\r\n\r\n${body}`, () => socket.destroy());
}
