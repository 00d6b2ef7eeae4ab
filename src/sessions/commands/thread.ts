import type { Params, Result } from "../../protocol/commands.ts";
import { pastLimit, ProtocolError } from "../../protocol/errors.ts";
import type { Principal } from "../access/access.ts";
import { graphNamed, noSuchThread, type Draft } from "../state/draft.ts";
import type { DialectParams } from "./dialect.ts";

/** Some dialects' clients create a thread before they name its graph. They set it later, once, with `update`. */
const UNSET = "";

export function create(
  draft: Draft,
  { graph, title = null, metadata = {} }: Params<"create">,
  principal: Principal,
): Result<"create"> {
  const { thread, now } = draft;
  if (graph !== UNSET) graphNamed(draft.graphs, graph);
  checkMetadata(draft, metadata);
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

export function update(
  draft: Draft,
  { title, metadata: given, archived, graph, merge }: DialectParams<"update">,
): Result<"update"> {
  const metadata = merge && given ? { ...draft.record.metadata, ...given } : given;
  const current = draft.record.graph;
  if (graph !== undefined && graph !== current) {
    graphNamed(draft.graphs, graph);
    if (current !== UNSET)
      throw new ProtocolError("conflict", `Thread ${draft.thread} belongs to the graph "${current}".`);
  }
  checkMetadata(draft, metadata);
  const changes = Object.fromEntries(
    Object.entries({ title, metadata, archived, graph: graph === current ? undefined : graph }).filter(
      ([, value]) => value !== undefined,
    ),
  );
  Object.assign(draft.record, changes);
  if (Object.keys(changes).length > 0) draft.emit(null, "thread.updated", changes);
  return {};
}

/** Erasing the thread takes its lease with it, so a run that is still writing is refused from here on. */
export function remove(draft: Draft): Result<"delete"> {
  if (!draft.live) throw noSuchThread(draft.thread);
  draft.live = undefined;
  draft.emit(null, "thread.deleted", {});
  return {};
}

/** Metadata is part of the record, which every command reads and writes. */
function checkMetadata({ settings }: Draft, metadata: object = {}): void {
  const limit = settings.limits.metadata_bytes;
  if (Buffer.byteLength(JSON.stringify(metadata)) > limit)
    throw pastLimit('The field "metadata" is too large', "metadata_bytes", limit);
}
