import { randomUUID } from "node:crypto";
import { setImmediate as nextTurn } from "node:timers/promises";
import { BaseCallbackHandler, type HandleLLMNewTokenCallbackFields } from "@langchain/core/callbacks/base";
import type { CallbackManager } from "@langchain/core/callbacks/manager";
import { ToolMessage, type AIMessage, type BaseMessage } from "@langchain/core/messages";
import type { ChatGeneration, LLMResult } from "@langchain/core/outputs";
import {
  Command,
  getConfig,
  isCommand,
  isGraphBubbleUp,
  isGraphInterrupt,
  isParentCommand,
  START,
} from "@langchain/langgraph";
import type { Fields, Message } from "../../protocol/view.ts";
import { keptResult, revivedResult, type KeptResult } from "../../engines/js/tool-results.ts";
import type { Saver } from "../checkpoints/saver.ts";
import { HANDLER_NAME, wrappedCall, wrapTools, type WrappedCall } from "../internals/tools.ts";
import { ToolTries, type Verdict } from "./tool-tries.ts";
import type { ToolCall } from "../execution/journal.ts";
import { noteAnswer, noteError } from "../execution/flaws.ts";
import { finishReasonOf } from "./finish-reason.ts";
import type { Interrupt } from "../execution/interrupts.ts";
import { showsAgentsIn } from "../loading/rules.ts";
import { errorText, parsedIfJson, toJson } from "./json.ts";
import { Presenter } from "./presenter.ts";
import type { ModelReply } from "./model-reply.ts";
import type { Stage } from "./stage.ts";
import { partInside, speaks, taskFrom, type Nest, type Task } from "./task.ts";
import { Timeline } from "./timeline.ts";
import { isSchedulingChannel } from "../internals/channels.ts";
import {
  asksForStructuredOutput,
  isStructuredOutputChain,
  isTaggedNoStream,
  modelName,
  PREFER_STREAMING,
  streamsBlankThoughts,
} from "../internals/models.ts";
import { callerNamespace, outerNamespace, taskIdsIn, taskNamespace } from "../internals/namespaces.ts";
import {
  graphNameIn,
  nodeInPath,
  taskNamespaceIn,
  taskStartIn,
  wrappedList,
  type ChainStart,
} from "../internals/tasks.ts";

/**
 * What one of LangChain's runs (a chain, a model call or a tool) lies inside. `isTask`, `reply` or `call` is set if the
 * run is itself a task, a model call that clients see, or a tool.
 */
interface Scope {
  task: Task | undefined;
  nest: Nest | undefined;
  /** The name of a chain, which may be a graph. */
  name?: string | undefined;
  /** Under `withStructuredOutput`. */
  structured?: boolean;
  /** The id of the nearest run, this one or one around it, that has an entry in the debug log. */
  span?: string | undefined;
  isTask?: true;
  reply?: ModelReply | undefined;
  /** What a model call was given. */
  prompt?: BaseMessage[] | undefined;
  call?: ToolCall;
  /** The key of the try of the innermost tool, this run or one around it. */
  within?: string | undefined;
  /** Of a tool: what became of its call, what the wrapper knows of it, and a promise of its end. */
  verdict?: Verdict;
  wrapped?: WrappedCall | undefined;
  ended?: { promise: Promise<void>; resolve(): void };
  /** The run is a subgraph with checkpoints that a tool's function runs. */
  delegate?: true;
  /** How many more times than once each of the run's callbacks is made. See `#isRepeat`. */
  repeats?: number;
  /** How many repeats of the last token are still to come. */
  repeatsDue?: number;
}

const ROOT: Scope = { task: undefined, nest: undefined };

/** The callbacks whose errors are logged and not thrown. A tool's start is left out: unrecorded, the tool must not run. */
const GUARDED = [
  "write",
  "written",
  "handleChainStart",
  "handleChainEnd",
  "handleChainError",
  "handleChatModelStart",
  "handleLLMNewToken",
  "handleLLMEnd",
  "handleLLMError",
  "handleToolEnd",
  "handleToolError",
] as const;

/**
 * Hears one attempt of a run through LangChain's callbacks. Unlike `graph.stream`'s chunks they come in order, carry
 * their ancestry, and are not thrown away when the graph fails.
 */
