import { isDeepStrictEqual } from "node:util";
import type { ToolEnd } from "../../engines/facts.ts";
import type { PlainMessage } from "../../engines/messages.ts";
import { WITHHELD } from "./unpassed.ts";
import { isClearedResult, isErrorResult, rejectionIn } from "../../engines/agent-messages.ts";
import type { NotedResult, Told, ToolCall } from "../journal/notes.ts";
import { digest } from "./content.ts";
import type { Holds } from "./holds.ts";
import type { Stage } from "./stage.ts";
import type { Task } from "./task.ts";
import type { ToolCalls } from "./tool-calls.ts";
import { shownOfResult, showsResults } from "./tool-rules.ts";

/** A longer result is not copied into the journal, as it is among the thread's values already. */
const NOTED_CHARS = 2048;

/** What the gateway knows of a call that it did not let run. */
export type Marks = Pick<Told, "rejected" | "interrupted">;

/** A tool that has ended. */
export interface Ended {
  /** The task that made the call. */
  caller: Task;
  call: ToolCall;
  marks: Marks;
  /** The key of the try that has kept the tool's result, if one has. */
  keptBy?: string | undefined;
}

interface Outcome extends Ended {
  message: PlainMessage;
  /** The tool gave no message, so no history holds its result. */
  bare?: boolean;
}

/** Gives each call the result that the model gets, which middleware or a later node may have made of the tool's own. */
export class ToolResults {
  readonly #stage: Stage;
  readonly #calls: ToolCalls;
  readonly #holds: Holds;
  /** The results that middleware may still change, before their task returns them. */
  #wrapped: Outcome[] = [];

  constructor(stage: Stage, calls: ToolCalls, holds: Holds) {
    this.#stage = stage;
    this.#calls = calls;
    this.#holds = holds;
  }

  /** The call is made again, as middleware does for a retry. */
  restarted(call: ToolCall): void {
    this.#take((each) => each.call === call);
  }

  returned(ended: Ended, { message, value }: Pick<ToolEnd, "message" | "value">): void {
    const content = typeof value === "string" ? value : JSON.stringify(value ?? null);
    this.#arrived({ ...ended, message: message ?? { type: "tool", status: "success", content }, bare: !message });
  }

  threw(ended: Ended, error: string): void {
    this.#arrived({ ...ended, message: { type: "tool", status: "error", content: error } });
  }

