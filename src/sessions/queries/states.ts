import type { GraphState, StateQuery as GraphQuery } from "../../graphs/port.ts";
import { ProtocolError } from "../../protocol/errors.ts";
import { canonicalJson } from "../../protocol/list.ts";
import type { Fields } from "../../protocol/view.ts";
import type { Principal } from "../access/access.ts";
import type { Draft } from "../state/draft.ts";
import { documentNames, type RunRequest } from "../state/record.ts";

export type { GraphState };
/** With `bare`, a state's metadata is only the graph's own, which saves reading its run's. */
export type StateQuery = GraphQuery & { bare?: true };

/** The keys of a checkpoint's metadata that the graph can filter by. The others are its run's or its thread's. */
const GRAPH_KEYS = new Set(["source", "step", "parents"]);
const SCAN_PAGE = 50;
const MOST_SCANNED = 1000;

type Threads = { read(thread: string): Promise<Draft> };

/** An open graph's own checkpoints. As on LangGraph's server, each also has the metadata of its thread and its run. */
export async function states(
  threads: Threads,
  first: Draft,
  { user }: Principal,
  query: StateQuery,
): Promise<GraphState[]> {
  const { record, graph, thread } = first;
  if (!graph.open) throw new ProtocolError("forbidden", `The checkpoints of the graph "${record.graph}" are private.`);
  const { draft, ...point } = await standing(threads, first);
  const read = async (asked: GraphQuery) => {
    const found = await graph.states({ threadId: thread, ...point, user }, draft.port, asked);
    if (!query.bare) for (const state of found) state.metadata = await metadataOf(draft, state);
    return found;
  };

  const { bare: _, history, ...address } = query;
  const filter = Object.entries(history?.metadata ?? {});
  if (!history || filter.every(([key]) => GRAPH_KEYS.has(key)))
    return read({ ...address, ...(history && { history }) });
  const metadata = Object.fromEntries(filter.filter(([key]) => GRAPH_KEYS.has(key)));
  const matches = (state: GraphState) =>
    filter.every(([key, value]) => canonicalJson(state.metadata[key]) === canonicalJson(value));
  const found: GraphState[] = [];
  for (let { before } = history, scanned = 0; scanned < MOST_SCANNED;) {
    const page = await read({ ...address, history: { limit: SCAN_PAGE, before, metadata } });
    found.push(...page.filter(matches));
    if (page.length === 0 || found.length >= history.limit || address.checkpoint_id)
      return found.slice(0, history.limit);
    before = page.at(-1)!.checkpoint?.checkpoint_id;
    scanned += page.length;
  }
  const fix = 'Lower "limit", or give "before".';
  throw new ProtocolError("limit", `A run's "metadata" is compared in at most ${MOST_SCANNED} checkpoints. ${fix}`);
}

/** Where the thread stands. A run takes its notes with it when it ends, so they count only if it is still active after they were read. */
async function standing(threads: Threads, first: Draft) {
  for (let draft = first; ;) {
    const { active, tip } = draft.record;
    const notes = active ? await draft.notes() : [];
    const now = active ? await threads.read(draft.thread) : draft;
    if (now.record.active?.id === active?.id)
      return {
        draft,
        notes,
        start: active?.base.start ?? (tip?.checkpoint ? [{ ns: "", checkpoint: tip.checkpoint }] : []),
      };
    draft = now;
  }
}

async function metadataOf(draft: Draft, { metadata }: GraphState): Promise<Fields> {
  const { run_id } = metadata;
  const request = typeof run_id === "string" ? await draft.read<RunRequest>(documentNames.request(run_id)) : undefined;
  const assistant_id = request?.assistantId ?? metadata.assistant_id;
  return { ...draft.record.metadata, ...request?.config?.metadata, ...metadata, assistant_id };
}
