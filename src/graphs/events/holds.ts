import { randomUUID } from "node:crypto";
import type { Changes, Guard } from "../../engines/facts.ts";
import type { PlainMessage } from "../../engines/messages.ts";
import { WITHHELD } from "./unpassed.ts";
import type { Ending, Held, HeldAnswer, Told, ToolCall } from "../journal/notes.ts";
import { isSameNest, withoutCalls, type Answers } from "./answers.ts";
import { answerOf, withoutThoughts } from "./content.ts";
import type { Stage } from "./stage.ts";
import { isWithin, speakerOf, type Task } from "./task.ts";
import type { ToolCalls } from "./tool-calls.ts";

/**
 * Keeps answers and tools' results from clients until the graph has checked them. There are two reasons to hold:
 *
 * - A guard, which is a hook of known middleware. What it awaits passes when the hook has run. If the graph goes on
 *   without that hook, or a hook puts an answer of its own after it, it is blocked.
 * - The rule `hold`. Any later node may be the check, so an answer passes only when the graph acts on it by running its
 *   tools, or when the graph ends. A result passes when a model is about to read it.
 *
 * All that is held is in the journal, so it outlives a pause or a crash. Settling drops from the state what never passed.
 */
export class Holds {
  readonly #stage: Stage;
  readonly #answers: Answers;
  readonly #tools: ToolCalls;
  /** What was already held when each running node started. */
  readonly #before = new Map<Task, Held[]>();
  /** What a later node has had the chance to check. */
  readonly #followed = new Set<Held>();

  constructor(stage: Stage, answers: Answers, tools: ToolCalls) {
    this.#stage = stage;
    this.#answers = answers;
    this.#tools = tools;
  }

