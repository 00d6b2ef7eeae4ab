import { ProtocolError } from "../../protocol/errors.ts";
import { isFields } from "../../protocol/parse.ts";
import type { Fields } from "../../protocol/view.ts";
import type { LangGraphAuth } from "../hooks.ts";

export type ThreadAction = "create" | "read" | "update" | "delete" | "search" | "create_run";
export type AssistantAction = Exclude<ThreadAction, "create_run">;
export type StoreAction = "get" | "put" | "delete" | "search" | "list_namespaces";

interface Actions {
  threads: ThreadAction;
  assistants: AssistantAction;
  crons: AssistantAction;
  store: StoreAction;
}

/** `false` refuses; a filter says what the user may touch, by its metadata; `undefined` has no view on that. */
export type Ruling = Fields | false | undefined;

/** Finds the most specific handler. A handler for `*` expects things with an owner, so it is not used for the store. */
export function handlerFor<Resource extends keyof Actions>(
  auth: LangGraphAuth,
  resource: Resource,
  action: Actions[Resource],
) {
  const { callbacks = {} } = auth;
  const own = callbacks[`${resource}:${action}`] ?? callbacks[resource];
  return resource === "store" ? own : (own ?? callbacks[`*:${action}`] ?? callbacks["*"]);
}

/** A handler has refused with an `HTTPException`, whose status and message are meant for the client. */
export class HandlerRefusal extends ProtocolError {
  constructor(status: number, message: string) {
    super("forbidden", message, { status });
  }
}

/** Asks that handler, which may change `value`, such as by adding to its metadata. Rejects with a `HandlerRefusal`. */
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
    // Other libraries' errors have a status too, but their text is private.
    if (status >= 400 && isHttpException(error))
      throw new HandlerRefusal(status, error.message || "You may not do this.");
    return false;
  }
}

/** The class is known by its name, as the project has its own copy of the SDK. */
export function isHttpException(error: unknown): error is Error {
  for (let each = error; each instanceof Error; each = Object.getPrototypeOf(each))
    if (each.constructor.name === "HTTPException" || each.name === "HTTPException") return true;
  return false;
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
