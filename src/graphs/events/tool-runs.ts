import { setImmediate as nextTurn } from "node:timers/promises";
import type { Failed, ToolAnswer, ToolEnd, ToolPause, ToolStart, WireValue } from "../../engines/facts.ts";
import { ERROR_CHARS } from "../../engines/json.ts";
import type { Message } from "../../protocol/view.ts";
import type { Packed } from "../values/values.ts";
import { rejectionOf } from "../../engines/agent-messages.ts";
import type { Nest, ToolCall } from "../journal/notes.ts";
import { showsAgentsIn } from "../rules.ts";
import type { Presenter } from "./presenter.ts";
import type { Stage } from "./stage.ts";
import { partInside, type Task } from "./task.ts";
import type { Timeline } from "./timeline.ts";
import type { Marks } from "./tool-results.ts";
import { ToolTries, type Verdict } from "./tool-tries.ts";

export interface ToolRunOptions {
  /** Stores a tool's result among the thread's values, and gets it back. */
  store(value: WireValue): Promise<Packed>;
  load(packed: Packed): Promise<WireValue>;
  /** Resolves when all that the run has written is as safe as `RunPort.durable` makes it. */
  durable(): Promise<void>;
}

/** What a span lies inside. */
export interface Surroundings {
  task: Task | undefined;
  nest: Nest | undefined;
  /** The key of the try of the innermost tool. It is missing if that tool does not really run. */
  within: string | undefined;
}

/** A tool between its start and its end. Its `task`, `nest` and `within` are what its own function lies inside. */
interface ToolRun extends Surroundings {
  task: Task;
  /** The task that has made the call. */
  caller: Task;
  call: ToolCall;
  marks: Marks;
  ended: { promise: Promise<void>; resolve(): void };
}

/** The tools that are running in one attempt. It decides whether each may start, and records how each ends. */
export class ToolRuns {
  /** The tools that an interrupt has left, innermost first. A static interrupt has no id. */
  readonly interrupted: { message: string; task: string; ids: string[] }[] = [];
  readonly #stage: Stage;
  readonly #presenter: Presenter;
  readonly #timeline: Timeline | undefined;
  readonly #tries: ToolTries;
  readonly #options: ToolRunOptions;
  readonly #runs = new Map<string, ToolRun>();
  /** The subgraphs with checkpoints that a tool's function is running, each with the key of that tool's try. */
  readonly #subgraphs = new Map<string, string>();
  /** By task and the tool around it: when the last interrupted call may pass its interrupt on. */
  readonly #leaving = new Map<string, Promise<unknown>>();
  #closed = false;

  constructor(
    stage: Stage,
    presenter: Presenter,
    timeline: Timeline | undefined,
    shown: Message[],
    options: ToolRunOptions,
  ) {
    this.#stage = stage;
    this.#presenter = presenter;
    this.#timeline = timeline;
    this.#tries = new ToolTries(stage, shown);
    this.#options = options;
  }

  get(id: string): Surroundings | undefined {
    return this.#runs.get(id);
  }