export class Callbacks extends BaseCallbackHandler {
  readonly name = HANDLER_NAME;
  override awaitHandlers = true;
  /** So that a tool does not run when its start could not be stored. */
  override raiseError = true;
  readonly #stage: Stage;
  readonly #presenter: Presenter;
  readonly #tries: ToolTries;
  readonly #saver: Saver;
  readonly #timeline: Timeline | undefined;
  readonly #noteNodes: boolean;
  readonly #scopes = new Map<string, Scope>();
  /** By the task's own namespace. */
  readonly #tasks = new Map<string, Task>();
  readonly #started = new Set<string>();
  /** The tools that an interrupt has left, innermost first. A static interrupt has no id. */
  readonly #interrupted: { message: string; task: string; ids: (string | undefined)[] }[] = [];
  /** By task and tool around them: when the last interrupted call may pass its interrupt on. */
  readonly #leaving = new Map<string, Promise<unknown>>();
  #closed = false;

  constructor(stage: Stage, noteNodes: boolean, saver: Saver, shown: Message[]) {
    super();
    wrapTools();
    this.#saver = saver;
    this.#tries = new ToolTries(stage, shown);
    Object.assign(this, PREFER_STREAMING);
    this.#stage = stage;
    this.#noteNodes = noteNodes;
    this.#presenter = new Presenter(stage);
    this.#timeline = stage.rules.debug ? new Timeline(stage.port) : undefined;
    for (const name of GUARDED) this.#guard(name);
  }

  override copy(): this {
    return this;
  }

