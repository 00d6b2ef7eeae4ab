import { BaseMessage } from "@langchain/core/messages";

/** A graph's value as clients get it: plain JSON, with messages as plain objects. It takes any value, and never throws. */
export function toJson(value: unknown): unknown {
  // The objects that are being written, outermost first, each as it was given and as it was replaced.
  const around: { given: unknown; written: unknown }[] = [];
  function replace(this: Record<string, unknown>, key: string, item: unknown): unknown {
    if (typeof item !== "object" || item === null) return typeof item === "bigint" ? String(item) : item;
    while (around.length > 0 && around.at(-1)!.written !== this) around.pop();
    const given = this[key];
    if (around.some((outer) => outer.given === given)) return "[Circular]";
    const written = plain(given) ?? item;
    around.push({ given, written });
    return written;
  }
  try {
    return JSON.parse(JSON.stringify(value, replace) ?? "null");
  } catch {
    return "[Unserialisable]";
  }
}

function plain(value: unknown): object | undefined {
  if (BaseMessage.isInstance(value)) return { ...value.toDict().data, type: value.type };
  if (value instanceof Map) return Object.fromEntries(value as Map<string, unknown>);
  return value instanceof Set ? [...(value as Set<unknown>)] : undefined;
}

/** LangChain passes tool arguments and results as text, which is JSON unless the tool deals in plain strings. */
export function parsedIfJson(value: unknown): unknown {
  if (typeof value !== "string") return value;
  try {
    return JSON.parse(value);
  } catch {
    return value;
  }
}
