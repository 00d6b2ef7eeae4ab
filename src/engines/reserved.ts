import type { Fields } from "../protocol/view.ts";

// The keys that LangGraph and LangChain give a meaning, in every language. No client may send them.

export const OVERWRITE = "__overwrite__";

/** LangGraph revives an object with such a key into a class, or lets it bypass a reducer. */
export function isReservedKey(key: string): boolean {
  return key === "lc" || key === "lg_name" || key === OVERWRITE;
}

/** An object with this `type` bypasses a reducer too. */
export function isReservedType(type: unknown): boolean {
  return type === OVERWRITE;
}

/** Whether LangGraph or its server gives this key of `configurable` a meaning, so that no client may set it. */
export function isPrivateKey(key: string): boolean {
  return /^(__|checkpoint_(id|ns|map)$|thread_ts$|langgraph_|writer$)/.test(key);
}

/** The same for `metadata`, from which callbacks learn what task, model and agent they are hearing. */
export function isPrivateMetadata(key: string): boolean {
  return isPrivateKey(key) || /^(ls|lc)_/.test(key);
}

/** Who asked for a run, under the keys of `configurable` that LangGraph's own server uses. */
export function userKeys(user: Fields): Fields {
  return {
    langgraph_auth_user: user,
    langgraph_auth_user_id: user.identity,
    langgraph_auth_permissions: user.permissions,
  };
}
