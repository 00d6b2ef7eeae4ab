import * as z from "zod/mini";
import { commandSchemas, type ChangeType, type Command, type CommandType } from "../../protocol/commands.ts";
import { pastLimit } from "../../protocol/errors.ts";
import { badField, parseWith } from "../../protocol/parse.ts";
import { fieldsSchema, isOpen, type Fields } from "../../protocol/view.ts";
import type { Principal } from "../access/access.ts";
import { dialectScheduleSchema } from "../schedules/dialect-fields.ts";
import type { Draft } from "../state/draft.ts";
import { documentNames, type RunRequest } from "../state/record.ts";

// Other clients' protocols need a little more of the commands than the gateway's own protocol offers. No client can send
// these fields itself: a dialect makes them from what it has checked.

const REMEMBERED_BYTES = 64 * 1024;

const name = z.string().check(z.maxLength(256));
const yes = z.optional(z.literal(true));

const deliverySchema = z.object({
  /** The stream modes that the client asked for. */
  modes: z.array(name).check(z.maxLength(100)),
  /** The thread's `seq` just before the command. */
  after: z.int(),
});

/** How a run is streamed to a client that joins it. A resume changes `after`, and `began` stays the first of those. */
export type RunDelivery = z.infer<typeof deliverySchema> & { began: number };
export type DialectRequest = RunRequest & { delivery?: RunDelivery };

/** Context that the thread remembers for this principal's later runs. It wins over `defaults`, and `context` wins over it. */
const rememberSchema = z.optional(z.object({ fields: fieldsSchema, defaults: fieldsSchema }));

const ofRun = {
  /** Makes every check of the command, and changes nothing. */
  dry: yes,
  /** A URL to tell of the run. It is refused unless the option `webhooks` lists it. */
  webhook: z.optional(z.string()),
  delivery: z.optional(deliverySchema),
};

const schemas = {
  ...commandSchemas,
  /** `graph` is "" for a thread whose graph is not known yet. */
  create: z.extend(commandSchemas.create, { graph: name }),
  /** `by_filter` lists the group that the filter of the `Auth` object's handler for a search names, if it names one. */
  list: z.extend(commandSchemas.list, { by_filter: yes }),
  update: z.extend(commandSchemas.update, {
    /** Sets the graph of a thread that has none. */
    graph: z.optional(name),
    /** Keeps the keys of the metadata that the command does not name. */
    merge: yes,
  }),
  enqueue: z.extend(commandSchemas.enqueue, {
    ...ofRun,
    /** A saved assistant, which the dialect has found that the caller may use. */
    assistant_id: z.optional(name),
    remember: rememberSchema,
    /** For each open call of the paused run that this one interrupts, the id that the client has given its result. */
    result_ids: z.optional(z.record(name, name)),
  }),
  schedule: dialectScheduleSchema,
  fork: z.extend(commandSchemas.fork, ofRun),
  resume: z.extend(commandSchemas.resume, { ...ofRun, remember: rememberSchema }),
};

export type DialectParams<Type extends CommandType> = z.infer<(typeof schemas)[Type]>;
type DialectCommand = { [Type in ChangeType]: { type: Type } & DialectParams<Type> }[ChangeType];

/** What a dialect builds from a client's request is parsed as closely as a client's own frame. */
export function parseDialectCommand<Type extends CommandType>(type: Type, params: Fields): Command<Type> {
  const schema: z.ZodMiniType<Fields> = schemas[type];
  const parsed = parseWith(schema, params, (problem, field) => badField(field, `In ${type}, the field ${problem}.`));
  return { type, ...parsed } as Command<Type>;
}

/** Runs a command's handler, and carries out the fields that the handlers do not know. */
export async function forDialect<Given extends Command<ChangeType>>(
  draft: Draft,
  given: Given,
  principal: Principal,
  handler: (command: Given) => object | Promise<object>,
): Promise<object> {
  const command = given as DialectCommand;
  if (command.type !== "enqueue" && command.type !== "fork" && command.type !== "resume") return handler(given);
  if (command.type === "enqueue" && command.result_ids) await cancelCalls(draft, command.result_ids);
  if (command.type !== "fork" && command.remember) {
    const { fields, defaults } = command.remember;
    const context = { ...defaults, ...(await remember(draft, principal, fields)), ...command.context };
    if (Object.keys(context).length > 0) given = { ...given, context };
  }
  const result = await handler(given);
  const run = command.type === "resume" ? command.run_id : (result as { run_id: string }).run_id;
  if (command.delivery) await keepDelivery(draft, run, command.delivery);
  return result;
}

/** The context that a thread remembers for one principal. No other principal's run or request ever gets it. */
export async function rememberedFor(draft: Draft, principal: Principal): Promise<Fields> {
  return (await draft.read<Fields>(documentNames.remembered(principal.id))) ?? {};
}

async function remember(draft: Draft, principal: Principal, fields: Fields): Promise<Fields> {
  const before = await rememberedFor(draft, principal);
  const after = { ...before, ...fields };
  const text = JSON.stringify(after);
  if (text === JSON.stringify(before)) return before;
  if (Buffer.byteLength(text) > REMEMBERED_BYTES)
    throw pastLimit(
      'The thread cannot remember so large a "configurable". Send it as "context"',
      "config",
      REMEMBERED_BYTES,
    );
  draft.write(documentNames.remembered(principal.id), after);
  return after;
}

/** A page that types over an approval makes up the calls' results, and later looks for a checkpoint that has their ids. */
async function cancelCalls(draft: Draft, resultIds: Record<string, string>): Promise<void> {
  const { active } = draft.record;
  if (active?.state.is !== "paused") return;
  for (const call of (await draft.view()).messages) {
    const result_id = resultIds[call.id];
    if (call.kind !== "tool" || !isOpen(call) || result_id === undefined) continue;
    const { id: message_id, tool_call_id } = call;
    const interrupted = call.status === "running" || undefined;
    draft.emit(active.id, "tool.result", { message_id, tool_call_id, status: "cancelled", interrupted, result_id });
  }
}

async function keepDelivery(draft: Draft, run: string, delivery: z.infer<typeof deliverySchema>): Promise<void> {
  const request = (await draft.read<DialectRequest>(documentNames.request(run)))!;
  const began = request.delivery?.began ?? delivery.after;
  draft.write(documentNames.request(run), { ...request, delivery: { ...delivery, began } });
}
