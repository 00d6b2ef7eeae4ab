import type { RunnableConfig } from "@langchain/core/runnables";
import type { StateSnapshot } from "@langchain/langgraph";
import { ProtocolError } from "../../protocol/errors.ts";
import { isFields } from "../../protocol/parse.ts";
import type { Fields } from "../../protocol/view.ts";
import { Saver } from "../checkpoints/saver.ts";
import { errorText, toJson } from "../events/json.ts";
import { NO_ANSWER } from "../history/closing.ts";
import { Journal } from "../execution/journal.ts";
import type { Graph } from "../loading/graph.ts";
import type { DocumentReader, GraphState, Lineage, StatePoint, StateQuery } from "../port.ts";
import { openState, type OpenState } from "./open-state.ts";

/** Each state may hold the whole conversation, so a page of history ends once it has this much. */
const PAGE_CHARS = 8 * 1024 * 1024;

/** A graph's whole state where a run would start. */
export async function valuesAt(graph: Graph, point: StatePoint, reader: DocumentReader): Promise<Fields> {
  const { compiled, config } = await openState(graph, point, { ...reader, put() {} }, "threads.read");
  const values: unknown = (await compiled.getState(config)).values;
  return isFields(values) ? values : {};
}

/** A graph's own checkpoints, as LangGraph's server gives them. */
export async function statesOf(
  graph: Graph,
  point: StatePoint,
  reader: DocumentReader,
  { checkpoint_id, checkpoint_ns = "", subgraphs, history }: StateQuery,
): Promise<GraphState[]> {
  const open = await openState(graph, point, { ...reader, put() {} }, "threads.read");
  const { compiled, saver } = open;
  if (checkpoint_id !== undefined && !(await saver.checkpoints.get(checkpoint_id))) throw noCheckpoint(checkpoint_id);
  // A graph that is lent a saver takes itself for the subgraph of the namespace, and would read it with its own channels.
  const own = checkpoint_ns ? { thread_id: point.threadId } : open.config.configurable;
  const config = { ...open.config, configurable: { ...own, checkpoint_ns, ...(checkpoint_id && { checkpoint_id }) } };
  // A subgraph whose run has ended has no head, so its state is the latest of its history.
  const hasHead = !checkpoint_ns || checkpoint_id !== undefined || saver.head(checkpoint_ns) !== undefined;
  if (!history && hasHead) return [await described(graph, open, await compiled.getState(config, { subgraphs }))];

  const { limit, before: checkpoint, metadata: filter } = history ?? { limit: 1 };
  const before = checkpoint === undefined ? undefined : { configurable: { checkpoint_id: checkpoint } };
  const states: GraphState[] = [];
  let size = 0;
  for await (const snapshot of compiled.getStateHistory(config, { limit, before, filter })) {
    states.push(await described(graph, open, snapshot));
    if ((size += JSON.stringify(states.at(-1)).length) > PAGE_CHARS) break;
  }
  return states;
}

async function described(graph: Graph, open: OpenState, snapshot: StateSnapshot): Promise<GraphState> {
  const checkpoint = addressOf(snapshot.config);
  const run_id = (await open.saver.checkpoints.get(checkpoint?.checkpoint_id))?.run;
  const ids = { thread_id: checkpoint?.thread_id, graph_id: graph.name, assistant_id: graph.name, run_id };
  const notes = [...open.journal.messages.values()];
  const tasks = snapshot.tasks.map(async ({ id, name, path, error, interrupts, state, result }) => ({
    id,
    name,
    path,
    error: error === undefined || error === null ? null : errorText(error),
    // Clients answer an interrupt by the id of the approval that shows it.
    interrupts: interrupts.map((each) => ({
      ...(toJson(each) as Fields),
      id: notes.findLast(({ interrupt }) => interrupt === each.id)?.id ?? each.id,
    })),
    checkpoint: state && "configurable" in state ? addressOf(state, true) : null,
    state: state && "values" in state ? await described(graph, open, state) : null,
    result: toJson(result),
  }));
  return {
    values: withoutNotes(toJson(snapshot.values)),
    next: snapshot.next,
    tasks: await Promise.all(tasks),
    metadata: { ...snapshot.metadata, ...ids },
    created_at: snapshot.createdAt ?? null,
    checkpoint,
    parent_checkpoint: addressOf(snapshot.parentConfig),
  };
}

/** The note that closes a turn is for the model. A page would show it as an answer. */
function withoutNotes(values: unknown): unknown {
  if (!isFields(values) || !Array.isArray(values.messages)) return values;
  const isNote = (message: unknown) => isFields(message) && message.type === "ai" && message.content === NO_ANSWER;
  return { ...values, messages: values.messages.filter((message) => !isNote(message)) };
}

/** A task's subgraph has an address before it has a checkpoint. */
function addressOf(config: RunnableConfig | undefined, ofTask = false): GraphState["checkpoint"] {
  const { thread_id, checkpoint_ns = "", checkpoint_id, checkpoint_map = null } = config?.configurable ?? {};
  if (ofTask) return { thread_id, checkpoint_ns };
  return checkpoint_id ? { thread_id, checkpoint_ns, checkpoint_id, checkpoint_map } : null;
}

/** Which run stored a checkpoint of the root graph, and what that run had done by then. */
export async function lineageOf(id: string, reader: DocumentReader): Promise<Lineage> {
  const { checkpoints } = new Saver({ ...reader, put() {}, async stored() {} }, new Journal([]));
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
