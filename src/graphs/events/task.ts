import type { AIMessage, BaseMessage } from "@langchain/core/messages";
import { isFields } from "../../protocol/parse.ts";
import { ruleFor, type GraphRules, type NodeRule } from "../loading/rules.ts";
import { AGENT_MODEL, agentToolCall, isMiddlewareHook } from "../internals/create-agent.ts";
import { outerNamespace } from "../internals/namespaces.ts";
import { isErrorHandler, type TaskStart } from "../internals/tasks.ts";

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
  const old = new Set(given.map(identity));
  return returned.slice(returned.findLastIndex(isLast) + 1).filter((message) => !old.has(identity(message)));
}

/**
 * `above` is the task whose namespace holds this one's. `around` is where the task lies by the parents of LangChain's
 * runs, which also tell whether a tool is among them.
 */
export function taskFrom(
  { id, node: name, taskNs, call }: TaskStart,
  input: unknown,
  above: Task | undefined,
  around: { task: Task | undefined; inTool: boolean },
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
  const task: Task = {
    id,
    name,
    ns: (call ? parent : replaces)?.ns ?? outerNamespace(taskNs),
    path: [...(parent?.path ?? [])],
    identity: { task_id: id, node: key, label },
    // How a node's text is shown also holds for the subgraph that it runs.
    rule: { ...parent?.rule, ...own },
    hook: hook || parent?.hook === true,
    inTool: around.inTool,
    call,
    replaces,
    input,
  };
  task.path.push(task);
  return task;
}
