// The channels that LangGraph keeps beside a graph's state fields. Their names are the same in every language.

/** The node that takes in a graph's input, and the channel that holds that input. */
export const START = "__start__";
export const END = "__end__";

/** Holds the `Send`s that the next step runs. */
export const SENDS = "__pregel_tasks";

/** A task writes the `interrupt()` that it waits at here. */
export const INTERRUPTS = "__interrupt__";

/** Holds what an entrypoint saved for its next call. */
export const PREVIOUS = "__previous__";

/** Writes under this task id are applied like a command's update: through the reducers, and past every router. */
export const NO_TASK = "00000000-0000-0000-0000-000000000000";

const CONTROL = new Set(["__error__", "__error_source_node__", INTERRUPTS, "__resume__", "__scheduled__"]);

/** A write to such a channel replaces the task's earlier one, and does not mean that the task has finished. */
export function isControlChannel(channel: string): boolean {
  return CONTROL.has(channel);
}

/** Whether LangGraph made the node or the channel, rather than the graph's author. */
export function isReservedName(name: string): boolean {
  return name.startsWith("__");
}

/** Whether the channel only decides which nodes run, and holds none of the graph's state. */
export function isSchedulingChannel(channel: string): boolean {
  return /^(__|branch:|join:)/.test(channel);
}

/** The author's node that a value in this channel makes the next step run, if there is one. */
export function nodeTriggeredBy(channel: string): string | undefined {
  return /^branch:to:(?!__)(.*)/.exec(channel)?.[1];
}

/** Whether a task with this path only takes in the graph's input. */
export function takesInput(path: string): boolean {
  return path === `~__pregel_pull, ${START}`;
}