  /** Whether the task's answers are held. A node whose text is shown as thinking gives none. */
  holdsAnswersOf(task: Task): boolean {
    return awaited(task, "answers").length > 0 || (this.#byRule && task.rule.text !== "thinking");
  }

  /** The held answer that a hook of this agent is looking at, if there is one. */
  answerBefore({ modelNode, ns }: Task): HeldAnswer | undefined {
    if (modelNode === undefined) return undefined;
    return this.#waiting.findLast((held): held is HeldAnswer => "message" in held && held.speaker.ns === ns);
  }

  /** A hook's answer that takes the place of a held one is checked by the guards that are still to come, if they run. */
  holdAnswer(task: Task, message: PlainMessage, ending: Ending | undefined, displaced?: HeldAnswer): void {
    const speaker = displaced?.speaker ?? speakerOf(task, this.#stage.shown);
    const awaits = displaced?.awaits.filter((node) => node !== task.name) ?? awaited(task, "answers");
    const guarded = !displaced && awaits.length > 0;
    const held = { key: randomUUID(), id: message.id, speaker, awaits, strict: guarded, message, ending, guarded };
    this.#stage.journal.add({ t: "held", ...held, state: "held" });
    this.#passIfFree(this.#stage.journal.held.get(held.key)!);
  }

  /** Shows the result now, unless it must wait. One that shows only its status is shown, and still kept for its guard. */
  showResult(task: Task, call: ToolCall, told: Told): void {
    const awaits = awaited(task, "results");
    const tells = told.summary !== undefined || told.artifact !== undefined;
    const waits = awaits.length > 0 || (this.#byRule && tells && !task.hook);
    if (!waits || !tells) this.#tools.show(call, told);
    if (!waits) return;
    const speaker = speakerOf(task, this.#stage.shown);
    const held = { key: call.message, id: call.result?.id, speaker, awaits, strict: false, call: call.message };
    this.#stage.journal.add({ t: "held", ...held, told: tells ? told : null, state: "held", revisedBy: null });
  }

  /** Takes a message that a task returns or pushes, if it is or was held. Returns false if it is none of those. */
  reviseAnswer(task: Task, message: PlainMessage, isNewest: boolean): boolean {
    const held = this.#find(task, message.id, isNewest) ?? this.#unnamedCopy(task, message);
    if (!held || !("message" in held) || held.state === "passed") return false;
    if (held.state === "held") this.#note(held, { id: message.id, message, revisedBy: task.id });
    return true;
  }

  /** The same for a result that a task has changed. */
  reviseResult(task: Task, call: ToolCall, told: Told): boolean {
    const held = this.#stage.journal.held.get(call.message);
    if (!held || !("call" in held) || held.state === "passed") return false;
    if (held.state === "held") this.#note(held, { id: call.result?.id, told: held.told && told, revisedBy: task.id });
    return true;
  }

  isBlocked(call: ToolCall): boolean {
    return this.#stage.journal.held.get(call.message)?.state === "blocked";
  }

  /** The task has removed a message from the state. Returns whether that message was waiting. */
  remove(task: Task, id: string): boolean {
    const held = this.#find(task, id, true);
    if (held?.state === "held") this.#drop(held);
    return held !== undefined && held.state !== "passed";
  }

  taskStarted(task: Task): void {
    const { journal } = this.#stage;
    if (journal.held.size === 0) return;
    for (const held of journal.held.values()) {
      const { path } = held.speaker;
      const startsOver = path.some(({ id }) => id === task.id) && !path.some(({ id }) => journal.finished(id));
      if (startsOver) this.#note(held, { state: "dropped" });
    }
    for (const held of this.#waiting.filter(({ speaker }) => speaker.ns === task.ns)) {
      // All of the agent's hooks have run, or have been passed over.
      if (task.role === "model" && (held.awaits.length > 0 || "call" in held)) this.#end(held);
      else if (task.role === "tools" && held.awaits.length === 0 && hasCalls(held)) this.#passWithEarlier(held);
    }
    if (this.#byRule && !task.hook) this.#before.set(task, this.#waiting);
  }

  /** Call it once the task's changes to held messages are taken in, and before the messages that it adds. */
  taskCompleted(task: Task, { added }: Changes, answers: boolean): void {
    for (const held of this.#before.get(task) ?? []) if (isWithin(held.speaker, task.ns)) this.#followed.add(held);
    this.#before.delete(task);
    const displaced = answers ? this.answerBefore(task) : undefined;
    for (const held of this.#waiting) {
      const { path, ns } = held.speaker;
      if (path.slice(0, -1).some(({ id }) => id === task.id)) this.#graphEnded(held, added);
      else if (task.modelNode !== undefined && ns === task.ns) this.#hookRan(held, task, answers, displaced);
      else if (answers && "call" in held && path.at(-1)!.id !== task.id && this.#followed.has(held)) this.#end(held);
    }
  }

  /** A tool is about to answer the call, or a node has answered it, so clients must have the call by now. */
  callIsDue(task: Task, callId: string | undefined): void {
    const asks = (held: Held): held is HeldAnswer =>
      "message" in held && isSameNest(held.speaker, task) && !!held.message.tool_calls?.some(({ id }) => id === callId);
    const held = [...this.#stage.journal.held.values()].findLast(asks);
    if (!held || held.state === "passed") return;
    if (held.state === "held" && held.awaits.length === 0 && !task.hook) this.#passWithEarlier(held);
    else this.#showCalls(held);
  }

  /** Nothing can check what an agent inside the tool has said, once the tool has ended. */
  toolEnded(call: ToolCall, returned: boolean): void {
    for (const held of this.#waiting.filter(({ speaker }) => speaker.nest?.parent === call.message)) {
      if (returned) this.#end(held);
      else this.#drop(held);
    }
  }

  runCompleted(): void {
    for (const held of this.#waiting) this.#end(held);
  }

  /** The person who is asked must see the calls that they decide on, and the answers that a node has checked. */
  runPaused(): void {
    for (const held of this.#waiting) {
      if (held.awaits.length === 0 && this.#followed.has(held)) this.#pass(held);
      else if ("message" in held) this.#showCalls(held);
    }
  }

  /** The run has been stopped or has failed, so nothing more will pass. */
  runEnded(): void {
    for (const held of this.#waiting) this.#block(held);
  }

  get #byRule(): boolean {
    return this.#stage.rules.hold === true;
  }

  get #waiting(): Held[] {
    return [...this.#stage.journal.held.values()].filter(({ state }) => state === "held");
  }

  #hookRan(held: Held, hook: Task, answers: boolean, displaced: Held | undefined): void {
    // Moderation leaves what it has flagged in the state, and adds a refusal after it.
    const precedesModel = hook.role === "before_model";
    if (answers && (precedesModel ? "call" in held : held === displaced)) return this.#block(held);
    if (held.awaits.length === 0) return;
    const awaits = held.awaits.filter((node) => node !== hook.name);
    // A result that ends the run, as with `returnDirect`, meets no hook. Once it has met one, it must meet its guard too.
    const strict = held.strict || (precedesModel && "call" in held);
    if (awaits.length < held.awaits.length || strict !== held.strict) this.#note(held, { awaits, strict });
    this.#passIfFree(held);
  }

  /** The subgraph that made it has ended. The task around that subgraph may have kept an answer to itself. */
  #graphEnded(held: Held, added: PlainMessage[]): void {
    if (!this.#byRule || (held.strict && held.awaits.length > 0)) return this.#end(held);
    const isReturned = (message: PlainMessage) =>
      "message" in held && (held.id ? message.id === held.id : answerOf(message) === answerOf(held.message));
    if ("message" in held && !added.some(isReturned)) return this.#drop(held);
    if (held.awaits.length > 0) this.#note(held, { awaits: [] });
    this.#followed.delete(held);
  }

  #passIfFree(held: Held): void {
    if (held.awaits.length === 0 && !this.#byRule) this.#pass(held);
  }

  /** No check is still to come. */
  #end(held: Held): void {
    if (held.strict && held.awaits.length > 0) this.#block(held);
    else this.#pass(held);
  }

  /** What the same graph said in earlier steps goes first, so that the transcript keeps the order of the conversation. */
  #passWithEarlier(last: Held): void {
    const step = (held: Held) => held.speaker.path.at(-1)!.checkpoint;
    for (const held of this.#waiting) {
      if (held === last) return this.#pass(held);
      if (isWithin(last.speaker, held.speaker.ns) && step(held) !== step(last)) this.#end(held);
    }
  }

  #pass(held: Held): void {
    this.#note(held, { state: "passed" });
    if ("call" in held) return held.told ? this.#tools.show(this.#callOf(held), held.told) : undefined;
    // A guard reads only the answer, so the model's reasoning has not passed it.
    const message = held.guarded ? withoutThoughts(held.message) : held.message;
    const { speaker, key, ending } = held;
    this.#answers.show(speaker, held.callsShown ? withoutCalls(message) : message, { key, ending });
  }

  #showCalls(held: HeldAnswer): void {
    if (held.callsShown || !hasCalls(held)) return;
    this.#note(held, { callsShown: true });
    const { type, id, tool_calls, invalid_tool_calls } = held.message;
    this.#answers.show(held.speaker, { type, id, content: "", tool_calls, invalid_tool_calls }, { key: held.key });
  }

  #block(held: Held): void {
    this.#note(held, { state: "blocked" });
    this.#withhold(held);
  }

  /** It is no longer in the state. */
  #drop(held: Held): void {
    this.#withhold(held);
    this.#note(held, { state: "dropped" });
  }

  /** A call still gets its status, as its tool has run. */
  #withhold(held: Held): void {
    if (!("call" in held)) return;
    const call = this.#callOf(held);
    this.#tools.note(call, { id: call.result!.id, status: call.result!.status, content: WITHHELD });
    if (held.told) this.#tools.show(call, { ...held.told, summary: undefined, artifact: undefined });
  }

  /** A message that was returned as a plain object got its id only from the reducer, and is known as the last without one. */
  #find(task: Task, id: string | undefined, isNewest: boolean): Held | undefined {
    const { held, seen } = this.#stage.journal;
    if (held.size === 0 || id === undefined) return undefined;
    const own = [...held.values()].filter(({ speaker }) => isWithin(speaker, task.ns));
    const newest = isNewest && !seen.has(`id ${id}`) ? own.findLast((each) => "message" in each) : undefined;
    return own.findLast((each) => each.id === id) ?? (newest?.id === undefined ? newest : undefined);
  }

  /** A task around a subgraph returns such a message with the id that it has got meanwhile. */
  #unnamedCopy(task: Task, message: PlainMessage): Held | undefined {
    const isCopy = (held: Held) => "message" in held && !held.id && answerOf(held.message) === answerOf(message);
    const isInside = ({ speaker }: Held) => speaker.path.slice(0, -1).some(({ id }) => id === task.id);
    return [...this.#stage.journal.held.values()].findLast((held) => isInside(held) && isCopy(held));
  }

  #callOf({ call }: { call: string }): ToolCall {
    return this.#stage.journal.calls.get(call)!;
  }

  #note({ key }: Held, news: Partial<Held> | { state: "dropped" }): void {
    this.#stage.journal.add({ t: "held", key, ...news });
  }
}

function awaited({ guards }: Task, what: Guard["checks"]): string[] {
  return guards.filter(({ checks }) => checks === what).map(({ node }) => node);
}

function hasCalls(held: Held): boolean {
  return "message" in held && Boolean(held.message.tool_calls?.length);
}
