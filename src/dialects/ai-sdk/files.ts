import type { Attachment } from "../../protocol/attachments.ts";
import type { Fields } from "../../protocol/view.ts";
import { attachmentAt, blockTypeOf } from "../attachments.ts";

export interface FilePart {
  type: "file";
  mediaType: string;
  url: string;
  filename?: string | undefined;
}

/** A file as one of LangChain's standard content blocks. A page cannot choose its form, so the gateway converts it. */
export function blockOf({ mediaType, url, filename }: FilePart): Fields {
  const attachment = attachmentAt(url);
  if (attachment) return attachment;
  const header = /^data:[^,]*;base64,/.exec(url)?.[0];
  return {
    type: blockTypeOf(mediaType),
    mimeType: mediaType,
    ...(header ? { data: url.slice(header.length) } : { url }),
    ...(filename !== undefined && { metadata: { filename } }),
    convert: true,
  };
}

/** `attachments` is the path at which the thread's attachments are served. */
export function fileOf(block: Fields, attachments: string): FilePart | undefined {
  if (block.type === "attachment") {
    const { attachment_id, media_type, name } = block as Attachment;
    return { type: "file", mediaType: media_type, url: `${attachments}/${attachment_id}`, filename: name ?? undefined };
  }
  const { mimeType, data, url, metadata } = block;
  if (typeof mimeType !== "string") return undefined;
  const source = typeof data === "string" ? `data:${mimeType};base64,${data}` : url;
  const filename = (metadata as { filename?: string } | undefined)?.filename;
  return typeof source === "string" ? { type: "file", mediaType: mimeType, url: source, filename } : undefined;
}
