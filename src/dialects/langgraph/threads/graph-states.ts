import { ProtocolError } from "../../../protocol/errors.ts";
import { isFields } from "../../../protocol/parse.ts";
import type { Fields, ThreadView } from "../../../protocol/view.ts";
import type { GraphState, StateQuery } from "../../../sessions/queries/states.ts";
import type { DialectChannel } from "../../dialect.ts";
import { entriesOf, interruptsOf, valuesOf, wireIdOf } from "../conversation.ts";
import { tasksAfter } from "../subagents.ts";
import { staticStop, tasksOf } from "./checkpoints.ts";

// An open graph's clients get its own checkpoints. They may still name one of the transcript's, as the hooks of
// `@langchain/react` know no others.

/**
 * Whether the caller may read the graph's own checkpoints. Where a graph holds its answers for a guard, those have the
 * text from before the guard, so even an open graph's thread is then read from its transcript.
 */
export function showsState(channel: DialectChannel, { graph, holds }: ThreadView): boolean {
  return channel.isOpen(graph) && !holds;
}

/** Whether a request that names this checkpoint, or none, is about the graph's own. Their ids are UUIDs. */
export function isOfGraph(channel: DialectChannel, view: ThreadView, checkpoint: string | undefined): boolean {
  return showsState(channel, view) && (checkpoint === undefined || /^[\da-f-]{36}$/.test(checkpoint));
}

/** The graph's states, with what only the view knows of their tasks. */
export async function graphStates(channel: DialectChannel, view: ThreadView, query: StateQuery): Promise<GraphState[]> {
  const answered = new Set<unknown>(
    view.messages.flatMap((each) => (each.kind === "approval" && each.status !== "pending" ? each.id : [])),
  );
  const replies = new Map<unknown, ReturnType<typeof entriesOf>[number]>(
    query.history
      ? entriesOf(view, view.messages).flatMap((each) => (each.kind === "reply" ? [[wireIdOf(each), each]] : []))
      : [],
  );
  const fromHead = !query.checkpoint_id && !query.checkpoint_ns && !query.history?.before && !query.history?.metadata;
  const states = (await shownStates(channel, view.thread_id, query)).map((state, index) => {
    // A failed run is settled, which leaves the graph no task to hold its error.
    if (fromHead && index === 0 && view.run?.error) return { ...state, tasks: tasksOf(view) };
    const tasks = state.tasks.map((task) => ({
      ...task,
      interrupts: task.interrupts.filter((each) => !answered.has((each as Fields).id)),
    }));
    // The hooks find a sub-agent's namespace by its task's result, which the graph's checkpoints do not keep.
    const ofAgents = state.next.includes("tools") ? tasksAfter(view, replies.get(messagesIn(state).at(-1)?.id)) : [];
    if (ofAgents.length === 0) return { ...state, tasks };
    return { ...state, tasks: [...ofAgents, ...tasks.filter(({ interrupts }) => interrupts.length > 0)] };
  });
  // Python's server and SDK also have all the tasks' interrupts together.
  return states.map((state) => ({ ...state, interrupts: state.tasks.flatMap(({ interrupts }) => interrupts) }));
}

/**
 * At each fork the older hook shows the branch whose first state comes first. In order of time that is the branch which
 * was begun last, so a page that goes on with an earlier one would lose sight of it. Children stay before their parents.
 */
export function latestBranchFirst(states: GraphState[]): GraphState[] {
  const parents = new Map<unknown, unknown>(
    states.map(({ checkpoint, parent_checkpoint }) => [checkpoint?.checkpoint_id, parent_checkpoint?.checkpoint_id]),
  );
  const places = new Map<unknown, number>();
  for (let id: unknown = states[0]?.checkpoint?.checkpoint_id; id; id = parents.get(id)) places.set(id, places.size);
  const placeOf = ({ checkpoint }: GraphState): number => {
    let id: unknown = checkpoint?.checkpoint_id;
    if (places.has(id)) return places.get(id)!;
    while (id && !places.has(id)) id = parents.get(id);
    return (places.get(id) ?? places.size) - 0.5;
  };
  const placed = states.map((state) => ({ state, place: placeOf(state) }));
  return placed.sort((a, b) => a.place - b.place).map(({ state }) => state);
}

/** A run may begin to hold its answers while the states are read, so the thread is looked at again afterwards. */
export async function shownStates(channel: DialectChannel, thread: string, query: StateQuery): Promise<GraphState[]> {
  const states = await channel.states(thread, query);
  if ((await channel.view(thread)).holds)
    throw new BeganToHold("unavailable", "The thread changed while it was read. Ask again.");
  return states;
}

export class BeganToHold extends ProtocolError {}

/** The graph's values, or the transcript's where the caller may not have those. */
export async function shownValues(channel: DialectChannel, view: ThreadView): Promise<unknown> {
  if (!showsState(channel, view)) return valuesOf(view);
  return shownStates(channel, view.thread_id, { bare: true }).then(
    ([state]) => state!.values,
    (error: unknown) => (error instanceof BeganToHold ? valuesOf(view) : Promise.reject(error)),
  );
}

/** One state as the graph has it. Only a checkpoint that is known to be from before any held answer may be sent on. */
export async function stateOf(channel: DialectChannel, thread: string, checkpoint_id?: string): Promise<GraphState> {
  return (await channel.states(thread, { checkpoint_id, bare: true }))[0]!;
}

export function messagesIn({ values }: GraphState): Fields[] {
  return isFields(values) && Array.isArray(values.messages) ? values.messages.filter(isFields) : [];
}

/** To LangGraph a breakpoint is no interrupt, and `next` tells of it. */
export function shownInterrupts(view: ThreadView, open: boolean): ReturnType<typeof interruptsOf> {
  return interruptsOf(view).filter(({ value }) => !open || !staticStop(value));
}
