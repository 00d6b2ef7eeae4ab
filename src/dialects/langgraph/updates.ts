import type { ThreadEvent } from "../../protocol/events.ts";
import type { Fields, ThreadView } from "../../protocol/view.ts";
import { aiMessage, locate, toolMessage, type WireMessage } from "./conversation.ts";

export interface Update {
  node: string;
  values: Fields;
}

/**
 * What each node changed: the messages that it added, and its other fields as they stand after the step. Those arrive
 * later, possibly after the next node has started, and not at all if they are hidden or equal to what they were.
 */
export class Updates {
  #held: (Update & { fields: string[] })[] = [];
  #stepOver = false;
  #fresh: { id: string; result: boolean }[] = [];

  /** The updates that are whole with this event. */
  take(event: ThreadEvent, view: ThreadView): Update[] {
    switch (event.type) {
      case "text.start":
      case "file":
      case "tool.call":
      case "tool.result": {
        const fresh = { id: event.payload.message_id, result: event.type === "tool.result" };
        if (fresh.result || this.#fresh.at(-1)?.id !== fresh.id) this.#fresh.push(fresh);
        return [];
      }
      case "node.started":
        this.#stepOver = this.#held.length > 0;
        return [];
      case "node.completed": {
        const earlier = this.#stepOver ? this.#release(view) : [];
        const { node, changed_fields } = event.payload;
        const fields = changed_fields.filter((field) => field !== "messages");
        const values = fields.length < changed_fields.length ? { messages: this.#messagesOf(node, view) } : {};
        this.#held.push({ node, values, fields });
        return this.#held.some((held) => held.fields.length > 0) ? earlier : [...earlier, ...this.#release(view)];
      }
      case "values.changed":
        return this.#release(view);
      case "run.paused":
      case "run.completed":
      case "run.failed":
      case "run.cancelled":
        this.#fresh = [];
        return this.#release(view);
      default:
        return [];
    }
  }

  #release(view: ThreadView): Update[] {
    this.#stepOver = false;
    return this.#held.splice(0).map(({ node, values, fields }) => {
      const shown = Object.entries(view.values).filter(([field]) => fields.includes(field));
      return { node, values: { ...Object.fromEntries(shown), ...values } };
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
      const message = result && part.kind === "tool" ? toolMessage(view, part) : aiMessage(reply);
      if (message) messages.set(message.id, message);
      return false;
    });
    return [...messages.values()];
  }
}
