import type { MessageOf } from "../protocol/view.ts";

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

/** A call's arguments: empty where the graph's rules hide them, and undefined while the model is still writing them. */
export function argsOf({ args, args_text }: Call): unknown {
  try {
    return args ?? JSON.parse(args_text ?? "{}");
  } catch {
    return undefined;
  }
}
