import {
  BaseMessage,
  coerceMessageLikeToMessage,
  type AIMessage,
  type BaseMessageLike,
  type ToolMessage,
} from "@langchain/core/messages";
import { isCommand, REMOVE_ALL_MESSAGES } from "@langchain/langgraph";
import { agentToolCall } from "../internals/create-agent.ts";
import { isFinal, withoutOverwrite } from "../internals/markers.ts";
import { stateIdOf } from "../internals/models.ts";
import { isFields } from "../../../protocol/parse.ts";
import type { Fields } from "../../../protocol/view.ts";
import type { Changes } from "../../facts.ts";
import { heardMessage } from "./plain.ts";

export type Update = [field: string, value: unknown];

/** A field called "messages" may hold anything. */
type Item = BaseMessage | null | undefined;

/** The messages that a task was given, and what its newest exchange said when the task started. */
export class Given {
  readonly #messages: Item[];
  readonly #callId: unknown;
  /** By id. */
  readonly #exchange = new Map<string, unknown[]>();
  readonly #userMessage: string | undefined;

  /** `outer` is what the task around this one was given. */
  constructor(input: unknown, outer: Given | undefined) {
    const own = isFields(input) && Array.isArray(input.messages) ? (input.messages as Item[]) : undefined;
    const messages = (this.#messages = own ?? (outer ? outer.#messages : []));
    this.#callId = agentToolCall(input)?.id;
    let index = messages.findLastIndex((message) => message?.type === "ai");
    if (index < 0) return;
    for (const message of messages.slice(index)) if (message?.id) this.#exchange.set(message.id, saidBy(message));
    while (index >= 0 && messages[index]?.type !== "human") index--;
    this.#userMessage = messages[index]?.id;
  }

  /** Whether a prompt has any of these messages. It usually ends with the last of them. */
  isIn(prompt: BaseMessage[]): boolean {
    const last = identity(this.#messages.at(-1));
    if (prompt.findLast((message) => identity(message) === last)) return true;
    const all = new Set(this.#messages.map(identity));
    return prompt.some((message) => all.has(identity(message)));
  }

  changesIn(updates: Update[]): Changes {
    const returned = messagesIn(updates);
    const overwrites = updates.some(([field, value]) => field === "messages" && withoutOverwrite(value) !== value);
    const added = this.#addedBy(returned);
    // The reducer makes a message of its own from a plain object, so an id given here would not be the one in the state.
    for (const message of added) if (!message.id && itemsIn(updates).includes(message)) stateIdOf(message);
    return { added: added.map(heardMessage), ...this.#revisedBy(returned, overwrites) };
  }

  #addedBy(returned: BaseMessage[]): BaseMessage[] {
    const last = identity(this.#messages.at(-1));
    const asksForCall = (message: AIMessage) => message.tool_calls?.some(({ id }) => id === this.#callId);
    const isLast = (message: BaseMessage) =>
      (message.type !== "remove" && identity(message) === last) ||
      (this.#callId !== undefined && asksForCall(message as AIMessage));
    const after = returned.slice(returned.findLastIndex(isLast) + 1).filter(({ type }) => type !== "remove");
    if (after.length === 0) return after;
    const fresh = new Set(after.map(identity));
    for (const message of this.#messages) fresh.delete(identity(message));
    return after.filter((message) => fresh.has(identity(message)));
  }

  /** Follows the watched messages through the returned ones, as the reducer does. */
  #revisedBy(returned: BaseMessage[], overwrites: boolean): Omit<Changes, "added"> {
    const user = this.#userMessage;
    const watched = [...this.#exchange.keys(), ...(user ? [user] : [])];
    const outcome = new Map<string, BaseMessage | "removed">();
    const removeAll = () => watched.forEach((id) => outcome.set(id, "removed"));
    if (overwrites) removeAll();
    for (const message of returned) {
      const { id = "", type } = message;
      if (type === "remove" && id === REMOVE_ALL_MESSAGES) removeAll();
      else if (id === user || this.#exchange.has(id)) outcome.set(id, type === "remove" ? "removed" : message);
    }
    const removed: string[] = [];
    const replaced: BaseMessage[] = [];
    for (const [id, said] of this.#exchange) {
      const now = outcome.get(id);
      if (now === "removed") removed.push(id);
      else if (now && !isSame(saidBy(now), said)) replaced.push(now);
    }
    if (removed.length + replaced.length === 0) return {};
    const userMessage = user === undefined ? undefined : outcome.get(user) === "removed" ? "removed" : "stays";
    return { replaced: replaced.map(heardMessage), removed, userMessage };
  }
}

/** The fields that a node's or a tool's return value writes. */
export function updatesOf(output: unknown): Update[] {
  if (Array.isArray(output)) return output.some(isCommand) ? output.flatMap(updatesOf) : [];
  if (isFinal(output)) return updatesOf(output.value);
  if (isCommand(output)) return Array.isArray(output.update) ? output.update : updatesOf(output.update);
  return isFields(output) && !BaseMessage.isInstance(output) ? Object.entries(output) : [];
}

/** The messages that are written to `messages`. Those under another field are state, and stay private. */
export function messagesIn(updates: Update[]): BaseMessage[] {
  return itemsIn(updates).flatMap((item) => {
    try {
      return coerceMessageLikeToMessage(item as BaseMessageLike);
    } catch {
      return [];
    }
  });
}

function itemsIn(updates: Update[]): unknown[] {
  return updates.filter(([field]) => field === "messages").flatMap(([, value]) => withoutOverwrite(value));
}

function identity(message: Item): unknown {
  return message?.id ?? message;
}

/** The parts of a message that clients may be shown, without copying any of them. */
function saidBy(message: BaseMessage): unknown[] {
  const parts = [message.content].flat().map((block) => (block as Fields | null)?.text ?? block);
  const calls = (message as AIMessage).tool_calls?.map(({ id }) => id) ?? [];
  const { status, artifact } = message as ToolMessage & { artifact: unknown };
  return [...parts, ...calls, status, artifact];
}

function isSame(some: unknown[], others: unknown[]): boolean {
  return some.length === others.length && some.every((item, index) => item === others[index]);
}
