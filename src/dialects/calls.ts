import type { MessageOf } from "../protocol/view.ts";

/** What stands in for the result of a call that has none to show. */
export const NO_RESULT = { error: "The tool failed.", cancelled: "The call was cancelled." };

/** A call's arguments: empty where the graph's rules hide them, and undefined while the model is still writing them. */
export function argsOf({ args, args_text }: MessageOf<"tool">): unknown {
  try {
    return args ?? JSON.parse(args_text ?? "{}");
  } catch {
    return undefined;
  }
}
