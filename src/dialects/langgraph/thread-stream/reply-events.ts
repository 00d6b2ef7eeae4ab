import type { ThreadEvent } from "../../../protocol/events.ts";
import type { Fields, ThreadView } from "../../../protocol/view.ts";
import { blockOf, entriesOf, isWriting, locate, wireIdOf, type ReplyPart, type ModelTurn } from "../conversation.ts";
import type { StreamEvent } from "./stream-event.ts";

const RECENT_REPLIES = 20;
const DISCARDED = "The step that wrote this message has started again.";

/** The `messages` channel: each reply as a message of content blocks, one block for each part. */
export class ReplyEvents {
  /** The replies that the client has seen start and not finish. */
  readonly #open: Map<string, ModelTurn>;
  /** A replay resets a block to its text so far, so the deltas after it must not be taken for ones already seen. */
  readonly #epoch: number;

  constructor(view: ThreadView) {
    const active = view.status === "running" || view.status === "stopping";
    const open = active ? repliesOf(view).filter(({ parts }) => parts.some(isWriting)) : [];
    this.#open = new Map(open.map((reply) => [reply.id, reply]));
    this.#epoch = view.seq;
  }

  /**
   * The latest run's replies. A hook has them from the state, and would show them empty if they started again, so it
   * only gets their ends: with their ids in the last two runs, where its state may be older than this view, and
   * without before those, which completes a reply that a lost connection left open and touches no other.
   */
  replay(view: ThreadView, hook: boolean): StreamEvent[] {
    const replies = repliesOf(view);
    const previous = replies.findLast(({ run_id }) => run_id !== view.run?.run_id)?.run_id;
    return replies.flatMap((reply, index) => {
      if (this.#open.has(reply.id)) return restart(reply, view);
      const latest = reply.run_id === view.run?.run_id;
      const named = latest || reply.run_id === previous;
      if (hook) return named || index >= replies.length - RECENT_REPLIES ? finish(reply, named) : [];
      return latest ? [start(reply), ...blocks(reply), ...finish(reply)] : [];
    });
  }

  /** The same for a sub-agent, whose state has every finished reply: those only get their ends. */
  replayNested(view: ThreadView, named: boolean): StreamEvent[] {
    return repliesOf(view).flatMap((reply) => (this.#open.has(reply.id) ? restart(reply, view) : finish(reply, named)));
  }

  of(event: ThreadEvent, view: ThreadView): StreamEvent[] {
    switch (event.type) {
      case "text.start":
      case "text.delta":
      case "tool.call":
      case "file":
        return this.#write(event, view);
      case "text.replaced": {
        // The hook prefers what it has streamed to what a state says, so the reply is streamed again.
        const reply = locate(view, event.payload.message_id)?.reply;
        if (!reply) return [];
        const again = `@${event.seq}`;
        const end = this.#open.has(reply.id) ? [] : finish(reply).map((each) => ({ ...each, id: each.id + again }));
        return [start(reply, again), ...blocks(reply, again), ...end];
      }
      case "message.discarded":
        return [...this.#open.values()]
          .filter(({ id }) => event.payload.message_ids.includes(id) && this.#open.delete(id))
          .map((reply) =>
            of(reply, `${reply.id}:discarded`, { event: "error", code: "discarded", message: DISCARDED }),
          );
      // A call that was not streamed comes right after its reply's text has ended.
      case "text.end":
      case "custom":
        return [];
      default:
        return [...this.#open.keys()].flatMap((id) => {
          const reply = locate(view, id)?.reply;
          if (reply?.parts.some(isWriting) && (view.status === "running" || view.status === "stopping")) return [];
          this.#open.delete(id);
          return reply ? finish(reply) : [];
        });
    }
  }

  #write(
    event: ThreadEvent & { type: "text.start" | "text.delta" | "tool.call" | "file" },
    view: ThreadView,
  ): StreamEvent[] {
    const found = locate(view, event.payload.message_id);
    if (!found) return [];
    const { part, reply } = found;
    if (!this.#open.has(reply.id)) {
      this.#open.set(reply.id, reply);
      // No event says that a reply is complete, so a reply that seemed complete may have to start again.
      const first = reply.parts.length === 1 && isFirst(event, part);
      const again = first ? "" : `@${event.seq}`;
      return [start(reply, again), ...blocks(reply, again)];
    }
    const index = reply.parts.indexOf(part);
    if (isFirst(event, part)) return [blocks(reply)[index]!];
    const text = event.type === "text.delta" ? event.payload.text : "";
    const delta =
      part.kind === "tool"
        ? { type: "block-delta", fields: growing(reply, part) }
        : part.kind === "text" && part.channel === "thinking"
          ? { type: "reasoning-delta", reasoning: text }
          : { type: "text-delta", text };
    return [of(reply, `${event.seq}@${this.#epoch}`, { event: "content-block-delta", index, delta })];
  }
}

function isFirst(event: ThreadEvent, part: ReplyPart): boolean {
  if (event.type !== "tool.call") return event.type !== "text.delta";
  return part.kind === "tool" && (part.args_text ?? "") === (event.payload.args_text ?? "");
}

function repliesOf(view: ThreadView): ModelTurn[] {
  return entriesOf(view, view.messages).filter((entry) => entry.kind === "reply");
}

/** The client assembles one message at a time in each namespace, so replies that interleave each need their own. */
function of(reply: ModelTurn, id: string, data: Fields): StreamEvent {
  const [first] = reply.parts;
  return {
    method: "messages",
    id,
    data,
    namespace: [`model:${reply.id}`],
    node: first?.kind === "text" ? first.node : undefined,
  };
}

function start(reply: ModelTurn, again = ""): StreamEvent {
  return of(reply, `${reply.id}:start${again}`, { event: "message-start", role: "ai", id: wireIdOf(reply) });
}

function restart(reply: ModelTurn, { seq }: ThreadView): StreamEvent[] {
  return [start(reply), ...blocks(reply, `@${seq}`)];
}

function blocks(reply: ModelTurn, again = ""): StreamEvent[] {
  return reply.parts.map((part, index) =>
    of(reply, `${part.id}:open${again}`, { event: "content-block-start", index, content: growing(reply, part) }),
  );
}

function growing(reply: ModelTurn, part: ReplyPart): Fields {
  if (part.kind !== "tool") return blockOf(reply, part);
  const args = part.args_text ?? JSON.stringify(part.args) ?? "";
  return { type: "tool_call_chunk", id: part.tool_call_id, name: part.name, args };
}

function finish(reply: ModelTurn, named = false): StreamEvent[] {
  const { id, parts } = reply;
  const ends = parts.map((part, index) => ({ event: "content-block-finish", index, content: blockOf(reply, part) }));
  const reason = parts.filter((part) => part.kind === "text").find((part) => part.finish_reason)?.finish_reason;
  return [...ends, { event: "message-finish", reason }].map((data, index) => ({
    ...of(reply, `${id}:finish:${index}/${parts.length}`, { ...data, ...(named && { id: wireIdOf(reply) }) }),
    replaces: true,
  }));
}
