import { randomUUID } from "node:crypto";
import { BaseCallbackHandler, type HandleLLMNewTokenCallbackFields } from "@langchain/core/callbacks/base";
import type { AIMessage, BaseMessage } from "@langchain/core/messages";
import type { ChatGeneration, LLMResult } from "@langchain/core/outputs";
import { Command, getConfig, isCommand, isGraphBubbleUp, isParentCommand } from "@langchain/langgraph";
import { isFields } from "../../protocol/parse.ts";
import type { Fields } from "../../protocol/view.ts";
import { SCHEDULING } from "../checkpoints/checkpoints.ts";
import type { ToolCall } from "../execution/journal.ts";
import { parsedIfJson } from "./json.ts";
import { Presenter } from "./presenter.ts";
import type { ModelReply } from "./model-reply.ts";
import type { Stage } from "./stage.ts";
import { outerNamespace, taskFrom, type Task } from "./task.ts";
import { Timeline } from "./timeline.ts";

/** Where one of LangChain's runs stands. A run that is itself the task, a shown model call or a tool says so. */
interface Scope {
  task: Task | undefined;
  inTool: boolean;
  /** Under `withStructuredOutput`. */
  structured?: boolean;
  /** The nearest run around it, or itself, that the debug log has. */
  span?: string | undefined;
  isTask?: true;
  reply?: ModelReply | undefined;
  call?: ToolCall;
}

type ChainStart = [unknown, unknown, string, string?, string[]?, Fields?, string?, string?];

const ROOT: Scope = { task: undefined, inTool: false };

