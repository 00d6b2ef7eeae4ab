import { createHash, randomUUID } from "node:crypto";
import { AIMessage, ToolMessage, type BaseMessage, type UsageMetadata } from "@langchain/core/messages";
import { isFields } from "../../protocol/parse.ts";
import type { FinishReason } from "../../protocol/view.ts";
import { answerOf, messagesIn, openCalls, updatesOf } from "./content.ts";
import { finishReasonOf } from "./finish-reason.ts";
import { toJson } from "./json.ts";
import { ModelReply } from "./model-reply.ts";
import type { Stage } from "./stage.ts";
import { isAgentModel, newTo, speaks, type Task } from "./task.ts";
import { ToolCalls } from "./tool-calls.ts";
import { AGENT_OUTPUT, agentToolCall } from "../internals/create-agent.ts";

const KEY_CHARS = 64 * 1024;

/** Decides what clients see of each task, and turns that into events. */
export class Presenter {
  readonly tools: ToolCalls;
  readonly #stage: Stage;
  /** The model calls of each running task. */
  readonly #replies = new Map<Task, ModelReply[]>();
  /** Cards of `typedUi` that name a message which has not been shown yet, by the card's own message. */
  readonly #earlyCards = new Map<string, { about: string; name: string; data: unknown }>();

  constructor(stage: Stage) {
    this.#stage = stage;
    this.tools = new ToolCalls(stage);
  }

  taskStarted(task: Task, again: boolean): void {
    if (again) this.#stage.shown.discardUnfinished(task);
    if (task.replaces) this.#stage.shown.discardUnfinished(task.replaces);
    if (isVisible(task)) this.#stage.port.emit({ type: "node.started", payload: task.identity });
  }

