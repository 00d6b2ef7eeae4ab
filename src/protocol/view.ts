import * as z from "zod/mini";
import { usageSchema } from "./usage.ts";

/** Any JSON object. `z.record` would do too, but adds 600 bytes to the client. */
export const fieldsSchema = z.looseObject({});
export type Fields = z.infer<typeof fieldsSchema>;

export const alternativesSchema = z.object({ index: z.number(), ids: z.array(z.string()) });
export type Alternatives = z.infer<typeof alternativesSchema>;

export const channelSchema = z.enum(["answer", "thinking"]);
export type TextChannel = z.infer<typeof channelSchema>;

/** `parent_id` is the tool message inside which something happened. */
export const nesting = { parent_id: z.optional(z.string()) };

/** Why a provider cut an answer off. */
export const finishReasonSchema = z.enum(["length", "content_filter"]);
export type FinishReason = z.infer<typeof finishReasonSchema>;

export const faultSchema = z.object({ code: z.string(), message: z.string() });

/** Why a run failed. `name` is the error's own, which only an open graph tells. */
export const failureSchema = z.object({ ...faultSchema.shape, name: z.optional(z.string()) });

/** `by` is the principal who did it. It is missing where the gateway acted by itself, and in what earlier releases stored. */
export const actor = { by: z.optional(z.string()) };

/** What started a run that no person typed just then: a schedule, or another run. */
export const originSchema = z.enum(["schedule", "run"]);
export type Origin = z.infer<typeof originSchema>;

export const asker = { ...actor, origin: z.optional(originSchema) };

/** A source of an answer. `start` and `end` are the span of the message's text that it supports, as `slice` takes them. */
export const citationSchema = z.partial(
  z.object({ url: z.string(), title: z.string(), quote: z.string(), start: z.number(), end: z.number() }),
);
export type Citation = z.infer<typeof citationSchema>;

export const citing = { citations: z.optional(z.array(citationSchema)) };

/** A picture or other file in a model's answer. It is downloaded like any attachment of the thread. */
export const ofFile = {
  attachment_id: z.string(),
  media_type: z.string(),
  bytes: z.number(),
  name: z.optional(z.string()),
};

/** How a run that did not complete ended. */
const runEndingSchema = z.discriminatedUnion("status", [
  z.object({ run_id: z.string(), status: z.literal("failed"), error: faultSchema }),
  z.object({ run_id: z.string(), status: z.literal("cancelled"), reason: z.string(), ...actor }),
]);
export type RunEnding = z.infer<typeof runEndingSchema>;

const identity = {
  id: z.string(),
  run_id: z.string(),
  alternatives: z.optional(alternativesSchema),
  ...nesting,
  /** The runs that failed or were stopped right after this message: its own, then regenerates that showed nothing. */
  endings: z.optional(z.array(runEndingSchema)),
};

export const ofReply = {
  /** The id of the first message that the same model call showed. The first message itself has none. */
  reply_id: z.optional(z.string()),
  /** The agent that spoke, where the graph gave it a name. */
  agent: z.optional(z.string()),
  /** For an open graph: the id that the model's message has in the graph's state. */
  state_id: z.optional(z.string()),
};

/** On a card of LangGraph's `typedUi`: the first message of the reply that it names by an id of the graph's own. */
export const ofCard = { about_id: z.optional(z.string()) };

/** A person rejected a tool call, so it did not run. */
const rejectionSchema = z.object({ reason: z.optional(z.string()) });

/** What a tool call's result adds to its message. */
export const ofResult = {
  summary: z.optional(z.unknown()),
  /** What the tool returned beside the content for the model, where a rule shows it. */
  artifact: z.optional(z.unknown()),
  rejected: z.optional(rejectionSchema),
  /** The call was cut short, and nobody knows whether it took effect. */
  interrupted: z.optional(z.literal(true)),
  result_id: z.optional(z.string()),
};

