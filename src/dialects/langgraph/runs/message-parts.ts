import type { ThreadEvent } from "../../../protocol/events.ts";
import { isFields } from "../../../protocol/parse.ts";
import type { Fields, MessageOf, ThreadView } from "../../../protocol/view.ts";
import { argsOf, resultText } from "../../calls.ts";
import { aiMessage, blockOf, callsOf, entriesOf, hasBlocks, isWriting, locate } from "../conversation.ts";
import { toolMessage, wireIdOf, wireMessagesOf, type ModelTurn, type ReplyPart } from "../conversation.ts";
import type { StreamPart } from "./stream-part.ts";

/** The events that say that a model has finished its reply. A call that was not streamed can still follow a text's end. */
const AFTER_REPLY = /^(node\.(completed|failed)|tool\.(start|result)|run\.(paused|completed|failed|cancelled))$/;

/** A run's replies and tool calls, in the stream modes `messages-tuple`, `messages`, `tools` and `events`. */
export class MessageParts {
  /** It has `events` only where those must be made from the transcript. */
  modes: Set<string>;
  readonly #runId: string;
  /** For each text, call and result that was sent, the id of the message that it went in. */
  readonly #streamed = new Map<string, string>();
  /** The ids of the messages that `messages/complete` has had. */
  readonly #completed = new Set<unknown>();
  /** The ids of the messages that were sent as a node returned them. */
  readonly #written = new Set<unknown>();
  /** The replies that the mode `events` has begun and not ended. */
  readonly #speaking = new Set<string>();
  /** The node that started last. Only text names its own. */
  #node: string | undefined;

  constructor(runId: string, modes: Set<string>) {
    this.#runId = runId;
    this.modes = modes;
  }

