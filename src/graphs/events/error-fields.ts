import { inspect } from "node:util";
import type { Fields } from "../../protocol/view.ts";

const CAUSES_FOLLOWED = 8;

/** What the debug log says of something thrown: `error` as text and, where it has them, its `stack` and its `cause`. */
export function errorFields(thrown: unknown, depth = 0): Fields {
  if (typeof thrown === "string") return { error: thrown };
  if (!(thrown instanceof Error)) return { error: inspect(thrown, { depth: 4, breakLength: Infinity }) };
  // Where several parallel nodes fail, LangGraph throws one error that holds theirs.
  const cause: unknown = thrown.cause ?? (thrown instanceof AggregateError ? thrown.errors[0] : undefined);
  return {
    error: String(thrown),
    stack: thrown.stack,
    ...(cause !== undefined && depth < CAUSES_FOLLOWED && { cause: errorFields(cause, depth + 1) }),
  };
}
