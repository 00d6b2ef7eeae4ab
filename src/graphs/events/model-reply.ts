import type { CallChunk, Chunk } from "../../engines/facts.ts";
import type { PlainCall, PlainMessage } from "../../engines/messages.ts";
import type { Citation, FinishReason, TextChannel } from "../../protocol/view.ts";
import type { Ending, Speaker, ToolCall } from "../journal/notes.ts";
import type { InlineFile } from "../port.ts";
import { shownCitations } from "./citations.ts";
import { answerOf, hasThoughts, readText, type TakeText } from "./content.ts";
import { filesIn } from "./files.ts";
import { finishReasonOf } from "./finish-reason.ts";
import type { Stage } from "./stage.ts";
import type { ReplyIdentity, ToolCalls } from "./tool-calls.ts";

const THINKING_CHARS = 200;

/** A tool call as the model's finished message has it. */
interface RequestedCall extends PlainCall {
  invalid?: boolean;
}

/** One AI message on its way to clients: a message for each of its text channels, files and tool calls. */
export class ModelReply {
  readonly speaker: Speaker;
  state: "open" | "complete" | "failed" = "open";
  /** The AI message as the model gave it. */
  finished: { id: string | undefined; answer: string } | undefined;
  readonly #stage: Stage;
  readonly #tools: ToolCalls;
  #key: string;
  /** Only an open graph shows it. */
  #stateId: string | undefined;
  readonly #texts = new Map<TextChannel, string>();
  readonly #files: string[] = [];
  readonly #calls = new Map<unknown, ToolCall>();
  /** What has come token by token, on each of the model's own channels. */
  #streamed = { answer: "", thinking: "" };
  /** The model has had a thought whose text comes only with its finished message. */
  #blankThought = false;
  /** How many more characters of a "thinking" node's text are shown. */
  #charsLeft: number;
  #thoughtPart: unknown;
  #unknownCalls: RequestedCall[] = [];

  constructor(stage: Stage, tools: ToolCalls, speaker: Speaker, key: string) {
    this.#stage = stage;
    this.#tools = tools;
    this.speaker = speaker;
    this.#key = key;
    this.#charsLeft = speaker.rule.maxChars ?? THINKING_CHARS;
  }

