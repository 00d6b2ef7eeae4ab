import { ProtocolError } from "../../protocol/errors.ts";
import { isFields } from "../../protocol/parse.ts";
import type { Fields } from "../../protocol/view.ts";

/** The `Auth` class of `@langchain/langgraph-sdk/auth`, as LangGraph's own server reads it. */
export interface LangGraphAuth {
  "~handlerCache": {
    authenticate?: (request: Request) => unknown;
    callbacks?: Record<string, (asked: Fields) => unknown>;
  };
}

export type ThreadAction = "create" | "read" | "update" | "delete" | "search" | "create_run";

/** `false` refuses; a filter says which threads' metadata the user may touch; `undefined` has no view on that. */
export type Ruling = Fields | false | undefined;

/** Asks the most specific handler. It may add to `value.metadata`. */
export async function askHandler(
  auth: LangGraphAuth,
  action: ThreadAction,
  value: Fields,
  user: Fields,
): Promise<Ruling> {
  const { callbacks = {} } = auth["~handlerCache"];
  const event = `threads:${action}`;
  const handler = callbacks[event] ?? callbacks.threads ?? callbacks[`*:${action}`] ?? callbacks["*"];
  try {
    const ruling = await handler?.({ event, resource: "threads", action, value, user, permissions: user.permissions });
    if (ruling === false) return false;
    return isFields(ruling) && Object.keys(ruling).length > 0 ? ruling : undefined;
  } catch (error) {
    const status = statusOf(error);
    if (status === undefined) throw error;
    if (status >= 500) throw new ProtocolError("unavailable", "The application could not check this permission.");
    return false;
  }
}

/** The status of an `HTTPException`. */
export function statusOf(error: unknown): number | undefined {
  return error instanceof Error && "status" in error && typeof error.status === "number" ? error.status : undefined;
}

/** A condition that is not understood, or has no value, matches nothing. */
export function matchesFilter(metadata: Fields, filter: Fields): boolean {
  return Object.entries(filter).every(([key, condition]) => {
    const value = metadata[key];
    if (value === undefined) return false;
    if (!isFields(condition)) return value === condition;
    if ("$eq" in condition) return value === condition.$eq;
    return Array.isArray(value) && [condition.$contains].flat().every((item) => value.includes(item));
  });
}
