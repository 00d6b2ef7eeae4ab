import { isDeepStrictEqual } from "node:util";
import { ProtocolError } from "../../protocol/errors.ts";
import type { Fields } from "../../protocol/view.ts";
import type { Hooks, User } from "../hooks.ts";
import type { Draft } from "../state/draft.ts";
import { askHandler, matchesFilter } from "./langgraph-auth.ts";

/**
 * Rejects unless the user may give the thread the metadata that it has in the draft. Applications share threads by
 * their metadata, so whoever can set a field can put a thread in front of other people.
 */
export async function permitMetadata(hooks: Hooks, draft: Draft, user: User | undefined): Promise<void> {
  const { thread: thread_id, before, live, settings } = draft;
  if (!user || !live || !(hooks.authorizeMetadata || settings.listBy.length > 0)) return;
  const { graph, metadata } = live;
  if (before?.graph === graph && isDeepStrictEqual(before.metadata, metadata)) return;

  const asked = { user, graph, thread_id, metadata: structuredClone(metadata), previous: before?.metadata };
  const said = await draft.consult.anew("authorizeMetadata", () => hooks.authorizeMetadata?.(asked));
  if (said === true) return;
  if (said !== undefined)
    throw new ProtocolError("forbidden", "You may not give a thread this metadata.", { field: "metadata" });

  const grouping = settings.listBy.filter(
    (field) => Object.hasOwn(metadata, field) && !isDeepStrictEqual(metadata[field], before?.metadata[field]),
  );
  if (grouping.length === 0) return;
  const [field] = await draft.consult.anew("The Auth object", () => notVouchedFor(hooks, draft, user, grouping));
  if (field === undefined) return;
  const message = `You may not set "${field}" in a thread's metadata. It is a field of listBy, so authorizeMetadata or a handler of the Auth object must allow it.`;
  throw new ProtocolError("forbidden", message, { field: `metadata.${field}` });
}

/**
 * A handler vouches for a field if it sets that value by itself, or if its filter names the field and the value passes.
 * One that merely lets the request through may never have looked at the field. So it is asked without these fields.
 */
async function notVouchedFor({ langgraphAuth }: Hooks, draft: Draft, user: User, fields: string[]): Promise<string[]> {
  if (!langgraphAuth) return fields;
  const { metadata } = draft.record;
  const others = Object.entries(metadata).filter(([field]) => !fields.includes(field));
  const value: { thread_id: string; metadata: Fields } = {
    thread_id: draft.thread,
    metadata: structuredClone(Object.fromEntries(others)),
    ...(!draft.before && { if_exists: "raise" }),
  };
  const filter = await askHandler(langgraphAuth, "threads", draft.before ? "update" : "create", value, user);
  if (filter === false) return fields;
  return fields.filter((field) => {
    const passes = filter && field in filter && matchesFilter(metadata, { [field]: filter[field] });
    return !passes && !isDeepStrictEqual(value.metadata[field], metadata[field]);
  });
}