  /**
   * A task has returned a result. A call that is rejected, or has bad arguments, gets it without its tool running.
   * `isNewest` says that no answer comes after it.
   */
  answered(task: Task, message: PlainMessage, isNewest: boolean): void {
    const own = this.#wrapped.find(({ caller, call }) => caller === task && call.id === message.tool_call_id);
    if (own) {
      this.#take((each) => each === own);
      const keptBy = isDeepStrictEqual(own.message.content, message.content) ? own.keptBy : undefined;
      return this.#deliver({ ...own, message, keptBy, bare: false });
    }
    // A task around the tool's own returns the result again, maybe after context editing has cleared it.
    if (this.#withResult(message.id)) return isNewest ? this.changed(task, message, false) : undefined;
    this.#holds.callIsDue(task, message.tool_call_id);
    const call = this.#calls.find(task, message.tool_call_id).findLast((each) => !each.result);
    if (call) this.#deliver({ caller: task, call, marks: {}, message });
    else this.changed(task, message, false);
  }

  /** A task has returned the result of a call that has one already. With `differs`, the engine has seen that it is new. */
  changed(task: Task, message: PlainMessage, differs: boolean): void {
    const candidates = this.#calls.find(task, message.tool_call_id);
    const call = this.#withResult(message.id) ?? (candidates.length === 1 || differs ? candidates.at(-1) : undefined);
    const before = call?.result;
    if (!call || !before || !candidates.includes(call) || this.#holds.isBlocked(call)) return;
    if (isClearedResult(message)) return;
    // A rewritten result often has no status, and neither has the one that older releases make of an error.
    const status = message.status ?? (isErrorResult(message) ? "error" : before.status);
    const looksNew =
      status !== before.status || (status === "success" && this.#digestOf(call, message) !== before.digest);
    if (!looksNew && !differs) return;
    const told = this.#note({ caller: task, call, marks: before.marks ?? {}, message: { ...message, status } });
    const isVisible = looksNew || told.summary !== undefined;
    if (!this.#holds.reviseResult(task, call, told) && isVisible) this.#calls.show(call, told);
  }

  /** A task has removed a result from the state, and has left the call. */
  removed(id: string): void {
    const call = this.#withResult(id);
    if (call?.result?.digest === undefined) return;
    const { status, marks } = call.result;
    this.#calls.note(call, { status, content: WITHHELD });
    this.#calls.show(call, { status: status === "error" ? "error" : "ok", ...marks });
  }

  /** What the task has not returned was a call of the middleware's own, which is shown as its tool answered it. */
  taskCompleted(task: Task): void {
    for (const outcome of this.#take(({ caller }) => caller === task)) this.#deliver(outcome);
  }

  /** A task that pauses makes its calls again. If it fails, its middleware has passed nothing that they returned. */
  taskLeft(task: Task, failed: boolean): void {
    for (const outcome of this.#take(({ caller }) => caller === task)) if (failed) this.#withhold(outcome);
  }

  runEnded(): void {
    for (const outcome of this.#take(() => true)) this.#withhold(outcome);
  }

  #arrived(outcome: Outcome): void {
    this.#calls.ended(outcome.call);
    if (outcome.caller.wrapsTools) this.#wrapped.push(outcome);
    else this.#deliver(outcome);
  }

  #deliver(outcome: Outcome): void {
    if (!this.#stage.shown.has(outcome.call.message)) return;
    this.#holds.showResult(outcome.caller, outcome.call, this.#note(outcome));
  }

  #withhold(outcome: Outcome): void {
    const { call, message, marks } = outcome;
    if (isErrorResult(message)) return this.#deliver(outcome);
    this.#calls.note(call, { status: "success", content: WITHHELD });
    this.#calls.show(call, { status: "ok", ...marks });
  }

  /** Notes the result for settling, and returns what clients may be told of it. */
  #note({ call, message, marks: given, keptBy, bare }: Outcome): Told {
    const { rules } = this.#stage;
    const { id, content } = message;
    const status = statusOf(message);
    const rejected = given.rejected ?? rejectionIn(message);
    const marks = { ...given, ...(rejected && status === "error" && { rejected }) };
    const isLong = (typeof content === "string" ? content : JSON.stringify(content)).length > NOTED_CHARS;
    const stored =
      isLong && keptBy && !bare ? { keptBy, content: undefined } : { content: isLong && bare ? "" : content };
    const noted: NotedResult = { id, status, ...stored, digest: this.#digestOf(call, message) };
    this.#calls.note(call, Object.keys(marks).length > 0 ? { ...noted, marks } : noted);
    const result_id = rules.open ? id : undefined;
    if (status === "error") return { status, result_id, ...marks, ...(rules.open && { summary: content }) };
    return { status: "ok", result_id, ...marks, ...shownOfResult(this.#stage, call.name, message) };
  }

  /** It is missing where clients see nothing of a result's content. */
  #digestOf({ name }: ToolCall, { content, artifact }: PlainMessage): string | undefined {
    if (!showsResults(this.#stage.rules, name)) return undefined;
    return digest((typeof content === "string" ? content : JSON.stringify(content)) + JSON.stringify(artifact ?? null));
  }

  #withResult(id: string | undefined): ToolCall | undefined {
    const { journal, shown } = this.#stage;
    const call = id === undefined ? undefined : journal.results.get(id);
    return call && shown.has(call.message) ? call : undefined;
  }

  #take(isTaken: (outcome: Outcome) => boolean): Outcome[] {
    if (this.#wrapped.length === 0) return [];
    const taken = this.#wrapped.filter(isTaken);
    this.#wrapped = this.#wrapped.filter((outcome) => !taken.includes(outcome));
    return taken;
  }
}

function statusOf(message: PlainMessage): NotedResult["status"] {
  return isErrorResult(message) ? "error" : "success";
}
