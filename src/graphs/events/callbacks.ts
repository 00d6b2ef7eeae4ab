import { randomUUID } from "node:crypto";
import { BaseCallbackHandler, type HandleLLMNewTokenCallbackFields } from "@langchain/core/callbacks/base";
import type { CallbackManager } from "@langchain/core/callbacks/manager";
import type { AIMessage, BaseMessage } from "@langchain/core/messages";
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
import type { Fields } from "../../protocol/view.ts";
import type { ToolCall } from "../execution/journal.ts";
import { noteAnswer, noteError } from "../execution/flaws.ts";
import { finishReasonOf } from "./finish-reason.ts";
import type { Interrupt } from "../execution/interrupts.ts";
import { showsAgentsIn } from "../loading/rules.ts";
import { parsedIfJson } from "./json.ts";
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
  readonly name = "threadwire";
  override awaitHandlers = true;
  /** So that a tool with side effects does not run when its start could not be stored. */
  override raiseError = true;
  readonly #stage: Stage;
  readonly #presenter: Presenter;
  readonly #timeline: Timeline | undefined;
  readonly #noteNodes: boolean;
  readonly #scopes = new Map<string, Scope>();
  /** By the task's own namespace. */
  readonly #tasks = new Map<string, Task>();
  readonly #started = new Set<string>();
  /** The tools that an interrupt has left, innermost first. A static interrupt has no id. */
  readonly #interrupted: { message: string; task: string; ids: (string | undefined)[] }[] = [];
  #closed = false;

  constructor(stage: Stage, noteNodes: boolean) {
    super();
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
    this.#startTask(task, taskNs, runId, undefined);
    this.handleChainEnd(new Command({ update: updates }), runId);
  };

  override handleChainStart(...args: unknown[]): void {
    const [, input, runId, parentId, tags, metadata, , name] = args as ChainStart;
    if (this.#closed || this.#isRepeat(runId)) return;
    const outer = this.#scopeAround(parentId, metadata);
    const start = taskStartIn(tags, metadata);
    // A chain inside a task can inherit that task's tags and metadata.
    if (!start || start.id === outer.task?.id) {
      const { task, nest, span } = outer;
      const structured = outer.structured || isStructuredOutputChain(name);
      return void this.#scopes.set(runId, { task, nest, span, structured, name: graphNameIn(name) });
    }
    const task = taskFrom(start, input, this.#tasks.get(outerNamespace(start.taskNs)), outer, this.#stage.rules);
    this.#startTask(task, start.taskNs, runId, outer.span);
  }

  override handleChainEnd(output: unknown, runId: string): void {
    const scope = this.#leave(runId);
    if (!scope?.isTask) return;
    const list = wrappedList(output);
    this.#timeline?.end(runId, "completed", { output });
    this.#presenter.taskCompleted(scope.task!, list?.some(isCommand) ? list : output);
    scope.task!.input = undefined;
  }

  override handleChainError(error: Error, runId: string): void {
    if (isParentCommand(error)) return this.handleChainEnd(error.command, runId);
    const scope = this.#leave(runId);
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
    const { task, nest, structured, span } = this.#scopeAround(parentId, metadata);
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
    const { task, span } = this.#scopeAround(parentId, metadata);
    if (!task) return;
    const args = parsedIfJson(input);
    const { call, sideEffect } = this.#presenter.tools.start(task, callId, name, args);
    const nest = { parent: call.message, speaks: showsAgentsIn(this.#stage.rules, name) };
    this.#scopes.set(runId, { task: partInside(task, nest), nest, call, span: runId });
    this.#timeline?.start("tool", runId, name, span, { task_id: task.id, message_id: call.message, args });
    if (sideEffect) await this.#stage.port.stored();
  }

  override handleToolEnd(output: unknown, runId: string): void {
    const { call, task } = this.#leave(runId) ?? {};
    if (!call) return;
    this.#timeline?.end(runId, "completed", { output });
    this.#presenter.taskLeft(task!, false);
    this.#presenter.tools.end(call, output);
  }

  override handleToolError(error: Error, runId: string): void {
    if (isParentCommand(error)) return this.handleToolEnd(error.command, runId);
    const { call, task } = this.#leave(runId) ?? {};
    if (!call) return;
    this.#endWith(error, runId);
    this.#presenter.taskLeft(task!, false);
    if (isGraphInterrupt(error))
      this.#interrupted.push({ message: call.message, task: task!.id, ids: error.interrupts.map(({ id }) => id) });
    if (!isGraphBubbleUp(error)) this.#presenter.tools.fail(call, `Error: ${error?.message}`);
  }

  #startTask(task: Task, taskNs: string, runId: string, parentSpan: string | undefined): void {
    const again = this.#started.has(task.id);
    if (again || task.replaces) this.#abandon((task.replaces ?? task).id);
    this.#started.add(task.id);
    this.#tasks.set(taskNs, task);
    this.#scopes.set(runId, { task, nest: task.nest, isTask: true, span: runId });
    if (this.#noteNodes) this.#stage.journal.add({ t: "task", task: task.id, node: task.name });
    const ids = { task_id: task.id, parent_task_id: task.path.at(-2)?.id };
    this.#timeline?.startNode(runId, task.name, parentSpan, ids, task.input);
    this.#presenter.taskStarted(task, again);
  }

  /** When a node times out and is retried, its first try reports no end and may go on calling back. This ends that try. */
  #abandon(taskId: string): void {
    for (const [runId, { task, isTask }] of [...this.#scopes].reverse()) {
      if (!task?.path.some(({ id }) => id === taskId)) continue;
      this.#scopes.delete(runId);
      this.#timeline?.end(runId, "interrupted");
      if (isTask) this.#presenter.taskLeft(task, true);
    }
  }

  /** A graph that works must not fail because something that it made cannot be shown. */
  #guard(name: (typeof GUARDED)[number]): void {
    const hear = this[name] as (...args: unknown[]) => void;
    const guarded = (...args: unknown[]) => {
      try {
        hear.apply(this, args);
      } catch (error) {
        this.#stage.log.warn({ err: error, callback: name }, "a part of the graph's output could not be shown");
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
