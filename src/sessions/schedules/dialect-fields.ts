import * as z from "zod/mini";
import { commandSchemas } from "../../protocol/commands.ts";
import { fieldsSchema } from "../../protocol/view.ts";

const name = z.string().check(z.maxLength(256));
const { shape } = commandSchemas.enqueue;

/** The command `schedule` as a dialect may send it, for LangGraph's crons and delayed runs. */
export const dialectScheduleSchema = z.extend(commandSchemas.schedule, {
  /** It is left out for a new schedule with `new_thread`. */
  thread_id: z.optional(shape.thread_id),
  /** Each firing runs in a new thread of this graph, which is deleted afterwards unless it is to be kept. */
  new_thread: z.optional(z.strictObject({ graph: name, keep: z.boolean() })),
  /** One of the caller's schedules in this thread, which the new one replaces whole. */
  schedule_id: z.optional(name),
  /** With `false` the schedule is kept, but does not fire. */
  enabled: z.optional(z.boolean()),
  config: shape.config,
  on_busy: z.optional(z.enum(["enqueue", "reject", "interrupt", "rollback"])),
  assistant_id: z.optional(name),
  webhook: z.optional(z.string()),
  /** These two are only kept, and given back with the schedule's details. */
  metadata: z.optional(fieldsSchema),
  payload: z.optional(z.unknown()),
});

export type ScheduleParams = z.infer<typeof dialectScheduleSchema>;
