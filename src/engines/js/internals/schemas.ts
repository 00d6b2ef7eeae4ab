import { StateSchema } from "@langchain/langgraph";
import { isFields } from "../../../protocol/parse.ts";
import type { Fields } from "../../../protocol/view.ts";
import type { Problem } from "../../shape.ts";

/** Where a `StateGraph` keeps the schemas that it checks a run's input and context with. */
export interface Schemas {
  _schemaRuntimeDefinition?: unknown;
  /** A symbol unless the author declared a schema for input. */
  _inputRuntimeDefinition?: unknown;
  _configRuntimeSchema?: unknown;
  _metaRegistry?: { getExtendedChannelSchemas(schema: unknown, effects: object): unknown };
}

export type Checks = Record<"input" | "context", (value: Fields) => Problem[]>;

interface Validation {
  issues?: { message: string; path?: (PropertyKey | { key: PropertyKey })[] }[];
}

/** The checks that LangGraph makes when a run starts, so that a command can be refused before there is a run. */
export function checksOf(schemas: Schemas): Checks {
  return { input: inputCheck(schemas), context: (context) => problemsOf(schemas._configRuntimeSchema, context) };
}

function inputCheck(schemas: Schemas): Checks["input"] {
  const declared = typeof schemas._inputRuntimeDefinition === "object";
  const schema = declared ? schemas._inputRuntimeDefinition : schemas._schemaRuntimeDefinition;
  if (StateSchema.isInstance(schema)) {
    return (input) =>
      Object.entries(input).flatMap(([name, value]) => {
        // A field is either a schema, or a `ReducedValue` or an `UntrackedValue` that holds its schema.
        const field = Reflect.get(schema.fields, name) as Fields | undefined;
        const own = field && (isStandardSchema(field) ? field : (field.inputSchema ?? field.schema));
        return problemsOf(own, value).map(({ path, message }) => ({ path: [name, ...path], message }));
      });
  }
  const effects = { withReducerSchema: true, asPartial: !declared };
  const whole: unknown = schema && schemas._metaRegistry?.getExtendedChannelSchemas(schema, effects);
  return (input) => problemsOf(whole, input);
}

export function isStandardSchema(value: object): boolean {
  return "~standard" in value;
}

/** Validates with any Standard Schema. An asynchronous one passes here, and LangGraph applies it when the run starts. */
export function problemsOf(schema: unknown, value: unknown): Problem[] {
  const standard = (
    schema as { "~standard"?: { validate(value: unknown): Validation | Promise<Validation> } } | undefined
  )?.["~standard"];
  const verdict = standard?.validate(value) ?? {};
  if (verdict instanceof Promise) {
    verdict.catch(() => {});
    return [];
  }
  return (verdict.issues ?? []).map(({ message, path = [] }) => ({
    path: path.map((part) => String(isFields(part) ? (part.key as PropertyKey) : part)),
    message,
  }));
}
