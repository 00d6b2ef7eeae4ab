import * as z from "zod/mini";
import { offerSchema } from "../../protocol/frontend-tools.ts";
import { badField, parseWith } from "../../protocol/parse.ts";
import { fieldsSchema, type Fields } from "../../protocol/view.ts";
import { blocksOf, contentSchema, textIn } from "./content.ts";
import { resumeSchema } from "./interrupts.ts";

const id = z.string().check(z.minLength(1), z.maxLength(200));

const ifFits = <Schema extends z.ZodMiniType>(schema: Schema) => z.catch(z.optional(schema), undefined);

/** A `RunAgentInput`. Only the messages that the thread lacks are read closely. */
export const requestSchema = z.object({
  threadId: z.string(),
  runId: id,
  messages: z.array(z.looseObject({ id, role: z.string() })),
  state: z.optional(z.unknown()),
  tools: z.optional(offerSchema.shape.tools),
  context: offerSchema.shape.context,
  resume: z.optional(z.array(resumeSchema)),
  protocolVersion: z.optional(z.string()),
  // It may be any JSON, and pages and frameworks put what they like in it. What does not fit is not meant for the gateway.
  forwardedProps: z.catch(
    z.object({
      input: ifFits(fieldsSchema),
      context: ifFits(fieldsSchema),
      confirm: ifFits(z.boolean()),
      regenerate: ifFits(z.boolean()),
    }),
    () => ({ input: undefined, context: undefined, confirm: undefined, regenerate: undefined }),
  ),
});
export type RunRequest = z.infer<typeof requestSchema>;
export type SentMessage = RunRequest["messages"][number];

const call = z.object({ id, function: z.object({ name: z.string(), arguments: z.string() }) });
const messageSchema = z.object({
  content: z.optional(contentSchema),
  toolCalls: z.optional(z.array(call)),
  toolCallId: z.optional(z.string()),
  error: z.optional(z.string()),
});

export function read(message: SentMessage) {
  const { content = "", ...rest } = parseWith(messageSchema, message, (problem) =>
    badField("messages", `In the message ${message.id}, the field ${problem}.`),
  );
  return { content, ...rest };
}

/** A message as an input has it. Only an open graph takes another role than a user's. */
export function inputMessage(message: SentMessage): Fields[] {
  const { id: client_id, role } = message;
  if (role === "reasoning" || role === "activity") return [];
  const { content: parts, toolCalls = [], toolCallId: tool_call_id } = read(message);
  if (role === "user") return [{ role, content: blocksOf(parts), client_id }];
  const content = textIn(parts);
  if (role === "tool") return [{ role, content, tool_call_id }];
  if (role !== "assistant") return [{ role: "system", content }];
  const tool_calls = toolCalls.map((each) => ({
    id: each.id,
    name: each.function.name,
    args: argsIn(each.function.arguments),
  }));
  return [{ role, content, tool_calls }];
}

function argsIn(text: string): unknown {
  try {
    return JSON.parse(text || "{}");
  } catch {
    throw badField("messages", "The arguments of a tool call are not JSON.");
  }
}
