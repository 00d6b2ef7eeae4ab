import { isFields } from "../../protocol/parse.ts";
import type { Fields } from "../../protocol/view.ts";

/** The gateway's role for each of LangChain's names. A streamed message can have its class's name as its type. */
const ROLES = new Map<unknown, string>(
  Object.entries({
    user: ["human", "HumanMessage", "HumanMessageChunk"],
    assistant: ["ai", "AIMessage", "AIMessageChunk"],
    system: ["developer", "SystemMessage", "SystemMessageChunk"],
    tool: ["ToolMessage", "ToolMessageChunk"],
    remove: ["RemoveMessage"],
  }).flatMap(([role, names]) => names.map((name) => [name, role])),
);

/** LangChain takes a message as text, as a pair, as an object, or in its serialised form. This gives it a `role`. */
export function readMessage(message: unknown): Fields {
  if (typeof message === "string") return { role: "user", content: message };
  if (Array.isArray(message)) return readMessage({ role: message[0], content: message[1] });
  if (!isFields(message)) return {};
  if (Array.isArray(message.id) && isFields(message.kwargs))
    return named({ ...message.kwargs, role: message.id.at(-1) });
  return named(message);
}

/** Python's client and server give `null` for what a message lacks. */
function named({ type, role, ...fields }: Fields): Fields {
  const present = Object.entries(fields).filter(([, value]) => value !== null);
  return { ...Object.fromEntries(present), role: ROLES.get(role ?? type) ?? role ?? type };
}
