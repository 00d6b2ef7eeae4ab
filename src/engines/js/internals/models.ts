import { randomUUID } from "node:crypto";
import type { BaseMessage } from "@langchain/core/messages";
import { isFields } from "../../../protocol/parse.ts";
import type { Fields } from "../../../protocol/view.ts";

// What LangChain's chat models and their callback handlers tell each other.

/** Has a handler make `invoke` stream its tokens. `prefers` is asked for each call, in that call's async context. */
export function preferStreaming(handler: object, prefers: () => boolean): void {
  Object.defineProperty(handler, "lc_prefer_streaming", { get: prefers, enumerable: true });
}

/** With this metadata, a message tells a provider's client that its content is LangChain's standard blocks. */
export const STANDARD_BLOCKS = { output_version: "v1" };

/** The id that a message will have in the state. A message with no id gets one here, as the reducer would give it. */
export function stateIdOf(message: BaseMessage): string {
  return (message.id ??= message.lc_kwargs.id = randomUUID());
}

/** Whether the chain is the one that `withStructuredOutput` puts around a model. */
export function isStructuredOutputChain(name: string | undefined): boolean {
  return name === "StructuredOutput" || name === "StructuredOutputRunnable";
}

/** Whether a provider's own `withStructuredOutput` made the call, from the extra parameters of its start. */
export function asksForStructuredOutput(extra: Fields | undefined): boolean {
  return isFields(extra?.options) && extra.options.ls_structured_output_format !== undefined;
}

/** Whether tools are bound to the model, from the extra parameters of a call's start. */
export function offersTools(extra: Fields | undefined): boolean {
  return [extra?.options, extra?.invocation_params].some((fields) => isFields(fields) && Boolean(fields.tools));
}

export const NO_STREAM = "nostream";

export function isTaggedNoStream(tags: string[] | undefined): boolean {
  return tags?.some((tag) => tag === NO_STREAM || tag === "langsmith:nostream") ?? false;
}

/**
 * Whether the client reports each piece of a thought as an empty token with no chunk, as Gemini's does. It reports a
 * picture in the same way, so models that draw are left out.
 */
export function streamsBlankThoughts(metadata: Fields | undefined): boolean {
  return metadata?.ls_provider === "google_genai" && !String(metadata.ls_model_name).includes("image");
}

/** The provider's name for the model, or else the name of its class. */
export function modelName(model: { id: string[] }, metadata: Fields | undefined): string {
  return typeof metadata?.ls_model_name === "string" ? metadata.ls_model_name : (model.id.at(-1) ?? "model");
}
