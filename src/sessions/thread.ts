import type { Params, Result } from "../protocol/commands.ts";
import { ProtocolError } from "../protocol/errors.ts";
import type { Principal } from "./access.ts";
import { graphNamed, type Draft } from "./draft.ts";

export function create(
  draft: Draft,
  { graph, title = null, metadata = {} }: Params<"create">,
  principal: Principal,
): Result<"create"> {
  const { thread, now } = draft;
  graphNamed(draft.pod, graph);
  if (draft.stored.record !== null) throw new ProtocolError("conflict", `The thread id ${thread} is in use.`);
  draft.live = {
    graph,
    owner: principal.id,
    title,
    metadata,
    archived: false,
    createdAt: now,
    activeAt: now - 1,
    writtenAt: now,
    readyAt: now,
    tip: null,
    queue: [],
    active: null,
  };
  draft.emit(null, "thread.created", { graph, title, metadata });
  return { thread_id: thread };
}

export function update(draft: Draft, { title, metadata, archived }: Params<"update">): Result<"update"> {
  const changes = Object.fromEntries(
    Object.entries({ title, metadata, archived }).filter(([, value]) => value !== undefined),
  );
  Object.assign(draft.record, changes);
  if (Object.keys(changes).length > 0) draft.emit(null, "thread.updated", changes);
  return {};
}

/** Erasing the thread takes its lease with it, so a run that is still writing is refused from here on. */
export function remove(draft: Draft): Result<"delete"> {
  const { active } = draft.record;
  if (active) draft.signals.push(`stop ${active.id}`);
  draft.live = undefined;
  draft.erase = true;
  draft.emit(null, "thread.deleted", {});
  return {};
}
