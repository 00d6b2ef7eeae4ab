import * as z from "zod/mini";
import { listScopeSchema, threadSummarySchema } from "./list.ts";
import { usageDaySchema } from "./usage.ts";
import { fieldsSchema, messageSchema, runViewSchema } from "./view.ts";

const name = z.string().check(z.minLength(1), z.maxLength(256));
const threadId = z.string().check(
  z.regex(/^[A-Za-z0-9._:-]{1,128}$/, "must be 1 to 128 letters, digits or . _ : -"),
  z.refine((id) => id !== "." && id !== "..", "must not be . or .., which a URL cannot hold"),
);
const pageSize = z.optional(z.int().check(z.gte(1), z.lte(1000)));
const title = z.optional(z.nullable(z.string().check(z.maxLength(1000))));
const view = z.optional(z.enum(["user", "debug"]));
const time = z.iso.datetime({ offset: true, error: "expected a time with its zone, such as 2026-03-02T09:00:00Z" });
const principal = z.optional(z.string().check(z.minLength(1), z.maxLength(1000)));
const scope = { ...listScopeSchema.shape, owner: principal };
const confirm = z.optional(z.boolean());
const content = { text: z.optional(z.string()), input: z.optional(fieldsSchema) };
const change = { thread_id: threadId, key: z.optional(name) };

const nodes = z.union([z.literal("*"), z.array(name).check(z.maxLength(1000))], 'expected a list of nodes or "*"');

/** A graph that is not open takes only `metadata`, and a `recursion_limit` that is not above its own. */
const runConfigSchema = z.partial(
  z.strictObject({
    recursion_limit: z.int().check(z.gte(1)),
    metadata: fieldsSchema,
    tags: z.array(name).check(z.maxLength(100)),
    interrupt_before: nodes,
    interrupt_after: nodes,
    stream_mode: z.array(z.enum(["values", "updates", "tasks", "checkpoints", "events"])).check(z.maxLength(5)),
    stream_subgraphs: z.boolean(),
    /** Fields of the input that replace the state's value, and skip its reducer. */
    overwrite: z.array(name).check(z.maxLength(1000)),
  }),
);
export type RunConfig = z.infer<typeof runConfigSchema>;
const config = z.optional(runConfigSchema);

const gotoSchema = z
  .array(z.union([name, z.strictObject({ node: name, input: z.optional(z.unknown()) })]))
  .check(z.maxLength(1000));
export type Goto = z.infer<typeof gotoSchema>;

