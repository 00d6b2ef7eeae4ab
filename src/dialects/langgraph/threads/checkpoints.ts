import { ProtocolError } from "../../../protocol/errors.ts";
import { isFields } from "../../../protocol/parse.ts";
import type { Fields, Message, ThreadView } from "../../../protocol/view.ts";
import type { GraphState } from "../../../sessions/queries/states.ts";
import type { DialectChannel } from "../../dialect.ts";
import { entriesOf, fieldsOf, interruptsOf, withMessages, type ConversationEntry } from "../conversation.ts";
import { subagentAt, tasksAfter } from "../subagents.ts";
import { branchThrough } from "../../history.ts";

// Unless the graph is open, its real checkpoints stay private. A checkpoint here is the conversation up to an entry, and has its id.

/** The checkpoint before the first entry. No message has this id. */
const START = "start";

/** The first `length` entries of a branch. */
export interface Checkpoint {
  branch: ConversationEntry[];
  length: number;
}

export function idOf({ branch, length }: Checkpoint): string {
  return branch[length - 1]?.id ?? START;
}

export function headOf(view: ThreadView): Checkpoint {
  const branch = entriesOf(view, view.messages);
  return { branch, length: branch.length };
}

/** Finds a checkpoint on the current branch, or else on the latest branch that passes through it. */
export async function findCheckpoint(channel: DialectChannel, view: ThreadView, id: string): Promise<Checkpoint> {
  const missing = new ProtocolError("not_found", `Thread ${view.thread_id} has no checkpoint ${id.slice(0, 200)}.`);
  const messages =
    id === START || view.messages.some((message) => message.id === id)
      ? view.messages
      : await branchThrough(channel, view.thread_id, id).catch((error: ProtocolError) => {
          throw error.code === "not_found" ? missing : error;
        });
  const branch = entriesOf(view, messages);
  const length = branch.findIndex((entry) => entry.id === id) + 1;
  if (length === 0 && id !== START) throw missing;
  return { branch, length };
}

/**
 * The checkpoints of every branch, children before parents and the current branch before its siblings, which is the
 * order from which the older hook draws its tree.
 */
export async function checkpointHistory(
  channel: DialectChannel,
  view: ThreadView,
  { limit, before }: { limit: number; before: string | undefined },
): Promise<Checkpoint[]> {
  /** Each stretch is one checkpoint of this branch, or all that hangs from one of its siblings. */
  async function* stretches(messages: Message[], first?: string): AsyncGenerator<Checkpoint[]> {
    const branch = entriesOf(view, messages);
    const lengths = new Map(branch.map((entry, index) => [entry.id, index + 1]));
    for (const { id, alternatives } of messages.toReversed()) {
      const length = lengths.get(id);
      if (length) yield [{ branch, length }];
      if (id === first) return;
      for (const sibling of alternatives?.ids.filter((each) => each !== id).reverse() ?? []) {
        const subtree: Checkpoint[] = [];
        const other = await branchThrough(channel, view.thread_id, sibling);
        for await (const stretch of stretches(other, sibling)) subtree.push(...stretch);
        yield subtree;
      }
    }
    if (branch.length > 0) yield [{ branch, length: 0 }];
  }

  const found: Checkpoint[] = [];
  let skipping = before !== undefined;
  for await (let stretch of stretches(view.messages)) {
    if (skipping) {
      const index = stretch.findIndex((checkpoint) => idOf(checkpoint) === before);
      if (index < 0) continue;
      skipping = false;
      stretch = stretch.slice(index + 1);
    }
    // A sibling that does not fit keeps its oldest end: one without its parent could be taken for the current branch.
    found.push(...stretch.slice(found.length - limit));
    if (found.length === limit) break;
  }
  return found;
}

/** LangGraph's `ThreadState`. Only the head has more than messages, as the gateway keeps no older values. */
export function stateAt(view: ThreadView, checkpoint: Checkpoint, head = headOf(view)) {
  const { branch, length } = checkpoint;
  const { thread_id } = view;
  const address = (at: number) => ({ thread_id, checkpoint_ns: "", checkpoint_id: idOf({ branch, length: at }) });
  const atHead = idOf(checkpoint) === idOf(head);
  const active = atHead && view.status !== "idle";
  return {
    values: withMessages(atHead ? fieldsOf(view) : {}, branch.slice(0, length)),
    next: atHead ? nextNodes(view) : [],
    tasks: atHead ? tasksOf(view) : [],
    interrupts: atHead ? interruptsOf(view) : [],
    checkpoint: address(length),
    parent_checkpoint: length > 0 ? address(length - 1) : null,
    // SDK 1.17 takes these messages as final until it hears of a later step, which a replay tells it of. A real step
    // would make SDK 1.11 ignore the shorter state that follows a fork.
    metadata: { thread_id, graph_id: view.graph, run_id: branch[length - 1]?.run_id, ...(active && { step: 0 }) },
    created_at: atHead ? view.occurred_at : null,
  };
}

/** A state of the history. The hooks read errors and interrupts from the last task, so the sub-agents' come first. */
export function pastState(view: ThreadView, checkpoint: Checkpoint, head: Checkpoint) {
  const state = stateAt(view, checkpoint, head);
  return { ...state, tasks: [...tasksAfter(view, checkpoint.branch[checkpoint.length - 1]), ...state.tasks] };
}

/** The history of a namespace: a sub-agent's latest state. A subgraph has none, as what it shows is in the thread's. */
export function subagentStates(view: ThreadView, checkpoint_ns: string) {
  const agent = subagentAt(view, checkpoint_ns);
  if (!agent) return [];
  const state = stateAt(agent.view, headOf(agent.view));
  return [{ ...state, checkpoint: { ...state.checkpoint, checkpoint_ns }, parent_checkpoint: null }];
}

function nextNodes(view: ThreadView): string[] {
  if (view.status === "idle" && view.queue.length === 0) return [];
  const stops = interruptsOf(view).flatMap(({ value }) => staticStop(value)?.before ?? []) as string[];
  const running =
    view.run?.nodes.filter((node) => node.status === "running" && !node.parent_id).map(({ node }) => node) ?? [];
  const nodes = [...new Set([...stops, ...running])];
  return nodes.length > 0 ? nodes : [view.status === "paused" ? "__interrupt__" : "__start__"];
}

export function tasksOf(view: ThreadView): GraphState["tasks"] {
  const { run } = view;
  const interrupts = interruptsOf(view);
  if (!run || (!run.error && interrupts.length === 0)) return [];
  const name = run.error
    ? run.nodes.findLast((node) => node.status === "failed" && !node.parent_id)?.node
    : nextNodes(view)[0];
  const error = run.error
    ? JSON.stringify({ name: run.error.name ?? run.error.code, message: run.error.message })
    : null;
  return [{ id: run.run_id, name: name ?? "__start__", error, interrupts, checkpoint: null, state: null }];
}

/** The value of an approval that stands for `interruptBefore` or `interruptAfter`. */
export function staticStop(value: unknown): Fields | undefined {
  if (!isFields(value) || Object.keys(value).length !== 1) return undefined;
  return Array.isArray(value.before ?? value.after) ? value : undefined;
}
