import { isDeepStrictEqual } from "node:util";
import { ProtocolError } from "../../protocol/errors.ts";
import { badField, isFields } from "../../protocol/parse.ts";
import { isOpen, type Fields, type ThreadView } from "../../protocol/view.ts";
import { sameData } from "../../sessions/attachments/stand-in.ts";
import { isPart, sentMessages, wireMessagesOf, type ConversationEntry } from "./conversation.ts";
import { readMessage } from "./sent-message.ts";

/** An input in the gateway's form, or the run that the same request has already made. */
export type ReadInput = { input: Fields } | { repeats: string };

/**
 * The input of a graph that is not open. LangGraph merges messages by id, so pages may send back the ones that they
 * hold: those are left out. If that leaves none, the request has been seen before.
 */
export function closedInput(input: Fields, earlier: ConversationEntry[], view: ThreadView): ReadInput {
  const { messages: given, ...fields } = input;
  const known = new Map<unknown, { run_id: string; content?: unknown }>();
  const sent = readMessages(given);
  for (const entry of sent.some(({ id }) => id !== undefined) ? earlier : []) {
    const { run_id, kind } = entry;
    for (const { id, content } of wireMessagesOf(entry)) known.set(id, { run_id, ...(kind === "user" && { content }) });
  }
  for (const { run_id, input } of view.queue) {
    for (const { client_id, content } of sentMessages(input)) if (client_id) known.set(client_id, { run_id, content });
  }

  const closings = closingsIn(sent, view);
  const messages = sent.flatMap((message, index) => {
    const { id, content } = message;
    const held = known.get(id);
    if (held && "content" in held && !sameData(held.content, content)) {
      const fix = "To edit it, send it from its parent checkpoint.";
      throw new ProtocolError("conflict", `The thread has another message with the id ${String(id)}. ${fix}`);
    }
    if (held || closings.has(message)) return [];
    return userMessage(message, index, view.graph);
  });
  if (messages.length > 0) return { input: { ...fields, messages } };
  return sent.length > 0 ? { repeats: known.get(sent.at(-1)!.id)!.run_id } : { input: fields };
}

function userMessage({ role, id, content }: Fields, index: number, graph: string): Fields {
  if (role === "user") return { role, content, ...(typeof id === "string" && { client_id: id }) };
  const [field, fix] = [`input.messages.${index}`, `To take any role, set graphs.${graph}.open.`];
  throw badField(field, `Clients may only add user messages, and "${field}" is not one. ${fix}`);
}

/** The input of a run that starts later. If it `repeats`, its messages lose their ids, or each would replace the last. */
export function laterInput(
  { messages: given, ...fields }: Fields,
  { graph, open, repeats }: { graph: string; open: boolean; repeats: boolean },
): Fields {
  const messages = readMessages(given)
    .map(({ id, ...message }) =>
      id === undefined || (repeats && message.role !== "remove") ? message : { ...message, id },
    )
    .map((message, index) => (open ? message : userMessage(message, index, graph)));
  return messages.length > 0 ? { ...fields, messages } : fields;
}

/** The input of an open graph. Sent again while its run is queued or under way, it makes no second run. */
export function openInput(input: Fields, held: Fields[], view: ThreadView): ReadInput {
  const sent = readMessages(input.messages);
  const { id, role, content } = sent.at(-1) ?? {};
  const same = (each: Fields) =>
    id !== undefined && role === "user" && each.id === id && sameData(each.content, content);
  const queued = view.queue.find((entry) => sentMessages(entry.input).some(same));
  const active = view.messages.find(
    (each) => each.kind === "user" && each.run_id === view.run?.run_id && wireMessagesOf(each).some(same),
  );
  const repeats = (queued ?? (view.status === "running" ? active : undefined))?.run_id;
  if (repeats) return { repeats };
  const closings = closingsIn(sent, view);
  return { input: openValues({ ...input, messages: sent.filter((each) => !closings.has(each)) }, held) };
}

/** Whether the values hold no message but a user's that the transcript lacks, or that has no id. */
export function repeatsNothing({ messages }: Fields, view: ThreadView): boolean {
  const sent = readMessages(messages);
  const isKnown = (id: unknown) =>
    view.messages.some((each) => each.kind === "user" && (each.client_id ?? each.id) === id);
  return sent.every(({ id, role }) => id === undefined || (sent.length === 1 && role === "user" && !isKnown(id)));
}

/** The ids that a page has given the results which it made up, by the message of each one's call. */
export function resultIds(input: Fields, view: ThreadView): Record<string, string> | undefined {
  const made = [...closingsIn(readMessages(input.messages), view)];
  const ids = view.messages.flatMap((call) => {
    const id =
      call.kind === "tool" &&
      isPart(call) &&
      isOpen(call) &&
      made.find((each) => each.tool_call_id === call.tool_call_id)?.id;
    return typeof id === "string" ? [[call.id, id] as const] : [];
  });
  return ids.length > 0 ? Object.fromEntries(ids) : undefined;
}

/** Values for an open graph's state, less the messages that it holds already, which the transcript would show twice. */
export function openValues({ messages: given, ...fields }: Fields, held: Fields[]): Fields {
  const sent = readMessages(given);
  const known = new Map(sent.some(({ role }) => role === "remove") ? [] : held.map((each) => [each.id, each]));
  const calls = ({ tool_calls }: Fields) =>
    Array.isArray(tool_calls) ? tool_calls.filter(isFields).map(({ id, name, args }) => [id, name, args]) : [];
  const messages = sent.filter((message) => {
    const same = message.id === undefined ? undefined : known.get(message.id);
    return !same || !sameData(same.content, message.content) || !isDeepStrictEqual(calls(same), calls(message));
  });
  return messages.length > 0 ? { ...fields, messages } : fields;
}

/**
 * A page whose user types over an approval makes up a result for each open call, and sends it before the user's message.
 * The gateway gives those calls results of its own, and a provider would refuse a second.
 */
function closingsIn(sent: Fields[], { messages }: ThreadView): Set<Fields> {
  const unanswered = new Set<unknown>(
    messages.filter(isPart).flatMap((part) => (part.kind === "tool" && part.status !== "ok" ? part.tool_call_id : [])),
  );
  const before = sent.slice(0, sent.findLastIndex(({ role }) => role === "user") + 1);
  // A result that comes with its call is part of a history.
  const asked = new Set(before.flatMap(({ tool_calls }) => [tool_calls].flat().filter(isFields)).map(({ id }) => id));
  return new Set(
    before.filter(({ role, tool_call_id: id }) => role === "tool" && unanswered.has(id) && !asked.has(id)),
  );
}

function readMessages(given: unknown): Fields[] {
  return (Array.isArray(given) ? given : given === undefined || given === null ? [] : [given]).map(readMessage);
}
