import type { AIMessage, BaseMessage } from "@langchain/core/messages";
import { isFields } from "../../protocol/parse.ts";
import { ruleFor, type GraphRules, type NodeRule } from "../loading/rules.ts";
import { AGENT_MODEL, agentToolCall, isMiddlewareHook } from "../internals/create-agent.ts";
import { outerNamespace } from "../internals/namespaces.ts";
import { isErrorHandler, type TaskStart } from "../internals/tasks.ts";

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
  /** The namespace of the graph that runs it. */
  ns: string;
  /** The tasks around it, outermost first, and itself. */
  path: Task[];
  /** What events call it. */
  identity: { task_id: string; node: string; label: string; parent_id: string | undefined };
  rule: NodeRule;
  /** A middleware's hook: clients see the messages that it returns, and nothing else of it. */
  hook: boolean;
  /** The innermost tool that it runs inside. */
  nest: Nest | undefined;
  /** The name of the agent that it is part of. */
  agent: string | undefined;
  /** The name in its metadata, which may be that of an agent around its own. */
  declaredAgent: string | undefined;
  /** A `task()` of the functional API, whose return value is its caller's and no write to the state. */
  call: boolean;
  /** The task whose error it handles. Events give it that task's name. */
  replaces: Task | undefined;
  input: unknown;
}

/** Whether it is the node in which `createAgent` calls its model. */
export function isAgentModel(task: Task): boolean {
  return task.name === AGENT_MODEL;
}

/** Whether clients may see what is said there. */
export function speaks({ nest }: Pick<Task, "nest">): boolean {
  return nest?.speaks !== false;
}

/** The part of a task that a tool's own function is. What the function does is not the work of the task's agent. */
export function partInside(task: Task, nest: Nest): Task {
  return { ...task, nest, agent: undefined, input: undefined };
}

/**
 * The returned messages that the task added. It may return the history too, whole or rewritten, so only those after
 * the last message of its input count.
 */
export function newTo(task: Task, returned: BaseMessage[]): BaseMessage[] {
  if (returned.length === 0) return returned;
  const histories = task.path.map(({ input }) => isFields(input) && input.messages);
  const given = (histories.findLast(Array.isArray) ?? []) as (BaseMessage | null)[];
  const identity = (message: BaseMessage | null | undefined) => message?.id ?? message;
  const call = agentToolCall(task.input);
  const isLast = (message: BaseMessage) =>
    (message.type !== "remove" && identity(message) === identity(given.at(-1))) ||
    (call && (message as AIMessage).tool_calls?.some(({ id }) => id === call.id));
  const added = returned.slice(returned.findLastIndex(isLast) + 1);
  const fresh = new Set<unknown>(added.map(identity));
  for (const message of given) fresh.delete(identity(message));
  return added.filter((message) => fresh.has(identity(message)));
}

/**
 * `above` is the task whose namespace holds this one's. `around` is where the task lies by the parents of LangChain's
 * runs, which also tell whether a tool is among them, and what its graph is called.
 */
export function taskFrom(
  { id, node: name, taskNs, call, agent }: TaskStart,
  input: unknown,
  above: Task | undefined,
  around: { task: Task | undefined; nest: Nest | undefined; name?: string | undefined },
  rules: GraphRules,
): Task {
  // A `task()` and an error handler both run in the graph and the step of the task above them.
  const replaces = isErrorHandler(name) ? above : undefined;
  const parent = (call && above) || around.task;
  const own = ruleFor(rules.nodes, name);
  const hook = isMiddlewareHook(name);
  // A message that a hook returns is shown as coming from the agent's model.
  const shownAs = hook ? AGENT_MODEL : (replaces?.name ?? name);
  const { key = shownAs, label = key } = ruleFor(rules.nodes, shownAs);
  // An agent's name in the metadata overrides those of the agents inside it, whose graphs still carry their own.
  const declared = agent === around.task?.declaredAgent ? undefined : agent;
  const task: Task = {
    id,
    name,
    ns: (call ? parent : replaces)?.ns ?? outerNamespace(taskNs),
    path: [...(parent?.path ?? [])],
    identity: { task_id: id, node: key, label, parent_id: around.nest?.parent },
    // How a node's text is shown also holds for the subgraph that it runs.
    rule: { ...parent?.rule, ...own },
    hook: hook || parent?.hook === true,
    nest: around.nest,
    agent: declared ?? (around.task && (around.name ?? around.task.agent)),
    declaredAgent: agent,
    call,
    replaces,
    input,
  };
  task.path.push(task);
  return task;
}
