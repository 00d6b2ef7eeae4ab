import { isUtf8 } from "node:buffer";
import type { IncomingMessage } from "node:http";
import type { HttpBindings } from "@hono/node-server";
import { propagation, ROOT_CONTEXT } from "@opentelemetry/api";
import type { Context } from "hono";
import { pastLimit, ProtocolError } from "../../protocol/errors.ts";
import type { Reply } from "../../protocol/frames.ts";
import { Channel } from "../channel.ts";
import { readFrame, type ClientFrame } from "../limits/frames.ts";
import { guard } from "../auth/origin-guard.ts";
import { failure, httpStatus } from "../replies.ts";
import type { Services } from "../services.ts";

export interface Env {
  Bindings: HttpBindings;
  Variables: { channel: Channel; id: Reply["id"] };
}

/** What every request of a client passes first. Returns false for a preflight, which needs no more than its headers. */
export function admitOrigin({ options, ownApi }: Services, { incoming, outgoing }: HttpBindings): boolean {
  const { origin, "access-control-request-headers": asked } = incoming.headers;
  if (!ownApi.callerOf(incoming)) guard(incoming, options);
  outgoing.setHeaders(
    new Headers({ Vary: "Origin", "Cache-Control": "no-store", "X-Content-Type-Options": "nosniff" }),
  );
  if (origin !== undefined) {
    outgoing.setHeader("Access-Control-Allow-Origin", origin);
    outgoing.setHeader("Access-Control-Allow-Credentials", "true");
    outgoing.setHeader(
      "Access-Control-Expose-Headers",
      "Content-Disposition, Content-Location, Location, Retry-After, X-Pagination-Next",
    );
  }
  if (incoming.method === "OPTIONS") {
    outgoing.setHeader("Access-Control-Allow-Methods", "GET, POST, PUT, PATCH, DELETE");
    outgoing.setHeader("Access-Control-Allow-Headers", asked ?? "");
    outgoing.setHeader("Access-Control-Max-Age", 600);
  }
  return incoming.method !== "OPTIONS";
}

/** Tells who is calling, and charges the request to that principal. */
export async function admitCaller(services: Services, { incoming, outgoing }: HttpBindings): Promise<Channel> {
  const channel = new Channel(
    services,
    services.ownApi.callerOf(incoming) ?? (await services.identity.identify(incoming)),
    propagation.extract(ROOT_CONTEXT, incoming.headers),
  );
  if (outgoing.destroyed) channel.close();
  else outgoing.once("close", () => channel.close());
  channel.allowance.spendCommand();
  return channel;
}

/** The request's JSON, within the limits of a frame. Undefined where there is no body. */
export async function readBody(
  { options: { limits } }: Services,
  { allowance }: Channel,
  request: IncomingMessage,
): Promise<ClientFrame | undefined> {
  const tooLarge = () => pastLimit("The body is too large", "frame_bytes", limits.frame_bytes);
  if (Number(request.headers["content-length"]) > limits.frame_bytes) throw tooLarge();
  allowance.spendBytes(0, 0);
  const bytes = await readBytes(request, (added, total) => {
    if (total > limits.frame_bytes) throw tooLarge();
    // One frame's worth of debt is allowed, so a single body can always finish while many at once cannot.
    allowance.spendBytes(added, limits.frame_bytes);
  });
  if (bytes.length === 0) return undefined;
  if (!/^application\/json\s*(;|$)/i.test(request.headers["content-type"] ?? "")) {
    throw new ProtocolError("bad_request", "The Content-Type must be application/json.");
  }
  if (!isUtf8(bytes)) throw new ProtocolError("bad_request", "The body must be UTF-8.");
  return readFrame(bytes, limits);
}

/** The request's body. `admit` hears the size of each chunk and of all so far, and may wait or throw a refusal. */
export async function readBytes(
  request: IncomingMessage,
  admit: (bytes: number, total: number) => void | Promise<void>,
): Promise<Buffer> {
  const chunks: Buffer[] = [];
  let total = 0;
  try {
    for await (const chunk of request.iterator({ destroyOnReturn: false }) as AsyncIterable<Buffer>) {
      await admit(chunk.length, (total += chunk.length));
      chunks.push(chunk);
    }
  } catch (error) {
    throw error instanceof ProtocolError ? error : new ProtocolError("bad_request", "The body was cut off.");
  }
  return Buffer.concat(chunks);
}

export function refuse(c: Context<Env>, error: ProtocolError): Response {
  const wait = error.details?.retry_after_ms;
  if (typeof wait === "number") c.header("Retry-After", String(Math.ceil(wait / 1000)));
  if (error.code === "unauthenticated") c.header("WWW-Authenticate", "Bearer");
  return c.json(failure(c.var.id ?? null, error), httpStatus(error));
}
