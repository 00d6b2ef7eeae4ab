import { END } from "../../engines/channels.ts";
import { EngineLost, type Update } from "../../engines/engine.ts";
import { errorText } from "../../engines/json.ts";
import { badField, isFields } from "../../protocol/parse.ts";
import type { Fields, Message } from "../../protocol/view.ts";
import { Checkpoints, isCheckpointName } from "../checkpoints/checkpoints.ts";
import { Heads } from "../checkpoints/heads.ts";
import type { Visitor } from "../checkpoints/visitor.ts";
import { shownOfCall } from "../events/tool-rules.ts";
import { graphInput } from "../input/graph-input.ts";
import { transcriptOf } from "../input/input.ts";
import type { Graph } from "../loading/graph.ts";
import type { DocumentWriter, Log, StateChange, StateSet } from "../port.ts";
import { atState } from "./open-state.ts";

/** Puts values through the graph's reducers, outside any run. Throws `bad_request` if the graph refuses them. */
export async function setState(
  graph: Graph,
  change: StateChange,
  documents: DocumentWriter,
  log: Log,
): Promise<StateSet> {
  if (graph.shape.functional)
    throw badField("values", `The graph "${graph.name}" is an entrypoint, and has no state to set.`);
  const { how, ns = "", asNode } = change;
  let passing = false;
  const put = (name: string, body: string) => (passing && isCheckpointName(name)) || documents.put(name, body);
  const checkpoints = new Checkpoints({ ...documents, put }, change.id);
  return atState(graph, change, checkpoints, "threads.update", async (visitor, heads) => {
    passing = false;
    if (how === "amend" && !heads.of(ns)) throw badField("checkpoint_ns", "The run has not paused in that subgraph.");
    const held = how === "amend" ? await visitor.request(heads, "messages", {}) : undefined;
    const values = graphInput(change.id, change.values, graph.engine.language);
    const overwrite =
      how === "import" ? Object.keys(values).filter((field) => !holdsMessages(field, values[field])) : undefined;
    try {
      if (how === "amend") {
        // The values of the checkpoint that is made for this are stored, and the checkpoint itself is not.
        passing = true;
        const amended = await amendment(visitor, ns, heads.of(ns)!, { values });
        passing = false;
        checkpoints.put(amended);
      } else if (how === "import" || asNode === END) await visitor.update(heads, { as: "end", values, overwrite });
      else await visitor.update(heads, { as: "node", values, node: asNode });
    } catch (err) {
      if (err instanceof EngineLost || (isFields(err) && err.name === "StoreUnavailable")) throw err;
      log.warn({ err, thread_id: change.threadId }, "the graph refused a state");
      throw badField("values", `The graph refused these values${graph.rules.open ? `: ${errorText(err)}` : "."}`);
    }

    // The run that is amended already shows the messages that it has, and goes on to say what becomes of them.
    const known = new Set<unknown>(held?.flatMap(({ id }) => id ?? []));
    const messages = ns ? [] : ((change.stored.messages ?? []) as Fields[]).filter(({ id }) => !known.has(id));
    const { shown } = transcriptOf(change.id, { messages });
    return {
      checkpoint: heads.of(ns)!,
      messages: shown.flatMap((message) => allowed(graph, message, log)),
      values: await visitor.values(heads, graph.shown),
      ...(how === "import" && { state: await visitor.values(heads) }),
    };
  });
}

/**
 * The checkpoint at which a run is paused, with the update in it. A new checkpoint would give the waiting tasks new ids,
 * and so lose their interrupts, the answers to them, and all that their subgraphs have done.
 */
async function amendment(visitor: Visitor, ns: string, checkpoint: string, update: Update) {
  const { checkpoints } = visitor;
  const scratch = await new Heads(checkpoints).startAt([{ ns, checkpoint }]);
  await visitor.update(scratch, { as: "end", ns, ...update });
  const [head, next] = [(await checkpoints.get(checkpoint))!, (await checkpoints.get(scratch.of(ns)))!];
  const merged = <Value>(own: Record<string, Value>, updated: Record<string, Value>) =>
    Object.fromEntries([
      ...Object.entries(own).filter(([field]) => !(field in update.values)),
      ...Object.entries(updated).filter(([field]) => field in update.values),
    ]);
  const channel_versions = merged(head.checkpoint.channel_versions, next.checkpoint.channel_versions);
  return {
    ...head,
    checkpoint: { ...head.checkpoint, channel_versions },
    values: merged(head.values, next.values),
    deltas: merged(head.deltas, next.deltas),
  };
}

/** An operator can give any graph a history, of which clients see only what the graph's rules show. */
function allowed({ rules }: Graph, message: Message, log: Log): Message[] {
  if (rules.open || message.kind === "user") return [message];
  if (message.kind === "text") return [{ ...message, state_id: undefined }];
  if (message.kind !== "tool") return [];
  return [{ ...message, state_id: undefined, result_id: undefined, ...shownOfCall(rules, message, log) }];
}

/** An import gives messages as JSON, and it is their field's reducer that makes messages of them again. */
function holdsMessages(field: string, value: unknown): boolean {
  const isMessage = (item: unknown) =>
    isFields(item) && "content" in item && /^(human|ai|tool|system)$/.test(String(item.type));
  return field === "messages" || (Array.isArray(value) && value.length > 0 && value.every(isMessage));
}
