import { END } from "@langchain/langgraph";
import { badField, isFields } from "../../protocol/parse.ts";
import type { Fields, Message } from "../../protocol/view.ts";
import { isCheckpointName } from "../checkpoints/checkpoints.ts";
import { Saver } from "../checkpoints/saver.ts";
import { errorText } from "../events/json.ts";
import { shownOfCall } from "../events/tool-rules.ts";
import { Journal } from "../execution/journal.ts";
import { asHistory } from "../execution/model-history.ts";
import { graphInput, transcriptOf } from "../input/input.ts";
import { NO_TASK } from "../internals/channels.ts";
import { lending } from "../internals/config.ts";
import type { Graph } from "../loading/graph.ts";
import type { DocumentWriter, Log, StateChange, StateSet } from "../port.ts";
import { openState, type OpenState } from "./open-state.ts";

/** Puts values through the graph's reducers, outside any run. Throws `bad_request` if the graph refuses them. */
export async function setState(
  graph: Graph,
  change: StateChange,
  documents: DocumentWriter,
  log: Log,
): Promise<StateSet> {
  if (graph.shape.functional)
    throw badField("values", `The graph "${graph.name}" is an entrypoint, and has no state to set.`);
  const open = await openState(graph, change, documents, "threads.update");
  const { compiled, config, saver } = open;
  const read = async () => (await compiled.getState(config)).values as Fields;
  const held = new Set(asHistory((await read()).messages)?.map(({ id }) => id));
  const update = graphInput(change.id, change.values);
  saver.checkpoints.run = change.id;
  try {
    if (change.how === "amend") await amend(open, change.threadId, update, documents);
    else if (change.asNode === END) await endWith(open, update);
    else await asNode(open, update, change.asNode);
  } catch (err) {
    if (isFields(err) && err.name === "StoreUnavailable") throw err;
    log.warn({ err, thread_id: change.threadId }, "the graph refused a state");
    throw badField("values", `The graph refused these values${graph.rules.open ? `: ${errorText(err)}` : "."}`);
  }

  // The run that is amended already shows the messages that it has, and goes on to say what becomes of them.
  const given = (change.stored.messages ?? []) as Fields[];
  const messages = change.how === "amend" ? given.filter(({ id }) => !id || !held.has(id as string)) : given;
  const { shown } = transcriptOf(change.id, { messages });
  return {
    checkpoint: saver.head("")!,
    messages: shown.flatMap((message) => allowed(graph, message, log)),
    values: graph.changedValues(await read(), {}) ?? {},
  };
}

/** As LangGraph does it: the edges of that node, or else of the last one to run, say what is next. */
async function asNode(open: OpenState, update: Fields, node: string | undefined): Promise<void> {
  const values = Object.keys(update).length > 0 ? update : null;
  await open.compiled.updateState(open.config, values, node).catch((error: unknown) => {
    // Settling a run leaves no one node as the last.
    if (node !== undefined || !errorText(error).startsWith("Ambiguous update")) throw error;
    return endWith(open, update);
  });
}

/** Stores the update past every edge, and leaves nothing to run. */
async function endWith({ compiled, config, saver }: Omit<OpenState, "journal">, update: Fields): Promise<void> {
  if (!saver.head("")) await compiled.updateState(config, null, END);
  const at = { configurable: { ...config.configurable, checkpoint_id: saver.head("") } };
  await saver.putWrites(at, Object.entries(update), NO_TASK);
  await compiled.updateState(config, null, END);
}

/**
 * Changes the checkpoint at which a run is paused. A new one would give the waiting tasks new ids, and so lose their
 * interrupts, the answers to them, and all that their subgraphs have done.
 */
async function amend(open: OpenState, threadId: string, update: Fields, documents: DocumentWriter): Promise<void> {
  const { checkpoints } = open.saver;
  const head = (await checkpoints.get(open.saver.head("")))!;
  // The values of the checkpoint that is made here are stored, and the checkpoint itself is not.
  const put = (name: string, body: string) => isCheckpointName(name) || documents.put(name, body);
  const saver = new Saver({ ...documents, put, async stored() {} }, new Journal([]));
  await saver.startAt([{ ns: "", checkpoint: head.checkpoint.id }]);
  const compiled = Object.assign(open.compiled.withConfig({}), { checkpointer: saver });
  await endWith({ compiled, config: lending(threadId, saver), saver }, update);

  const next = (await saver.checkpoints.get(saver.head("")))!;
  const merged = <Value>(own: Record<string, Value>, updated: Record<string, Value>) =>
    Object.fromEntries([
      ...Object.entries(own).filter(([field]) => !(field in update)),
      ...Object.entries(updated).filter(([field]) => field in update),
    ]);
  const channel_versions = merged(head.checkpoint.channel_versions, next.checkpoint.channel_versions);
  checkpoints.put({
    ...head,
    checkpoint: { ...head.checkpoint, channel_versions },
    values: merged(head.values, next.values),
    deltas: merged(head.deltas, next.deltas),
  });
}

/** An operator can give any graph a history, of which clients see only what the graph's rules show. */
function allowed({ rules }: Graph, message: Message, log: Log): Message[] {
  if (rules.open || message.kind === "user") return [message];
  if (message.kind === "text") return [{ ...message, state_id: undefined }];
  if (message.kind !== "tool") return [];
  return [{ ...message, state_id: undefined, result_id: undefined, ...shownOfCall(rules, message, log) }];
}
