import { isSchedulingChannel } from "../../engines/channels.ts";
import type { Update } from "../../engines/engine.ts";
import type { PlainMessage } from "../../engines/messages.ts";
import { rootNodeOf } from "../../engines/namespaces.ts";
import type { Fields, Message } from "../../protocol/view.ts";
import { Heads } from "../checkpoints/heads.ts";
import type { Visitor } from "../checkpoints/visitor.ts";
import { withoutUnpassed } from "../events/unpassed.ts";
import { closed } from "../history/closing.ts";
import { shownReplies } from "../history/model-history.ts";
import { graphInput } from "../input/graph-input.ts";
import type { Journal, TaskWrites } from "../journal/journal.ts";
import type { Graph } from "../loading/graph.ts";
import type { Job, RunPort } from "../port.ts";
import type { Packed } from "../values/values.ts";
import { isSame, updateFrom } from "./edits.ts";

export interface Unsettled {
  graph: Graph;
  visitor: Visitor;
  job: Job;
  port: RunPort;
  journal: Journal;
  /** Where the run has got to. */
  heads: Heads;
  /** What the run has shown. */
  messages: Message[];
}

type Visiting = Pick<Unsettled, "visitor" | "heads">;

export interface Settled {
  head: string | undefined;
  /** The fields of the state that clients see. */
  values: Fields;
}

/** A run's input as its graph takes it. */
export function inputUpdate(graph: Graph, { runId, input, config }: Job): Update {
  return { values: graphInput(runId, input ?? {}, graph.engine.language), overwrite: config?.overwrite };
}

/** The messages that a stored value is or holds. */
export async function messagesIn({ visitor, heads }: Visiting, packed: Packed | undefined): Promise<PlainMessage[]> {
  if (!packed) return [];
  return (await visitor.request(heads, "messages", { value: await heads.checkpoints.values.load(packed) })) ?? [];
}

/** Reads the long results that the history lacks into the journal, which notes only where they are kept. */
export function loadResults(run: Visiting, history: PlainMessage[]): Promise<void> {
  return run.heads.journal.loadResults(history, (kept) => messagesIn(run, kept));
}

/**
 * Makes a checkpoint for a run that left work open: nothing is left scheduled, and the history holds what the user saw
 * in a form that providers take. It moves no head, so doing it twice is harmless.
 */
export async function settle(run: Unsettled): Promise<Settled> {
  const { graph, job, journal, heads } = run;
  const reached = await heads.checkpoints.get(journal.heads.get(""));
  const tookInput = !job.input || (reached !== undefined && reached.metadata.source !== "input");
  if (!tookInput) return settleFrom(run, job.start[0]?.checkpoint, [], inputUpdate(graph, job));
  const head = heads.of("")!;
  const outputs = journal.writesAt(head).filter(({ task }) => journal.finished(task));
  try {
    return await settleFrom(run, head, outputs);
  } catch (error) {
    // The last step's outputs may be what failed the run, as when a reducer refuses them.
    if (outputs.length === 0) throw error;
    return settleFrom(run, head, []);
  }
}

async function settleFrom(
  run: Unsettled,
  from: string | undefined,
  outputs: TaskWrites[],
  input?: Update,
): Promise<Settled> {
  const { graph, visitor, journal } = run;
  const { checkpoints } = visitor;
  const scratch = await new Heads(checkpoints).startAt(from ? [{ ns: "", checkpoint: from }] : []);
  for (const writes of outputs) scratch.journal.add({ t: "writes", ...writes });
  const endStep = (update: Update) => visitor.update(scratch, { as: "end", ...update });
  const lastStep = new Set(journal.writesAt(from ?? "").map(({ task }) => task));
  const kept = (task: string) => (lastStep.has(task) ? scratch.journal : journal).finished(task);

  const lasting = outputs.length > 0 ? await finishedSubgraphs(run, scratch, kept) : {};
  await endStep({ values: {} });
  if (input) await endStep(input);
  const history = await visitor.request(scratch, "messages", {});
  if (history) {
    const known = [...history, ...(await inheritedMessages(run, history, kept))];
    await loadResults(run, known);
    const whole = closed([...withoutUnpassed(known, journal), ...shownReplies(run.messages, journal, kept)], run);
    if (!isSame(history, whole)) await endStep(updateFrom(history, whole));
  }
  const values = await visitor.values(scratch, graph.shown);

  const settled = (await checkpoints.get(scratch.of("")))!;
  // A half-filled join would make the next turn run its node early.
  const state = Object.entries(settled.values).filter(([channel]) => !isSchedulingChannel(channel));
  checkpoints.put({ ...settled, values: Object.fromEntries(state), lasting: { ...settled.lasting, ...lasting } });
  return { head: settled.checkpoint.id, values };
}

/**
 * The heads of subgraphs that keep their state, under nodes that finished in the last step. Any other goes back to
 * where it stood before that step, as it may hold calls that have no result.
 */
async function finishedSubgraphs(
  { visitor, heads }: Unsettled,
  scratch: Heads,
  kept: (task: string) => boolean,
): Promise<Record<string, string>> {
  const lasting = Object.entries(heads.lasting);
  if (lasting.length === 0) return {};
  const [state] = await visitor.request(scratch, "state", { fields: [] });
  const finished = (node: string) => state!.tasks.every(({ id, name }) => name !== node || kept(id));
  return Object.fromEntries(lasting.filter(([ns]) => finished(rootNodeOf(ns))));
}

/** If a regenerate starts inside a subgraph, clients see that subgraph's earlier messages, and the root's state lacks them. */
async function inheritedMessages(
  { job, visitor }: Unsettled,
  history: PlainMessage[],
  kept: (task: string) => boolean,
): Promise<PlainMessage[]> {
  if (job.start.length < 2 || kept(job.start[0]!.task!)) return [];
  const inner = await visitor.messagesOfTurn(job.start.at(-1)!.checkpoint);
  const known = new Set(history.flatMap((message) => message.id ?? []));
  return inner.filter(({ type, id = "" }) => (type === "ai" || type === "tool") && !known.has(id));
}
