import { BaseMessage } from "@langchain/core/messages";

/** A graph's value as clients get it: plain JSON, with messages as plain objects. Throws on a cycle. */
export function toJson(value: unknown): unknown {
  const text = JSON.stringify(value, function (this: Record<string, unknown>, key, item: unknown) {
    const original = this[key];
    if (BaseMessage.isInstance(original)) return { ...original.toDict().data, type: original.type };
    if (item instanceof Map) return Object.fromEntries(item as Map<string, unknown>);
    if (item instanceof Set) return [...(item as Set<unknown>)];
    return typeof item === "bigint" ? String(item) : item;
  });
  return text === undefined ? null : JSON.parse(text);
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
