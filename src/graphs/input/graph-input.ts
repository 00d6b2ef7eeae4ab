import type { PlainMessage } from "../../engines/messages.ts";
import { messageId } from "../../protocol/ids.ts";
import type { Fields } from "../../protocol/view.ts";
import { filenameOf } from "../history/blocks.ts";
import type { AnyMessage } from "./any-role.ts";
import { transcriptOf } from "./input.ts";
import { textOfFile } from "./text-files.ts";

/** The language that a graph is written in. LangChain spells the fields of a file block differently in each. */
export type Language = "js" | "python";

const MESSAGE_TYPES = { user: "human", assistant: "ai", system: "system", tool: "tool", remove: "remove" };

/** With this metadata, a message tells a provider's JavaScript client that its content is LangChain's standard blocks. */
const STANDARD_BLOCKS = { output_version: "v1" };

/**
 * The types that models take as they are. A file of any other type may be text, because browsers go by the file's name:
 * Windows calls a CSV file an Excel workbook, and TypeScript a video.
 */
const MEDIA_TYPE = /^(image\/(png|jpeg|gif|webp)|audio\/(mpeg|mp3|wave?|x-wav)|video\/mp4|application\/pdf)\b/;

/** Browsers' names for the two sound formats that OpenAI takes, whose client knows each by one name only. */
const SOUND_TYPES = new Map([
  ["audio/mpeg", "audio/mp3"],
  ["audio/x-wav", "audio/wav"],
  ["audio/wave", "audio/wav"],
]);

/** What the graph receives. A message that has no id of its own gets the id of its message in the transcript. */
export function graphInput(runId: string, input: Fields, language: Language): Fields & { messages?: PlainMessage[] } {
  const { positions } = transcriptOf(runId, input);
  const messages = ((input.messages ?? []) as AnyMessage[]).map((message, index): PlainMessage => {
    const { role, client_id: _, ...fields } = message;
    const position = messageId(runId, positions[index]!);
    // A result is part of its call's message in the transcript, so its position may be that of the next message.
    const id = message.id ?? (role === "tool" ? `${position}.${index}` : position);
    const plain = { content: "", ...fields, id, type: MESSAGE_TYPES[role] } as PlainMessage;
    return role === "user" ? withBlocksFor(language, plain) : plain;
  });
  return { ...input, ...(messages.length > 0 && { messages }) };
}

/** A user's blocks stay as they were sent, unless they ask to be converted or are spelled for the other language. */
function withBlocksFor(language: Language, message: PlainMessage): PlainMessage {
  if (typeof message.content === "string") return message;
  const blocks = message.content.map(({ convert, ...block }) => (convert ? portableBlock(block) : block));
  if (language === "python") return { ...message, content: blocks.map(pythonBlock) };
  return { ...(blocks.some(isStandard) && { response_metadata: STANDARD_BLOCKS }), ...message, content: blocks };
}

/** One of LangChain's standard blocks, with `mimeType` and `data` or `url`, in the form that the most providers take. */
function portableBlock(block: Fields): Fields {
  const { type, mimeType, data, url } = block;
  if (typeof mimeType !== "string") return block;
  // Most providers take no file but a PDF, and all take text.
  const text =
    typeof data === "string" && !MEDIA_TYPE.test(mimeType) ? textOfFile(Buffer.from(data, "base64")) : undefined;
  if (text !== undefined) {
    const name = filenameOf(block);
    return {
      type: "text",
      text: `<file${name === undefined ? "" : ` name=${JSON.stringify(name)}`}>\n${text}\n</file>`,
    };
  }
  // Ollama's and Mistral's clients know no other form of a picture.
  if (type === "image" && (data ?? url) !== undefined) {
    return {
      type: "image_url",
      image_url: { url: typeof data === "string" ? `data:${mimeType};base64,${data}` : url },
    };
  }
  return { ...block, mimeType: SOUND_TYPES.get(mimeType) ?? mimeType };
}

/** Whether this is a standard file block. OpenAI's client converts one only in a message that says that it has them. */
function isStandard({ type, source_type, data, url, fileId }: Fields): boolean {
  const media = type === "image" || type === "audio" || type === "video" || type === "file";
  return media && source_type === undefined && (data ?? url ?? fileId) !== undefined;
}

const PYTHON_FIELDS = new Map([
  ["mimeType", "mime_type"],
  ["data", "base64"],
  ["fileId", "file_id"],
  ["metadata", "extras"],
]);

function pythonBlock(block: Fields): Fields {
  if (!isStandard(block)) return block;
  return Object.fromEntries(Object.entries(block).map(([name, value]) => [PYTHON_FIELDS.get(name) ?? name, value]));
}
