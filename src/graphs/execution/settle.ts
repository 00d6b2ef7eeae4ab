import type { BaseMessage } from "@langchain/core/messages";
import type { RunnableConfig } from "@langchain/core/runnables";
import { END, Overwrite } from "@langchain/langgraph";
import type { Fields, Message } from "../../protocol/view.ts";
import { graphInput } from "../input/input.ts";
import { withoutUnpassed } from "../events/unpassed.ts";
import { closed } from "../history/closing.ts";
import { Journal, type TaskWrites } from "./journal.ts";
import { shownReplies } from "../history/model-history.ts";
import { asHistory, edited, loadResults } from "./model-history.ts";
import type { Job, RunPort } from "../port.ts";
import { Saver } from "../checkpoints/saver.ts";
import type { Compiled } from "../internals/shape.ts";
import { isSchedulingChannel, NO_TASK } from "../internals/channels.ts";
import { lending, readState } from "../internals/config.ts";
import { rootNodeOf } from "../internals/namespaces.ts";

export interface Unsettled {
  graph: Compiled;
  job: Job;
  port: RunPort;
  journal: Journal;
  /** The run's own saver, closed. */
  saver: Saver;
  /** What the run has shown. */
  messages: Message[];
}

export interface Settled {
  head: string | undefined;
  values: Fields;
}

/**
 * Makes a checkpoint for a run that left work open: nothing is left scheduled, and the history holds what the user saw
 * in a form that providers take. It moves no head, so doing it twice is harmless.
 */
export async function settle(run: Unsettled): Promise<Settled> {
  const { job, journal, saver } = run;
  const reached = await saver.checkpoints.get(journal.heads.get(""));
  const tookInput = !job.input || (reached !== undefined && reached.metadata.source !== "input");
  if (!tookInput) return settleFrom(run, job.start[0]?.checkpoint, [], graphInput(job.runId, job.input!));
  const head = saver.head("")!;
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
  input?: Fields,
): Promise<Settled> {
  const { graph, job, journal } = run;
  const { checkpoints } = run.saver;
  const scratch = new Journal([]);
  for (const writes of outputs) scratch.add({ t: "writes", ...writes });
  const saver = await new Saver(run.port, scratch, checkpoints).startAt(from ? [{ ns: "", checkpoint: from }] : []);
  const config = lending(job.threadId, saver);
  const endStep = async (update?: Fields) => {
    const at = { configurable: { thread_id: job.threadId, checkpoint_id: saver.head("") } };
    if (update) await saver.putWrites(at, Object.entries(update), NO_TASK);
    await graph.updateState(config, null, END);
    return (await readState(graph, job.threadId, saver)) as Fields;
  };
  const lastStep = new Set(journal.writesAt(from ?? "").map(({ task }) => task));
  const kept = (task: string) => (lastStep.has(task) ? scratch : journal).finished(task);

  const lasting = outputs.length > 0 ? await finishedSubgraphs(run, config, kept) : {};
  let values = await endStep();
  if (input) values = await endStep(input);
  const history = asHistory(values.messages);
  if (history) {
    const known = [...history, ...(await inheritedMessages(run, history, kept))];
    await loadResults(known, journal, checkpoints.values);
    const whole = edited(known, (plain) =>
      closed([...withoutUnpassed(plain, journal), ...shownReplies(run.messages, journal, kept)], run),
    );
    const appended = history.every((message, index) => whole[index] === message);
    if (!appended || whole.length > history.length) {
      values = await endStep({ messages: appended ? whole.slice(history.length) : new Overwrite(whole) });
    }
  }

  const settled = (await checkpoints.get(saver.head("")))!;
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
  { graph, saver }: Unsettled,
  config: RunnableConfig,
  kept: (task: string) => boolean,
): Promise<Record<string, string>> {
  const heads = Object.entries(saver.lasting);
  if (heads.length === 0) return {};
  const { tasks } = await graph.getState(config);
  const finished = (node: string) => tasks.every(({ id, name }) => name !== node || kept(id));
  return Object.fromEntries(heads.filter(([ns]) => finished(rootNodeOf(ns))));
}

/** If a regenerate starts inside a subgraph, clients see that subgraph's earlier messages, and the root's state lacks them. */
async function inheritedMessages(
  { job, saver }: Unsettled,
  history: BaseMessage[],
  kept: (task: string) => boolean,
): Promise<BaseMessage[]> {
  if (job.start.length < 2 || kept(job.start[0]!.task!)) return [];
  const inner = await saver.checkpoints.messagesOfTurn(job.start.at(-1)!.checkpoint);
  const known = new Set(history.flatMap((message) => message.id ?? []));
  return inner.filter(({ type, id = "" }) => (type === "ai" || type === "tool") && !known.has(id));
}
