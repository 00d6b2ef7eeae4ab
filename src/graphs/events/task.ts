import type { Guard, TaskStart } from "../../engines/facts.ts";
import { outerNamespace } from "../../engines/namespaces.ts";
import type { Nest, Speaker } from "../journal/notes.ts";
import { ruleFor, type GraphRules, type NodeRule } from "../rules.ts";

/** One execution of one node. It keeps its id when it runs again. */
export interface Task extends Speaker {
  id: string;
  name: string;
  /** The tasks around it, outermost first, and itself. */
  path: Task[];
  /** What events call it. */
  identity: { task_id: string; node: string; label: string; parent_id: string | undefined };
  rule: NodeRule;
  /** It is a middleware's hook, or runs inside one. Clients see the messages that it returns, and nothing else of it. */
  hook: boolean;
  /** Of a hook itself: the name of its agent's model node. */
  modelNode: string | undefined;
  /** The name in its metadata, which may be that of an agent around its own. */
  declaredAgent: string | undefined;
  /** If this task handles another task's error, that other task. Events then use the other task's name. */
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

/** What is kept of a task for showing a message later. A regenerate of that message starts where the task did. */
export function speakerOf({ role, ns, path, identity, rule, nest, agent }: Speaker, heads: Heads): Speaker {
  const steps = path.map(({ ns, id, nest, checkpoint }) => ({
    ns,
    id,
    nest,
    checkpoint: checkpoint ?? heads.head(ns) ?? "",
  }));
  const { text, maxChars } = rule;
  return { role, ns, path: steps, identity: { node: identity.node }, rule: { text, maxChars }, nest, agent };
}

interface Heads {
  head(ns: string): string | undefined;
}

/** Whether the task runs in that graph, or in a subgraph of it. Only then can that graph's nodes change what it said. */
export function isWithin({ path }: Speaker, ns: string): boolean {
  return path.some((each) => each.ns === ns);
}

/** The part of a task that a tool's own function is. What the function does is not the work of the task's agent. */
export function partInside(task: Task, nest: Nest): Task {
  return { ...task, nest, role: undefined, modelNode: undefined, agent: undefined, guards: [], wrapsTools: false };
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
    modelNode,
    guards: rules.hold === false ? [] : guards,
    wrapsTools,
  };
  task.path.push(task);
  return task;
}
