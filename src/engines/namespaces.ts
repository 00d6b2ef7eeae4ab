// A namespace says where a graph or a task runs. The root graph's is "". A task's is its graph's, then "|" and
// "node:task id", and a subgraph takes that of the task which runs it.

export function depthOf(ns: string): number {
  return ns === "" ? 0 : ns.split("|").length;
}

export function taskNamespace(graphNs: string, node: string, taskId: string): string {
  return `${graphNs && `${graphNs}|`}${node}:${taskId}`;
}

/** The namespace of the graph that runs the task. */
export function outerNamespace(taskNs: string): string {
  return taskNs.slice(0, Math.max(0, taskNs.lastIndexOf("|")));
}

/** The namespace of the task that runs the subgraph. A task's second and later subgraphs have a number after it. */
export function callerNamespace(graphNs: string): string {
  return graphNs.replace(/\|\d+$/, "");
}

/** The ids of the tasks that a namespace lies in, outermost first. */
export function taskIdsIn(ns: string): string[] {
  return ns.split("|").flatMap((part) => part.split(":")[1] ?? []);
}

/** A subgraph that keeps its state between calls (`checkpointer: true`) has no task id in its namespace. */
export function isLasting(ns: string): boolean {
  return ns !== "" && !ns.includes(":");
}

/** The namespace of the lasting subgraph that a node runs. */
export function lastingNamespace(graphNs: string, node: string): string {
  return `${graphNs && `${graphNs}|`}${node}`.replace(/:[^|]*/g, "");
}

/** The root graph's node under which a lasting subgraph runs. */
export function rootNodeOf(lastingNs: string): string {
  return lastingNs.split("|")[0]!;
}
