import { randomUUID } from "node:crypto";
import type { ModelStart, TaskEnd, ToolEnd } from "../../engines/facts.ts";
import type { PlainMessage } from "../../engines/messages.ts";
import type { FinishReason } from "../../protocol/view.ts";
import type { ToolCall } from "../journal/journal.ts";
import { Cards } from "./cards.ts";
import { answerOf, digest, openCalls } from "./content.ts";
import { finishReasonOf } from "./finish-reason.ts";
import { ModelReply } from "./model-reply.ts";
import type { Stage } from "./stage.ts";
import { speaks, type Task } from "./task.ts";
import { ToolCalls, type Marks } from "./tool-calls.ts";

const KEY_CHARS = 64 * 1024;

/** A tool that has ended. `task` is the inside of its function, and `caller` the task that made the call. */
interface Ended {
  task: Task;
  caller: Task;
  call: ToolCall;
  marks: Marks;
}

/** Decides what clients see of each task, and turns that into events. */
export class Presenter {
  readonly tools: ToolCalls;
  readonly cards: Cards;
  readonly #stage: Stage;
  /** The model calls of each running task. */
  readonly #replies = new Map<Task, ModelReply[]>();

  constructor(stage: Stage) {
    this.#stage = stage;
    this.tools = new ToolCalls(stage);
    this.cards = new Cards(stage);
  }

  taskStarted(task: Task, again: boolean): void {
    if (again) this.#stage.shown.discardUnfinished(task);
    if (task.replaces) this.#stage.shown.discardUnfinished(task.replaces);
    if (isVisible(task)) this.#stage.port.emit({ type: "node.started", payload: task.identity });
  }

  taskCompleted(task: Task, end: TaskEnd): void {
    try {
      this.#conclude(task, end);
    } finally {
      // The return value of a `task()` goes to its caller, and is no write to the state.
      const payload = { ...task.identity, changed_fields: task.role === "call" ? [] : end.fields };
      if (isVisible(task)) this.#stage.port.emit({ type: "node.completed", payload });
    }
  }

