import { randomUUID } from "node:crypto";
import { BaseCallbackHandler, type HandleLLMNewTokenCallbackFields } from "@langchain/core/callbacks/base";
import type { CallbackManager } from "@langchain/core/callbacks/manager";
import { ToolMessage, type AIMessageChunk, type BaseMessage } from "@langchain/core/messages";
import type { ChatGeneration, LLMResult } from "@langchain/core/outputs";
import { getConfig, isCommand, isGraphBubbleUp, isGraphInterrupt, isParentCommand, START } from "@langchain/langgraph";
import { isSchedulingChannel } from "../../channels.ts";
import { AGENT_OUTPUT, guardsAround, hasNodeConfig } from "../internals/create-agent.ts";
import {
  asksForStructuredOutput,
  isStructuredOutputChain,
  isTaggedNoStream,
  modelName,
  offersTools,
  PREFER_STREAMING,
  stateIdOf,
  streamsBlankThoughts,
} from "../internals/models.ts";
import { callerNamespace, taskNamespace } from "../../namespaces.ts";
import {
  graphNameIn,
  nodeInPath,
  taskNamespaceIn,
  taskStartIn,
  wrappedList,
  type ChainStart,
  type TaskStart,
} from "../internals/tasks.ts";
import { wrappedCall, wrapTools, type WrappedCall } from "../internals/tools.ts";
import { watch, WATCHER_NAME, type WatchedGraph, type Watcher } from "../internals/watching.ts";
import type { Fields } from "../../../protocol/view.ts";
import type {
  Audience,
  Fact,
  Failed,
  HearingRequest,
  ModelStart,
  Place,
  Role,
  ToolAnswer,
  WireValue,
} from "../../facts.ts";
import { plainError } from "../../errors.ts";
import { abridged, parsedIfJson, toJson } from "../../json.ts";
import { keptResult, revivedResult, type KeptResult } from "../tool-results.ts";
import { agentOf, roleFields, unknownAgent, type Agent } from "./agents.ts";
import { Given, messagesIn, updatesOf, type Update } from "./changes.ts";
import { charsIn, hasBlocks, heardChunk, heardMessage, onlyText } from "./plain.ts";

export interface HearingOptions extends HearingRequest {
  /** Turn a tool's result into the form in which the gateway keeps it, and back. */
  pack(value: unknown): Promise<WireValue>;
  unpack(value: WireValue): Promise<unknown>;
}

/** What one of LangChain's runs passes on to the runs inside it. */
interface Surroundings {
  /** The nearest span, this run or one around it. */
  span?: string | undefined;
  /** The innermost task. `role` is set only where no tool lies between. */
  task?: { id: string; ns: string; given: Given; agent: Agent | undefined } | undefined;
  role?: Role | undefined;
  inTool?: boolean | undefined;
  aside?: "structured" | "edge" | undefined;
}

interface Run extends Surroundings {
  /** How many more times than once each of the run's callbacks is made. See `#isRepeat`. */
  repeats?: number;
}

interface Chain extends Run {
  kind: "chain";
  name: string | undefined;
  /** Set if the chain is the graph of an agent, or a graph that cannot be looked into. */
  agent: Agent | undefined;
  ranTasks?: true;
}

interface Model extends Run {
  kind: "model";
  prompt: BaseMessage[];
  blankThoughts: boolean;
  /** A chunk has told the message's id. */
  named?: boolean;
  /** How many repeats of the last token are still to come. */
  repeatsDue?: number | undefined;
}

interface Tool extends Run {
  kind: "tool";
  callId: string | undefined;
  /** Missing for a tool of another copy of LangChain. */
  wrapped: WrappedCall | undefined;
  /** The tool's own function was let run. */
  runs?: boolean;
}

/** Every model call is given all of a conversation's files, which the debug log would otherwise store again each time. */
const LONGEST_DEBUG_TEXT = 64 * 1024;

