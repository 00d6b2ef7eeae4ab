import type { Context } from "hono";
import type { Fields } from "../protocol/view.ts";

// Clients that know a file only by its URL refer to an attachment by the route that serves it.

const ATTACHMENT_URL = /\/v1\/threads\/[^/]+\/attachments\/([\w-]+)$/;

/** The block for the attachment at this URL, if it is one's. */
export function attachmentAt(url: string): Fields | undefined {
  const attachment_id = url.startsWith("data:") ? undefined : ATTACHMENT_URL.exec(url)?.[1];
  return attachment_id === undefined ? undefined : { type: "attachment", attachment_id };
}

/** The path at which a thread's attachments are served. */
export function attachmentsPath({ req }: Context, threadId: string): string {
  return `${new URL(req.url).pathname.slice(0, -req.path.length)}/v1/threads/${threadId}/attachments`;
}
