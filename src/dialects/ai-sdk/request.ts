import * as z from "zod/mini";
import { badField, parseWith } from "../../protocol/parse.ts";
import { fieldsSchema, type Fields } from "../../protocol/view.ts";
import { parse } from "../refusals.ts";
import { keyOf } from "./chunks.ts";
import { blockOf } from "./files.ts";
import type { UiPart, UiParts } from "./parts.ts";
import type { CallDecision } from "./verdicts.ts";

/** Pages add fields of their own to the body, so unknown ones pass. */
const bodySchema = z.object({
  id: z.string(),
  messages: z.array(z.looseObject({ id: z.string().check(z.maxLength(200)) })).check(z.minLength(1)),
  trigger: z.optional(z.enum(["submit-message", "regenerate-message"])),
  messageId: z.nullish(z.string()),
  input: z.optional(fieldsSchema),
  context: z.optional(fieldsSchema),
  answers: z.optional(fieldsSchema),
  confirm: z.optional(z.boolean()),
});

const userPart = z.discriminatedUnion(
  "type",
  [
    z.object({ type: z.literal("text"), text: z.string() }),
    z.object({ type: z.literal("file"), mediaType: z.string(), url: z.string(), filename: z.optional(z.string()) }),
  ],
  "expected a text or a file",
);

const messageSchema = z.discriminatedUnion(
  "role",
  [
    z.object({ id: z.string(), role: z.literal("user"), parts: z.array(userPart).check(z.minLength(1)) }),
    z.object({ id: z.string(), role: z.literal("assistant"), parts: z.array(fieldsSchema) }),
  ],
  'expected "user" or "assistant"',
);

const anything = z.optional(z.unknown());

/** A text that the client did not get to the end of cannot be added to, so it counts as missing. */
const heldPart = z.union([
  z.object({
    type: z.enum(["text", "reasoning"]),
    text: z.string(),
    state: z.literal("done"),
    providerMetadata: z.object({ threadwire: z.object({ id: z.string() }) }),
  }),
  z.object({
    type: z.string().check(z.startsWith("tool-")),
    toolCallId: z.string(),
    state: z.string(),
    providerExecuted: anything,
    input: anything,
    rawInput: z.optional(z.string()),
    output: anything,
    errorText: anything,
    approval: anything,
  }),
  z.object({
    type: z.enum(["source-url", "source-document", "file"]),
    providerMetadata: z.object({ threadwire: z.object({ id: z.string() }) }),
  }),
  z.object({ type: z.string().check(z.startsWith("data-")), id: z.string(), data: anything }),
]);
const discarded = z.object({ type: z.literal("data-discarded"), data: z.object({ ids: z.array(z.string()) }) });
const responded = z.object({
  state: z.literal("approval-responded"),
  approval: z.object({ id: z.string(), approved: z.boolean(), reason: z.optional(z.string()) }),
});

export interface Say {
  wants: "send" | "edit" | "regenerate";
  thread_id: string;
  /** The id that the client knows the user message by. */
  id: string;
  input: Fields;
  context: Fields | undefined;
  confirm: boolean | undefined;
}

export interface Continue {
  wants: "continue";
  thread_id: string;
  /** The id of the assistant message that the client continues. */
  id: string;
  /** The parts of that message which the client already has. */
  held: UiParts;
  verdicts: CallDecision[];
  answers: Fields;
  context: Fields | undefined;
}

/** What a POST from `useChat` asks for. Only one message counts: the thread, not the client, holds the history. */
export function parseRequest(fields: Fields): Say | Continue {
  const body = parse(bodySchema, fields);
  const { id: thread_id, messages, messageId, context, confirm, answers = {} } = body;
  const index = messages.findLastIndex(({ id }) => id === messageId);
  const message = parseWith(messageSchema, messages.at(index), (problem, field) =>
    badField(`messages.${index < 0 ? messages.length - 1 : index}.${field}`, `In the message, the field ${problem}.`),
  );
  const { id } = message;
  if (message.role === "assistant") {
    const verdicts = message.parts.flatMap((part) => responded.safeParse(part).data?.approval ?? []);
    return { wants: "continue", thread_id, id, held: heldParts(message.parts), verdicts, answers, context };
  }
  // A page sends its text box with a file, also when the box is empty.
  const filled = message.parts.filter((part) => part.type === "file" || part.text.trim() !== "");
  const blocks = (filled.length > 0 ? filled : message.parts).map((part) =>
    part.type === "text" ? part : blockOf(part),
  );
  const content = blocks.length === 1 && blocks[0]!.type === "text" ? blocks[0]!.text : blocks;
  const input = { ...body.input, messages: [{ role: "user", content, client_id: id }] };
  const wants = body.trigger === "regenerate-message" ? "regenerate" : index < 0 ? "send" : "edit";
  return { wants, thread_id, id, input, context, confirm };
}

function heldParts(parts: Fields[]): UiParts {
  const held: UiParts = new Map();
  for (const given of parts) {
    const part = heldPart.safeParse(given).data as UiPart | undefined;
    if (part) held.set(keyOfHeld(part), part);
    for (const id of discarded.safeParse(given).data?.data.ids ?? []) held.delete(keyOf(id));
  }
  return held;
}

function keyOfHeld(part: UiPart): string {
  if ("providerMetadata" in part) return keyOf(part.providerMetadata.threadwire.id);
  return "id" in part ? part.id : part.toolCallId;
}
