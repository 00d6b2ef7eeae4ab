import { isFields } from "../../../protocol/parse.ts";
import type { Fields } from "../../../protocol/view.ts";

/** What has been registered on an `Auth` object of `@langchain/langgraph-sdk/auth`. For any other value, nothing. */
export function handlersOf(auth: unknown): Fields | undefined {
  const handlers = isFields(auth) ? auth["~handlerCache"] : undefined;
  return isFields(handlers) ? handlers : undefined;
}