  /** The task threw, or was interrupted or drained and will start again. */
  taskLeft(task: Task, failed: boolean): void {
    for (const reply of this.#takeReplies(task)) reply.fail();
    if (failed && isVisible(task)) this.#stage.port.emit({ type: "node.failed", payload: task.identity });
  }

  /** Returns nothing for a call that clients do not see. */
  modelStarted(task: Task, key: string): ModelReply | undefined {
    if (!isVisible(task) || task.role === "tools" || task.rule.text === "hidden") return undefined;
    const replies = this.#replies.get(task) ?? [];
    // A call that follows a failed one is its retry or its fallback.
    this.#discard(replies.filter(hasFailed));
    const reply = new ModelReply(this.#stage, this.tools, task, key);
    this.#replies.set(task, [...replies, reply]);
    return reply;
  }

  modelEnded(
    task: Task,
    message: PlainMessage,
    call: { reply: ModelReply | undefined; aside: ModelStart["aside"]; cutOff: FinishReason | undefined },
  ): void {
    const { reply, aside, cutOff } = call;
    reply?.complete(message, cutOff);
    if (aside === "middleware") return;
    // Copies count as seen only if the text was shown in full. A node that returns a copy of hidden or shortened text
    // has chosen to show it.
    this.#markSeen(task, message, reply, reply !== undefined && task.rule.text !== "thinking");
  }

  pushed(task: Task, message: PlainMessage): void {
    if (!this.#isUnseenAnswer(task, message)) return;
    for (const reply of this.#showReturned(task, message)) reply.release(openCalls([message]));
  }

  callStarts(task: Task, id: string | undefined, name: string): ToolCall {
    return this.tools.take(task, id, name);
  }

  toolReturned({ task, call, marks }: Ended, result: ToolEnd): void {
    this.taskLeft(task, false);
    this.tools.end(call, result, marks);
  }

  toolFailed({ task, call, marks }: Ended, error: string): void {
    this.taskLeft(task, false);
    this.tools.fail(call, error, marks);
  }

  /** Makes what the task has shown agree with the messages that it returns. */
  #conclude(task: Task, { added, replaced = [], structured }: TaskEnd): void {
    const replies = this.#takeReplies(task);
    this.#discard(replies.filter((reply) => isSuperseded(reply, [...added, ...replaced])));
    // Beside its structured output, an agent returns a message that spells that output out.
    const answers = structured ? [] : added.filter((message) => this.#isUnseenAnswer(task, message));
    // A node that stopped reading a stream may return what it kept of it.
    for (const reply of replies) {
      if (answers.length > 0) reply.fail();
      else reply.complete();
    }
    this.#discard(replies.filter(hasFailed));

    for (const message of added) {
      if (message.type === "tool") this.tools.answered(task, message);
      else if (answers.includes(message)) replies.push(...this.#showReturned(task, message));
      else if (structured) this.#markSeen(task, message, undefined, true);
    }
    const open = openCalls(added);
    for (const reply of replies) reply.release(open);
    const { journal } = this.#stage;
    const asks = open.size > 0 && task.path.length === 1 && !task.hook;
    if (asks && !journal.askers.has(task.name)) journal.add({ t: "asker", node: task.name });
  }

  #isUnseenAnswer(task: Task, message: PlainMessage): boolean {
    return message.type === "ai" && !this.#isSeen(`id ${message.id}`) && !this.#isSeen(textKey(task, message));
  }

  #showReturned(task: Task, message: PlainMessage): ModelReply[] {
    const hidden = !speaks(task) || task.rule.text === "hidden";
    const reply = hidden ? undefined : new ModelReply(this.#stage, this.tools, task, randomUUID());
    reply?.complete(message, finishReasonOf(message));
    this.#markSeen(task, message, reply, true);
    return reply ? [reply] : [];
  }

  #discard(replies: ModelReply[]): void {
    this.#stage.shown.discard(replies.flatMap((reply) => reply.withdraw()));
  }

  /**
   * Keeps a message from being shown twice when this task, or one around it, returns it. With `copiesToo`, that also
   * holds for a message with the same text and a new id, unless a task outside the tool returns it as its own answer.
   */
  #markSeen(task: Task, message: PlainMessage, reply: ModelReply | undefined, copiesToo: boolean): void {
    const around = copiesToo ? task.path.filter(({ nest }) => nest === task.nest) : [];
    const keys = around.map((each) => textKey(each, message));
    if (message.id) keys.push(`id ${message.id}`);
    const as = reply?.messageIds[0] ?? null;
    this.#stage.journal.add({ t: "seen", keys, as });
    if (as) this.cards.place(message.id, as);
  }

  /** What was discarded counts as unseen. */
  #isSeen(key: string): boolean {
    const shownAs = this.#stage.journal.seen.get(key);
    return shownAs === null || (shownAs !== undefined && this.#stage.shown.has(shownAs));
  }

  #takeReplies(task: Task): ModelReply[] {
    const replies = this.#replies.get(task) ?? [];
    this.#replies.delete(task);
    return replies;
  }
}

function hasFailed(reply: ModelReply): boolean {
  return reply.state === "failed";
}

/**
 * Whether a streamed reply must be taken back: the node returned it with other text, or an agent returned another. An
 * agent keeps one reply, however many its middleware asked the model for.
 */
function isSuperseded({ task, finished }: ModelReply, returned: PlainMessage[]): boolean {
  if (!finished) return false;
  const kept = returned.filter((message) => message.id === finished.id);
  if (kept.length > 0) return kept.every((message) => answerOf(message) !== finished.answer);
  return task.role === "model" && returned.length > 0;
}

function isVisible(task: Task): boolean {
  return !task.hook && speaks(task);
}

function textKey(task: Task, message: PlainMessage): string {
  const text = `${answerOf(message) || message.tool_calls?.map((call) => call.id).join()}`;
  // Hashing megabytes would stall the pod. A task's texts that are so long differ in their length or near an end.
  const ends = text.length > 2 * KEY_CHARS && [text.length, text.slice(0, KEY_CHARS), text.slice(-KEY_CHARS)].join();
  return digest(`${task.id} ${ends || text}`);
}
