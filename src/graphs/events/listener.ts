import type * as Facts from "../../engines/facts.ts";
import type { Message } from "../../protocol/view.ts";
import { noteAnswer, noteError } from "../history/flaws.ts";
import { outerNamespace, taskIdsIn } from "../../engines/namespaces.ts";
import type { Failure, MeterPort, Step } from "../port.ts";
import { groundingIn } from "./citations.ts";
import { finishReasonOf } from "./finish-reason.ts";
import { MeteredCall } from "./meter.ts";
import type { ModelReply } from "./model-reply.ts";
import { Presenter } from "./presenter.ts";
import type { Stage } from "./stage.ts";
import { partInside, taskFrom, type Task } from "./task.ts";
import { Timeline } from "./timeline.ts";
import { ToolRuns, type Surroundings, type ToolRunOptions } from "./tool-runs.ts";

export interface ListenerOptions extends ToolRunOptions {
  /** What the run's earlier attempts have shown. */
  shown: Message[];
  /** Note the node of each task, which a graph with static interrupts needs. */
  noteNodes: boolean;
  meter?: MeterPort | undefined;
}

interface ModelCall extends Surroundings {
  /** Missing for a call that clients do not see as it is made. */
  reply: ModelReply | undefined;
  aside: Facts.ModelStart["aside"];
  metered: MeteredCall | undefined;
}

const ROOT: Surroundings = { task: undefined, nest: undefined, within: undefined };

/** Follows the facts of one attempt of a run, and answers its engine's questions. Both must come in the engine's order. */
export class Listener {
  /** Resolves if a model call is refused. The run must then be aborted, or its middleware would retry the call. */
  readonly refusal: Promise<Failure>;
  #refuse: (failure: Failure) => void = () => {};
  readonly #meter: MeterPort | undefined;
  readonly #stage: Stage;
  readonly #presenter: Presenter;
  readonly #tools: ToolRuns;
  readonly #timeline: Timeline | undefined;
  readonly #noteNodes: boolean;
  /** The spans that are under way, by their ids. */
  readonly #running = new Map<string, Surroundings & { task: Task }>();
  readonly #models = new Map<string, ModelCall>();
  /** What lies inside each run that was never reported, or has been given up. */
  readonly #unknown = new Map<string, Surroundings>();
  /** Every task that has started, by its own namespace. */
  readonly #tasks = new Map<string, Task>();
  readonly #started = new Set<string>();
  #holding = false;
  #closed = false;