  /** An aborted graph can go on calling back for as long as a tool ignores the signal. */
  close(): void {
    this.#closed = true;
    for (const { ended } of this.#scopes.values()) ended?.resolve();
    this.#scopes.clear();
    this.#timeline?.close();
  }

  failed(cause: unknown): void {
    this.#timeline?.failRun(cause);
  }

  /** Whether a task started in that graph's namespace. */
  ranIn(ns: string): boolean {
    return [...this.#tasks.values()].some((task) => task.ns === ns);
  }

  /** The message of the innermost tool that the interrupt was raised in. */
  parentOf({ id, static: isStatic, steps }: Interrupt): string | undefined {
    const around = taskIdsIn(steps.at(-1)!.ns);
    return this.#interrupted.find(({ task, ids }) =>
      isStatic ? ids.length === 0 && around.includes(task) : ids.includes(id),
    )?.message;
  }

  /** The graph's `config.writer`. */
  readonly write = (data: unknown): void => {
    if (this.#closed) return;
    const { callbacks, metadata } = getConfig() ?? {};
    const scope = this.#scopes.get((callbacks as CallbackManager | undefined)?.getParentRunId?.() ?? "");
    this.#presenter.custom(scope?.task ?? this.#taskOf(metadata), data);
  };

  /** Hears each task's writes. They are all that is heard of a node whose output comes from LangGraph's cache. */
  readonly written = (ns: string, id: string, path: string, writes: [string, unknown][]): void => {
    if (this.#closed || this.#started.has(id)) return;
    const node = nodeInPath(path);
    const updates = writes.filter(([channel]) => !isSchedulingChannel(channel));
    const outer = this.#tasks.get(callerNamespace(ns));
    if (node === undefined || node === START || updates.length === 0 || (ns !== "" && !outer)) return;
    const taskNs = taskNamespace(ns, node, id);
    const around = { task: outer, nest: outer?.nest };
    const task = taskFrom({ id, node, taskNs, call: false }, undefined, outer, around, this.#stage.rules);
    const runId = randomUUID();
    this.#startTask(task, taskNs, runId, ROOT);
    void this.handleChainEnd(new Command({ update: updates }), runId);
  };

  override handleChainStart(...args: unknown[]): void {
    const [, input, runId, parentId, tags, metadata, , name] = args as ChainStart;
    if (this.#closed || this.#isRepeat(runId)) return;
    const outer = this.#scopeAround(parentId, metadata);
    const start = taskStartIn(tags, metadata);
    // A chain inside a task can inherit that task's tags and metadata.
    if (!start || start.id === outer.task?.id) {
      const { task, nest, span, within } = outer;
      const structured = outer.structured || isStructuredOutputChain(name);
      return void this.#scopes.set(runId, { task, nest, span, within, structured, name: graphNameIn(name) });
    }
    const task = taskFrom(start, input, this.#tasks.get(outerNamespace(start.taskNs)), outer, this.#stage.rules);
    const inTool =
      outer.within !== undefined && outer.task?.id === this.#stage.journal.tries.get(outer.within)?.tasks.at(-1);
    if (inTool && !outer.delegate && !outer.call && !task.call && this.#saver.head(task.ns)) {
      outer.delegate = true;
      this.#tries.subgraphStarted(outer.within!);
    }
    this.#startTask(task, start.taskNs, runId, outer);
  }

  override handleChainEnd(output: unknown, runId: string): Promise<void> | undefined {
    const scope = this.#leave(runId);
    if (scope?.delegate) return this.#subgraphEnded(scope);
    if (!scope?.isTask) return;
    const list = wrappedList(output);
    this.#timeline?.end(runId, "completed", { output });
    this.#presenter.taskCompleted(scope.task!, list?.some(isCommand) ? list : output);
    scope.task!.input = undefined;
  }

  override handleChainError(error: Error, runId: string): Promise<void> | undefined {
    if (isParentCommand(error)) return this.handleChainEnd(error.command, runId);
    const scope = this.#leave(runId);
    if (scope?.delegate && !isGraphBubbleUp(error)) return this.#subgraphEnded(scope);
    if (!scope?.isTask) return;
    this.#endWith(error, runId);
    this.#presenter.taskLeft(scope.task!, !isGraphBubbleUp(error));
  }

  override handleChatModelStart(
    model: { id: string[] },
    messages: BaseMessage[][],
    runId: string,
    parentId?: string,
    extra?: Fields,
    tags?: string[],
    metadata?: Fields,
  ): void {
    if (this.#closed || this.#isRepeat(runId)) return;
    const { task, nest, structured, span, within } = this.#scopeAround(parentId, metadata);
    if (task) this.#tries.modelAsked(task, within);
    const hidden = !speaks({ nest }) || structured || isTaggedNoStream(tags) || asksForStructuredOutput(extra);
    this.#scopes.set(runId, {
      task,
      nest,
      prompt: messages[0],
      reply: task && !hidden ? this.#presenter.modelStarted(task, runId) : undefined,
    });
    if (streamsBlankThoughts(metadata)) this.#scopes.get(runId)!.reply?.expectBlankThoughts();
    const name = modelName(model, metadata);
    this.#timeline?.start("model", runId, name, span, { task_id: task?.id, messages: messages[0] });
  }

  override handleLLMNewToken(
    token: string,
    index: { completion: number },
    runId: string,
    _parentId?: string,
    _tags?: string[],
    fields?: HandleLLMNewTokenCallbackFields,
  ): void {
    const scope = this.#scopes.get(runId);
    // Of several choices, `invoke` returns the first.
    if (!scope || index.completion > 0) return;
    if (scope.repeatsDue) {
      scope.repeatsDue--;
      return;
    }
    scope.repeatsDue = scope.repeats;
    scope.reply?.stream((fields?.chunk as ChatGeneration | undefined)?.message ?? token);
  }

  override handleLLMEnd(output: LLMResult, runId: string): void {
    const scope = this.#leave(runId);
    const generation = output.generations[0]?.[0] as ChatGeneration | undefined;
    const message = generation?.message as AIMessage | undefined;
    if (!scope) return;
    this.#timeline?.end(runId, "completed", { output: message });
    if (!generation || !message) return;
    this.#presenter.modelEnded(scope.task, message, scope.reply, finishReasonOf(generation));
    if (scope.task && !scope.nest) noteAnswer(this.#stage.journal, scope.task.id, message);
  }

  override handleLLMError(error: Error, runId: string): void {
    const scope = this.#leave(runId);
    if (!scope) return;
    this.#endWith(error, runId);
    scope.reply?.fail();
    if (scope.task && !scope.nest) noteError(this.#stage.journal, scope.task.id, scope.prompt ?? [], error);
  }

  override async handleToolStart(
    tool: { id: string[] },
    input: string,
    runId: string,
    parentId?: string,
    _tags?: string[],
    metadata?: Fields,
    name = tool.id.at(-1) ?? "tool",
    callId?: string,
  ): Promise<void> {
    if (this.#closed) throw new Error("The run has been stopped.");
    if (this.#isRepeat(runId)) return;
    const { task, span, within } = this.#scopeAround(parentId, metadata);
    if (!task) return;
    const args = toJson(parsedIfJson(input));
    const wrapped = wrappedCall(tool);
    const call = this.#presenter.tools.take(task, callId, name);
    wrapped?.skipAnswers(this.#tries.usedAnswers(task));
    const harmless = wrapped?.harmless ?? false;
    const { key, verdict } = this.#tries.start({ task, within, call, id: callId, args, harmless });
    this.#presenter.tools.start(task, call, args, verdict.does === "run");
    const nest = { parent: call.message, speaks: showsAgentsIn(this.#stage.rules, name) };
    this.#scopes.set(runId, {
      task: partInside(task, nest),
      nest,
      call,
      span: runId,
      within: key,
      verdict,
      wrapped,
      ended: withResolvers(),
    });
    this.#timeline?.start("tool", runId, name, span, { task_id: task.id, message_id: call.message, args });
    if (verdict.does === "run") return verdict.waits ? this.#durable() : undefined;
    const instead = await this.#substitute(verdict, name, callId);
    if (wrapped) return void (wrapped.instead = instead);
    // The tool is of another copy of LangChain, so an error is the only way to keep it from running.
    const error = new Error("message" in verdict ? verdict.message : "This call has already been made.");
    await this.handleToolError(error, runId);
    throw error;
  }

  async #durable(): Promise<void> {
    await this.#saver.caughtUp();
    await this.#stage.port.durable();
    if (this.#closed) throw new Error("The run has been stopped.");
  }

  #subgraphEnded({ within }: Scope): Promise<void> | undefined {
    return this.#tries.subgraphEnded(within!) ? this.#durable() : undefined;
  }

  async #substitute(verdict: Exclude<Verdict, { does: "run" }>, name: string, id: string | undefined) {
    if (verdict.does === "return") {
      const kept = (await this.#saver.checkpoints.values.unpack(verdict.result)) as KeptResult;
      return () => revivedResult(kept, { old: verdict.id, now: id });
    }
    return () => {
      if (verdict.does === "throw") throw Object.assign(new Error(verdict.message), { name: verdict.name });
      if (!id) throw new Error(verdict.message);
      const status = verdict.why === "responded" ? "success" : "error";
      return new ToolMessage({ tool_call_id: id, name, status, content: verdict.message });
    };
  }

  override async handleToolEnd(output: unknown, runId: string): Promise<void> {
    const scope = this.#leave(runId);
    if (!scope?.call) return;
    try {
      if (scope.within) {
        this.#tries.answered(scope.within, scope.wrapped?.answers ?? []);
        const result = await this.#saver.checkpoints.values.pack(keptResult(output), "write");
        if (!this.#closed) this.#tries.returned(scope.within, result);
      }
    } finally {
      scope.ended!.resolve();
      if (!this.#closed) this.#showResult(scope, output, runId);
    }
  }

  #showResult({ call, task, verdict }: Scope, output: unknown, runId: string): void {
    this.#timeline?.end(runId, "completed", { output });
    this.#presenter.taskLeft(task!, false);
    this.#presenter.tools.end(call!, output, toldOf(verdict!));
  }

  override async handleToolError(error: Error, runId: string): Promise<void> {
    const scope = this.#leave(runId);
    if (!scope?.call) return;
    const { call, task, within: key, verdict, wrapped } = scope;
    if (key) this.#tries.answered(key, wrapped?.answers ?? []);
    scope.ended!.resolve();
    if (key && isGraphBubbleUp(error)) this.#tries.paused(key);
    else if (key && wrapped?.signal?.aborted) this.#tries.abandoned(key, task!);
    else if (key) this.#tries.threw(key, error?.name ?? "Error", errorText(error));
    if (isParentCommand(error)) return this.#showResult(scope, error.command, runId);
    this.#endWith(error, runId);
    this.#presenter.taskLeft(task!, false);
    if (isGraphInterrupt(error))
      this.#interrupted.push({ message: call.message, task: task!.id, ids: error.interrupts.map(({ id }) => id) });
    if (!isGraphBubbleUp(error)) return this.#presenter.tools.fail(call, `Error: ${error?.message}`, toldOf(verdict!));
    // The task ends as soon as this error reaches it, which would cut its other calls short.
    const beside = [...this.#scopes.values()].filter(
      (each) => each.ended && each.task!.id === task!.id && each.call!.parent === call.parent,
    );
    // The first interrupt to reach the task is the one that is asked, so those that come later must stay behind it.
    const place = `${task!.id} ${call.parent}`;
    const earlier = this.#leaving.get(place)?.then(() => nextTurn());
    const leaving = Promise.all([earlier, ...beside.map(({ ended }) => ended!.promise)]);
    this.#leaving.set(place, leaving);
    await leaving;
  }

  #startTask(task: Task, taskNs: string, runId: string, { span: parentSpan, within }: Scope): void {
    const again = this.#started.has(task.id);
    if (again || task.replaces) this.#abandon((task.replaces ?? task).id);
    this.#tries.taskStarted(task);
    this.#started.add(task.id);
    this.#tasks.set(taskNs, task);
    this.#scopes.set(runId, { task, nest: task.nest, isTask: true, span: runId, within });
    if (this.#noteNodes) this.#stage.journal.add({ t: "task", task: task.id, node: task.name });
    const ids = { task_id: task.id, parent_task_id: task.path.at(-2)?.id };
    this.#timeline?.startNode(runId, task.name, parentSpan, ids, task.input);
    this.#presenter.taskStarted(task, again);
  }

  /** When a node times out and is retried, its first try reports no end and may go on calling back. This ends that try. */
  #abandon(taskId: string): void {
    for (const [runId, { task, isTask, ended }] of [...this.#scopes].reverse()) {
      if (!task?.path.some(({ id }) => id === taskId)) continue;
      this.#scopes.delete(runId);
      this.#timeline?.end(runId, "interrupted");
      ended?.resolve();
      if (isTask) this.#presenter.taskLeft(task, true);
    }
  }

  /** A graph that works must not fail because something that it made cannot be shown. */
  #guard(name: (typeof GUARDED)[number]): void {
    const hear = this[name] as (...args: unknown[]) => Promise<void> | undefined;
    const warn = (err: unknown) => {
      // A tool must not go on after its subgraph unless that is on record.
      if (name === "handleChainEnd" && this.#closed) throw err;
      this.#stage.log.warn({ err, callback: name }, "a part of the graph's output could not be shown");
    };
    const guarded = (...args: unknown[]) => {
      try {
        return hear.apply(this, args)?.catch(warn);
      } catch (error) {
        return warn(error);
      }
    };
    Object.assign(this, { [name]: guarded });
  }

  /** A run whose parent is of a kind that is not heard here, such as a retriever, is hidden as if a tool had started it. */
  #scopeAround(parentId: string | undefined, metadata: Fields | undefined): Scope {
    const known = parentId === undefined ? ROOT : this.#scopes.get(parentId);
    if (known) return known;
    const task = this.#taskOf(metadata);
    const nest = { parent: task?.nest?.parent, speaks: false };
    return { task: task && partInside(task, nest), nest };
  }

  /**
   * Inside a `task()`, older releases of LangChain hold this handler more than once, and make each callback once for
   * each copy. Counting a run's starts tells how many copies of each token to drop.
   */
  #isRepeat(runId: string): boolean {
    const scope = this.#scopes.get(runId);
    if (scope) scope.repeats = (scope.repeats ?? 0) + 1;
    return scope !== undefined;
  }

  #taskOf(metadata: Fields | undefined): Task | undefined {
    return this.#tasks.get(taskNamespaceIn(metadata) ?? "");
  }

  #leave(runId: string): Scope | undefined {
    const scope = this.#scopes.get(runId);
    this.#scopes.delete(runId);
    return scope;
  }

  #endWith(error: Error, runId: string): void {
    if (isGraphBubbleUp(error)) this.#timeline?.end(runId, "interrupted");
    else this.#timeline?.fail(runId, error);
  }
}

function toldOf(verdict: Verdict): { interrupted?: true; rejected?: { reason?: string } } | undefined {
  if (verdict.does !== "tell" || verdict.why === "responded") return undefined;
  if (verdict.why === "unknown") return { interrupted: true };
  return {
    rejected: verdict.message.startsWith("User rejected the tool call for `") ? {} : { reason: verdict.message },
  };
}

function withResolvers(): { promise: Promise<void>; resolve(): void } {
  let resolve = () => {};
  const promise = new Promise<void>((given) => (resolve = given));
  return { promise, resolve };
}
