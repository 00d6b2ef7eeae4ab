import { readMessage } from "../../dialects/langgraph/sent-message.ts";
import { isFields } from "../../protocol/parse.ts";
import type { Fields } from "../../protocol/view.ts";

const UNANSWERED = "This call had no result when the conversation was moved. It may or may not have taken effect.";

/** Messages as LangGraph's server gives them, in the form that `set_state` takes. */
export function importedMessages(messages: unknown[]): Fields[] {
  return withResults(messages.map(readMessage).map(imported));
}

/** A `ChatMessage` has whatever role its author gave it, such as "Human". In Python, a block may be a bare text. */
function imported({ tool_call_chunks: _, role, content = "", ...rest }: Fields): Fields {
  const asBlock = (block: unknown) => (typeof block === "string" ? { type: "text", text: block } : block);
  const blocks = Array.isArray(content) ? content.map(asBlock) : content;
  return readMessage({ ...rest, content: blocks, role: String(role).toLowerCase() });
}

/** A thread that was waiting for an approval, or had failed, has a call with no result, which providers refuse. */
function withResults(messages: Fields[]): Fields[] {
  const closed: Fields[] = [];
  let open: Fields[] = [];
  const close = () =>
    open.map(({ id, name }) => ({
      role: "tool",
      id: `${String(id)}:unanswered`,
      tool_call_id: id,
      name,
      status: "error",
      content: UNANSWERED,
    }));
  for (const message of messages) {
    if (message.role === "tool") open = open.filter(({ id }) => id !== message.tool_call_id);
    else {
      closed.push(...close());
      open = [message.tool_calls].flat().filter(isFields);
    }
    closed.push(message);
  }
  return [...closed, ...close()];
}
