import type { Address, Snapshot } from "../../engines/engine.ts";
import { ProtocolError } from "../../protocol/errors.ts";
import { isFields } from "../../protocol/parse.ts";
import type { Fields } from "../../protocol/view.ts";
import { Checkpoints } from "../checkpoints/checkpoints.ts";
import type { Heads } from "../checkpoints/heads.ts";
import { NO_ANSWER } from "../history/closing.ts";
import type { Graph } from "../loading/graph.ts";
import type { DocumentReader, GraphState, Lineage, StatePoint, StateQuery } from "../port.ts";
import { atState } from "./open-state.ts";

/** Each state may hold the whole conversation, so a page of history ends once it has this much. */
const PAGE_CHARS = 8 * 1024 * 1024;

function readOnly(reader: DocumentReader): Checkpoints {
  return new Checkpoints({ ...reader, put() {} });
}

/** A graph's whole state where a run would start. */
export function valuesAt(graph: Graph, point: StatePoint, reader: DocumentReader): Promise<Fields> {
  return atState(graph, point, readOnly(reader), "threads.read", (visitor, heads) => visitor.values(heads));
}

/** A graph's own checkpoints, as LangGraph's server gives them. */
export function statesOf(
  graph: Graph,
  point: StatePoint,
  reader: DocumentReader,
  { checkpoint_id: id, checkpoint_ns: ns = "", subgraphs, history }: StateQuery,
): Promise<GraphState[]> {
  return atState(graph, point, readOnly(reader), "threads.read", async (visitor, heads) => {
    if (id !== undefined && !(await heads.checkpoints.get(id))) throw noCheckpoint(id);
    // A subgraph whose run has ended has no head, so its state is the latest of its history.
    const hasHead = !ns || id !== undefined || heads.of(ns) !== undefined;
    const page = history ?? (hasHead ? undefined : { limit: 1 });
    const snapshots = await visitor.request(heads, "state", {
      ns,
      id,
      subgraphs,
      history: page && { ...page, chars: PAGE_CHARS },
    });
    return Promise.all(snapshots.map((snapshot) => described(graph, point.threadId, heads, snapshot)));
  });
}

async function described(graph: Graph, thread_id: string, heads: Heads, snapshot: Snapshot): Promise<GraphState> {
  const at = (address: Address | null) => address && { thread_id, ...address };
  const checkpoint = at(snapshot.checkpoint);
  const run_id = (await heads.checkpoints.get(checkpoint?.checkpoint_id))?.run;
  const ids = { thread_id: checkpoint?.thread_id, graph_id: graph.name, assistant_id: graph.name, run_id };
  const notes = [...heads.journal.messages.values()];
  const tasks = snapshot.tasks.map(async ({ ns, state, interrupts, ...task }) => ({
    ...task,
    // Clients answer an interrupt by the id of the approval that shows it.
    interrupts: interrupts.map((each) => ({
      ...each,
      id: notes.findLast(({ interrupt }) => interrupt === each.id)?.id ?? each.id,
    })),
    // A task's subgraph has an address before it has a checkpoint.
    checkpoint: ns === undefined ? null : at({ checkpoint_ns: ns }),
    state: state ? await described(graph, thread_id, heads, state) : null,
  }));
  return {
    ...snapshot,
    values: withoutNotes(snapshot.values),
    tasks: await Promise.all(tasks),
    metadata: { ...snapshot.metadata, ...ids },
    checkpoint,
    parent_checkpoint: at(snapshot.parent_checkpoint),
  };
}

/** The note that closes a turn is for the model. A page would show it as an answer. */
function withoutNotes(values: unknown): unknown {
  if (!isFields(values) || !Array.isArray(values.messages)) return values;
  const isNote = (message: unknown) => isFields(message) && message.type === "ai" && message.content === NO_ANSWER;
  return { ...values, messages: values.messages.filter((message) => !isNote(message)) };
}

/** Which run stored a checkpoint of the root graph, and what that run had done by then. */
export async function lineageOf(id: string, reader: DocumentReader): Promise<Lineage> {
  const checkpoints = readOnly(reader);
  const stored = await checkpoints.get(id);
  if (stored?.ns !== "") throw noCheckpoint(id);
  const earlier: string[] = [];
  for (let each = stored; each.parent && each.run && each.run === stored.run;) {
    earlier.push(each.parent);
    each = (await checkpoints.get(each.parent))!;
  }
  return { run: stored.run, earlier, awaitsInput: stored.metadata.source === "input" };
}

function noCheckpoint(id: string): ProtocolError {
  return new ProtocolError("not_found", `The thread has no checkpoint ${id.slice(0, 200)}.`, {
    field: "checkpoint_id",
  });
}
