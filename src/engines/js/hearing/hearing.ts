import { randomUUID } from "node:crypto";
import { BaseCallbackHandler, type HandleLLMNewTokenCallbackFields } from "@langchain/core/callbacks/base";
import type { CallbackManager } from "@langchain/core/callbacks/manager";
import type { AIMessageChunk, BaseMessage } from "@langchain/core/messages";
import type { ChatGeneration, LLMResult } from "@langchain/core/outputs";
import { getConfig, isCommand, isGraphBubbleUp, isParentCommand, START } from "@langchain/langgraph";
import type { Fields } from "../../../protocol/view.ts";
import { isSchedulingChannel } from "../../channels.ts";
import type { Audience, Place } from "../../facts.ts";
import { abridged, toJson } from "../../json.ts";
import { callerNamespace, taskNamespace } from "../../namespaces.ts";
import { AGENT_OUTPUT, guardsAround } from "../internals/create-agent.ts";
import { isStructuredOutputChain, preferStreaming } from "../internals/models.ts";
import {
  graphNameIn,
  isTaggedAsStep,
  nodeInPath,
  taskNamespaceIn,
  taskStartIn,
  wrappedList,
  type ChainStart,
  type TaskStart,
} from "../internals/tasks.ts";
import { wrapTools } from "../internals/tools.ts";
import { watch, WATCHER_NAME, type WatchedGraph, type Watcher } from "../internals/watching.ts";
import { agentOf, roleFields, unknownAgent, type Agent } from "./agents.ts";
import { Given, updatesOf, type Update } from "./changes.ts";
import { isGuardedCall, modelEnds, modelSays, modelStarts, modelThrows } from "./models.ts";
import { heardMessage } from "./plain.ts";
import { Runs, type HearingOptions, type Run, type Surroundings } from "./runs.ts";
import { toolEnds, toolStarts, toolThrows } from "./tools.ts";

/** A chain that is not a task. It may be a graph. */
interface Chain extends Run {
  name?: string | undefined;
  /** Set if the chain is the graph of an agent, or may be one that cannot be looked into. */
  agent?: Agent | undefined;
  ranTasks?: true;
}

/**
 * Reports one attempt of a run as facts. It hears LangChain's callbacks because, unlike `graph.stream`'s chunks, they come
 * in order, carry their ancestry, and are not thrown away when the graph fails.
 */
export class Hearing extends BaseCallbackHandler implements Watcher {
  readonly name = WATCHER_NAME;
  override awaitHandlers = true;
  /** So that a refused question keeps the graph from going on. */
  override raiseError = true;
  readonly #runs: Runs;
  /** The graphs that are about to start, by the id of their run. */
  readonly #graphs = new Map<string, { graph: WatchedGraph; context: unknown }>();
  /** The ids of the tasks that have started. */
  readonly #started = new Set<string>();