/** Every callback but a tool's start, which must fail if it cannot be recorded. */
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
  readonly lc_prefer_streaming = true;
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
  #closed = false;

  constructor(stage: Stage, noteNodes: boolean) {
    super();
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

  /** Whether a task started in that graph's namespace. */
  ranIn(ns: string): boolean {
    return [...this.#tasks.values()].some((task) => task.ns === ns);
  }

  /** The graph's `config.writer`. */
  readonly write = (data: unknown): void => {
    if (this.#closed) return;
    this.#presenter.custom(this.#tasks.get(getConfig()?.metadata?.langgraph_checkpoint_ns as string), data);
  };

  /** Hears each task's writes. They are all that is heard of a node whose output comes from LangGraph's cache. */
  readonly written = (ns: string, id: string, path: string, writes: [string, unknown][]): void => {
    if (this.#closed || this.#started.has(id)) return;
    const name = /^~__pregel_pull, (?!__start__$)(.+)$/.exec(path)?.[1];
    const updates = writes.filter(([channel]) => !SCHEDULING.test(channel));
    const outer = this.#tasks.get(ns.replace(/\|\d+$/, ""));
    if (name === undefined || updates.length === 0 || (ns !== "" && !outer)) return;
    const metadata = { langgraph_node: name, langgraph_checkpoint_ns: `${ns && `${ns}|`}${name}:${id}` };
    const around = { task: outer, inTool: outer?.inTool ?? false };
    const task = taskFrom(metadata, undefined, outer, around, this.#stage.rules);
    const runId = randomUUID();
    this.#startTask(task, metadata.langgraph_checkpoint_ns, runId, undefined);
    this.handleChainEnd(new Command({ update: updates }), runId);
  };

  // LangChain declares another order of these parameters than the one it calls with.
  override handleChainStart(...args: unknown[]): void {
    const [, input, runId, parentId, tags, metadata, , name] = args as ChainStart;
    if (this.#closed) return;
    const outer = this.#scopeAround(parentId, metadata);
    const taskNs = metadata?.langgraph_checkpoint_ns;
    const starts =
      typeof taskNs === "string" &&
      metadata!.langgraph_node !== "__start__" &&
      !(outer.task && taskNs.endsWith(outer.task.id)) &&
      tags?.some((tag) => tag.startsWith("graph:step:"));
    if (!starts) {
      const { task, inTool, span } = outer;
      const structured = outer.structured || name === "StructuredOutput" || name === "StructuredOutputRunnable";
      return void this.#scopes.set(runId, { task, inTool, span, structured });
    }
    const task = taskFrom(metadata!, input, this.#tasks.get(outerNamespace(taskNs)), outer, this.#stage.rules);
    this.#startTask(task, taskNs, runId, outer.span);
  }

  override handleChainEnd(output: unknown, runId: string): void {
    const scope = this.#leave(runId);
    if (!scope?.isTask) return;
    // LangChain wraps a return value that is a list.
    const listed = isFields(output) && Array.isArray(output.output) && output.output.some(isCommand);
    this.#timeline?.end(runId, "completed", { output });
    this.#presenter.taskCompleted(scope.task!, listed ? output.output : output);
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
    if (this.#closed) return;
    const { task, inTool, structured, span } = this.#scopeAround(parentId, metadata);
    const hidden =
      inTool ||
      structured ||
      tags?.some((tag) => tag === "nostream" || tag === "langsmith:nostream") ||
      (isFields(extra?.options) && extra.options.ls_structured_output_format !== undefined);
    this.#scopes.set(runId, {
      task,
      inTool,
      reply: task && !hidden ? this.#presenter.modelStarted(task, runId) : undefined,
    });
    const name = typeof metadata?.ls_model_name === "string" ? metadata.ls_model_name : (model.id.at(-1) ?? "model");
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
    // Of several choices, `invoke` returns the first.
    if (index.completion > 0) return;
    this.#scopes.get(runId)?.reply?.stream((fields?.chunk as ChatGeneration | undefined)?.message ?? token);
  }

  override handleLLMEnd(output: LLMResult, runId: string): void {
    const scope = this.#leave(runId);
    const message = (output.generations[0]?.[0] as ChatGeneration | undefined)?.message as AIMessage | undefined;
    if (!scope) return;
    this.#timeline?.end(runId, "completed", { output: message });
    if (message) this.#presenter.modelEnded(scope.task, message, scope.reply);
  }

  override handleLLMError(error: Error, runId: string): void {
    const scope = this.#leave(runId);
    if (!scope) return;
    this.#endWith(error, runId);
    scope.reply?.fail();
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
    const { task, inTool, span } = this.#scopeAround(parentId, metadata);
    if (!task) return;
    const args = parsedIfJson(input);
    const { call, sideEffect } = this.#presenter.tools.start(inTool ? { ...task, inTool } : task, callId, name, args);
    this.#scopes.set(runId, { task, inTool: true, call, span: runId });
    this.#timeline?.start("tool", runId, name, span, { task_id: task.id, message_id: call.message, args });
    if (sideEffect) await this.#stage.port.stored();
  }

  override handleToolEnd(output: unknown, runId: string): void {
    const call = this.#leave(runId)?.call;
    if (!call) return;
    this.#timeline?.end(runId, "completed", { output });
    this.#presenter.tools.end(call, output);
  }

  override handleToolError(error: Error, runId: string): void {
    if (isParentCommand(error)) return this.handleToolEnd(error.command, runId);
    const call = this.#leave(runId)?.call;
    if (!call) return;
    this.#endWith(error, runId);
    if (!isGraphBubbleUp(error)) this.#presenter.tools.fail(call, `Error: ${error?.message}`);
  }

  #startTask(task: Task, taskNs: string, runId: string, parentSpan: string | undefined): void {
    const again = this.#started.has(task.id);
    if (again || task.replaces) this.#abandon((task.replaces ?? task).id);
    this.#started.add(task.id);
    this.#tasks.set(taskNs, task);
    this.#scopes.set(runId, { task, inTool: task.inTool, isTask: true, span: runId });
    if (this.#noteNodes) this.#stage.journal.add({ t: "task", task: task.id, node: task.name });
    const ids = { task_id: task.id, parent_task_id: task.path.at(-2)?.id };
    this.#timeline?.start("node", runId, task.name, parentSpan, ids);
    this.#presenter.taskStarted(task, again);
  }

  /** An attempt that timed out has no end of its own, and may go on calling back beside the next one. */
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

  /** What runs under something that is not followed here, such as a retriever, is as private as what a tool runs. */
  #scopeAround(parentId: string | undefined, metadata: Fields | undefined): Scope {
    const known = parentId === undefined ? ROOT : this.#scopes.get(parentId);
    return known ?? { task: this.#tasks.get(metadata?.langgraph_checkpoint_ns as string), inTool: true };
  }

  #leave(runId: string): Scope | undefined {
    const scope = this.#scopes.get(runId);
    this.#scopes.delete(runId);
    return scope;
  }

  #endWith(error: Error, runId: string): void {
    if (isGraphBubbleUp(error)) this.#timeline?.end(runId, "interrupted");
    else this.#timeline?.end(runId, "failed", { error: String(error) });
  }
}