  get messageIds(): string[] {
    return [...this.#texts.values(), ...this.#files, ...[...this.#calls.values()].map((call) => call.message)];
  }

  get key(): string {
    return this.#key;
  }

  /** The message that has the text of its answer. */
  get answerId(): string | undefined {
    return this.#texts.get("answer");
  }

  /** Whether it is still on show as this message of the state, which may be a copy of the model's own. */
  shows(message: PlainMessage): boolean {
    const isSame = this.finished?.id === message.id || this.finished?.answer === answerOf(message);
    return isSame && this.messageIds.some((id) => this.#stage.shown.has(id));
  }

  get #identity(): ReplyIdentity {
    return { key: this.#key, state_id: this.#stateId };
  }

  thinks(): void {
    this.#blankThought = true;
  }

  token(text: string): void {
    if (!this.#streams(undefined)) return;
    // A thought whose text comes last still gets its place before the answer.
    if (this.#blankThought && !this.#texts.has("answer")) this.#open("thinking");
    this.#token("answer", text);
  }

  chunk(chunk: Chunk["chunk"]): void {
    if (!this.#streams(chunk.id)) return;
    readText(chunk, this.#token);
    for (const piece of chunk.tool_call_chunks ?? []) this.#streamCall(piece);
  }

  /** `message` is missing if the node stopped reading the model's stream before its end. */
  complete(message?: PlainMessage, ending?: Ending): void {
    if (this.state !== "open") return;
    const cutOff = ending?.cutOff ?? (message && finishReasonOf(message));
    if (message && this.#stage.rules.open) this.#stateId = message.id;
    this.finished = message && { id: message.id, answer: answerOf(message) };
    if (message) this.#agreeWith(message, this.finished!.answer);
    // Hidden reasoning can use up every token, and then only an empty answer can say that it was cut off.
    const calls = [message?.tool_calls, message?.invalid_tool_calls].some((list) => list?.length);
    if (cutOff && !calls && this.speaker.rule.text !== "thinking") this.#open("answer");
    const answers = message !== undefined && this.speaker.rule.text !== "thinking";
    this.#close(
      "complete",
      cutOff,
      answers ? shownCitations(this.#stage.rules, message, ending?.grounding) : undefined,
    );
    if (answers) for (const file of filesIn(message)) this.#showFile(file);
    const unmatched = new Set(this.#calls.values());
    const invalid = (message?.invalid_tool_calls ?? []).map((request) => ({ ...request, invalid: true }));
    for (const request of [...(message?.tool_calls ?? []), ...invalid]) {
      const { id, name } = request;
      // The arguments of a tool that the provider runs itself can come as a call with no name.
      if (!name) continue;
      const streamed =
        [...unmatched].find((call) => call.id === id) ?? [...unmatched].find((call) => call.name === name);
      if (streamed) unmatched.delete(streamed);
      if (!streamed && this.#mayBeOutput(name)) this.#unknownCalls.push(request);
      else this.#request(request, streamed);
    }
  }

  /** Shows the calls of unknown tools, if the node leaves them for a tool to answer. */
  release(open: Set<string | undefined>): void {
    for (const request of this.#unknownCalls.splice(0)) if (open.has(request.id)) this.#request(request, undefined);
  }

  /** Returns the messages to take back. */
  withdraw(): string[] {
    this.#unknownCalls = [];
    return this.messageIds;
  }

  fail(): void {
    if (this.state === "open") this.#close("failed");
  }

  /**
   * An agent can get its structured output as a call of a made-up tool, which it answers itself. That output is private,
   * so a call of an unknown tool is not shown until the node ends.
   */
  #mayBeOutput(name: string): boolean {
    return this.speaker.role === "model" && !Object.hasOwn(this.#stage.rules.tools ?? {}, name);
  }

  #streams(messageId: string | undefined): boolean {
    // LangChain names a message that its provider did not after the model call.
    if (this.#stage.rules.open) this.#stateId ??= messageId || `run-${this.#key}`;
    return this.speaker.rule.text !== "whole" && this.state === "open";
  }

  #streamCall({ index, id, name, args }: CallChunk): void {
    // Chunks of parallel calls interleave. A provider that sends each call whole may give them all one index.
    const slot = index ?? id;
    const known = this.#calls.get(slot);
    if (name && (!known || (id && known.id !== id && known.id !== known.message))) {
      if (known) this.#calls.set(known, known).delete(slot);
      if (!this.#mayBeOutput(name))
        this.#calls.set(
          slot,
          this.#tools.ask(this.speaker, { id: id ?? undefined, name }, this.#identity, args ?? undefined),
        );
    } else if (known && args) this.#tools.moreArgs(known, args);
  }

  #request({ id, name = "", args = null, invalid }: RequestedCall, streamed: ToolCall | undefined): void {
    const call = streamed ?? this.#tools.ask(this.speaker, { id, name }, this.#identity, JSON.stringify(args));
    if (!streamed) this.#calls.set(call, call);
    if (invalid) this.#tools.refuse(call, "The arguments were not valid JSON.");
    else this.#stage.journal.add({ t: "call", message: call.message, id: id || call.id, args });
  }

  /** Shows what was not streamed. Some clients stream text that they then rewrite, such as a thought in `<think>` tags. */
  #agreeWith(message: PlainMessage, answer: string): void {
    const { answer: streamed } = this.#streamed;
    if (streamed && streamed !== answer && this.speaker.rule.text !== "thinking") {
      if (answer.startsWith(streamed)) this.#text("answer", answer.slice(streamed.length), undefined);
      else this.#startOver();
    }
    // What looked like a thought was something else, so the place that was kept for it must go.
    if (
      this.#blankThought &&
      this.#texts.has("thinking") &&
      !hasThoughts(message) &&
      this.speaker.rule.text !== "thinking"
    )
      this.#startOver();
    readText(message, (channel, text, part) => this.#streamed[channel] || this.#text(channel, text, part));
  }

  #startOver(): void {
    this.#stage.shown.discard(this.withdraw());
    this.#texts.clear();
    this.#calls.clear();
    this.#streamed = { answer: "", thinking: "" };
    this.#thoughtPart = undefined;
    // A new key makes a new reply, whose `reply_id` names no message that is gone.
    this.#key += "+";
  }

  #close(state: "complete" | "failed", cutOff?: FinishReason, citations?: Citation[]): void {
    this.state = state;
    const last = this.#texts.get("answer") ?? this.#texts.get("thinking");
    for (const message_id of this.#texts.values()) {
      this.#stage.port.emit({
        type: "text.end",
        payload: {
          message_id,
          status: state === "failed" ? "partial" : state,
          ...(cutOff && message_id === last && { finish_reason: cutOff }),
          ...(message_id === this.answerId && citations && { citations }),
        },
      });
    }
  }

  #showFile(file: InlineFile): void {
    const { port, shown } = this.#stage;
    const { nest, agent } = this.speaker;
    const { name, ...attachment } = port.attach(file);
    const opened = shown.open({ steps: shown.stepsOf(this.speaker), reply: this.#key, parent: nest?.parent });
    this.#files.push(opened.message_id);
    const payload = { ...opened, ...attachment, name: name ?? undefined, agent, state_id: this.#stateId };
    port.emit({ type: "file", payload });
  }

  readonly #token: TakeText = (channel, text, part) => {
    this.#streamed[channel] += text;
    this.#text(channel, text, part);
  };

  #text(given: TextChannel, piece: string, part: unknown): void {
    const whole = given === "thinking" ? this.#paragraphed(piece, part) : piece;
    const thinking = this.speaker.rule.text === "thinking";
    const channel = thinking ? "thinking" : given;
    const text = thinking ? this.#cut(whole) : whole;
    if (text) this.#stage.port.emit({ type: "text.delta", payload: { message_id: this.#open(channel), text } });
  }

  /** Returns the channel's message, which is opened if need be. */
  #open(channel: TextChannel): string {
    const known = this.#texts.get(channel);
    if (known !== undefined) return known;
    const { port, shown } = this.#stage;
    const { nest, identity, agent } = this.speaker;
    const opened = shown.open({ steps: shown.stepsOf(this.speaker), reply: this.#key, parent: nest?.parent });
    this.#texts.set(channel, opened.message_id);
    port.emit({
      type: "text.start",
      payload: { ...opened, channel, node: identity.node, agent, state_id: this.#stateId },
    });
    return opened.message_id;
  }

  /** Each block of reasoning is a paragraph. An answer's blocks can end in mid-sentence, at a citation. */
  #paragraphed(text: string, part: unknown): string {
    const next = this.#thoughtPart !== undefined && part !== undefined && part !== this.#thoughtPart;
    this.#thoughtPart = part;
    return next ? `\n\n${text}` : text;
  }

  #cut(text: string): string {
    if (this.#charsLeft === 0) return "";
    const kept = Array.from(text).slice(0, this.#charsLeft);
    this.#charsLeft -= kept.length;
    return kept.join("");
  }
}
