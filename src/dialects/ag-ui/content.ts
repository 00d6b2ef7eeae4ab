import * as z from "zod/mini";
import { isFields } from "../../protocol/parse.ts";
import type { Fields, MessageOf } from "../../protocol/view.ts";
import { sameData } from "../../sessions/attachments/stand-in.ts";
import { attachmentAt, attachmentsRoute, withUrls } from "../attachments.ts";

const source = z.object({ type: z.enum(["data", "url", "file"]), value: z.string(), mimeType: z.optional(z.string()) });
const part = z.discriminatedUnion(
  "type",
  [
    z.object({ type: z.literal("text"), text: z.string() }),
    z.object({ type: z.enum(["image", "audio", "video", "document"]), source, metadata: z.optional(z.unknown()) }),
  ],
  "expected a text, an image, audio, a video or a document",
);

export const contentSchema = z.union([z.string(), z.array(part)], "expected text or a list of parts");
export type Content = z.infer<typeof contentSchema>;

/** The key of a standard block that holds each type of source. */
const SOURCE_KEYS = { data: "data", url: "url", file: "fileId" };

/** A message's content as the gateway takes it. A page sends its text box with a file, also when the box is empty. */
export function blocksOf(content: Content): string | Fields[] {
  if (typeof content === "string") return content;
  return content.flatMap<Fields>((each) => {
    if (each.type === "text") return each.text.trim() === "" ? [] : each;
    const { type, value, mimeType } = each.source;
    const attachment = type === "url" && attachmentAt(value);
    if (attachment) return attachment;
    const filename = isFields(each.metadata) ? each.metadata.filename : undefined;
    return {
      type: each.type === "document" ? "file" : each.type,
      [SOURCE_KEYS[type]]: value,
      ...(mimeType !== undefined && { mimeType }),
      ...(typeof filename === "string" && { metadata: { filename } }),
      convert: true,
    };
  });
}

export function textIn(content: Content): string {
  if (typeof content === "string") return content;
  return content.flatMap((each) => (each.type === "text" ? each.text : [])).join("\n");
}

/** What a user said, as the client holds it. A block that AG-UI has no part for is left out. */
export function contentOf({ text, input }: MessageOf<"user">, attachments: string): Content {
  const blocks = (input?.messages as Fields[] | undefined)?.[0]?.content;
  return Array.isArray(blocks) ? partsOf(blocks as Fields[], attachments) : text;
}

/** LangChain's content blocks as AG-UI's parts. */
export function partsOf(blocks: Fields[], attachments: string): Exclude<Content, string> {
  return withUrls(blocks, attachments).flatMap((block) => {
    const { type, mimeType, metadata } = block;
    const [kind, key = ""] = Object.entries(SOURCE_KEYS).find(([, each]) => each in block) ?? [];
    const media = { type: type === "file" ? "document" : type, source: { type: kind, value: block[key], mimeType } };
    return part.safeParse(type === "text" ? block : { ...media, metadata }).data ?? [];
  });
}

/** Whether a client's copy of a user's message has other words or other files than the thread's. */
export function isEdited(user: MessageOf<"user">, sent: Content): boolean {
  const filesIn = (content: Content) =>
    typeof content === "string" ? [] : blocksOf(content.filter(({ type }) => type !== "text"));
  const held = contentOf(user, attachmentsRoute("any"));
  return textIn(sent).trim() !== user.text.trim() || !sameData(filesIn(held), filesIn(sent));
}
