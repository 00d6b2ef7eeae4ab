import { ProtocolError } from "../../protocol/errors.ts";
import { isFields } from "../../protocol/parse.ts";
import type { Fields } from "../../protocol/view.ts";

/** The handlers of an `Auth` object of `@langchain/langgraph-sdk/auth`. */
export interface LangGraphAuth {
  authenticate?: (request: Request) => unknown;
  callbacks?: Record<string, (asked: Fields) => unknown>;
}

export type ThreadAction = "create" | "read" | "update" | "delete" | "search" | "create_run";
export type AssistantAction = Exclude<ThreadAction, "create_run">;
export type StoreAction = "get" | "put" | "delete" | "search" | "list_namespaces";

interface Actions {
  threads: ThreadAction;
  assistants: AssistantAction;
  store: StoreAction;
}

/** `false` refuses; a filter says what the user may touch, by its metadata; `undefined` has no view on that. */
export type Ruling = Fields | false | undefined;

/** The most specific handler. One for `*` was written for things that have an owner, so it does not count for the store. */
export function handlerFor<Resource extends keyof Actions>(
  auth: LangGraphAuth,
  resource: Resource,
  action: Actions[Resource],
) {
  const { callbacks = {} } = auth;
  const own = callbacks[`${resource}:${action}`] ?? callbacks[resource];
  return resource === "store" ? own : (own ?? callbacks[`*:${action}`] ?? callbacks["*"]);
}

/** Asks that handler. It may change `value`, such as by adding to its metadata. */
export async function askHandler<Resource extends keyof Actions>(
  auth: LangGraphAuth,
  resource: Resource,
  action: Actions[Resource],
  value: Fields,
  user: Fields,
): Promise<Ruling> {
  const asked = { event: `${resource}:${action}`, resource, action, value, user, permissions: user.permissions };
  try {
    const ruling = await handlerFor(auth, resource, action)?.(asked);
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
