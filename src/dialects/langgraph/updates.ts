import type { Payload, ThreadEvent } from "../../protocol/events.ts";
import type { Fields, ThreadView } from "../../protocol/view.ts";
import { aiMessage, locate, toolMessage, type WireMessage } from "./conversation.ts";

/** A step's values are stored after its nodes complete, so it is over at the first of these that follows. */
const AFTER_A_STEP = new Set([
  "values.changed",
  "node.started",
  "run.paused",
  "run.completed",
  "run.failed",
  "run.cancelled",
]);

export interface Update {
  node: string;
  values: Fields;
}

/** What each node changed: the messages that it added, and its other fields as they stand after the step. */
export class Updates {
  #completed: Payload<"node.completed">[] = [];
  #fresh: { id: string; result: boolean }[] = [];

  /** The updates of the step that this event shows to be over. */
  take(event: ThreadEvent, view: ThreadView): Update[] {
    if (event.type === "run.started") this.#fresh = [];
    else if (event.type === "node.completed") this.#completed.push(event.payload);
    else if (event.type === "text.start" || event.type === "tool.call" || event.type === "tool.result") {
      const { message_id: id } = event.payload;
      if (this.#fresh.at(-1)?.id !== id || event.type === "tool.result")
        this.#fresh.push({ id, result: event.type === "tool.result" });
    }
    if (!AFTER_A_STEP.has(event.type)) return [];
    return this.#completed.splice(0).map(({ node, changed_fields }) => {
      const values = Object.fromEntries(
        Object.entries(view.values).filter(([field]) => changed_fields.includes(field)),
      );
      if (changed_fields.includes("messages")) values.messages = this.#messagesOf(node, view);
      return { node, values };
    });
  }

  /** Only text names its node. Calls and results go to the first node of the step that wrote messages. */
  #messagesOf(node: string, view: ThreadView): WireMessage[] {
    const messages = new Map<string, WireMessage>();
    this.#fresh = this.#fresh.filter(({ id, result }) => {
      const found = locate(view, id);
      if (!found) return false;
      const { part, reply } = found;
      if (!result && reply.parts.some((each) => each.kind === "text" && each.node !== node)) return true;
      const message = result && part.kind === "tool" ? toolMessage(part) : aiMessage(reply);
      if (message) messages.set(message.id, message);
      return false;
    });
    return [...messages.values()];
  }
}
