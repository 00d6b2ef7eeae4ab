import { AIMessage, ToolMessage, type BaseMessage } from "@langchain/core/messages";
import {
  AGENT_MODEL,
  AGENT_TOOLS,
  agentToolCall,
  guardHooksIn,
  hasTools,
  hookAt,
  isAgent,
  wrapsToolCalls,
  type GuardHook,
} from "../internals/create-agent.ts";
import { isErrorHandler, type TaskStart } from "../internals/tasks.ts";
import type { WatchedGraph } from "../internals/watching.ts";
import type { Guard, Role, TaskStart as TaskFact } from "../../facts.ts";

/** What is known of the graph that runs a task, if `createAgent` built it. */
export interface Agent {
  /** The graph itself could be looked into. */
  probed: boolean;
  guards: Guard[];
  hasTools: boolean;
  wrapsTools: boolean;
}

/** What is taken for an agent of another copy of LangGraph, which cannot be looked into. */
export function unknownAgent(): Agent {
  return { probed: false, guards: [], hasTools: false, wrapsTools: true };
}

export async function agentOf(graph: WatchedGraph, context: unknown): Promise<Agent | undefined> {
  if (!isAgent(graph)) return undefined;
  const guards: Guard[] = [];
  for (const hook of guardHooksIn(graph)) {
    if (await isOn(hook, context ?? {})) guards.push({ node: hook.node, checks: hook.checks });
  }
  return { probed: true, guards, hasTools: hasTools(graph), wrapsTools: wrapsToolCalls(graph) };
}

/**
 * The middleware keeps its options in a closure, and a run's context can override them. So the hook is called with an
 * empty answer and an empty result, which it has no reason to send anywhere. It is on if it reads the one that it checks.
 */
async function isOn({ run, checks }: GuardHook, context: unknown): Promise<boolean> {
  const reads = { answers: 0, results: 0 };
  const counting = (message: BaseMessage, what: Guard["checks"]) =>
    Object.defineProperty(message, "content", { get: () => (reads[what]++, "") });
  const result = new ToolMessage({ content: "", tool_call_id: "" });
  try {
    await run({ messages: [counting(new AIMessage(""), "answers"), counting(result, "results")] }, { context });
    // A hook that only checks input reads each message once too, as it looks for the user's.
    return checks === "answers" ? reads.answers > 0 : reads.results > reads.answers;
  } catch {
    return true;
  }
}

/** The fields of a task's start that say what its node is for. */
export function roleFields(
  start: TaskStart,
  input: unknown,
  agent: Agent | undefined,
): Pick<TaskFact, "role" | "modelNode" | "guards" | "wrapsTools"> {
  const role = roleOf(start, input, agent);
  if (hookAt(start.node)) return { role, modelNode: AGENT_MODEL };
  const guards = agent?.guards.length ? agent.guards : undefined;
  if (role === "tools") return { role, guards, wrapsTools: agent?.wrapsTools };
  return role === "model" ? { role, guards } : { role };
}

function roleOf({ node, call }: TaskStart, input: unknown, agent: Agent | undefined): Role | undefined {
  if (call) return "call";
  if (isErrorHandler(node)) return "error_handler";
  if (node === AGENT_MODEL) return "model";
  return agentToolCall(input) || (agent?.hasTools && node === AGENT_TOOLS) ? "tools" : hookAt(node);
}
