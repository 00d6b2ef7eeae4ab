import type { PlainMessage } from "../../engines/messages.ts";
import { isFields } from "../../protocol/parse.ts";
import type { Fields } from "../../protocol/view.ts";

// A message's content may hold any block that a provider or a tool thinks of. Only text and files are common to all
// providers, so every other block is called foreign here.

/** The types of content block that hold a file, in LangChain's standard form and in the providers' own forms. */
export const FILE_TYPES = [
  "image",
  "image_url",
  "audio",
  "input_audio",
  "video",
  "file",
  "document",
  "text-plain",
] as const;

/** The fields in which blocks of other types keep a file's bytes, such as an MCP resource or Gemini's `inlineData`. */
const BYTES_FIELDS = ["data", "base64", "blob", "file_data", "image_url"];

/** A message's blocks. A graph can put anything into the list, so an item that is no object counts as text. */
export function blocksOf({ content }: PlainMessage): Fields[] {
  if (!Array.isArray(content)) return [];
  return content.map((item: unknown) => (isFields(item) ? item : { type: "text", text: asText(item) }));
}

export function isText(block: Fields): block is Fields & { text: string } {
  return block.type === "text" && typeof block.text === "string" && block.thought !== true;
}

export function isThought(block: Fields): boolean {
  return block.type === "reasoning" || block.type === "thinking" || block.thought === true;
}

/** Whether the block is a thought, whether or not the provider lets it be read. */
export function isAnyThought(block: Fields): boolean {
  return isThought(block) || block.type === "redacted_thinking";
}

export function isFile(block: Fields): boolean {
  if (hasFileType(block)) return true;
  const holdsBytes = (value: unknown) =>
    isFields(value) && BYTES_FIELDS.some((field) => typeof value[field] === "string");
  return !isAnyThought(block) && [block, ...Object.values(block)].some(holdsBytes);
}

function hasFileType(block: Fields): boolean {
  return FILE_TYPES.some((type) => type === block.type);
}

export function hasFiles(message: PlainMessage): boolean {
  return blocksOf(message).some(isFile);
}

/** The items that OpenAI's clients keep beside a reply's content, and send back in its place. */
export function outputItemsOf({ response_metadata, additional_kwargs }: PlainMessage): Fields[] {
  const items = [response_metadata?.output, additional_kwargs?.tool_outputs, additional_kwargs?.reasoning];
  return items.flat().filter(isFields);
}

/** The types of a message's foreign blocks and output items. */
export function foreignTypesOf(message: PlainMessage): string[] {
  const blocks = blocksOf(message).filter((block) => !isText(block) && !hasFileType(block));
  return [...blocks, ...outputItemsOf(message)].map(({ type }) => String(type)).filter((type) => type !== "message");
}

export function filenameOf({ metadata, extras, filename }: Fields): string | undefined {
  const name = (isFields(metadata) && metadata.filename) || (isFields(extras) && extras.filename) || filename;
  return typeof name === "string" ? name : undefined;
}

/**
 * The message with one text as its content, which every provider takes. A line stands in for each file. A tool's or a
 * user's foreign block becomes its JSON, and a model's reply keeps only what it said and the tools that it called.
 */
export function asPlainText(message: PlainMessage): PlainMessage {
  const { type, id, name, content, tool_calls, usage_metadata } = message;
  const pieces = blocksOf(message).flatMap((block) => {
    if (isText(block)) return block.text;
    if (isFile(block)) return leftOut(block);
    return type === "ai" ? [] : asText(block);
  });
  if (type !== "ai") return withContent(message, pieces.join("\n"));
  const said = typeof content === "string" ? content : pieces.join("");
  return { type, id, name, content: said.trim() && said, tool_calls, usage_metadata };
}

/** The message's metadata is left behind, as it may hold a copy of the old content, or say what form that content had. */
export function withContent(message: PlainMessage, content: PlainMessage["content"]): PlainMessage {
  const { response_metadata: _, ...fields } = message;
  return { ...fields, content };
}

function leftOut(block: Fields): string {
  const name = filenameOf(block);
  const file = name === undefined ? "A file" : `The file ${JSON.stringify(name)}`;
  return `[${file} was left out here, as the model could not take it.]`;
}

function asText(value: unknown): string {
  return typeof value === "string" ? value : JSON.stringify(value);
}
