import { isGraphBubbleUp } from "@langchain/langgraph";
import type { Fields } from "../../../protocol/view.ts";
import { plainError } from "../../errors.ts";
import type { Answer, Audience, Fact, Failed, HearingRequest, Question, Role, WireValue } from "../../facts.ts";
import { toJson } from "../../json.ts";
import { taskNamespaceIn } from "../internals/tasks.ts";
import type { Agent } from "./agents.ts";
import type { Given } from "./changes.ts";

/** Every model call is given all of a conversation's files, which the debug log would otherwise store again each time. */
const LONGEST_DEBUG_TEXT = 64 * 1024;

export interface HearingOptions extends HearingRequest {
  /** Each task of a step waits for this before it starts. */
  beforeStep?: (() => Promise<void>) | undefined;
  /** Hears of each graph or subgraph before it starts. */
  onGraph?: ((graph: object) => void) | undefined;
  /** Turn a tool's result into the form in which the gateway keeps it, and back. */
  pack(value: unknown): Promise<WireValue>;
  unpack(value: WireValue): Promise<unknown>;
}

/** What one of LangChain's runs passes on to the runs inside it. */
export interface Surroundings {
  /** The nearest span, this run or one around it. */
  span?: string | undefined;
  /** The innermost task. `role` is set only where no tool lies between. */
  task?: { id: string; ns: string; given: Given; agent: Agent | undefined } | undefined;
  role?: Role | undefined;
  inTool?: boolean | undefined;
  aside?: "structured" | "edge" | undefined;
}

export interface Run extends Surroundings {
  kind: "chain" | "task" | "model" | "tool";
  /** How many more times than once each of the run's callbacks is made. See `isRepeat`. */
  repeats?: number;
}

/** The runs of LangChain that are under way in one attempt, and the way from them to the gateway. */
export class Runs {
  readonly audience: Audience;
  readonly options: HearingOptions;
  /** The running tasks, by their own namespace. */
  readonly tasks = new Map<string, Run>();
  closed = false;
  readonly #runs = new Map<string, Run>();

  constructor(audience: Audience, options: HearingOptions) {
    this.audience = audience;
    this.options = options;
  }

  close(): void {
    this.closed = true;
    this.#runs.clear();
    this.tasks.clear();
  }

  get(id: string | undefined): Run | undefined {
    return id === undefined ? undefined : this.#runs.get(id);
  }

  enter<Entered extends Run>(id: string, run: Entered): Entered {
    this.#runs.set(id, run);
    return run;
  }

  leave(id: string): Run | undefined {
    const run = this.#runs.get(id);
    this.#runs.delete(id);
    return run;
  }

  around(parentId: string | undefined, metadata: Fields | undefined): Surroundings {
    const run = this.get(parentId);
    if (!run) return parentId ? { span: parentId, task: this.tasks.get(taskNamespaceIn(metadata) ?? "")?.task } : {};
    const { span, task, role, inTool, aside } = run;
    return { span, task, role, inTool, aside };
  }

  /**
   * Inside a `task()`, older releases of LangChain hold a handler more than once, and make each callback once for each
   * copy. Counting a run's starts tells how many copies of each token to drop.
   */
  isRepeat(id: string): boolean {
    const run = this.#runs.get(id);
    if (run) run.repeats = (run.repeats ?? 0) + 1;
    return run !== undefined;
  }

  /** A graph that works must not fail because something that it made cannot be reported. Returns whether it was. */
  report(make: () => Fact): boolean {
    if (this.closed) return true;
    try {
      this.audience.fact(make());
      return true;
    } catch (error) {
      this.unheard(error);
      return false;
    }
  }

  /** Reports that a span has ended in an error, or in an interrupt. */
  reportThrown(id: string, error: unknown, more?: Partial<Failed>): void {
    this.report(() =>
      isGraphBubbleUp(error) ? { t: "paused", id } : { t: "failed", id, error: plainError(error), ...more },
    );
  }

  unheard(error: unknown): undefined {
    if (!this.closed) this.audience.fact({ t: "unheard", error: plainError(error) });
  }

  /** Rejects if the run is stopped, before the question or while it waits. */
  async ask(question: Question): Promise<Answer> {
    this.refuseIfClosed();
    const answer = await this.audience.ask(question);
    this.refuseIfClosed();
    return answer;
  }

  refuseIfClosed(): void {
    if (this.closed) throw new Error("The run has been stopped.");
  }

  forDebug(value: unknown): unknown {
    return this.options.debug && value !== undefined ? toJson(value, LONGEST_DEBUG_TEXT) : undefined;
  }
}