export const messageSchema = z.discriminatedUnion("kind", [
  z.object({
    ...identity,
    ...asker,
    kind: z.literal("user"),
    text: z.string(),
    input: z.optional(fieldsSchema),
    client_id: z.optional(z.string()),
    /** On a steer: the queued run that brought it. */
    merged_from: z.optional(z.string()),
    /** On an input that has no messages: the shown values as its run left them, unless they are longer than 32 KiB. */
    values: z.optional(fieldsSchema),
    /** The model refused this message's files, so the graph goes on without them. */
    files_left_out: z.optional(z.literal(true)),
  }),
  z.object({
    ...identity,
    ...ofReply,
    kind: z.literal("text"),
    channel: channelSchema,
    node: z.string(),
    text: z.string(),
    status: z.enum(["streaming", "complete", "partial"]),
    finish_reason: z.optional(finishReasonSchema),
    ...citing,
  }),
  z.object({ ...identity, ...ofReply, kind: z.literal("file"), ...ofFile }),
  z.object({
    ...identity,
    ...ofReply,
    kind: z.literal("tool"),
    tool_call_id: z.string(),
    name: z.string(),
    status: z.enum(["pending", "running", "ok", "error", "cancelled"]),
    args_text: z.optional(z.string()),
    args: z.optional(z.unknown()),
    missing_start: z.optional(z.literal(true)),
    ...ofResult,
  }),
  z.object({
    ...identity,
    kind: z.literal("approval"),
    value: z.unknown(),
    status: z.enum(["pending", "answered", "cancelled"]),
    response_schema: z.optional(fieldsSchema),
    answer: z.optional(z.unknown()),
    /** Why the graph did not take the answer. It then asks again, with a new approval. */
    refusal: z.optional(z.string()),
    ...actor,
  }),
  z.object({ ...identity, kind: z.literal("custom"), name: z.string(), data: z.unknown(), ...ofCard }),
]);
export type Message = z.infer<typeof messageSchema>;
export type MessageOf<Kind extends Message["kind"]> = Extract<Message, { kind: Kind }>;

export const runViewSchema = z.object({
  run_id: z.string(),
  status: z.enum(["running", "paused", "stopping", "completed", "failed", "cancelled"]),
  nodes: z.array(
    z.object({
      task_id: z.string(),
      node: z.string(),
      label: z.string(),
      status: z.enum(["running", "completed", "failed", "stopped"]),
      ...nesting,
    }),
  ),
  error: z.optional(failureSchema),
  /** What it had used when it last paused, or when it ended. */
  usage: z.optional(usageSchema),
});
export type RunView = z.infer<typeof runViewSchema>;

export const threadStatusSchema = z.enum(["idle", "running", "paused", "stopping"]);
export type ThreadStatus = z.infer<typeof threadStatusSchema>;

/** A run that starts later: once, or with `cron` again and again. */
export const scheduleSchema = z.object({
  schedule_id: z.string(),
  input: fieldsSchema,
  next_at: z.string(),
  by: z.string(),
  cron: z.optional(z.string()),
  timezone: z.optional(z.string()),
  until: z.optional(z.string()),
});
export type Schedule = z.infer<typeof scheduleSchema>;

export const threadViewSchema = z.object({
  thread_id: z.string(),
  graph: z.string(),
  title: z.nullable(z.string()),
  metadata: fieldsSchema,
  archived: z.boolean(),
  /** An open graph has held text back for a guard, so its checkpoints may have what the user must not see. */
  holds: z.optional(z.literal(true)),
  created_at: z.string(),
  seq: z.number(),
  occurred_at: z.nullable(z.string()),
  status: threadStatusSchema,
  run: z.nullable(runViewSchema),
  queue: z.array(
    z.object({
      run_id: z.string(),
      input: z.nullable(fieldsSchema),
      key: z.optional(z.string()),
      created_at: z.string(),
      after_run_id: z.nullable(z.string()),
      steer: z.optional(z.literal(true)),
      ...asker,
    }),
  ),
  messages: z.array(messageSchema),
  has_earlier: z.boolean(),
  values: fieldsSchema,
  /** Soonest first. It is missing until the thread's first schedule is set. */
  schedules: z.optional(z.array(scheduleSchema)),
});
export type ThreadView = z.infer<typeof threadViewSchema>;

/** Whether later events can still change the message. */
export function isOpen(message: Message): boolean {
  return "status" in message && ["streaming", "pending", "running"].includes(message.status);
}
