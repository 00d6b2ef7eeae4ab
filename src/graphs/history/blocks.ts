import { isFields } from "../../protocol/parse.ts";
import type { Fields } from "../../protocol/view.ts";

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

export function filenameOf({ metadata, extras, filename }: Fields): string | undefined {
  const name = (isFields(metadata) && metadata.filename) || (isFields(extras) && extras.filename) || filename;
  return typeof name === "string" ? name : undefined;
}

export function isThought(block: Fields): boolean {
  return block.type === "reasoning" || block.type === "thinking" || block.thought === true;
}
