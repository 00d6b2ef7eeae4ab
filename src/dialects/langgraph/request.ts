import * as z from "zod/mini";
import { canonicalJson } from "../../protocol/list.ts";
import { fieldsSchema, type Fields, type ThreadView } from "../../protocol/view.ts";

/** A part of LangGraph's server that the gateway does not have. */
export class NotOffered extends Error {
  constructor(what: string, instead = "") {
    super(`Threadwire does not offer ${what}. ${instead}`.trim());
  }
}

export function onlyOpen(what: string, graph: string): NotOffered {
  return new NotOffered(`${what} for a graph that is not open`, `To allow it, set graphs.${graph}.open.`);
}

/** The refusal of what needs the graph's own checkpoints. */
export function onlyWithState(what: string, { graph, holds }: ThreadView): NotOffered {
  const why = "The graph's checkpoints have answers from before its guard passed them.";
  return holds ? new NotOffered(`${what} in a thread whose graph holds its answers`, why) : onlyOpen(what, graph);
}

/** An update of the state is an object, or a list of its entries. */
export const updateSchema = z.union(
  [
    fieldsSchema,
    z.pipe(
      z.array(z.tuple([z.string(), z.unknown()])),
      z.transform((entries) => Object.fromEntries(entries)),
    ),
  ],
  "expected an object",
);

export function isEmpty(value: unknown): boolean {
  return !value || (typeof value === "object" && Object.keys(value).length === 0);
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
  for (const name of names) if (!isEmpty(Reflect.get(given, name))) throw new NotOffered(`"${prefix}${name}"`);
}

/** Whether the fields pass a search's filter. */
export function holdsAll(fields: Fields, wanted: Fields): boolean {
  return Object.entries(wanted).every(([field, value]) => canonicalJson(fields[field]) === canonicalJson(value));
}

/** The fields that a search's `select` names, or all of them. */
export function selected(fields: object, select: string[] | undefined): Fields {
  return Object.fromEntries(Object.entries(fields).filter(([field]) => !select || select.includes(field)));
}

/** The id of a run. A thread's stream adds `~` and a number to it for each stretch after an answer. */
export function runNamed(name: string): string {
  return name.replace(/~\d+$/, "");
}
