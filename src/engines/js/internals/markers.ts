import { isFields } from "../../../protocol/parse.ts";
import type { Fields } from "../../../protocol/view.ts";
import { isReservedType, OVERWRITE } from "../../reserved.ts";

// The keys by which LangGraph and LangChain recognise their own objects, also once these have been through JSON.

/** The value inside an `Overwrite`, in either of its two forms. Any other value is returned as it is. */
export function withoutOverwrite(value: unknown): unknown {
  if (!isFields(value)) return value;
  return OVERWRITE in value ? value[OVERWRITE] : isReservedType(value.type) ? value.value : value;
}

/** Whether the value is what `entrypoint.final` makes, whose `value` the entrypoint returns. */
export function isFinal(value: unknown): value is { value: unknown } {
  return isFields(value) && value.__lg_type === "__pregel_final";
}

/** The value inside the snapshot that a delta channel stores. Any other value is returned as it is. */
export function withoutSnapshot(value: unknown): unknown {
  return isFields(value) && value.lg_name === "DeltaSnapshot" ? value.value : value;
}

/** Whether the value is of one of LangGraph's own classes that carry state and are stored field by field. */
export function isWrapper(value: unknown): boolean {
  const kind = (value as Fields | null)?.lg_name;
  return kind === "Send" || kind === "DeltaSnapshot";
}

/** Whether the serialiser revives this plain object into a class, for which it needs all of its fields. */
export function isSerialised(value: object): boolean {
  return "lc" in value;
}

/** Whether a node threw this because the `responseSchema` of its interrupt refused the answer. */
export function isInvalidResume(error: object): boolean {
  return Symbol.for("langgraph.invalid_resume") in error;
}

/** Whether the serialiser wrote this text for a value that holds itself, or a value around it. */
export function isCutAtCycle(text: string): boolean {
  return text.includes('"[Circular]"');
}

/** Whether the serialiser wrote this text in place of a value on which `JSON.stringify` threw. */
export function isUnserialisable(text: string): boolean {
  return text === '"[unable to serialize, circular reference is too complex to analyze]"';
}