  taskCompleted(task: Task, output: unknown): void {
    const fields = [...new Set(updatesOf(output).map(([field]) => field))];
    try {
      // Beside its structured output, an agent returns a message that spells that output out.
      const structured = isAgentModel(task) && fields.includes(AGENT_OUTPUT);
      this.#conclude(task, messagesIn(output), structured);
    } finally {
      const payload = { ...task.identity, changed_fields: task.call ? [] : fields };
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
    if (!isVisible(task) || agentToolCall(task.input) || task.rule.text === "hidden") return undefined;
    const replies = this.#replies.get(task) ?? [];
    // A call that follows a failed one is its retry or its fallback.
    this.#discard(replies.filter(hasFailed));
    const reply = new ModelReply(this.#stage, this.tools, task, key);
    this.#replies.set(task, [...replies, reply]);
    return reply;
  }

  modelEnded(task: Task | undefined, message: AIMessage, reply: ModelReply | undefined, cutOff?: FinishReason): void {
    reply?.complete(message, cutOff);
    // Copies count as seen only if the text was shown in full. A node that returns a copy of hidden or shortened text
    // has chosen to show it.
    if (task) this.#markSeen(task, message, reply, reply !== undefined && task.rule.text !== "thinking");
    if (!message.usage_metadata) return;
    const { input_tokens = 0, output_tokens = 0, total_tokens = 0 } = message.usage_metadata as Partial<UsageMetadata>;
    this.#stage.journal.add({ t: "usage", usage: { input_tokens, output_tokens, total_tokens } });
  }

  custom(task: Task | undefined, written: unknown): void {
    const { journal, shown, port } = this.#stage;
    const data = toJson(written);
    const { id, name, type, metadata } = isFields(data) ? data : ({} as Record<string, unknown>);
    const custom = typeof id === "string" || typeof id === "number" ? String(id) : undefined;
    const earlier = custom === undefined ? undefined : journal.customs.get(custom);
    const opened =
      earlier && shown.has(earlier)
        ? { message_id: earlier }
        : shown.open({ steps: shown.stepsOf(task), custom, parent: task?.nest?.parent });
    const label = [name, type].find((each) => typeof each === "string") ?? "custom";
    // An open graph's clients know its messages by the graph's own ids.
    const about = type === "ui" && !this.#stage.rules.open && isFields(metadata) ? metadata.id : undefined;
    const about_id = (typeof about === "string" && journal.seen.get(`id ${about}`)) || undefined;
    if (typeof about === "string" && !about_id) this.#earlyCards.set(opened.message_id, { about, name: label, data });
    else this.#earlyCards.delete(opened.message_id);
    port.emit({ type: "custom", payload: { ...opened, name: label, data, about_id } });
  }

  /** Sends the cards that waited for this message again, now that they can say which it is. */
  #placeCards({ id }: BaseMessage, about_id: string): void {
    for (const [message_id, { about, name, data }] of this.#earlyCards) {
      if (about !== id) continue;
      this.#earlyCards.delete(message_id);
      if (this.#stage.shown.has(message_id))
        this.#stage.port.emit({ type: "custom", payload: { message_id, name, data, about_id } });
    }
  }

  /** Makes what the task has shown agree with the messages that it returns. */
  #conclude(task: Task, all: BaseMessage[], structured: boolean): void {
    const replies = this.#takeReplies(task);
    this.#discard(replies.filter((reply) => isSuperseded(reply, all)));
    const returned = newTo(task, all);
    const answers = structured ? [] : returned.filter((message) => this.#isUnseenAnswer(task, message));
    // A node that stopped reading a stream may return what it kept of it.
    for (const reply of replies) {
      if (answers.length > 0) reply.fail();
      else reply.complete();
    }
    this.#discard(replies.filter(hasFailed));

    for (const message of returned) {
      if (ToolMessage.isInstance(message)) this.tools.answered(task, message);
      else if (answers.includes(message)) replies.push(...this.#showReturned(task, message as AIMessage));
      else if (structured) this.#markSeen(task, message, undefined, true);
    }
    const open = openCalls(returned);
    for (const reply of replies) reply.release(open);
    const { journal } = this.#stage;
    const asks = open.size > 0 && task.path.length === 1 && !task.hook;
    if (asks && !journal.askers.has(task.name)) journal.add({ t: "asker", node: task.name });
  }

  #isUnseenAnswer(task: Task, message: BaseMessage): boolean {
    return AIMessage.isInstance(message) && !this.#isSeen(`id ${message.id}`) && !this.#isSeen(textKey(task, message));
  }

  #showReturned(task: Task, message: AIMessage): ModelReply[] {
    const hidden = !speaks(task) || task.rule.text === "hidden";
    const reply = hidden ? undefined : new ModelReply(this.#stage, this.tools, task, randomUUID());
    reply?.complete(message, finishReasonOf({ message }));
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
  #markSeen(task: Task, message: BaseMessage, reply: ModelReply | undefined, copiesToo: boolean): void {
    const around = copiesToo ? task.path.filter(({ nest }) => nest === task.nest) : [];
    const keys = around.map((each) => textKey(each, message));
    if (message.id) keys.push(`id ${message.id}`);
    const as = reply?.messageIds[0] ?? null;
    this.#stage.journal.add({ t: "seen", keys, as });
    if (as) this.#placeCards(message, as);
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
 * Whether a streamed reply must be taken back: the node returned it with other text, or an agent did not return it. An
 * agent keeps one reply, however many its middleware asked the model for.
 */
function isSuperseded({ task, finished }: ModelReply, returned: BaseMessage[]): boolean {
  if (!finished) return false;
  const kept = returned.filter((message) => message.id === finished.id);
  return kept.length > 0 ? kept.every((message) => answerOf(message) !== finished.answer) : isAgentModel(task);
}

function isVisible(task: Task): boolean {
  return !task.hook && speaks(task);
}

function textKey(task: Task, message: BaseMessage): string {
  const calls = (message as AIMessage).tool_calls?.map((call) => call.id).join();
  const text = `${answerOf(message) || calls}`;
  // Hashing megabytes would stall the pod. A task's texts that are so long differ in their length or near an end.
  const ends = text.length > 2 * KEY_CHARS && [text.length, text.slice(0, KEY_CHARS), text.slice(-KEY_CHARS)].join();
  return createHash("sha1")
    .update(`${task.id} ${ends || text}`)
    .digest("base64url");
}
