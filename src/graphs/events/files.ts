import type { PlainMessage } from "../../engines/messages.ts";
import { isFields } from "../../protocol/parse.ts";
import type { Fields } from "../../protocol/view.ts";
import { FILE_TYPES, filenameOf, isThought } from "../history/blocks.ts";
import type { InlineFile, RunPort } from "../port.ts";
import { blocksOf } from "./content.ts";

const DATA_URL = /^data:([^;,]{1,255})[^,]{0,255};base64,/;
const MEDIA_TYPE = /^[\w.+-]{1,127}\/[\w.+-]{1,127}/;

/** The files whose bytes a message holds. A picture that a model drew while it was thinking is left out. */
export function filesIn({ content }: Pick<PlainMessage, "content">): InlineFile[] {
  return blocksOf(content).flatMap((block) => (isThought(block) ? [] : (fileIn(block) ?? [])));
}

/** A tool's result, with each of its files stored as an attachment, and a block that refers to it in its place. */
export function withAttachments(content: unknown, port: Pick<RunPort, "attach">): unknown {
  if (!Array.isArray(content)) return content;
  return content.map((block: unknown) => {
    const file = isFields(block) && fileIn(block);
    return file ? { type: "attachment", ...port.attach(file) } : block;
  });
}

/** The forms are LangChain's standard ones in both languages, MCP's, and those of OpenAI, Anthropic and Gemini. */
function fileIn(block: Fields): InlineFile | undefined {
  const name = filenameOf(block);
  if (block.type === "image_generation_call") {
    return inline(block.result, `image/${typeof block.output_format === "string" ? block.output_format : "png"}`, name);
  }
  if (block.type !== "inlineData" && block.type !== "media" && !FILE_TYPES.some((type) => type === block.type))
    return undefined;
  const holder = [block.inlineData, block.source, block.image_url].find(isFields) ?? block;
  const url = [holder.url, block.image_url].find((each) => typeof each === "string") ?? "";
  const opening = DATA_URL.exec(url);
  if (opening) return inline(url.slice(opening[0].length), opening[1], name);
  // Anthropic's documents and LangChain's older blocks can have plain text under `data`.
  if (holder.type === "text" || holder.source_type === "text") return undefined;
  return inline(holder.base64 ?? holder.data, holder.mimeType ?? holder.mime_type ?? holder.media_type, name);
}

function inline(base64: unknown, type: unknown, name: string | undefined): InlineFile | undefined {
  if (typeof base64 !== "string" || base64 === "") return undefined;
  const media_type =
    (typeof type === "string" && MEDIA_TYPE.exec(type)?.[0].toLowerCase()) || "application/octet-stream";
  return { base64, media_type, name };
}
