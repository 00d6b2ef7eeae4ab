import type { AIMessage, BaseMessage } from "@langchain/core/messages";
import { isFields } from "../../protocol/parse.ts";
import type { Fields } from "../../protocol/view.ts";
import { ruleFor, type GraphRules, type NodeRule } from "../loading/rules.ts";

export const AGENT_MODEL = "model_request";
const MIDDLEWARE_HOOK = /\.(before|after)_(agent|model)$/;
const ERROR_HANDLER = /^__(default_)?error_handler__/;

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

/** The call that it is for, if it is the node in which `createAgent` runs a tool and the middleware around that. */
export function agentToolCall({ input }: Task): Fields | undefined {
  return isFields(input) && isFields(input.lg_tool_call) ? input.lg_tool_call : undefined;
}

/** A task may return the history too, whole or rewritten. What is new follows the last message that it started from. */
export function newTo(task: Task, returned: BaseMessage[]): BaseMessage[] {
  if (returned.length === 0) return returned;
  const histories = task.path.map(({ input }) => isFields(input) && input.messages);
  const given = (histories.findLast(Array.isArray) ?? []) as (BaseMessage | null)[];
  const identity = (message: BaseMessage | null | undefined) => message?.id ?? message;
  const call = agentToolCall(task);
  const isLast = (message: BaseMessage) =>
    (message.type !== "remove" && identity(message) === identity(given.at(-1))) ||
    (call && (message as AIMessage).tool_calls?.some(({ id }) => id === call.id));
  const old = new Set(given.map(identity));
  return returned.slice(returned.findLastIndex(isLast) + 1).filter((message) => !old.has(identity(message)));
}

export function outerNamespace(taskNs: string): string {
  return taskNs.slice(0, Math.max(0, taskNs.lastIndexOf("|")));
}

/** `above` is the task that its namespace lies in, and `around` what LangChain's runs say that it lies in. */
export function taskFrom(
  metadata: Fields,
  input: unknown,
  above: Task | undefined,
  around: { task: Task | undefined; inTool: boolean },
  rules: GraphRules,
): Task {
  const taskNs = metadata.langgraph_checkpoint_ns as string;
  const name = metadata.langgraph_node as string;
  const id = taskNs.slice(taskNs.lastIndexOf(":") + 1);
  // Both kinds run in the graph and the step of the task above them.
  const call = Array.isArray(metadata.langgraph_path) && metadata.langgraph_path.at(-1) === true;
  const replaces = ERROR_HANDLER.test(name) ? above : undefined;
  const parent = (call && above) || around.task;
  const own = ruleFor(rules.nodes, name);
  const hook = MIDDLEWARE_HOOK.test(name);
  // What a hook says, it says in the place of the agent's model.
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
