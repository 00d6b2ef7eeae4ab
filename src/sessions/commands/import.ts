import { isDeepStrictEqual } from "node:util";
import { ProtocolError } from "../../protocol/errors.ts";
import { isFields } from "../../protocol/parse.ts";
import type { Fields } from "../../protocol/view.ts";
import { acceptState, writeState } from "../input/accept.ts";
import { takeIn, withFiles } from "../input/files.ts";
import type { Draft } from "../state/draft.ts";
import { newRunId } from "./queue.ts";
import { asRun, END } from "./set-state.ts";
import { create, update } from "./thread.ts";

/** A thread of another server, as it stands there. */
export interface ImportedThread {
  owner: string;
  /** Empty for a thread that has never run. */
  graph: string;
  metadata: Fields;
  values: Fields;
  /** It changes whenever the values do. */
  version: string;
  createdAt: number;
  activeAt: number;
}

/** "kept" is a thread that has gone on or been deleted here, and is left so. */
export type ImportOutcome = "imported" | "same" | "kept";

const DOCUMENT = "imported";

/** What the last import made of a thread, as kept in `DOCUMENT`. */
interface Imported {
  version: string;
  run: string | undefined;
  messages: unknown[];
}

/**
 * One commit makes the thread and gives it its state, so an import that is cut short leaves no half of one. Where the
 * source has gone on since, the state is built again from nothing, and the transcript gets only the new messages. The
 * state is read back before the commit, so a thread that would differ from its source is not stored.
 */
export async function importThread(draft: Draft, thread: ImportedThread): Promise<ImportOutcome> {
  const { owner, graph, metadata, values, version } = thread;
  const earlier = await draft.read<Imported>(DOCUMENT);
  if (draft.stored.record === null) create(draft, { graph, metadata }, { id: owner });
  else if (!draft.live) return "kept";
  else if (!earlier) throw new ProtocolError("conflict", "Another thread has its id here.");
  const { record } = draft;
  if (record.owner !== owner)
    throw new ProtocolError(
      "conflict",
      `It was imported as ${record.owner}'s, and would now be ${owner}'s. Delete it here first.`,
    );
  if (earlier?.version === version) return "same";
  if (record.tip?.run !== earlier?.run || record.active || record.queue.length > 0) return "kept";
  if (earlier) update(draft, { thread_id: draft.thread, graph, metadata: { ...record.metadata, ...metadata } });

  const idsIn = ({ messages }: Fields) => (Array.isArray(messages) ? (messages as Fields[]).map(({ id }) => id) : []);
  if (Object.keys(values).length > 0) await setValues(draft, values, earlier?.messages ?? []);
  draft.write(DOCUMENT, { version, run: record.tip?.run, messages: idsIn(values) } satisfies Imported);
  record.createdAt = thread.createdAt;
  record.activeAt = Math.min(thread.activeAt, draft.now);
  return "imported";
}

async function setValues(draft: Draft, given: Fields, shown: unknown[]): Promise<void> {
  const all = await takeIn(draft, await acceptState(draft, { values: given }, true));
  const known = new Set(shown);
  // Where messages have no ids, the graph can only have added to them.
  const isNew = ({ id }: Fields, index: number) => (id ? !known.has(id) : index >= shown.length);
  const stored = Array.isArray(all.messages) ? { ...all, messages: (all.messages as Fields[]).filter(isNew) } : all;
  const id = newRunId();
  const change = {
    id,
    how: "import" as const,
    asNode: END,
    start: [],
    notes: [],
    threadId: draft.thread,
    user: undefined,
  };
  const made = await writeState(draft, { ...change, values: await withFiles(draft.port, all), stored });
  const differing = Object.keys(given).filter((field) => !isKept(given[field], made.state![field]));
  if (differing.length > 0)
    throw new ProtocolError("bad_request", `The graph here would not hold the same ${differing.join(" and ")}.`);
  await asRun(draft, { id, createdAt: draft.now }, { input: stored }, made);
}

/** Each language spells the other fields of a message in its own way, so messages are compared by their content. */
function isKept(given: unknown, held: unknown): boolean {
  const isMessage = (item: unknown) => isFields(item) && "content" in item && ("role" in item || "type" in item);
  const areMessages = Array.isArray(given) && given.every(isMessage);
  const gist = (value: unknown) =>
    areMessages && Array.isArray(value) ? (value as Fields[]).map(({ content }) => content) : (value ?? null);
  return isDeepStrictEqual(gist(given), gist(held));
}
