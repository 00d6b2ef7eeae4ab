import { isFields } from "../protocol/parse.ts";
import type { Fields, MessageOf } from "../protocol/view.ts";

const FAILED = { error: "The tool failed.", cancelled: "The call was cancelled." };
const UNKNOWN = {
  error: "The call was cut short, so it may or may not have taken effect.",
  cancelled: "The call was cancelled while it ran, so it may or may not have taken effect.",
};

type Call = MessageOf<"tool">;

/** What to tell the user of a call that did not succeed. It is undefined for any other call. */
export function failureOf({ status, interrupted }: Pick<Call, "status" | "interrupted">): string | undefined {
  return status === "error" || status === "cancelled" ? (interrupted ? UNKNOWN : FAILED)[status] : undefined;
}

/** A finished call's result as text. An unknown outcome is always said in these words, whatever a rule shows. */
export function resultText(call: Call): string {
  const { summary, interrupted } = call;
  if (summary === undefined || interrupted) return failureOf(call) ?? "";
  return typeof summary === "string" ? summary : JSON.stringify(summary);
}

const FILE_BLOCKS = new Set<unknown>(["attachment", "image", "image_url", "audio", "video", "file"]);

/** A call's result where that is a list of content blocks, such as a text and a picture. Other lists are only data. */
export function resultBlocks({ summary, interrupted }: Call): Fields[] | undefined {
  const isBlock = (item: unknown) =>
    isFields(item) && (item.type === "text" ? typeof item.text === "string" : FILE_BLOCKS.has(item.type));
  const blocks = Array.isArray(summary) && summary.length > 0 && summary.every(isBlock);
  return blocks && !interrupted ? (summary as Fields[]) : undefined;
}

/** A call's arguments: empty where the graph's rules hide them, and undefined while the model is still writing them. */
export function argsOf({ args, args_text }: Call): unknown {
  try {
    return args ?? JSON.parse(args_text ?? "{}");
  } catch {
    return undefined;
  }
}
