import { inspect } from "node:util";
import { isFields } from "../protocol/parse.ts";
import type { PlainError } from "./facts.ts";

const CAUSES_FOLLOWED = 8;

/** Whatever was thrown, as JSON. */
export function plainError(thrown: unknown, depth = 0): PlainError {
  if (typeof thrown === "string") return { message: thrown };
  const fields = isFields(thrown) ? thrown : {};
  const status = [fields.status, fields.statusCode, fields.status_code].find(Number.isInteger) as number | undefined;
  if (!(thrown instanceof Error)) return { message: inspect(thrown, { depth: 4, breakLength: Infinity }), status };
  // Where several parallel nodes fail, LangGraph throws one error that holds theirs.
  const cause: unknown = thrown.cause ?? (thrown instanceof AggregateError ? thrown.errors[0] : undefined);
  const { name, message, stack } = thrown;
  const followed = cause !== undefined && depth < CAUSES_FOLLOWED;
  return { name, message: String(message), stack, status, cause: followed ? plainError(cause, depth + 1) : undefined };
}

/** The error that was thrown in another process. */
export function errorOf({ name, message, stack, status, cause }: PlainError): Error {
  const error = new Error(message, cause && { cause: errorOf(cause) });
  return Object.assign(error, { name: name ?? "Error", stack: stack ?? message }, status !== undefined && { status });
}