  constructor(stage: Stage, options: ListenerOptions) {
    this.#stage = stage;
    this.#noteNodes = options.noteNodes;
    this.#meter = options.meter;
    this.refusal = new Promise((resolve) => (this.#refuse = resolve));
    this.#presenter = new Presenter(stage);
    this.#timeline = stage.rules.debug ? new Timeline(stage.port) : undefined;
    this.#tools = new ToolRuns(stage, this.#presenter, this.#timeline, options.shown, options);
  }

  /** Never throws: a graph that works must not fail because something that it made cannot be shown. */
  hear(fact: Facts.Fact): void {
    if (this.#closed) return;
    try {
      this.#hear(fact);
    } catch (err) {
      this.#warn(err, fact.t);
    }
  }

  /** Rejects where the graph must not go on. What the question itself reports is taken in before this returns. */
  async answer(question: Facts.Question): Promise<Facts.Answer> {
    if (question.t === "tool") return this.#tools.start(question, this.#around(question));
    if (question.t === "tool.end") await this.#tools.end(question).catch((err: unknown) => this.#warn(err, question.t));
    else if (question.t === "tool.pause") await this.#tools.pause(question);
    else if (question.t === "subgraph.end") await this.#tools.subgraphEnded(question.id);
    else await this.#permit(question.id);
    return undefined;
  }

  /** Whether this run has held anything for a check, or will. LangGraph's own streams would show it unchecked. */
  get holds(): boolean {
    return this.#stage.rules.hold === true || this.#holding;
  }

  /** The graph has returned, or waits for a person. Call it before the run asks anything, as it may show held messages. */
  rests(how: "completed" | "paused"): void {
    this.#presenter.rests(how);
  }

  /** The run is being settled, so what is still held will never pass. */
  withhold(): void {
    this.#presenter.withhold();
  }

  /** Ignores whatever an aborted graph goes on to report, and lets no more tools start. */
  close(): void {
    if (this.#closed) return;
    this.#closed = true;
    for (const { metered } of this.#models.values()) metered?.cutShort();
    this.#models.clear();
    this.#tools.close();
    this.#timeline?.close();
  }

  /** Writes the run's failure to the debug log, unless a span has failed with it. */
  failed(error: Facts.PlainError): void {
    this.#timeline?.failRun(error);
  }

  /** Whether a task started in that graph's namespace. */
  ranIn(ns: string): boolean {
    return [...this.#tasks.values()].some((task) => task.ns === ns);
  }

  /** The message of the innermost tool that the interrupt was raised in. */
  parentOf({ id, static: isStatic, steps }: { id: string; static?: true; steps: Step[] }): string | undefined {
    const around = taskIdsIn(steps.at(-1)!.ns);
    return this.#tools.interrupted.find(({ task, ids }) =>
      isStatic ? ids.length === 0 && around.includes(task) : ids.includes(id),
    )?.message;
  }

  #hear(fact: Facts.Fact): void {
    switch (fact.t) {
      case "token": {
        const call = this.#models.get(fact.id);
        call?.metered?.token(fact.text);
        return call?.reply?.token(fact.text);
      }
      case "chunk": {
        const call = this.#models.get(fact.id);
        call?.metered?.chunk(fact.chunk);
        return call?.reply?.chunk(fact.chunk);
      }
      case "thought":
        return this.#models.get(fact.id)?.reply?.thinks();
      case "task":
        return this.#taskStarted(fact);
      case "task.end":
        return this.#taskEnded(fact);
      case "model":
        return this.#modelStarted(fact);
      case "model.end":
        return this.#modelEnded(fact);
      case "failed":
      case "paused":
        return this.#left(fact);
      case "custom":
        return this.#presenter.cards.write(this.#around(fact).task ?? this.#taskAt(fact), fact.data);
      case "pushed": {
        const task = this.#around(fact).task ?? this.#taskAt(fact);
        return task && this.#presenter.pushed(task, fact.message);
      }
      case "unheard":
        return this.#warn(fact.error, fact.t);
    }
  }

  #taskStarted(fact: Facts.TaskStart): void {
    const { id, taskNs, input } = fact;
    const around = this.#around(fact);
    const task = taskFrom(fact, this.#tasks.get(outerNamespace(taskNs)), around, this.#stage.rules);
    const again = this.#started.has(task.id);
    if (again || task.replaces) this.#abandon((task.replaces ?? task).id);
    this.#tools.taskStarted(task, fact.graph?.id, around);
    if (task.guards.length > 0 || this.#stage.rules.hold === true) this.#beginHolding();
    this.#started.add(task.id);
    this.#tasks.set(taskNs, task);
    this.#running.set(id, { task, nest: task.nest, within: around.within });
    if (this.#noteNodes) this.#stage.journal.add({ t: "task", task: task.id, node: task.name });
    const ids = { task_id: task.id, parent_task_id: task.path.at(-2)?.id };
    this.#timeline?.start("node", id, task.name, fact.parent, { ...ids, input });
    this.#presenter.taskStarted(task, again);
  }

  /** Clients of an open graph must know not to read its checkpoints, before one of those has the unchecked text. */
  #beginHolding(): void {
    if (!this.#holding && this.#stage.rules.open)
      this.#stage.port.emit({ type: "thread.updated", payload: { holds: true } });
    this.#holding = true;
  }

  #taskEnded(fact: Facts.TaskEnd): void {
    const span = take(this.#running, fact.id);
    if (!span) return;
    this.#timeline?.end(fact.id, "completed", { output: fact.output });
    this.#presenter.taskCompleted(span.task, fact);
  }

  #modelStarted(fact: Facts.ModelStart): void {
    const { id, name, aside, messages } = fact;
    const around = this.#around(fact);
    const { task } = around;
    if (task) this.#tools.modelAsked(task, around.within);
    const reply = task && !aside ? this.#presenter.modelStarted(task, id) : undefined;
    this.#models.set(id, { ...around, reply, aside, metered: this.#meter && new MeteredCall(this.#meter, fact) });
    this.#timeline?.start("model", id, name, fact.parent, { task_id: task?.id, messages });
  }

  async #permit(id: string): Promise<void> {
    const refusal = await this.#models.get(id)?.metered?.permit();
    if (refusal) this.#refuse(refusal);
    if (refusal ?? this.#closed) throw new Error(refusal?.message ?? "The run has been stopped.");
  }

  #modelEnded({ id, message, info }: Facts.ModelEnd): void {
    const call = take(this.#models, id);
    if (!call) return;
    const { task, nest, reply, aside, metered } = call;
    metered?.ended(message);
    this.#timeline?.end(id, "completed", { output: message });
    if (!message) return;
    if (!task) return;
    const ending = { cutOff: finishReasonOf(message, info), grounding: groundingIn(info) };
    this.#presenter.modelEnded(task, message, { reply, aside, ending });
    if (!nest) noteAnswer(this.#stage.journal, task.id, message);
  }

  #left(fact: Facts.Failed | Facts.Paused): void {
    const failed = fact.t === "failed";
    if (failed) this.#timeline?.fail(fact.id, fact.error);
    else this.#timeline?.end(fact.id, "interrupted");
    const span = take(this.#running, fact.id);
    if (span) return this.#presenter.taskLeft(span.task, failed);
    const call = take(this.#models, fact.id);
    if (failed) call?.metered?.failed();
    else call?.metered?.cutShort();
    call?.reply?.fail();
    if (!failed) return;
    if (!call) return this.#tools.fail(fact);
    const causes = causesOf(fact.error);
    if (call.task && !call.nest)
      noteError(this.#stage.journal, call.task.id, { causes, hadBlocks: fact.promptHasBlocks === true });
  }

  /** When a node times out and is retried, its first try reports no end and may go on calling back. This ends that try. */
  #abandon(taskId: string): void {
    const isInside = ({ task }: Surroundings) => task?.path.some(({ id }) => id === taskId) === true;
    for (const [id, call] of this.#models) {
      if (!isInside(call)) continue;
      this.#models.delete(id);
      call.metered?.cutShort();
      this.#timeline?.end(id, "interrupted");
    }
    this.#tools.abandon(isInside);
    for (const [id, span] of [...this.#running].reverse()) {
      if (!isInside(span)) continue;
      this.#running.delete(id);
      this.#timeline?.end(id, "interrupted");
      this.#presenter.taskLeft(span.task, true);
    }
  }

  /** What happens inside a run that is not known here, such as a retriever, is hidden as if a tool had started it. */
  #around(place: Facts.Place): Surroundings {
    const { parent } = place;
    if (parent === undefined) return ROOT;
    const known = this.#running.get(parent) ?? this.#tools.get(parent) ?? this.#models.get(parent);
    if (known) return { task: known.task, nest: known.nest, within: known.within };
    if (!this.#unknown.has(parent)) {
      const task = this.#taskAt(place);
      const nest = { parent: task?.nest?.parent, speaks: false };
      this.#unknown.set(parent, { task: task && partInside(task, nest), nest, within: undefined });
    }
    return this.#unknown.get(parent)!;
  }

  #taskAt({ taskNs = "" }: Facts.Place): Task | undefined {
    return this.#tasks.get(taskNs);
  }

  #warn(err: unknown, fact: string): void {
    this.#stage.log.warn({ err, fact }, "a part of the graph's output could not be shown");
  }
}

function take<Span>(spans: Map<string, Span>, id: string): Span | undefined {
  const span = spans.get(id);
  spans.delete(id);
  return span;
}

function causesOf(error: Facts.PlainError): Facts.PlainError[] {
  return [error, ...(error.cause ? causesOf(error.cause) : [])];
}
