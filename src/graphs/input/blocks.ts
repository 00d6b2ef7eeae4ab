import { isUtf8 } from "node:buffer";
import { HumanMessage, type MessageContent } from "@langchain/core/messages";
import { isFields } from "../../protocol/parse.ts";
import type { Fields } from "../../protocol/view.ts";
import { STANDARD_BLOCKS } from "../internals/models.ts";

const TEXT_TYPE = /^text\/|^application\/(.+\+)?(json|x-ndjson|xml|yaml|x-yaml|toml|sql|javascript)\b/;

/** Browsers' names for the two sound formats that OpenAI takes, whose client knows each by one name only. */
const SOUND_TYPES = new Map([
  ["audio/mpeg", "audio/mp3"],
  ["audio/x-wav", "audio/wav"],
  ["audio/wave", "audio/wav"],
]);

/** A user's message as a graph gets it. Blocks stay as they were sent, unless they ask to be converted. */
export function humanMessage(id: string, sent: string | Fields[]): HumanMessage {
  if (typeof sent === "string") return new HumanMessage({ id, content: sent });
  const blocks = sent.map(({ convert, ...block }) => (convert ? portableBlock(block) : block));
  const content = blocks as MessageContent;
  return new HumanMessage({ id, content, ...(blocks.some(isStandard) && { response_metadata: STANDARD_BLOCKS }) });
}

/** One of LangChain's standard blocks, with `mimeType` and `data` or `url`, in the form that the most providers take. */
function portableBlock(block: Fields): Fields {
  const { type, mimeType, data, url } = block;
  if (typeof mimeType !== "string") return block;
  // Ollama's and Mistral's clients know no other form of a picture.
  if (type === "image" && (data ?? url) !== undefined) {
    return {
      type: "image_url",
      image_url: { url: typeof data === "string" ? `data:${mimeType};base64,${data}` : url },
    };
  }
  if (typeof data === "string" && TEXT_TYPE.test(mimeType)) {
    // Most providers take no file but a PDF, and all take text.
    const bytes = Buffer.from(data, "base64");
    const name = filenameOf(block);
    const tag = name === undefined ? "<file>" : `<file name=${JSON.stringify(name)}>`;
    if (isUtf8(bytes)) return { type: "text", text: `${tag}\n${new TextDecoder().decode(bytes)}\n</file>` };
  }
  return { ...block, mimeType: SOUND_TYPES.get(mimeType) ?? mimeType };
}

export function filenameOf({ metadata, filename }: Fields): string | undefined {
  const name = (isFields(metadata) && metadata.filename) || filename;
  return typeof name === "string" ? name : undefined;
}

/** Whether OpenAI's client converts the block only in a message that says that its blocks are standard. */
function isStandard({ type, source_type, data, url, fileId }: Fields): boolean {
  const media = type === "image" || type === "audio" || type === "file";
  return media && source_type === undefined && (data ?? url ?? fileId) !== undefined;
}
