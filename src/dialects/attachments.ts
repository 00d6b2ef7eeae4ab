import type { Context } from "hono";
import type { Fields } from "../protocol/view.ts";

// Clients that know a file only by its URL refer to an attachment by the route that serves it.

const ATTACHMENT_URL = /\/v1\/threads\/[^/]+\/attachments\/([\w-]+)$/;

type StoredFile = { attachment_id: string; media_type: string; name?: string | null | undefined };

/** The content block for an attachment, if the URL is that of an attachment. */
export function attachmentAt(url: string): Fields | undefined {
  const attachment_id = url.startsWith("data:") ? undefined : ATTACHMENT_URL.exec(url)?.[1];
  return attachment_id === undefined ? undefined : { type: "attachment", attachment_id };
}

/** The path at which a thread's attachments are served. */
export function attachmentsPath({ req }: Context, threadId: string): string {
  return new URL(req.url).pathname.slice(0, -req.path.length) + attachmentsRoute(threadId);
}

/** The same path without the prefix under which an application may have mounted the gateway. */
export function attachmentsRoute(threadId: string): string {
  return `/v1/threads/${threadId}/attachments`;
}

/** A stored file as one of LangChain's standard content blocks. `attachments` is the path at which the thread's are served. */
export function attachmentBlock({ attachment_id, media_type, name }: StoredFile, attachments: string): Fields {
  const url = `${attachments}/${attachment_id}`;
  return { type: blockTypeOf(media_type), mimeType: media_type, url, ...(name && { metadata: { filename: name } }) };
}

/** The same blocks, with a standard block in place of each reference to an attachment. */
export function withUrls(blocks: Fields[], attachments: string): Fields[] {
  return blocks.map((block) =>
    block.type === "attachment" ? attachmentBlock(block as StoredFile, attachments) : block,
  );
}

export function blockTypeOf(mediaType: string): string {
  return /^(image|audio|video)\//.exec(mediaType)?.[1] ?? "file";
}
