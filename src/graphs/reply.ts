import type { AIMessage, AIMessageChunk, BaseMessage } from "@langchain/core/messages";
import type { TextChannel } from "../protocol/view.ts";
import { readText } from "./content.ts";
import type { ToolCall } from "./journal.ts";
import type { Stage } from "./stage.ts";
import type { Task } from "./task.ts";
import type { ToolCalls } from "./tool-calls.ts";

const THINKING_CHARS = 200;

/** One AI message on its way to clients: a message for each of its text channels and each of its tool calls. */
export class Reply {
  readonly task: Task;
  state: "open" | "complete" | "failed" = "open";
  readonly #stage: Stage;
  readonly #tools: ToolCalls;
  readonly #key: string;
  readonly #texts = new Map<TextChannel, string>();
  readonly #calls = new Map<unknown, ToolCall>();
  /** How many more characters of a "thinking" node's text are shown. */
  #room: number;
  #streamed = false;

  constructor(stage: Stage, tools: ToolCalls, task: Task, key: string) {
    this.#stage = stage;
    this.#tools = tools;
    this.task = task;
    this.#key = key;
    this.#room = task.rule.maxChars ?? THINKING_CHARS;
  }

  get messageIds(): string[] {
    return [...this.#texts.values(), ...[...this.#calls.values()].map((call) => call.message)];
  }

  /** Some clients report a token with no chunk. */
  stream(chunk: BaseMessage | string): void {
    if (this.task.rule.text === "whole" || this.state !== "open") return;
    if (typeof chunk === "string") return chunk ? this.#text("answer", chunk) : undefined;
    readText(chunk, this.#text);
    for (const { index, id, name, args } of (chunk as AIMessageChunk).tool_call_chunks ?? []) {
      // Chunks of parallel calls interleave. A provider that sends each call whole may give them all one index.
      const known = this.#calls.get(index ?? id);
      if (name && (!known || (id && known.id !== id && known.id !== known.message))) {
        if (known) this.#calls.set(known, known);
        this.#calls.set(index ?? id, this.#tools.ask(this.task, { id, name }, this.#key, args));
      } else if (known && args) this.#tools.moreArgs(known, args);
    }
  }

  /** Without a message, the node stopped reading the model's stream. */
  complete(message?: AIMessage): void {
    if (this.state !== "open") return;
    if (message && !this.#streamed) readText(message, this.#text);
    this.#close("complete");
    const unmatched = new Set(this.#calls.values());
    const invalid = message?.invalid_tool_calls ?? [];
    for (const request of [...(message?.tool_calls ?? []), ...invalid]) {
      const { id, name = "", args } = request;
      const streamed =
        [...unmatched].find((call) => call.id === id) ?? [...unmatched].find((call) => call.name === name);
      const call = streamed ?? this.#tools.ask(this.task, { id, name }, this.#key, JSON.stringify(args));
      unmatched.delete(call);
      this.#calls.set(call, call);
      if (invalid.some((each) => each === request)) this.#tools.fail(call, "The arguments were not valid JSON.");
      else this.#stage.journal.add({ t: "call", message: call.message, id: id || call.id, args });
    }
  }

  fail(): void {
    if (this.state === "open") this.#close("failed");
  }

  #close(state: "complete" | "failed"): void {
    this.state = state;
    for (const message_id of this.#texts.values()) {
      this.#stage.port.emit({
        type: "text.end",
        payload: { message_id, status: state === "failed" ? "partial" : state },
      });
    }
  }

  readonly #text = (given: TextChannel, whole: string): void => {
    const { port, shown } = this.#stage;
    this.#streamed = true;
    const thinking = this.task.rule.text === "thinking";
    const channel = thinking ? "thinking" : given;
    const text = thinking ? this.#cut(whole) : whole;
    if (!text) return;
    let message_id = this.#texts.get(channel);
    if (message_id === undefined) {
      const opened = shown.open({ steps: shown.stepsOf(this.task), reply: this.#key });
      message_id = opened.message_id;
      this.#texts.set(channel, message_id);
      port.emit({ type: "text.start", payload: { ...opened, channel, node: this.task.identity.node } });
    }
    port.emit({ type: "text.delta", payload: { message_id, text } });
  };

  #cut(text: string): string {
    const kept = Array.from(text).slice(0, this.#room);
    this.#room -= kept.length;
    return kept.join("");
  }
}
