import type { Fields } from "../protocol/view.ts";
import { ruleFor, type GraphRules, type NodeRule } from "./rules.ts";

const MIDDLEWARE_HOOK = /\.(before|after)_(agent|model)$/;

/** One execution of one node. It keeps its id when it runs again. */
export interface Task {
  id: string;
  name: string;
  /** The namespace of the graph that runs it. */
  ns: string;
  /** The tasks around it, outermost first, and itself. */
  path: Task[];
  /** What events call it. */
  identity: { task_id: string; node: string; label: string };
  rule: NodeRule;
  /** A middleware's hook: clients see the messages that it returns, and nothing else of it. */
  hook: boolean;
  /** Part of an agent that a tool invoked: clients see its tools, approvals and custom writes only. */
  inTool: boolean;
  input: unknown;
}

export function outerNamespace(taskNs: string): string {
  return taskNs.slice(0, Math.max(0, taskNs.lastIndexOf("|")));
}

/** Whether the metadata is of a `task()` of the functional API, which runs in its caller's graph and step. */
export function isCall(metadata: Fields): boolean {
  return Array.isArray(metadata.langgraph_path) && metadata.langgraph_path.at(-1) === true;
}

export function taskFrom(
  metadata: Fields,
  input: unknown,
  around: { task?: Task | undefined; inTool: boolean },
  rules: GraphRules,
): Task {
  const taskNs = metadata.langgraph_checkpoint_ns as string;
  const name = metadata.langgraph_node as string;
  const id = taskNs.slice(taskNs.lastIndexOf(":") + 1);
  const parent = around.task;
  const own = ruleFor(rules.nodes, name);
  const task: Task = {
    id,
    name,
    ns: parent && isCall(metadata) ? parent.ns : outerNamespace(taskNs),
    path: [...(parent?.path ?? [])],
    identity: { task_id: id, node: own.key ?? name, label: own.label ?? own.key ?? name },
    // How a node's text is shown also holds for the subgraph that it runs.
    rule: { ...parent?.rule, ...own },
    hook: MIDDLEWARE_HOOK.test(name) || parent?.hook === true,
    inTool: around.inTool,
    input,
  };
  task.path.push(task);
  return task;
}
