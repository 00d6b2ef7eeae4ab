import * as z from "zod/mini";
import { START } from "../../engines/channels.ts";
import { messageId } from "../../protocol/ids.ts";
import { fieldsSchema, type Fields, type Message, type MessageOf } from "../../protocol/view.ts";
import { parsedIfJson } from "../../engines/json.ts";

// The messages that an open graph takes: those of any role, with whatever LangChain's message of that role has.

const name = z.string().check(z.minLength(1), z.maxLength(256));
const content = z.union([z.string(), z.array(fieldsSchema)], "expected text or a list of content blocks");
const common = { content, id: z.optional(name), name: z.optional(z.string()) };

export const anyMessage = z.discriminatedUnion(
  "role",
  [
    z.looseObject({ ...common, role: z.literal("user"), client_id: z.optional(name) }),
    z.looseObject({ ...common, role: z.literal("system") }),
    z.looseObject({
      ...common,
      role: z.literal("assistant"),
      tool_calls: z.optional(z.array(z.looseObject({ id: name, name, args: fieldsSchema }))),
    }),
    z.looseObject({ ...common, role: z.literal("tool"), tool_call_id: name }),
    z.looseObject({ role: z.literal("remove"), id: name }),
  ],
  "expected the role user, assistant, system, tool or remove",
);
export type AnyMessage = z.infer<typeof anyMessage>;

export function textOf(sent: string | Fields[]): string {
  if (typeof sent === "string") return sent;
  return sent.flatMap(({ type, text }) => (type === "text" && typeof text === "string" ? text : [])).join("\n");
}

/**
 * Adds a message that is not a user's to the run's part of the transcript. A result goes into its call, a system
 * message is a custom one, and a removal shows nothing.
 */
export function addToTranscript(shown: Message[], runId: string, message: AnyMessage): void {
  const next = () => ({ id: messageId(runId, shown.length), run_id: runId });
  if (message.role === "system") {
    shown.push({ ...next(), kind: "custom", name: "system", data: textOf(message.content) });
  } else if (message.role === "assistant") {
    const { id: state_id, name: agent, tool_calls = [] } = message;
    const first = next().id;
    const part = () => ({ ...next(), ...(next().id !== first && { reply_id: first }), state_id, agent });
    const text = textOf(message.content);
    if (text !== "" || tool_calls.length === 0)
      shown.push({ ...part(), kind: "text", channel: "answer", node: START, text, status: "complete" });
    for (const { id, name, args } of tool_calls)
      shown.push({ ...part(), kind: "tool", tool_call_id: id, name, args, status: "pending" });
  } else if (message.role === "tool") {
    const { tool_call_id, name = "" } = message;
    const status = message.status === "error" ? "error" : "ok";
    const result = { status, summary: parsedIfJson(message.content), result_id: message.id } as const;
    const call = shown.findLast((each): each is MessageOf<"tool"> => each.kind === "tool" && isFor(each, tool_call_id));
    if (call) Object.assign(call, result);
    else shown.push({ ...next(), kind: "tool", tool_call_id, name, missing_start: true, ...result });
  }
}

function isFor(call: MessageOf<"tool">, id: string): boolean {
  return call.tool_call_id === id && call.status === "pending";
}
