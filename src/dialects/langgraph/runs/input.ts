import { ProtocolError } from "../../../protocol/errors.ts";
import { badField, isFields } from "../../../protocol/parse.ts";
import type { Fields, ThreadView } from "../../../protocol/view.ts";
import { sameData } from "../../../sessions/attachments/stand-in.ts";
import { sentMessages, wireMessagesOf, type ConversationEntry } from "../conversation.ts";

const USER_ROLES = new Set<unknown>(["human", "user", "HumanMessage"]);

/**
 * A client's input in the gateway's form. LangGraph merges messages by id, so pages may send back the ones that they
 * hold: those are left out. If that leaves none, the request has been seen before, and `repeats` is the run it made.
 */
export function gatewayInput(
  input: Fields,
  earlier: ConversationEntry[],
  queue: ThreadView["queue"],
): { input: Fields } | { repeats: string } {
  const { messages: given, ...fields } = input;
  const known = new Map<unknown, { run_id: string; content?: unknown }>();
  for (const entry of earlier) {
    const { run_id, kind } = entry;
    for (const { id, content } of wireMessagesOf(entry)) known.set(id, { run_id, ...(kind === "user" && { content }) });
  }
  for (const { run_id, input } of queue) {
    for (const { client_id, content } of sentMessages(input)) if (client_id) known.set(client_id, { run_id, content });
  }

  const sent = (Array.isArray(given) ? given : given === undefined || given === null ? [] : [given]).map(readMessage);
  const messages = sent.flatMap(({ role, id, content }, index) => {
    const held = known.get(id);
    if (held && "content" in held && !sameData(held.content, content)) {
      const fix = "To edit it, send it from its parent checkpoint.";
      throw new ProtocolError("conflict", `The thread has another message with the id ${String(id)}. ${fix}`);
    }
    if (held) return [];
    const field = `input.messages.${index}`;
    if (!USER_ROLES.has(role)) throw badField(field, `Clients may only add user messages, and "${field}" is not one.`);
    return { role: "user", content, ...(typeof id === "string" && { client_id: id }) };
  });
  if (messages.length > 0) return { input: { ...fields, messages } };
  return sent.length > 0 ? { repeats: known.get(sent.at(-1)!.id)!.run_id } : { input: fields };
}

/** LangChain takes a message as text, as a pair, as an object, or in its serialised form. */
function readMessage(message: unknown): { role: unknown; content: unknown; id?: unknown } {
  if (typeof message === "string") return { role: "user", content: message };
  if (Array.isArray(message)) return { role: message[0], content: message[1] };
  if (!isFields(message)) return { role: undefined, content: undefined };
  const { id, kwargs, role, type, content } = message;
  if (Array.isArray(id) && isFields(kwargs)) return { role: id.at(-1), content: kwargs.content, id: kwargs.id };
  return { role: role ?? type, content, id };
}
