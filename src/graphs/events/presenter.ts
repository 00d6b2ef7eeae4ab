import type { Changes, ModelStart, TaskEnd, ToolEnd } from "../../engines/facts.ts";
import type { PlainMessage } from "../../engines/messages.ts";
import { tellsModelError } from "../../engines/agent-messages.ts";
import type { Ending, HeldAnswer, ToolCall } from "../journal/notes.ts";
import { Answers } from "./answers.ts";
import { Cards } from "./cards.ts";
import { answerOf, openCalls } from "./content.ts";
import { Holds } from "./holds.ts";
import { ModelReply } from "./model-reply.ts";
import type { Stage } from "./stage.ts";
import { speaks, type Task } from "./task.ts";
import { ToolCalls } from "./tool-calls.ts";
import { ToolResults, type Ended } from "./tool-results.ts";

const MODEL_FAILED = "The agent could not get an answer from its model.";

/** The model calls of one running task. */
interface Calls {
  /** Those that are shown as they are made. */
  replies: ModelReply[];
  /** Those that have ended, by the id of their message. With `waits`, the message is shown only if the task returns it. */
  ended: Map<string | undefined, { ending: Ending; waits: boolean }>;
}

/** Decides what clients see of each task, and turns that into events. */
export class Presenter {
  readonly tools: ToolCalls;
  readonly cards: Cards;
  readonly #stage: Stage;
  readonly #answers: Answers;
  readonly #holds: Holds;
  readonly #results: ToolResults;
  readonly #calls = new Map<Task, Calls>();

  constructor(stage: Stage) {
    this.#stage = stage;
    this.tools = new ToolCalls(stage);
    this.cards = new Cards(stage);
    this.#answers = new Answers(stage, this.tools, this.cards);
    this.#holds = new Holds(stage, this.#answers, this.tools);
    this.#results = new ToolResults(stage, this.tools, this.#holds);
  }

  taskStarted(task: Task, again: boolean): void {
    if (again) this.#stage.shown.discardUnfinished(task);
    if (task.replaces) this.#stage.shown.discardUnfinished(task.replaces);
    this.#holds.taskStarted(task);
    if (isVisible(task)) this.#stage.port.emit({ type: "node.started", payload: task.identity });
  }

