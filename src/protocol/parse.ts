import type * as z from "zod/mini";
import { en } from "zod/locales";
import { commandSchemas, type Command, type CommandType } from "./commands.ts";
import { ProtocolError } from "./errors.ts";
import type { Fields } from "./view.ts";

const english = /* @__PURE__ */ en();

export function isFields(value: unknown): value is Fields {
  return typeof value === "object" && value !== null && !Array.isArray(value);
}

/** Parses a value, or throws what `refuse` makes of a sentence that names the first wrong field. */
export function parseWith<Output>(
  schema: z.core.$ZodType<Output> & Pick<z.ZodMiniType<Output>, "safeParse">,
  value: unknown,
  refuse: (problem: string, field: string) => Error,
): Output {
  const parsed = schema.safeParse(value, { error: english.localeError, reportInput: true });
  if (parsed.success) return parsed.data;
  const issue = parsed.error.issues[0]!;
  const unknown = issue.code === "unrecognized_keys" ? issue.keys.slice(0, 1) : [];
  const field = [...issue.path, ...unknown].map(String).join(".").slice(0, 200);
  if (unknown.length > 0) throw refuse(`"${field}" is unknown`, field);
  if (field === "") throw refuse(issue.message, field);
  if (issue.input === undefined) throw refuse(`"${field}" is missing`, field);
  throw refuse(`"${field}" is wrong: ${issue.message.replace("Invalid input: ", "")}`, field);
}

export function badField(field: string, message: string): ProtocolError {
  return new ProtocolError("bad_request", message, { field });
}

/** Parses a frame that has had its `id` taken off. */
export function parseCommand({ type, ...params }: Fields): Command {
  if (typeof type !== "string" || !Object.hasOwn(commandSchemas, type)) {
    throw badField("type", `The field "type" must be one of: ${Object.keys(commandSchemas).join(", ")}.`);
  }
  const schema: z.ZodMiniType<Fields> = commandSchemas[type as CommandType];
  const parsed = parseWith(schema, params, (problem, field) => badField(field, `In ${type}, the field ${problem}.`));
  return { type, ...parsed } as Command;
}
