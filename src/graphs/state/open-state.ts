import type { LangGraphRunnableConfig } from "@langchain/langgraph";
import { Saver } from "../checkpoints/saver.ts";
import { Journal } from "../execution/journal.ts";
import { lending, userKeys } from "../internals/config.ts";
import type { Compiled } from "../internals/shape.ts";
import type { AccessContext, Graph } from "../loading/graph.ts";
import type { DocumentWriter, StatePoint } from "../port.ts";

export interface OpenState {
  /** A copy of the graph that owns the saver, which is how older releases of LangGraph find a delta channel's writes. */
  compiled: Compiled;
  config: LangGraphRunnableConfig;
  saver: Saver;
  journal: Journal;
}

/** A graph that stands where a thread does, outside any run. What it notes is not stored. */
export async function openState(
  graph: Graph,
  { threadId, start, notes, user }: StatePoint,
  documents: DocumentWriter,
  purpose: AccessContext,
): Promise<OpenState> {
  const journal = new Journal(notes);
  const saver = await new Saver({ ...documents, async stored() {} }, journal).startAt(start);
  const configurable = { thread_id: threadId, graph_id: graph.name, ...(user && userKeys(user)) };
  const made = await graph.compiled({ configurable, store: graph.store }, purpose);
  const compiled = Object.assign(made.withConfig({}), { checkpointer: saver });
  const config = { configurable: { ...configurable, ...lending(threadId, saver).configurable }, store: graph.store };
  return { compiled, config, saver, journal };
}
