import { createHash, randomUUID } from "node:crypto";
import { AIMessage, ToolMessage, type BaseMessage, type UsageMetadata } from "@langchain/core/messages";
import { isFields } from "../protocol/parse.ts";
import { answerOf, messagesIn, updatesOf } from "./content.ts";
import { toJson } from "./json.ts";
import { Reply } from "./reply.ts";
import type { Stage } from "./stage.ts";
import type { Task } from "./task.ts";
import { ToolCalls } from "./tool-calls.ts";

/** Decides what clients see of each task, and turns that into events. */
export class Presenter {
  readonly tools: ToolCalls;
  readonly #stage: Stage;
  /** The model calls of each running task. */
  readonly #replies = new Map<Task, Reply[]>();

  constructor(stage: Stage) {
    this.#stage = stage;
    this.tools = new ToolCalls(stage);
  }

  taskStarted(task: Task, again: boolean): void {
    if (again) this.#stage.shown.discardUnfinished(task);
    if (isVisible(task)) this.#stage.port.emit({ type: "node.started", payload: task.identity });
  }

  taskCompleted(task: Task, output: unknown): void {
    for (const reply of this.#takeReplies(task)) reply.complete();
    this.#showReturned(task, messagesIn(output));
    if (!isVisible(task)) return;
    const changed_fields = [...new Set(updatesOf(output).map(([field]) => field))];
    this.#stage.port.emit({ type: "node.completed", payload: { ...task.identity, changed_fields } });
  }

  /** The task threw, or was interrupted or drained and will start again. */
  taskLeft(task: Task, failed: boolean): void {
    for (const reply of this.#takeReplies(task)) reply.fail();
    if (failed && isVisible(task)) this.#stage.port.emit({ type: "node.failed", payload: task.identity });
  }

  /** Returns nothing for a call that clients do not see. */
  modelStarted(task: Task, key: string): Reply | undefined {
    if (!isVisible(task) || task.rule.text === "hidden") return undefined;
    const replies = this.#replies.get(task) ?? [];
    // A call that follows a failed one is its retry or its fallback.
    this.#stage.shown.discard(replies.filter((reply) => reply.state === "failed").flatMap((reply) => reply.messageIds));
    const reply = new Reply(this.#stage, this.tools, task, key);
    this.#replies.set(task, [...replies, reply]);
    return reply;
  }

  modelEnded(task: Task, message: AIMessage, reply: Reply | undefined): void {
    reply?.complete(message);
    // A node that returns a copy of a hidden call's text, or of a cut thought, has chosen to show it.
    this.#markSeen(task, message, reply, reply !== undefined && task.rule.text !== "thinking");
    if (!message.usage_metadata) return;
    const { input_tokens = 0, output_tokens = 0, total_tokens = 0 } = message.usage_metadata as Partial<UsageMetadata>;
    this.#stage.journal.add({ t: "usage", usage: { input_tokens, output_tokens, total_tokens } });
  }

  custom(task: Task | undefined, written: unknown): void {
    const { journal, shown, port } = this.#stage;
    const data = toJson(written);
    const { id, name, type } = isFields(data) ? data : ({} as Record<string, unknown>);
    const custom = typeof id === "string" || typeof id === "number" ? String(id) : undefined;
    const earlier =
      custom === undefined ? undefined : [...journal.messages.values()].findLast((note) => note.custom === custom);
    const opened =
      earlier && shown.has(earlier.id)
        ? { message_id: earlier.id }
        : shown.open({ steps: shown.stepsOf(task), custom });
    const label = [name, type].find((each) => typeof each === "string") ?? "custom";
    port.emit({ type: "custom", payload: { ...opened, name: label, data } });
  }

  #showReturned(task: Task, messages: BaseMessage[]): void {
    if (messages.length === 0) return;
    const given =
      isFields(task.input) && Array.isArray(task.input.messages) ? (task.input.messages as (BaseMessage | null)[]) : [];
    const old = new Set<unknown>([...given, ...given.flatMap((message) => message?.id ?? [])]);
    const fresh = messages.filter(
      (message) => !old.has(message) && !old.has(message.id) && !this.#isSeen(`id ${message.id}`),
    );
    const unseen = fresh.filter((message) => AIMessage.isInstance(message) && !this.#isSeen(textKey(task, message)));
    for (const message of fresh) {
      if (ToolMessage.isInstance(message)) this.tools.answered(task, message);
      if (!unseen.includes(message)) continue;
      const hidden = task.inTool || task.rule.text === "hidden";
      const reply = hidden ? undefined : new Reply(this.#stage, this.tools, task, randomUUID());
      reply?.complete(message as AIMessage);
      this.#markSeen(task, message, reply, !task.inTool);
    }
  }

  /** The tasks around this one return the same message again, and so may this one, or a copy with a new id. */
  #markSeen(task: Task, message: BaseMessage, reply: Reply | undefined, copiesToo: boolean): void {
    const keys = copiesToo ? task.path.map((each) => textKey(each, message)) : [];
    if (message.id) keys.push(`id ${message.id}`);
    this.#stage.journal.add({ t: "seen", keys, as: reply?.messageIds[0] ?? null });
  }

  /** What was discarded counts as unseen. */
  #isSeen(key: string): boolean {
    const shownAs = this.#stage.journal.seen.get(key);
    return shownAs === null || (shownAs !== undefined && this.#stage.shown.has(shownAs));
  }

  #takeReplies(task: Task): Reply[] {
    const replies = this.#replies.get(task) ?? [];
    this.#replies.delete(task);
    return replies;
  }
}

function isVisible(task: Task): boolean {
  return !task.hook && !task.inTool;
}

function textKey(task: Task, message: BaseMessage): string {
  const calls = (message as AIMessage).tool_calls?.map((call) => call.id).join();
  return createHash("sha1")
    .update(`${task.id} ${answerOf(message) || calls}`)
    .digest("base64url");
}
