import type { PlainMessage } from "../../engines/messages.ts";
import { isFields } from "../../protocol/parse.ts";
import type { Fields, FinishReason } from "../../protocol/view.ts";

/** Providers' words for why they cut an answer off, in lower case. */
const WORDS: Record<FinishReason, string[]> = {
  length: ["length", "max_tokens", "max_output_tokens", "model_length", "model_context_window_exceeded"],
  content_filter: [
    "content_filter",
    "content_filtered",
    "guardrail_intervened",
    "refusal",
    "safety",
    "recitation",
    "blocklist",
    "prohibited_content",
    "spii",
    "image_safety",
  ],
};

/** Why the provider cut an answer off, if it did. Each client has its own name and place for that. */
export function finishReasonOf(message: PlainMessage, generationInfo?: Fields): FinishReason | undefined {
  const said: Fields = { ...message.additional_kwargs, ...generationInfo, ...message.response_metadata };
  const nested = (fields: unknown, key: string) => (isFields(fields) ? fields[key] : undefined);
  const given = [
    said.finish_reason,
    said.finishReason,
    said.stop_reason,
    said.stopReason,
    said.done_reason,
    nested(said.incomplete_details, "reason"),
    nested(said.messageStop, "stopReason"),
  ].flatMap((word) => (typeof word === "string" ? word.toLowerCase() : []));
  return (["length", "content_filter"] as const).find((reason) => given.some((word) => WORDS[reason].includes(word)));
}
