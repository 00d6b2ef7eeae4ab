import type { Fields } from "../../protocol/view.ts";

export interface FilePart {
  type: "file";
  mediaType: string;
  url: string;
  filename?: string | undefined;
}

/** A file as one of LangChain's standard content blocks. A page cannot choose its form, so the gateway converts it. */
export function blockOf({ mediaType, url, filename }: FilePart): Fields {
  const header = /^data:[^,]*;base64,/.exec(url)?.[0];
  return {
    type: /^(image|audio|video)\//.exec(mediaType)?.[1] ?? "file",
    mimeType: mediaType,
    ...(header ? { data: url.slice(header.length) } : { url }),
    ...(filename !== undefined && { metadata: { filename } }),
    convert: true,
  };
}

export function fileOf({ mimeType, data, url, metadata }: Fields): FilePart | undefined {
  if (typeof mimeType !== "string") return undefined;
  const source = typeof data === "string" ? `data:${mimeType};base64,${data}` : url;
  const filename = (metadata as { filename?: string } | undefined)?.filename;
  return typeof source === "string" ? { type: "file", mediaType: mimeType, url: source, filename } : undefined;
}
