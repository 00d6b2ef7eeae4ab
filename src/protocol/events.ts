import * as z from "zod/mini";
import { usageSchema } from "./usage.ts";
import {
  actor,
  alternativesSchema,
  asker,
  channelSchema,
  citing,
  failureSchema,
  faultSchema,
  fieldsSchema,
  finishReasonSchema,
  messageSchema,
  nesting,
  ofCard,
  ofFile,
  ofReply,
  ofResult,
  runViewSchema,
  scheduleSchema,
} from "./view.ts";

const nothing = z.object({});
const node = { task_id: z.string(), node: z.string(), label: z.string(), ...nesting };
const call = { message_id: z.string(), tool_call_id: z.string() };
const branches = { alternatives: z.optional(alternativesSchema) };
const opens = { ...branches, ...nesting };
const used = { usage: z.optional(usageSchema) };

export type { Usage } from "./usage.ts";

export const payloadSchemas = {
  "thread.created": z.object({ graph: z.string(), title: z.nullable(z.string()), metadata: fieldsSchema }),
  "thread.updated": z.object({
    graph: z.optional(z.string()),
    title: z.optional(z.nullable(z.string())),
    metadata: z.optional(fieldsSchema),
    archived: z.optional(z.boolean()),
    holds: z.optional(z.literal(true)),
  }),
  "thread.deleted": nothing,
  "run.queued": z.object({
    input: z.nullable(fieldsSchema),
    position: z.number(),
    key: z.optional(z.string()),
    expires_at: z.optional(z.string()),
    steer: z.optional(z.literal(true)),
    ...asker,
  }),
  "run.promoted": z.object({ position: z.number() }),
  "run.edited": z.object({ input: fieldsSchema, ...asker }),
  "run.started": z.object({ messages: z.array(messageSchema), trace_id: z.optional(z.string()), ...branches }),
  "run.steered": z.object({ messages: z.array(messageSchema) }),
  "run.paused": z.object(used),
  "run.resumed": nothing,
  "run.stopping": nothing,
  "run.recovered": z.object({ reason: z.enum(["crash", "handover"]) }),
  "run.completed": z.object(used),
  "run.failed": z.object({ ...failureSchema.shape, ...used }),
  "run.cancelled": z.object({
    reason: z.enum(["stop", "dequeued", "interrupted", "rolled_back", "expired", "stale", "merged"]),
    into_run_id: z.optional(z.string()),
    ...actor,
    ...used,
  }),
  "schedule.set": scheduleSchema,
  "schedule.removed": z.object({
    schedule_id: z.string(),
    reason: z.enum(["unscheduled", "finished", "refused"]),
    ...actor,
  }),
  "node.started": z.object(node),
  "node.completed": z.object({ ...node, changed_fields: z.array(z.string()) }),
  "node.failed": z.object(node),
  "text.start": z.object({ message_id: z.string(), channel: channelSchema, node: z.string(), ...ofReply, ...opens }),
  "text.delta": z.object({ message_id: z.string(), text: z.string() }),
  "text.end": z.object({
    message_id: z.string(),
    status: z.enum(["complete", "partial"]),
    finish_reason: z.optional(finishReasonSchema),
    ...citing,
  }),
  "text.replaced": z.object({ message_id: z.string(), text: z.string(), ...citing }),
  file: z.object({ message_id: z.string(), ...ofFile, ...ofReply, ...opens }),
  "tool.call": z.object({ ...call, name: z.string(), args_text: z.optional(z.string()), ...ofReply, ...opens }),
  "tool.start": z.object({ ...call, name: z.string(), args: z.optional(z.unknown()) }),
  "tool.result": z.object({
    ...call,
    status: z.enum(["ok", "error", "cancelled"]),
    ...ofResult,
  }),
  "approval.required": z.object({
    approval_id: z.string(),
    value: z.unknown(),
    response_schema: z.optional(fieldsSchema),
    ...opens,
  }),
  "approval.resolved": z.object({
    approval_id: z.string(),
    status: z.enum(["answered", "cancelled"]),
    answer: z.optional(z.unknown()),
    ...actor,
  }),
  custom: z.object({ message_id: z.string(), name: z.string(), data: z.unknown(), ...ofCard, ...opens }),
  "values.changed": z.object({ values: fieldsSchema }),
  "graph.chunk": z.object({
    mode: z.string(),
    namespace: z.optional(z.array(z.string())),
    data: z.optional(z.unknown()),
    checkpoint_id: z.optional(z.string()),
  }),
  "message.discarded": z.object({ message_ids: z.array(z.string()) }),
  "branch.changed": z.object({
    messages: z.array(messageSchema),
    has_earlier: z.boolean(),
    values: fieldsSchema,
    run: z.nullable(runViewSchema),
  }),
  error: z.object({
    ...faultSchema.shape,
    approval_ids: z.optional(z.array(z.string())),
    message_ids: z.optional(z.array(z.string())),
    schedule_id: z.optional(z.string()),
  }),
};

export type EventType = keyof typeof payloadSchemas;
export type Payload<Type extends EventType> = z.infer<(typeof payloadSchemas)[Type]>;

/** What happened, before the log gives it a place and a time. */
export type EventBody = { [Type in EventType]: { type: Type; payload: Payload<Type> } }[EventType];

export const envelopeSchema = z.object({
  id: z.string(),
  version: z.literal(1),
  type: z.string(),
  run_id: z.nullable(z.string()),
  thread_id: z.string(),
  seq: z.number(),
  occurred_at: z.string(),
  payload: fieldsSchema,
  log: z.optional(z.literal("debug")),
});

/** Any event: one of the debug log, or of a type that this version does not know. */
export type Envelope = z.infer<typeof envelopeSchema>;
export type ThreadEvent = Omit<Envelope, "type" | "payload"> & EventBody;