  taskCompleted(task: Task, end: TaskEnd): void {
    try {
      const added = end.added.map((message) => this.#withoutError(message));
      const replaced = end.replaced?.map((message) => this.#withoutError(message));
      this.#conclude(task, { ...end, added, replaced });
    } finally {
      // The return value of a `task()` goes to its caller, and is no write to the state.
      const payload = { ...task.identity, changed_fields: task.role === "call" ? [] : end.fields };
      if (isVisible(task)) this.#stage.port.emit({ type: "node.completed", payload });
    }
  }

  /** The task threw, or was interrupted or drained and will start again. */
  taskLeft(task: Task, failed: boolean): void {
    for (const reply of this.#takeCalls(task).replies) reply.fail();
    this.#results.taskLeft(task, failed);
    if (failed && isVisible(task)) this.#stage.port.emit({ type: "node.failed", payload: task.identity });
  }

  /** Returns nothing for a call that clients do not see as it is made. */
  modelStarted(task: Task, key: string): ModelReply | undefined {
    if (!showsCalls(task) || this.#holds.holdsAnswersOf(task)) return undefined;
    const { replies } = this.#callsOf(task);
    // A call that follows a failed one is its retry or its fallback.
    this.#discard(replies.filter(hasFailed));
    const reply = new ModelReply(this.#stage, this.tools, task, key);
    replies.push(reply);
    return reply;
  }

  modelEnded(
    task: Task,
    message: PlainMessage,
    call: { reply: ModelReply | undefined; aside: ModelStart["aside"]; ending: Ending },
  ): void {
    const { reply, aside, ending } = call;
    reply?.complete(message, ending);
    const waits = !reply && showsCalls(task) && (aside === undefined || aside === "middleware");
    this.#callsOf(task).ended.set(message.id, { ending, waits });
    if (waits) return;
    // Copies count as seen only if the text was shown in full. A node that returns a copy of hidden or shortened text
    // has chosen to show it.
    this.#answers.markSeen(task, message, reply, reply !== undefined && task.rule.text !== "thinking");
  }

  pushed(task: Task, message: PlainMessage): void {
    if (message.type === "tool") return this.#results.answered(task, message, true);
    if (message.type === "ai" && !this.#isKnown(task, message, false, true))
      this.#add(task, message, openCalls([message]));
  }

  callStarts(task: Task, id: string | undefined, name: string): ToolCall {
    this.#holds.callIsDue(task, id);
    const call = this.tools.take(task, id, name);
    this.#results.restarted(call);
    return call;
  }

  /** `inside` is the part of the task that the tool's function was. */
  toolEnded(inside: Task, ended: Ended, outcome: ToolEnd | { error: string }): void {
    this.taskLeft(inside, false);
    this.#holds.toolEnded(ended.call, !("error" in outcome));
    if ("error" in outcome) this.#results.threw(ended, outcome.error);
    else this.#results.returned(ended, outcome);
  }

  /** The graph has returned, or waits for a person. */
  rests(how: "completed" | "paused"): void {
    if (how === "completed") this.#holds.runCompleted();
    else this.#holds.runPaused();
  }

  /** The run has been stopped or has failed. */
  withhold(): void {
    this.#results.runEnded();
    this.#holds.runEnded();
  }

  /** Makes what the task has shown agree with the messages that it returns. */
  #conclude(task: Task, end: TaskEnd): void {
    const { replies, ended } = this.#takeCalls(task);
    // A provider that gives every message the same id makes the task's own answer look like a change of the last one.
    const isOwn = ({ id }: PlainMessage) => ended.has(id);
    const added = [...end.added, ...(end.replaced?.filter(isOwn) ?? [])];
    const displaced = this.#holds.answerBefore(task);
    this.#discard(replies.filter((reply) => isSuperseded(reply, added)));
    this.#revise(task, { ...end, replaced: end.replaced?.filter((message) => !isOwn(message)) }, ended.size > 0);

    const said = added.filter(({ type }) => type === "ai");
    const isNew = (message: PlainMessage) =>
      ended.get(message.id)?.waits || !this.#isKnown(task, message, isOwn(message), message === said.at(-1));
    // Beside its structured output, an agent returns a message that spells that output out.
    const answers = end.structured ? [] : said.filter(isNew);
    // A node that stopped reading a model's stream may return the part that it had read.
    for (const reply of replies) {
      if (answers.length > 0) reply.fail();
      else reply.complete();
    }
    this.#discard(replies.filter(hasFailed));
    this.#holds.taskCompleted(task, end, answers.length > 0);

    const open = openCalls(added);
    const newest = added.findLastIndex(({ type }) => type === "ai");
    for (const [index, message] of added.entries()) {
      if (message.type === "tool") this.#results.answered(task, message, index > newest);
      else if (answers.includes(message)) this.#add(task, message, open, ended.get(message.id)?.ending, displaced);
      else if (end.structured) this.#answers.markSeen(task, message, undefined, true);
    }
    this.#results.taskCompleted(task);
    for (const reply of replies) {
      reply.release(open);
      const kept = said.find((message) => reply.shows(message));
      if (kept) this.#answers.remember(kept, reply);
    }
    const { journal } = this.#stage;
    const asks = open.size > 0 && task.path.length === 1 && !task.hook;
    if (asks && !journal.askers.has(task.name)) journal.add({ t: "asker", node: task.name });
  }

  /**
   * Follows what the task does to the newest answer and its results. A task that removes the user's message too is
   * summarising or trimming, and one that has had a model read the results is saving context. Neither takes anything back.
   */
  #revise(task: Task, { added, replaced = [], removed = [], userMessage }: Changes, askedModel: boolean): void {
    const goesOn = added.some(({ type }) => type === "ai");
    const savesContext = task.role === "model" || (goesOn && askedModel);
    for (const id of removed) {
      if (this.#holds.remove(task, id) || userMessage !== "stays") continue;
      this.#answers.takeBack(task, id, goesOn);
      if (!savesContext) this.#results.removed(id);
    }
    for (const message of replaced) {
      if (message.type === "tool") {
        if (!savesContext) this.#results.changed(task, message, true);
      } else if (message.type === "ai" && !this.#holds.reviseAnswer(task, message, true) && userMessage !== "removed") {
        this.#answers.follow(task, message, true);
      }
    }
  }

  /** Whether the message is held, shown or hidden already. If the task has changed it, that change is taken in. */
  #isKnown(task: Task, message: PlainMessage, isOwn: boolean, isNewest: boolean): boolean {
    if (!isOwn && this.#holds.reviseAnswer(task, message, false)) return true;
    if (!isOwn && isNewest) this.#answers.follow(task, message, false);
    return this.#answers.isSeen(task, message);
  }

  /** Shows or holds an AI message that no stream has shown. `open` is the calls that the task leaves for a tool to answer. */
  #add(task: Task, message: PlainMessage, open: Set<string | undefined>, ending?: Ending, displaced?: HeldAnswer) {
    if (!speaks(task) || task.rule.text === "hidden") return this.#answers.markSeen(task, message, undefined, true);
    if (!displaced && !this.#holds.holdsAnswersOf(task)) return this.#answers.show(task, message, { open, ending });
    // A call that the task has answered itself was shown when its tool ran.
    const tool_calls = message.tool_calls?.filter(({ id }) => open.has(id));
    this.#holds.holdAnswer(task, { ...message, tool_calls }, ending, displaced);
  }

  /** `modelRetryMiddleware` gives up with an answer that quotes the error, and the text of errors is private. */
  #withoutError(message: PlainMessage): PlainMessage {
    return !this.#stage.rules.open && tellsModelError(message) ? { ...message, content: MODEL_FAILED } : message;
  }

  #discard(replies: ModelReply[]): void {
    this.#stage.shown.discard(replies.flatMap((reply) => reply.withdraw()));
  }

  #callsOf(task: Task): Calls {
    if (!this.#calls.has(task)) this.#calls.set(task, { replies: [], ended: new Map() });
    return this.#calls.get(task)!;
  }

  #takeCalls(task: Task): Calls {
    const calls = this.#callsOf(task);
    this.#calls.delete(task);
    return calls;
  }
}

function hasFailed(reply: ModelReply): boolean {
  return reply.state === "failed";
}

/**
 * Whether a streamed reply must be taken back: the node returned it with other text, or an agent returned another. An
 * agent keeps one reply, however many its middleware asked the model for.
 */
function isSuperseded({ speaker, finished }: ModelReply, returned: PlainMessage[]): boolean {
  if (!finished) return false;
  const kept = returned.filter((message) => message.id === finished.id);
  if (kept.length > 0) return kept.every((message) => answerOf(message) !== finished.answer);
  return speaker.role === "model" && returned.length > 0;
}

function isVisible(task: Task): boolean {
  return !task.hook && speaks(task);
}

/** Whether the task's model calls are meant for the user. */
function showsCalls(task: Task): boolean {
  return isVisible(task) && task.role !== "tools" && task.rule.text !== "hidden";
}
