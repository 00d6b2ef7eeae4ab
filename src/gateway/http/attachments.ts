import type { IncomingMessage } from "node:http";
import { setTimeout as sleep } from "node:timers/promises";
import { MIMEType } from "node:util";
import { Hono, type MiddlewareHandler } from "hono";
import { pastLimit, ProtocolError } from "../../protocol/errors.ts";
import { badField } from "../../protocol/parse.ts";
import { mayHoldStandIn } from "../../sessions/attachments/stand-in.ts";
import type { Channel } from "../channel.ts";
import type { Limits } from "../limits/limits.ts";
import { subscribeCommand } from "./event-stream.ts";
import { readBytes, type Env } from "./requests.ts";

const LONGEST_NAME = 255;

/** Types that no browser runs. Any other is served as bare bytes, as a page's own `blob:` URL keeps only the type. */
const PASSIVE =
  /^(image\/(png|jpeg|gif|webp|avif|heic|heif|bmp|tiff)|(audio|video)\/[\w.-]+|application\/pdf|text\/(plain|csv))$/;

export function attachmentRoutes(limits: Limits): Hono<Env> {
  const threadOf = (id: string) => subscribeCommand(id, {}).thread_id;
  return new Hono<Env>()
    .post("/v1/threads/:id/attachments", async (c) => {
      const { channel } = c.var;
      const { incoming } = c.env;
      const name = c.req.query("name") || null;
      if (name && name.length > LONGEST_NAME)
        throw badField("name", `The name is longer than ${LONGEST_NAME} characters.`);
      const media_type = mediaTypeOf(incoming);
      if (Number(incoming.headers["content-length"]) > limits.attachment_bytes) throw tooLarge(limits);
      return c.json(
        await channel.upload(threadOf(c.req.param("id")), { media_type, name }, () =>
          readFile(limits, channel, incoming),
        ),
      );
    })
    .get("/v1/threads/:id/attachments/:attachment", async (c) => {
      const { attachment, base64 } = await c.var.channel.download(
        threadOf(c.req.param("id")),
        c.req.param("attachment"),
      );
      const { media_type, bytes, name } = attachment;
      return c.body(streamOf(decoded(base64)), 200, {
        "Content-Type": PASSIVE.test(media_type) ? media_type : "application/octet-stream",
        "Content-Length": String(bytes),
        "Content-Disposition": name === null ? "attachment" : `attachment; filename*=UTF-8''${percentEncoded(name)}`,
        "Content-Security-Policy": "default-src 'none'; sandbox",
      });
    });
}

/** Counts an answer of JSON, and puts its inline files back as it is sent, so that the pod never holds them whole. */
export const withInlineFiles: MiddlewareHandler<Env> = async (c, next) => {
  // A dialect's routes replace the channel with the one that they are lent.
  const { channel } = c.var;
  await next();
  if (!c.res.headers.get("content-type")?.startsWith("application/json")) return;
  const text = await c.res.text();
  const { status, headers } = c.res;
  c.res = undefined;
  channel.answer.holdResponse(text.length);
  c.res = new Response(mayHoldStandIn(text) ? streamOf(channel.withFiles(text)) : text, { status, headers });
};

function mediaTypeOf({ headers }: IncomingMessage): string {
  const refusal = (problem: string) =>
    badField("Content-Type", `${problem} The body must be the file itself, and Content-Type its type.`);
  let type: string;
  try {
    type = new MIMEType(headers["content-type"] || "application/octet-stream").essence;
  } catch {
    throw refusal("This is no media type.");
  }
  if (type.length > LONGEST_NAME) throw refusal("This is no media type.");
  if (type === "multipart/form-data" || type === "application/x-www-form-urlencoded") throw refusal("This is a form.");
  return type;
}

/** A sender that is past `bytes_per_second` is read more slowly. */
async function readFile(limits: Limits, channel: Channel, request: IncomingMessage): Promise<Buffer> {
  const file = await readBytes(request, async (bytes, total) => {
    if (total > limits.attachment_bytes) throw tooLarge(limits);
    channel.answer.holdUpload(bytes);
    const wait = channel.allowance.takeBytes(bytes);
    if (wait > 0) await sleep(wait);
  });
  if (file.length === 0) throw new ProtocolError("bad_request", "The body is empty. Send the file as the body.");
  return file;
}

function tooLarge({ attachment_bytes }: Limits): ProtocolError {
  return pastLimit("The file is too large", "attachment_bytes", attachment_bytes);
}

/** Four characters make three bytes, and a piece may end between them. */
async function* decoded(base64: AsyncIterable<string>): AsyncGenerator<Buffer> {
  let rest = "";
  for await (const piece of base64) {
    const text = rest + piece;
    const whole = text.length - (text.length % 4);
    rest = text.slice(whole);
    yield Buffer.from(text.slice(0, whole), "base64");
  }
}

/** It reads a piece only when the client has taken the last. */
export function streamOf(pieces: AsyncIterator<Buffer | string>): ReadableStream<Uint8Array> {
  return new ReadableStream<Uint8Array>(
    {
      async pull(controller) {
        const next = await pieces.next();
        if (next.done) controller.close();
        else controller.enqueue(typeof next.value === "string" ? Buffer.from(next.value) : next.value);
      },
    },
    { highWaterMark: 0 },
  );
}

/** As RFC 8187 has it, which leaves fewer characters as they are than a URL does. */
function percentEncoded(name: string): string {
  return encodeURIComponent(name).replaceAll(/['()*]/g, (mark) => `%${mark.charCodeAt(0).toString(16).toUpperCase()}`);
}