/**
 * Reports one attempt of a run as facts. It hears LangChain's callbacks because, unlike `graph.stream`'s chunks, they come
 * in order, carry their ancestry, and are not thrown away when the graph fails.
 */
export class Hearing extends BaseCallbackHandler implements Watcher {
  readonly name = WATCHER_NAME;
  override awaitHandlers = true;
  /** So that a refused question keeps the graph from going on. */
  override raiseError = true;
  readonly #audience: Audience;
  readonly #options: HearingOptions;
  readonly #runs = new Map<string, Chain | Model | Tool | (Run & { kind: "task" })>();
  /** The graphs that are about to start, by the id of their run. */
  readonly #graphs = new Map<string, { graph: WatchedGraph; context: unknown }>();
  /** The running tasks, by their own namespace. */
  readonly #tasks = new Map<string, Run>();
  readonly #started = new Set<string>();
  #closed = false;

  constructor(audience: Audience, options: HearingOptions) {
    super();
    Object.assign(this, PREFER_STREAMING);
    this.#audience = audience;
    this.#options = options;
    watch(this);
    wrapTools();
  }

  override copy(): this {
    return this;
  }

  /** An aborted graph can go on calling back for as long as a tool ignores the signal. From now on no tool can start. */
  close(): void {
    this.#closed = true;
    this.#runs.clear();
    this.#tasks.clear();
  }

  /** The graph's `config.writer`. */
  readonly write = (data: unknown): void => {
    this.#report(() => ({ t: "custom", ...this.#here(getConfig()?.metadata), data: toJson(data) }));
  };

