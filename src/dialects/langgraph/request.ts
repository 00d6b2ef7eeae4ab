import * as z from "zod/mini";

/** A part of LangGraph's server that the gateway does not have. */
export class NotOffered extends Error {
  constructor(what: string, instead = "") {
    super(`Threadwire does not offer ${what}. ${instead}`.trim());
  }
}

/** The Python client sends `null` where the JavaScript one leaves a field out. */
export function maybe<Schema extends z.ZodMiniType>(schema: Schema) {
  return z.optional(
    z.pipe(
      z.nullable(schema),
      z.transform((value) => value ?? undefined),
    ),
  );
}

export const paging = {
  limit: z._default(z.coerce.number().check(z.multipleOf(1), z.gte(1), z.lte(1000)), 10),
  offset: z._default(z.coerce.number().check(z.multipleOf(1), z.gte(0), z.lte(10_000)), 0),
};

/** Refuses the fields whose silent loss would change what a request does. */
export function refuseFields(given: object, names: string[], prefix = ""): void {
  for (const name of names) {
    const value: unknown = Reflect.get(given, name);
    const empty = !value || (typeof value === "object" && Object.keys(value).length === 0);
    if (!empty) throw new NotOffered(`"${prefix}${name}"`);
  }
}
