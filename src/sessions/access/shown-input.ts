import { OFFER } from "../../protocol/frontend-tools.ts";
import { messageId } from "../../protocol/ids.ts";
import { isFields } from "../../protocol/parse.ts";
import type { Fields, Message } from "../../protocol/view.ts";
import type { Draft } from "../state/draft.ts";
import type { RunRequest } from "../state/record.ts";

// The author's own code may send a closed graph anything, such as a system message or a private field. The graph gets all
// of it, and clients see only what they could have sent themselves.

/** A request's input as clients may see it. */
export function shownInput<Input extends Fields | null>(draft: Draft, request: RunRequest & { input: Input }): Input {
  return request.input && isPrivate(draft, request) ? (withoutPrivate(draft, request.input) as Input) : request.input;
}

/** The messages that a request's input adds to the transcript. Their ids begin with `id`. */
export function shownMessages(draft: Draft, id: string, request: RunRequest): Message[] {
  const messages = request.input ? draft.graphs.userMessages(id, request.input) : [];
  if (messages.length === 0 || !isPrivate(draft, request)) return messages;
  const shown = messages
    .filter((message) => message.kind === "user")
    .map((message) => (message.input ? { ...message, input: withoutPrivate(draft, message.input) } : message));
  return shown.length > 0 ? shown : [{ id: messageId(id, 0), run_id: id, kind: "user", text: "" }];
}

export function isPrivate({ graphs, record }: Draft, { authored }: RunRequest): boolean {
  return authored === true && !graphs.find(record.graph)?.open;
}

function withoutPrivate({ graphs, record }: Draft, { messages, ...fields }: Fields): Fields {
  const graph = graphs.find(record.graph);
  const taken = Object.entries(fields).filter(([field]) => field === OFFER || graph?.takes(field));
  const said = (Array.isArray(messages) ? messages : []).filter(isFields).filter(({ role }) => role === "user");
  const plain = said.map(({ role, content, client_id }) => ({ role, content, client_id }));
  return { ...Object.fromEntries(taken), ...(plain.length > 0 && { messages: plain }) };
}