  close(): void {
    this.#closed = true;
    for (const { ended } of this.#runs.values()) ended.resolve();
    this.#runs.clear();
  }

  /** `graph` is the run of the graph that has the task. */
  taskStarted(task: Task, graph: string | undefined, { task: outer, within }: Surroundings): void {
    const { journal, shown } = this.#stage;
    const inTool = within !== undefined && outer?.id === journal.tries.get(within)?.tasks.at(-1);
    if (inTool && graph && !this.#subgraphs.has(graph) && task.role !== "call" && shown.head(task.ns)) {
      this.#subgraphs.set(graph, within);
      this.#tries.subgraphStarted(within);
    }
    this.#tries.taskStarted(task);
  }

  modelAsked(task: Task, within: string | undefined): void {
    this.#tries.modelAsked(task, within);
  }

  async start(question: ToolStart, { task, within }: Surroundings): Promise<ToolAnswer> {
    this.#refuseIfClosed();
    if (!task) return { does: "run", skip: [] };
    const { id, name, callId, args, harmless = false } = question;
    const call = this.#presenter.callStarts(task, callId, name);
    const skip = this.#tries.usedAnswers(task);
    const { key, verdict } = this.#tries.start({ task, within, call, id: callId, args, harmless });
    this.#presenter.tools.start(task, call, args, verdict.does === "run");
    const nest = { parent: call.message, speaks: showsAgentsIn(this.#stage.rules, name) };
    const inside = { task: partInside(task, nest), nest, within: key };
    this.#runs.set(id, { ...inside, caller: task, call, marks: marksOf(verdict), ended: withResolvers() });
    this.#timeline?.start("tool", id, name, question.parent, { task_id: task.id, message_id: call.message, args });
    switch (verdict.does) {
      case "run":
        if (verdict.waits) await this.#durable();
        return { does: "run", skip };
      case "return":
        return { does: "return", kept: await this.#options.load(verdict.result), callId: verdict.id, skip };
      case "throw":
        return { ...verdict, skip };
      case "tell":
        return {
          does: "tell",
          message: verdict.message,
          status: verdict.why === "responded" ? "success" : "error",
          skip,
        };
    }
  }

  async end(fact: ToolEnd): Promise<void> {
    const run = this.#leave(fact);
    if (!run) return;
    let keptBy: string | undefined;
    try {
      if (run.within && fact.handsOver) this.#tries.paused(run.within);
      else if (run.within && fact.kept !== undefined) {
        const result = await this.#options.store(fact.kept);
        if (!this.#closed) this.#tries.returned((keptBy = run.within), result);
      }
    } finally {
      run.ended.resolve();
      if (!this.#closed) {
        this.#timeline?.end(fact.id, "completed", { output: fact.output });
        this.#presenter.toolEnded(run.task, { ...run, keptBy }, fact);
      }
    }
  }

  fail(fact: Failed): void {
    const run = this.#leave(fact);
    if (!run) return;
    const { name = "Error", message } = fact.error;
    run.ended.resolve();
    if (run.within && fact.abandoned) this.#tries.abandoned(run.within, run.task);
    else if (run.within) this.#tries.threw(run.within, name, message.slice(0, ERROR_CHARS));
    this.#presenter.toolEnded(run.task, run, { error: `Error: ${message}` });
  }

  async pause(fact: ToolPause): Promise<void> {
    const run = this.#leave(fact);
    if (!run) return;
    const { call, task, within } = run;
    run.ended.resolve();
    if (within) this.#tries.paused(within);
    this.#timeline?.end(fact.id, "interrupted");
    this.#presenter.taskLeft(task, false);
    if (fact.interrupts) this.interrupted.push({ message: call.message, task: task.id, ids: fact.interrupts });
    // The task ends as soon as the interrupt reaches it, which would cut its other calls short.
    const beside = [...this.#runs.values()].filter(
      (each) => each.task.id === task.id && each.call.parent === call.parent,
    );
    // The first interrupt to reach the task is the one that is asked, so those that come later must stay behind it.
    const place = `${task.id} ${call.parent}`;
    const earlier = this.#leaving.get(place)?.then(() => nextTurn());
    const leaving = Promise.all([earlier, ...beside.map(({ ended }) => ended.promise)]);
    this.#leaving.set(place, leaving);
    await leaving;
  }

  async subgraphEnded(graph: string): Promise<void> {
    this.#refuseIfClosed();
    const key = this.#subgraphs.get(graph);
    this.#subgraphs.delete(graph);
    if (key && this.#tries.subgraphEnded(key)) await this.#durable();
  }

  /** Forgets the tools of a task that has been given up, though they may go on. */
  abandon(isInside: (run: Surroundings) => boolean): void {
    for (const [id, run] of this.#runs) {
      if (!isInside(run)) continue;
      this.#runs.delete(id);
      this.#timeline?.end(id, "interrupted");
      run.ended.resolve();
    }
  }

  #leave({ id, answers = [] }: { id: string; answers?: number[] | undefined }): ToolRun | undefined {
    const run = this.#runs.get(id);
    this.#runs.delete(id);
    if (run?.within) this.#tries.answered(run.within, answers);
    return run;
  }

  async #durable(): Promise<void> {
    await this.#options.durable();
    this.#refuseIfClosed();
  }

  #refuseIfClosed(): void {
    if (this.#closed) throw new Error("The run has been stopped.");
  }
}

function marksOf(verdict: Verdict): Marks {
  if (verdict.does !== "tell" || verdict.why === "responded") return {};
  return verdict.why === "unknown" ? { interrupted: true } : { rejected: rejectionOf(verdict.message) };
}

function withResolvers(): { promise: Promise<void>; resolve(): void } {
  let resolve = () => {};
  const promise = new Promise<void>((given) => (resolve = given));
  return { promise, resolve };
}
