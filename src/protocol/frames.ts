import * as z from "zod/mini";
import { errorSchema } from "./errors.ts";
import type { ThreadEvent } from "./events.ts";
import { fieldsSchema, threadViewSchema } from "./view.ts";

const reply = { type: z.literal("reply"), id: z.nullable(z.union([z.string(), z.number()])) };

export const replySchema = z.discriminatedUnion("ok", [
  z.object({ ...reply, ok: z.literal(true), result: fieldsSchema }),
  z.object({ ...reply, ok: z.literal(false), error: errorSchema }),
]);
export type Reply = z.infer<typeof replySchema>;

export const snapshotSchema = z.object({
  type: z.literal("snapshot"),
  thread_id: z.string(),
  reason: z.enum(["initial", "expired", "diverged"]),
  view: threadViewSchema,
});
export type Snapshot = z.infer<typeof snapshotSchema>;

export const unsubscribedSchema = z.object({
  type: z.literal("unsubscribed"),
  thread_id: z.string(),
  code: z.enum(["not_found", "forbidden"]),
  log: z.optional(z.literal("debug")),
});
export type Unsubscribed = z.infer<typeof unsubscribedSchema>;

export type ServerFrame = Reply | Snapshot | Unsubscribed | ThreadEvent;