  constructor(audience: Audience, options: HearingOptions) {
    super();
    this.#runs = new Runs(audience, options);
    preferStreaming(this, () => options.alwaysStream === true || !isGuardedCall(this.#runs));
    watch(this);
    wrapTools();
  }

  override copy(): this {
    return this;
  }

  /** An aborted graph can go on calling back for as long as a tool ignores the signal. From now on no tool can start. */
  close(): void {
    this.#runs.close();
  }

  /** The graph's `config.writer`. */
  readonly write = (data: unknown): void => {
    this.#runs.report(() => ({ t: "custom", ...this.#here(getConfig()?.metadata), data: toJson(data) }));
  };

  /** Hears each task's writes. They are all that is heard of a node whose output comes from LangGraph's cache. */
  readonly written = (ns: string, id: string, path: string, writes: Update[]): void => {
    if (this.#runs.closed || this.#started.has(id)) return;
    const node = nodeInPath(path);
    const updates = writes.filter(([channel]) => !isSchedulingChannel(channel));
    const outer = ns === "" ? {} : this.#runs.tasks.get(callerNamespace(ns));
    if (node === undefined || node === START || updates.length === 0 || !outer) return;
    const runId = randomUUID();
    this.#startTask(runId, { id, node, taskNs: taskNamespace(ns, node, id), call: false }, undefined, outer);
    this.#endTask(runId, this.#runs.leave(runId)!, updates, { update: updates });
  };

  graphStarts(runId: string, graph: WatchedGraph, context: unknown): void {
    this.#graphs.set(runId, { graph, context });
    this.#runs.options.onGraph?.(graph);
  }

  edgeStarts(runId: string): void {
    const run: Chain | undefined = this.#runs.get(runId);
    // A `Command` from a subgraph is routed in the chain of the whole graph, whose later tasks are no part of that edge.
    if (run && !run.ranTasks) run.aside = "edge";
  }

  pushed(message: BaseMessage, metadata: Fields): void {
    this.#runs.report(() => ({ t: "pushed", ...this.#here(metadata), message: heardMessage(message) }));
  }

  override handleChainStart(...args: unknown[]): Promise<void> | undefined {
    const { beforeStep } = this.#runs.options;
    const start = args as ChainStart;
    const [, , , , tags] = start;
    return beforeStep && isTaggedAsStep(tags)
      ? beforeStep().then(() => this.#startChain(start))
      : this.#startChain(start);
  }

  #startChain([, input, runId, parentId, tags, metadata, , name]: ChainStart): Promise<void> | undefined {
    if (this.#runs.closed || this.#runs.isRepeat(runId)) return;
    const around = this.#runs.around(parentId, metadata);
    const start = taskStartIn(tags, metadata);
    // A chain inside a task can inherit that task's tags and metadata.
    if (start && start.id !== around.task?.id) return this.#startTask(runId, start, input, around, parentId);
    const aside = around.aside ?? (isStructuredOutputChain(name) ? "structured" : undefined);
    const chain = this.#runs.enter<Chain>(runId, { ...around, kind: "chain", aside, name: graphNameIn(name) });
    const known = this.#graphs.get(runId);
    this.#graphs.delete(runId);
    if (!known) return void (chain.agent = unknownAgent());
    return agentOf(known.graph, known.context).then((agent) => void (chain.agent = agent));
  }

  override handleChainEnd(output: unknown, runId: string): Promise<unknown> | undefined {
    const run = this.#runs.leave(runId);
    if (run?.kind !== "task") return run && this.#chainEnded(runId, run);
    const list = wrappedList(output);
    this.#endTask(runId, run, updatesOf(list?.some(isCommand) ? list : output), output);
  }

  override handleChainError(error: Error, runId: string): Promise<unknown> | undefined {
    if (isParentCommand(error)) return this.handleChainEnd(error.command, runId);
    const run = this.#runs.leave(runId);
    if (run?.kind !== "task") return run && !isGraphBubbleUp(error) ? this.#chainEnded(runId, run) : undefined;
    this.#runs.reportThrown(runId, error);
  }

  override handleChatModelStart(
    model: { id: string[] },
    [prompt = []]: BaseMessage[][],
    id: string,
    parentId?: string,
    extra?: Fields,
    tags?: string[],
    metadata?: Fields,
  ): Promise<unknown> | undefined {
    return modelStarts(this.#runs, { id, parentId, model, prompt, extra, tags, metadata });
  }

  override handleLLMNewToken(
    token: string,
    index: { completion: number },
    id: string,
    _parentId?: string,
    _tags?: string[],
    fields?: HandleLLMNewTokenCallbackFields,
  ): void {
    // Of several choices, `invoke` returns the first.
    if (index.completion > 0) return;
    modelSays(this.#runs, id, token, (fields?.chunk as ChatGeneration | undefined)?.message as AIMessageChunk);
  }

  override handleLLMEnd(output: LLMResult, id: string): void {
    modelEnds(this.#runs, id, output.generations[0]?.[0]);
  }

  override handleLLMError(error: Error, id: string): void {
    modelThrows(this.#runs, id, error);
  }

  override handleToolStart(
    tool: { id: string[] },
    input: string,
    id: string,
    parentId?: string,
    _tags?: string[],
    metadata?: Fields,
    name = tool.id.at(-1) ?? "tool",
    callId?: string,
  ): Promise<void> {
    return toolStarts(this.#runs, { id, parentId, tool, name, callId, input, metadata });
  }

  override handleToolEnd(output: unknown, id: string): Promise<void> {
    return toolEnds(this.#runs, id, output);
  }

  override handleToolError(error: Error, id: string): Promise<void> {
    return toolThrows(this.#runs, id, error);
  }

  #startTask(id: string, start: TaskStart, input: unknown, around: Surroundings, graphId?: string): undefined {
    const runs = this.#runs;
    const parent = runs.get(graphId);
    const graph: Chain | undefined = parent?.kind === "chain" ? parent : undefined;
    if (graph) graph.ranTasks = true;
    const agent = graph?.agent;
    // An agent that could not be looked into shows its guards by running their first hook.
    if (agent && !agent.probed) agent.guards.push(...guardsAround(start.node, agent.guards));
    const fields = roleFields(start, input, agent);
    const task = { id: start.id, ns: start.taskNs, given: new Given(input, around.task?.given), agent };
    const aside = around.aside === "edge" ? around.aside : undefined;
    const run = runs.enter<Run>(id, { kind: "task", span: id, task, role: fields.role, inTool: around.inTool, aside });
    runs.tasks.set(start.taskNs, run);
    this.#started.add(start.id);
    runs.report(() => ({
      t: "task",
      id,
      parent: around.span,
      taskNs: start.taskNs,
      task: start.id,
      node: start.node,
      ...fields,
      graph: graph && { id: graphId!, name: graph.name },
      agent: start.agent,
      input: runs.options.debug ? runs.forDebug(abridged(input)) : undefined,
    }));
  }

  #endTask(id: string, { task, role }: Run, updates: Update[], output: unknown): void {
    const runs = this.#runs;
    const fields = [...new Set(updates.map(([field]) => field))];
    const ended = { t: "task.end", id, fields, structured: role === "model" && fields.includes(AGENT_OUTPUT) } as const;
    const reported = runs.report(() => ({
      ...ended,
      ...task!.given.changesIn(updates),
      output: runs.forDebug(output),
    }));
    if (!reported) runs.report(() => ({ ...ended, added: [] }));
    if (runs.tasks.get(task!.ns)?.span === id) runs.tasks.delete(task!.ns);
  }

  #chainEnded(id: string, { ranTasks, inTool }: Chain): Promise<unknown> | undefined {
    return ranTasks && inTool ? this.#runs.ask({ t: "subgraph.end", id }) : undefined;
  }

  /** The place of the graph's code that is running now. */
  #here(metadata: Fields | undefined): Place {
    const parentId = (getConfig()?.callbacks as CallbackManager | undefined)?.getParentRunId?.();
    return { parent: this.#runs.get(parentId)?.span, taskNs: taskNamespaceIn(metadata) };
  }
}
