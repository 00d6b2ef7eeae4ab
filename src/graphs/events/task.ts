import type { Guard, Role, TaskStart } from "../../engines/facts.ts";
import { outerNamespace } from "../internals/namespaces.ts";
import { ruleFor, type GraphRules, type NodeRule } from "../rules.ts";

/** The inside of one run of a tool. */
export interface Nest {
  /** The tool's message. It is missing inside something that has none, such as a retriever. */
  parent: string | undefined;
  /** Clients see the text and the nodes in it. Its tools, approvals and custom writes they see either way. */
  speaks: boolean;
}

/** One execution of one node. It keeps its id when it runs again. */
export interface Task {
  id: string;
  name: string;
  role: Role | undefined;
  /** The namespace of the graph that runs it. */
  ns: string;
  /** The tasks around it, outermost first, and itself. */
  path: Task[];
  /** What events call it. */
  identity: { task_id: string; node: string; label: string; parent_id: string | undefined };
  rule: NodeRule;
  /** It is a middleware's hook, or runs inside one. Clients see the messages that it returns, and nothing else of it. */
  hook: boolean;
  /** The innermost tool that it runs inside. */
  nest: Nest | undefined;
  /** The name of the agent that it is part of. */
  agent: string | undefined;
  /** The name in its metadata, which may be that of an agent around its own. */
  declaredAgent: string | undefined;
  /** The task whose error it handles. Events give it that task's name. */
  replaces: Task | undefined;
  /** The hooks that will check what the task makes. */
  guards: Guard[];
  /** Middleware may change what the task's tools return. */
  wrapsTools: boolean;
}

/** Whether clients may see what is said there. */
export function speaks({ nest }: Pick<Task, "nest">): boolean {
  return nest?.speaks !== false;
}

/** The part of a task that a tool's own function is. What the function does is not the work of the task's agent. */
export function partInside(task: Task, nest: Nest): Task {
  return { ...task, nest, role: undefined, agent: undefined, guards: [], wrapsTools: false };
}

/**
 * `above` is the task whose namespace holds this one's. `around` is where the task lies by the parents of LangChain's
 * runs, which also tell whether a tool is among them.
 */
export function taskFrom(
  { task: id, node: name, taskNs, role, agent, graph, modelNode, guards = [], wrapsTools = false }: TaskStart,
  above: Task | undefined,
  around: { task: Task | undefined; nest: Nest | undefined },
  rules: GraphRules,
): Task {
  // A `task()` and an error handler both run in the graph and the step of the task above them.
  const call = role === "call";
  const replaces = role === "error_handler" ? above : undefined;
  const parent = (call && above) || around.task;
  // A message that a hook returns is shown as coming from the agent's model.
  const shownAs = modelNode ?? replaces?.name ?? name;
  const { key = shownAs, label = key } = ruleFor(rules.nodes, shownAs);
  // An agent's name in the metadata overrides those of the agents inside it, whose graphs still carry their own.
  const declared = agent === around.task?.declaredAgent ? undefined : agent;
  const task: Task = {
    id,
    name,
    role,
    ns: (call ? parent : replaces)?.ns ?? outerNamespace(taskNs),
    path: [...(parent?.path ?? [])],
    identity: { task_id: id, node: key, label, parent_id: around.nest?.parent },
    // How a node's text is shown also holds for the subgraph that it runs.
    rule: { ...parent?.rule, ...ruleFor(rules.nodes, name) },
    hook: modelNode !== undefined || parent?.hook === true,
    nest: around.nest,
    agent: declared ?? (around.task && (graph?.name ?? around.task.agent)),
    declaredAgent: agent,
    replaces,
    guards,
    wrapsTools,
  };
  task.path.push(task);
  return task;
}
