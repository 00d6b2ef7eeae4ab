import type { GraphState, StateQuery } from "../../graphs/port.ts";
import { ProtocolError } from "../../protocol/errors.ts";
import type { Principal } from "../access/access.ts";
import type { Draft } from "../state/draft.ts";

export type { GraphState, StateQuery };

/** An open graph's own checkpoints. */
export async function states(
  threads: { read(thread: string): Promise<Draft> },
  first: Draft,
  { user }: Principal,
  query: StateQuery,
): Promise<GraphState[]> {
  for (let draft = first; ;) {
    const { record, graph, thread } = draft;
    if (!graph.open)
      throw new ProtocolError("forbidden", `The checkpoints of the graph "${record.graph}" are private.`);
    const { active, tip } = record;
    const notes = active ? await draft.notes() : [];
    // A run takes its notes with it when it ends, so they count only if it is still active after they were read.
    const now = active ? await threads.read(thread) : draft;
    if (now.record.active?.id === active?.id) {
      const start = active?.base.start ?? (tip?.checkpoint ? [{ ns: "", checkpoint: tip.checkpoint }] : []);
      return graph.states({ threadId: thread, start, notes, user }, draft.port, query);
    }
    draft = now;
  }
}