export const commandSchemas = {
  hello: z.strictObject({ token: z.optional(z.string()) }),
  ping: z.strictObject({}),
  create: z.strictObject({
    ...change,
    thread_id: z.optional(threadId),
    graph: name,
    title,
    metadata: z.optional(fieldsSchema),
  }),
  list: z.strictObject({
    ...scope,
    archived: z.optional(z.boolean()),
    metadata: z.optional(fieldsSchema),
    query: z.optional(z.string().check(z.maxLength(256))),
    limit: pageSize,
    cursor: z.optional(z.string().check(z.maxLength(512))),
  }),
  subscribe_list: z.strictObject(scope),
  unsubscribe_list: z.strictObject(scope),
  update: z.strictObject({ ...change, title, metadata: z.optional(fieldsSchema), archived: z.optional(z.boolean()) }),
  delete: z.strictObject(change),
  subscribe: z.strictObject({
    thread_id: threadId,
    after_seq: z.optional(z.int().check(z.gte(0))),
    after_at: z.optional(z.iso.datetime()),
    view,
  }),
  unsubscribe: z.strictObject({ thread_id: threadId, view }),
  enqueue: z.strictObject({
    ...change,
    ...content,
    context: z.optional(fieldsSchema),
    config,
    goto: z.optional(gotoSchema),
    checkpoint_id: z.optional(name),
    on_busy: z.optional(z.enum(["enqueue", "reject", "interrupt", "rollback", "steer"])),
    confirm,
    after_run_id: z.optional(z.nullable(name)),
    expires_in_ms: z.optional(z.int().check(z.gte(1), z.lte(365 * 86_400_000))),
  }),
  edit: z.strictObject({ ...change, ...content, run_id: name, context: z.optional(fieldsSchema) }),
  steer: z.strictObject({ ...change, run_id: name }),
  dequeue: z.strictObject({ ...change, run_id: name }),
  clear: z.strictObject(change),
  cancel: z.strictObject({ ...change, run_id: name, clear_queue: z.optional(z.boolean()) }),
  resume: z.strictObject({ ...change, run_id: name, answers: fieldsSchema, context: z.optional(fieldsSchema), config }),
  fork: z.strictObject({ ...change, ...content, message_id: name, context: z.optional(fieldsSchema), confirm, config }),
  switch: z.strictObject({ ...change, message_id: name }),
  set_state: z.strictObject({
    ...change,
    values: fieldsSchema,
    as_node: z.optional(name),
    checkpoint_ns: z.optional(z.string().check(z.maxLength(2000))),
    checkpoint_id: z.optional(name),
  }),
  schedule: z.strictObject({
    ...change,
    ...content,
    context: z.optional(fieldsSchema),
    at: z.optional(time),
    after_ms: z.optional(z.int().check(z.gte(0), z.lte(3650 * 86_400_000))),
    cron: z.optional(name),
    timezone: z.optional(name),
    until: z.optional(time),
  }),
  unschedule: z.strictObject({ ...change, schedule_id: name }),
  history: z.strictObject({
    thread_id: threadId,
    before: z.optional(name),
    through: z.optional(name),
    limit: pageSize,
  }),
  usage: z.strictObject({
    from: z.optional(z.iso.date()),
    to: z.optional(z.iso.date()),
    principal,
  }),
};

const done = z.object({});
const runStatus = z.object({ status: runViewSchema.shape.status });

export const resultSchemas = {
  hello: z.object({
    connection_id: z.string(),
    principal: z.string(),
    graphs: z.array(z.string()),
    open_graphs: z.optional(z.array(z.string())),
    steerable_graphs: z.optional(z.array(z.string())),
    limits: z.record(z.string(), z.number()),
    expires_in_ms: z.optional(z.number()),
  }),
  ping: done,
  create: z.object({ thread_id: z.string() }),
  list: z.object({ threads: z.array(threadSummarySchema), cursor: z.optional(z.string()) }),
  subscribe_list: done,
  unsubscribe_list: done,
  update: done,
  delete: done,
  subscribe: z.object({ seq: z.number() }),
  unsubscribe: done,
  enqueue: z.object({ run_id: z.string(), status: z.literal("queued") }),
  edit: done,
  steer: done,
  dequeue: done,
  clear: z.object({ removed: z.array(z.string()) }),
  cancel: runStatus,
  resume: runStatus,
  fork: z.object({ run_id: z.string() }),
  switch: done,
  set_state: z.object({ run_id: z.string(), checkpoint_id: z.optional(z.string()) }),
  schedule: z.object({ schedule_id: z.string(), next_at: z.string() }),
  unschedule: done,
  history: z.object({ messages: z.array(messageSchema), has_earlier: z.boolean() }),
  usage: z.object({
    days: z.array(usageDaySchema),
    budget: z.optional(
      z.object({ tokens: z.number(), period: z.enum(["day", "month"]), used: z.number(), renews_at: z.string() }),
    ),
  }),
};

export type CommandType = keyof typeof commandSchemas;
export type Params<Type extends CommandType> = z.infer<(typeof commandSchemas)[Type]>;
export type Result<Type extends CommandType> = z.infer<(typeof resultSchemas)[Type]>;
export type Command<Type extends CommandType = CommandType> = { [T in Type]: { type: T } & Params<T> }[Type];

/** The commands that change a thread. */
export type ChangeType =
  | "create"
  | "update"
  | "delete"
  | "enqueue"
  | "edit"
  | "steer"
  | "dequeue"
  | "clear"
  | "cancel"
  | "resume"
  | "fork"
  | "switch"
  | "set_state"
  | "schedule"
  | "unschedule";