  /** What the run has said so far, for a client that has none of it. */
  soFar(view: ThreadView): StreamPart[] {
    for (const known of [this.#streamed, this.#speaking]) known.clear();
    const parts = this.#replies(view).flatMap((reply) => this.#whole(view, reply));
    return [...parts, ...this.#endReplies(view)];
  }

  of(event: ThreadEvent, view: ThreadView): StreamPart[] {
    if (event.type === "node.started") this.#node = event.payload.node;
    if (event.type === "message.discarded") return this.#takeBack(view, event.payload.message_ids);
    if (event.type === "text.replaced") return this.#takeBack(view, [event.payload.message_id]);
    const ends = this.#speaking.size > 0 && AFTER_REPLY.test(event.type) ? this.#endReplies(view) : [];
    const found = "message_id" in event.payload ? locate(view, event.payload.message_id) : undefined;
    return found ? [...ends, ...this.#progress(event, view, found.reply, found.part)] : ends;
  }

  /** The data of a `messages/complete` with those of a state's messages that are new, if there are any. */
  completing(messages: Fields[]): Fields[] | undefined {
    const fresh = messages.filter(({ id }) => id !== undefined && !this.#completed.has(id));
    for (const { id } of fresh) this.#completed.add(id);
    return fresh.length > 0 ? fresh : undefined;
  }

  /** The same from the transcript, as a part. */
  complete(view: ThreadView): StreamPart[] {
    if (!this.modes.has("messages")) return [];
    const whole = entriesOf(view, view.messages).filter(
      (entry) => entry.kind === "user" || !entry.parts.some(isWriting),
    );
    const fresh = this.completing(whole.flatMap(wireMessagesOf));
    return fresh ? [["messages/complete", fresh]] : [];
  }

  /** The messages in a node's update that the transcript has no place for, such as a result that answers no call. */
  written(view: ThreadView, updates: Fields): StreamPart[] {
    if (!this.modes.has("messages-tuple")) return [];
    return Object.entries(updates).flatMap(([node, update]) =>
      [isFields(update) ? update.messages : []].flat().flatMap((message) => {
        // Only an instance of one of LangChain's classes is streamed, and only the transcript says which answers are shown.
        if (!isFields(message) || !("additional_kwargs" in message) || message.type === "ai") return [];
        if (message.id !== undefined && (this.#written.has(message.id) || isShown(view, message.id))) return [];
        if (message.type === "tool" && message.id === undefined && isAnswered(view, message.tool_call_id)) return [];
        this.#written.add(message.id);
        return this.#tuple(view, message, node);
      }),
    );
  }

  #progress(event: ThreadEvent, view: ThreadView, reply: ModelTurn, part: ReplyPart): StreamPart[] {
    if (event.type === "text.delta") return this.#chunk(view, reply, part, event.payload.text);
    if (event.type === "file") return this.#chunk(view, reply, part, "");
    if (event.type === "text.end")
      return event.payload.finish_reason || event.payload.citations ? this.#chunk(view, reply, part, "") : [];
    if (part.kind !== "tool") return [];
    if (event.type === "tool.call") return this.#chunk(view, reply, part, event.payload.args_text ?? "");
    const [call, input] = [{ toolCallId: part.tool_call_id, name: part.name }, argsOf(part)];
    if (event.type === "tool.start")
      return [
        ...this.#in("tools", { event: "on_tool_start", ...call, input }),
        ...this.#event(view, "on_tool_start", part, { input }),
      ];
    if (event.type !== "tool.result") return [];
    const output = toolMessage(view, part);
    const end =
      part.status === "ok" ? { event: "on_tool_end", output } : { event: "on_tool_error", error: resultText(part) };
    return [...this.#in("tools", { ...end, ...call }), ...this.#result(view, part)];
  }

  /** A reply and its results, with each text in one piece. */
  #whole(view: ThreadView, reply: ModelTurn): StreamPart[] {
    for (const { id } of reply.parts) this.#streamed.delete(id);
    const chunks = reply.parts.flatMap((part) => this.#chunk(view, reply, part, undefined));
    return [...chunks, ...callsOf(reply).flatMap((call) => this.#result(view, call))];
  }

  /**
   * Clients join the chunks that share an id, so a message that the graph takes back or replaces is removed, as a
   * `RemoveMessage` would do it. What is left of a reply is then sent again.
   */
  #takeBack(view: ThreadView, ids: string[]): StreamPart[] {
    const stale = new Set(
      ids.flatMap((id) => [this.#streamed.get(id) ?? [], this.#streamed.get(resultKey(id)) ?? []].flat()),
    );
    const left = this.#replies(view).filter((reply) => stale.has(wireIdOf(reply)));
    return [
      ...[...stale].flatMap((id) => this.#removal(view, id)),
      ...left.flatMap((reply) => this.#whole(view, reply)),
    ];
  }

  #removal(view: ThreadView, id: string): StreamPart[] {
    this.#completed.delete(id);
    const removal = { type: "remove", id, content: [] };
    return [...this.#tuple(view, removal), ...this.#in("messages", [removal], "messages/complete")];
  }

  /** Without `piece`, the chunk has the whole of the part so far. */
  #chunk(view: ThreadView, reply: ModelTurn, part: ReplyPart, piece: string | undefined): StreamPart[] {
    const id = wireIdOf(reply);
    const begins = !reply.parts.some((each) => this.#streamed.has(each.id));
    const index = reply.parts.indexOf(part);
    const chunk: Fields = { type: "ai", id, name: part.agent, content: "" };
    if (part.kind === "tool") {
      // Clients take a chunk that has a name for the start of a call.
      const start = !this.#streamed.has(part.id) && { id: part.tool_call_id, name: part.name };
      const args = piece ?? part.args_text ?? JSON.stringify(part.args) ?? "";
      chunk.tool_call_chunks = [{ type: "tool_call_chunk", index, ...start, args }];
    } else if (part.kind === "file" || hasBlocks(reply)) chunk.content = [{ ...blockOf(reply, part, piece), index }];
    else chunk.content = piece ?? part.text;
    if (part.kind === "text" && part.finish_reason) chunk.response_metadata = { finish_reason: part.finish_reason };
    this.#streamed.set(part.id, id);

    const node = reply.parts.find((each) => each.kind === "text")?.node;
    const parts: StreamPart[] = [];
    if (this.modes.has("events")) {
      const model = { id: reply.id, name: "model", node };
      if (!this.#speaking.has(reply.id)) parts.push(...this.#event(view, "on_chat_model_start", model, {}));
      this.#speaking.add(reply.id);
      parts.push(...this.#event(view, "on_chat_model_stream", model, { chunk: { ...chunk, response_metadata: {} } }));
    }
    parts.push(...this.#tuple(view, chunk, node));
    if (!this.modes.has("messages")) return parts;
    if (begins) parts.push(["messages/metadata", { [id]: { metadata: this.#metadata(view, node) } }]);
    return [...parts, ["messages/partial", [aiMessage(reply)]]];
  }

  #endReplies(view: ThreadView): StreamPart[] {
    const active = view.status === "running" || view.status === "stopping";
    return [...this.#speaking].flatMap((id) => {
      const reply = locate(view, id)?.reply;
      if (active && reply?.parts.some(isWriting)) return [];
      this.#speaking.delete(id);
      return this.#event(view, "on_chat_model_end", { id, name: "model" }, { output: reply && aiMessage(reply) });
    });
  }

  #result(view: ThreadView, call: MessageOf<"tool">): StreamPart[] {
    const output = toolMessage(view, call);
    if (!output) return [];
    const replaced = this.#streamed.get(resultKey(call.id));
    this.#streamed.set(resultKey(call.id), output.id);
    const end = replaced ? [] : this.#event(view, "on_tool_end", call, { input: argsOf(call), output });
    return [...(replaced ? this.#removal(view, replaced) : []), ...this.#tuple(view, output), ...end];
  }

  #replies(view: ThreadView): ModelTurn[] {
    const messages = view.messages.filter(({ run_id }) => run_id === this.#runId);
    return entriesOf(view, messages).filter((entry) => entry.kind === "reply");
  }

  #tuple(view: ThreadView, message: Fields, node?: string): StreamPart[] {
    return this.#in("messages-tuple", [message, { ...this.#metadata(view, node), tags: [] }], "messages");
  }

  /** One of the events of LangChain's `streamEvents`. */
  #event(
    view: ThreadView,
    event: string,
    of: { id: string; name: string; node?: string | undefined },
    data: Fields,
  ): StreamPart[] {
    return this.#in("events", {
      event,
      name: of.name,
      run_id: of.id,
      tags: [],
      metadata: this.#metadata(view, of.node),
      data,
    });
  }

  #metadata({ thread_id }: ThreadView, langgraph_node = this.#node): Fields {
    return { run_id: this.#runId, thread_id, langgraph_node };
  }

  #in(mode: string, data: unknown, name = mode): StreamPart[] {
    return this.modes.has(mode) ? [[name, data]] : [];
  }
}

function resultKey(callId: string): string {
  return `${callId}.result`;
}

/** Whether the transcript has the message that has this id in the graph's state. */
function isShown({ messages }: ThreadView, id: unknown): boolean {
  return messages.some(
    (each) => (each.kind === "tool" ? each.result_id : each.kind === "user" && (each.client_id ?? each.id)) === id,
  );
}

function isAnswered({ messages }: ThreadView, callId: unknown): boolean {
  return messages.some((each) => each.kind === "tool" && each.tool_call_id === callId);
}