  /** Hears each task's writes. They are all that is heard of a node whose output comes from LangGraph's cache. */
  readonly written = (ns: string, id: string, path: string, writes: Update[]): void => {
    if (this.#closed || this.#started.has(id)) return;
    const node = nodeInPath(path);
    const updates = writes.filter(([channel]) => !isSchedulingChannel(channel));
    const outer = ns === "" ? {} : this.#tasks.get(callerNamespace(ns));
    if (node === undefined || node === START || updates.length === 0 || !outer) return;
    const runId = randomUUID();
    const start = { id, node, taskNs: taskNamespace(ns, node, id), call: false };
    this.#endTask(runId, this.#startTask(runId, start, undefined, outer, undefined), updates, { update: updates });
    this.#runs.delete(runId);
  };

  graphStarts(runId: string, graph: WatchedGraph, context: unknown): void {
    this.#graphs.set(runId, { graph, context });
  }

  edgeStarts(runId: string): void {
    const run = this.#runs.get(runId);
    // A `Command` from a subgraph is routed in the chain of the whole graph, whose later tasks are no part of that edge.
    if (run && !("ranTasks" in run)) run.aside = "edge";
  }

  pushed(message: BaseMessage, metadata: Fields): void {
    this.#report(() => ({ t: "pushed", ...this.#here(metadata), message: heardMessage(message) }));
  }

  override handleChainStart(...args: unknown[]): Promise<void> | undefined {
    const [, input, runId, parentId, tags, metadata, , name] = args as ChainStart;
    if (this.#closed || this.#isRepeat(runId)) return;
    const around = this.#around(parentId, metadata);
    const start = taskStartIn(tags, metadata);
    // A chain inside a task can inherit that task's tags and metadata.
    if (start && start.id !== around.task?.id) return void this.#startTask(runId, start, input, around, parentId);
    const aside = around.aside ?? (isStructuredOutputChain(name) ? "structured" : undefined);
    const chain: Chain = { ...around, kind: "chain", aside, name: graphNameIn(name), agent: undefined };
    this.#runs.set(runId, chain);
    const known = this.#graphs.get(runId);
    this.#graphs.delete(runId);
    if (!known) return void (chain.agent = unknownAgent());
    return agentOf(known.graph, known.context).then((agent) => void (chain.agent = agent));
  }

  override handleChainEnd(output: unknown, runId: string): Promise<unknown> | undefined {
    const run = this.#leave(runId);
    if (run?.kind === "chain") return this.#graphEnded(runId, run);
    if (run?.kind !== "task") return;
    const list = wrappedList(output);
    this.#endTask(runId, run, updatesOf(list?.some(isCommand) ? list : output), output);
  }

  override handleChainError(error: Error, runId: string): Promise<unknown> | undefined {
    if (isParentCommand(error)) return this.handleChainEnd(error.command, runId);
    const run = this.#leave(runId);
    if (run?.kind === "chain") return isGraphBubbleUp(error) ? undefined : this.#graphEnded(runId, run);
    if (run) this.#report(() => leftBy(error, runId));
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
    if (this.#closed) return this.#options.permits ? Promise.reject(stopped()) : undefined;
    if (this.#isRepeat(id)) return;
    const around = this.#around(parentId, metadata);
    this.#runs.set(id, { ...around, kind: "model", span: id, prompt, blankThoughts: streamsBlankThoughts(metadata) });
    this.#report(() => ({
      t: "model",
      id,
      parent: around.span,
      taskNs: taskNamespaceIn(metadata),
      name: modelName(model, metadata),
      aside: isTaggedNoStream(tags) ? "nostream" : asideOf(around, parentId, prompt, extra),
      promptChars: charsIn(prompt),
      messages: this.#forDebug(prompt),
    }));
    return this.#options.permits ? this.#audience.ask({ t: "model.permit", id }) : undefined;
  }

  override handleLLMNewToken(
    token: string,
    index: { completion: number },
    id: string,
    _parentId?: string,
    _tags?: string[],
    fields?: HandleLLMNewTokenCallbackFields,
  ): void {
    const run = this.#runs.get(id);
    // Of several choices, `invoke` returns the first.
    if (run?.kind !== "model" || index.completion > 0) return;
    if (run.repeatsDue) return void (run.repeatsDue -= 1);
    run.repeatsDue = run.repeats;
    // Some clients report a token with no chunk.
    const chunk = (fields?.chunk as ChatGeneration | undefined)?.message as AIMessageChunk | undefined;
    const names = !run.named && (run.named = Boolean(chunk?.id));
    const text = chunk ? (names ? undefined : onlyText(chunk)) : token;
    if (text === undefined) this.#report(() => ({ t: "chunk", id, chunk: heardChunk(chunk!) }));
    else if (text !== "") this.#audience.fact({ t: "token", id, text });
    else if (!chunk && run.blankThoughts) this.#audience.fact({ t: "thought", id });
  }

  override handleLLMEnd(output: LLMResult, id: string): void {
    if (!this.#leave(id)) return;
    const { message, generationInfo } = (output.generations[0]?.[0] ?? {}) as Partial<ChatGeneration>;
    this.#report(() => ({
      t: "model.end",
      id,
      message: message && (stateIdOf(message), heardMessage(message)),
      info: generationInfo && (toJson(generationInfo) as Fields),
    }));
  }

  override handleLLMError(error: Error, id: string): void {
    const run = this.#leave(id);
    if (run?.kind === "model") this.#report(() => leftBy(error, id, { promptHasBlocks: run.prompt.some(hasBlocks) }));
  }

  override async handleToolStart(
    tool: { id: string[] },
    input: string,
    id: string,
    parentId?: string,
    _tags?: string[],
    metadata?: Fields,
    name = tool.id.at(-1) ?? "tool",
    callId?: string,
  ): Promise<void> {
    if (this.#closed) throw stopped();
    if (this.#isRepeat(id)) return;
    const { span: parent, task } = this.#around(parentId, metadata);
    const wrapped = wrappedCall(tool);
    const run: Tool = { kind: "tool", span: id, task, inTool: true, callId, wrapped };
    this.#runs.set(id, run);
    const call = { id, name, callId, args: parsedIfJson(input), harmless: wrapped?.harmless };
    const answer = (await this.#audience.ask({ t: "tool", parent, taskNs: taskNamespaceIn(metadata), ...call }))!;
    if (this.#closed) throw stopped();
    wrapped?.skipAnswers(answer.skip);
    if (answer.does === "run") return void (run.runs = true);
    if (wrapped) return void (wrapped.instead = await this.#substitute(answer, name, callId));
    // The tool is of another copy of LangChain, so an error is the only way to keep it from running.
    const error = new Error("message" in answer ? answer.message : "This call has already been made.");
    await this.handleToolError(error, id);
    throw error;
  }

  override async handleToolEnd(output: unknown, id: string): Promise<void> {
    const run = this.#leave(id);
    if (run?.kind === "tool") await this.#endTool(id, run, output, false);
  }

  override async handleToolError(error: Error, id: string): Promise<void> {
    const run = this.#leave(id);
    if (run?.kind !== "tool") return;
    if (isParentCommand(error)) return this.#endTool(id, run, error.command, true);
    const { answers, signal } = run.wrapped ?? {};
    if (!isGraphBubbleUp(error))
      return void this.#report(() => leftBy(error, id, { answers, abandoned: signal?.aborted }));
    const interrupts = isGraphInterrupt(error) ? error.interrupts.flatMap((each) => each.id ?? []) : undefined;
    await this.#audience.ask({ t: "tool.pause", id, interrupts, answers });
  }

  #startTask(id: string, start: TaskStart, input: unknown, around: Surroundings, graphId: string | undefined): Run {
    const parent = this.#runs.get(graphId ?? "");
    const graph = parent?.kind === "chain" ? parent : undefined;
    if (graph) graph.ranTasks = true;
    // An agent that could not be looked into shows its guards by running their first hook.
    if (graph?.agent && !graph.agent.probed) graph.agent.guards.push(...guardsAround(start.node, graph.agent.guards));
    const fields = roleFields(start, input, graph?.agent);
    const task = { id: start.id, ns: start.taskNs, given: new Given(input, around.task?.given), agent: graph?.agent };
    const aside = around.aside === "edge" ? around.aside : undefined;
    const run = { kind: "task", span: id, task, role: fields.role, inTool: around.inTool, aside } as const;
    this.#runs.set(id, run);
    this.#tasks.set(start.taskNs, run);
    this.#started.add(start.id);
    this.#report(() => ({
      t: "task",
      id,
      parent: around.span,
      taskNs: start.taskNs,
      task: start.id,
      node: start.node,
      ...fields,
      graph: graph && { id: graphId!, name: graph.name },
      agent: start.agent,
      input: this.#options.debug ? this.#forDebug(abridged(input)) : undefined,
    }));
    return run;
  }

  #endTask(id: string, { task, role }: Run, updates: Update[], output: unknown): void {
    const fields = [...new Set(updates.map(([field]) => field))];
    const structured = role === "model" && fields.includes(AGENT_OUTPUT);
    const ended = { t: "task.end", id, fields, structured } as const;
    const report = () => ({ ...ended, ...task!.given.changesIn(updates), output: this.#forDebug(output) });
    if (!this.#report(report)) this.#report(() => ({ ...ended, added: [] }));
    if (this.#tasks.get(task!.ns)?.span === id) this.#tasks.delete(task!.ns);
  }

  #graphEnded(id: string, { ranTasks, inTool }: Chain): Promise<unknown> | undefined {
    return ranTasks && inTool ? this.#audience.ask({ t: "subgraph.end", id }) : undefined;
  }

  async #endTool(id: string, { callId, runs, wrapped }: Tool, output: unknown, handsOver: boolean): Promise<void> {
    const isResult = (each: BaseMessage) => ToolMessage.isInstance(each) && each.tool_call_id === callId;
    const message = ToolMessage.isInstance(output) ? output : messagesIn(updatesOf(output)).findLast(isResult);
    // The message gets its id first, so that the result is kept with it.
    if (message) stateIdOf(message);
    const kept =
      runs && !handsOver ? await this.#options.pack(keptResult(output, message)).catch(this.#unheard) : undefined;
    if (this.#closed) return;
    const result = message ? { message: heardMessage(message) } : { value: toJson(output) };
    const told = { kept, handsOver, answers: wrapped?.answers, output: this.#forDebug(output) };
    await this.#audience.ask({ t: "tool.end", id, ...result, ...told });
  }

  async #substitute(answer: Exclude<ToolAnswer, { does: "run" }>, name: string, id: string | undefined) {
    if (answer.does === "return") {
      const kept = (await this.#options.unpack(answer.kept)) as KeptResult;
      return () => revivedResult(kept, { old: answer.callId, now: id });
    }
    return () => {
      if (answer.does === "throw") throw Object.assign(new Error(answer.message), { name: answer.name });
      if (!id) throw new Error(answer.message);
      return new ToolMessage({ tool_call_id: id, name, status: answer.status, content: answer.message });
    };
  }

  /** A graph that works must not fail because something that it made cannot be reported. Returns whether it was. */
  #report(make: () => Fact): boolean {
    if (this.#closed) return true;
    try {
      this.#audience.fact(make());
      return true;
    } catch (error) {
      this.#unheard(error);
      return false;
    }
  }

  readonly #unheard = (error: unknown): undefined => {
    if (!this.#closed) this.#audience.fact({ t: "unheard", error: plainError(error) });
  };

  #forDebug(value: unknown): unknown {
    return this.#options.debug && value !== undefined ? toJson(value, LONGEST_DEBUG_TEXT) : undefined;
  }

  /** The place of the graph's code that is running now. */
  #here(metadata: Fields | undefined): Place {
    const parentId = (getConfig()?.callbacks as CallbackManager | undefined)?.getParentRunId?.();
    return { parent: this.#runs.get(parentId ?? "")?.span, taskNs: taskNamespaceIn(metadata) };
  }

  #around(parentId: string | undefined, metadata: Fields | undefined): Surroundings {
    const run = this.#runs.get(parentId ?? "");
    if (!run) return parentId ? { span: parentId, task: this.#tasks.get(taskNamespaceIn(metadata) ?? "")?.task } : {};
    const { span, task, role, inTool, aside } = run;
    return { span, task, role, inTool, aside };
  }

  /**
   * Inside a `task()`, older releases of LangChain hold this handler more than once, and make each callback once for
   * each copy. Counting a run's starts tells how many copies of each token to drop.
   */
  #isRepeat(runId: string): boolean {
    const run = this.#runs.get(runId);
    if (run) run.repeats = (run.repeats ?? 0) + 1;
    return run !== undefined;
  }

  #leave(runId: string) {
    const run = this.#runs.get(runId);
    this.#runs.delete(runId);
    return run;
  }
}

function asideOf(
  { aside, role, task, span }: Surroundings,
  parentId: string | undefined,
  prompt: BaseMessage[],
  extra: Fields | undefined,
): ModelStart["aside"] {
  if (aside || asksForStructuredOutput(extra)) return aside ?? "structured";
  if (role !== "model" || !task?.agent?.probed) return undefined;
  // The agent's own call is given the node's config, and has the conversation or else the agent's tools.
  if (parentId === span && !hasNodeConfig(extra)) return "middleware";
  return task.agent.hasTools && !offersTools(extra) && !task.given.isIn(prompt) ? "middleware" : undefined;
}

function leftBy(error: unknown, id: string, more?: Partial<Failed>): Fact {
  return isGraphBubbleUp(error) ? { t: "paused", id } : { t: "failed", id, error: plainError(error), ...more };
}

function stopped(): Error {
  return new Error("The run has been stopped.");
}
