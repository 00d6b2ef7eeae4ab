import type { Item } from "@langchain/langgraph";
import { ProtocolError } from "../protocol/errors.ts";
import { isFields } from "../protocol/parse.ts";
import type { Fields } from "../protocol/view.ts";

// `Memory` takes and gives plain JSON, so that a graph in any process and any language can use it. This file spells
// the JavaScript values that JSON would spoil. A date becomes its ISO text, as it does in any JSON.

/** Deep agents keep binary files in memory as bytes. They are written `{"\0bytes": base64}`. */
const BYTES = "\0bytes";
/**
 * JSON drops `undefined`, so a filter on a user's id that happens to be missing would match every item. In a filter,
 * that and the numbers which JSON lacks are written as `{"\0scalar": "undefined"}` and so on.
 */
const SCALAR = "\0scalar";

/** An item as `Memory` gives it. Its times are ISO texts. */
export interface PlainItem {
  namespace: string[];
  key: string;
  value: Fields;
  createdAt: string;
  updatedAt: string;
  score?: number | undefined;
}

/** Carries out the operations of LangGraph's JavaScript store with a function that takes and gives plain JSON. */
export async function throughJson<Operation extends object>(
  operations: Operation[],
  batch: (plain: Operation[]) => Promise<unknown[]>,
): Promise<unknown[]> {
  const results = await batch(operations.map(plainOperation));
  return operations.map((operation, index) => {
    const result = results[index];
    if ("namespacePrefix" in operation) return (result as PlainItem[]).map(richItem);
    return isFields(result) ? richItem(result as unknown as PlainItem) : result;
  });
}

function plainOperation<Operation extends object>(operation: Operation): Operation {
  const { value, filter, limit } = operation as Fields;
  if ("value" in operation && value === undefined)
    throw new ProtocolError("bad_request", "An item needs a value. To remove it, use delete.");
  return {
    ...operation,
    ...(value !== undefined && { value: plainValue(value, false) }),
    ...(filter !== undefined && { filter: plainValue(filter, true) }),
    ...(limit === Infinity && { limit: Number.MAX_SAFE_INTEGER }),
  };
}

function plainValue(value: unknown, inFilter: boolean): unknown {
  const text = JSON.stringify(value, function (this: Fields, name, converted: unknown) {
    // A Buffer has turned itself into JSON by now, so it is the original that is looked at.
    const original = this[name];
    if (original instanceof Uint8Array) return { [BYTES]: Buffer.from(original).toString("base64") };
    const lost = original === undefined || (typeof original === "number" && !Number.isFinite(original));
    return inFilter && lost ? { [SCALAR]: String(original) } : converted;
  });
  return JSON.parse(text);
}

/** What a filter's operand stands for. */
export function operandOf(plain: unknown): unknown {
  if (!isFields(plain) || !(SCALAR in plain)) return plain;
  return plain[SCALAR] === "undefined" ? undefined : Number(plain[SCALAR]);
}

function richItem({ value, createdAt, updatedAt, ...rest }: PlainItem): Item {
  return { ...rest, value: richValue(value) as Fields, createdAt: new Date(createdAt), updatedAt: new Date(updatedAt) };
}

function richValue(value: unknown): unknown {
  if (Array.isArray(value)) return value.map(richValue);
  if (!isFields(value)) return value;
  if (typeof value[BYTES] === "string") return new Uint8Array(Buffer.from(value[BYTES], "base64"));
  return Object.fromEntries(Object.entries(value).map(([name, each]) => [name, richValue(each)]));
}
