import { formOf, type Field } from "../forms/fields.ts";
import { isFields, type Fields } from "../parts/data.tsx";
import { assistantPath, useServerApi } from "../shell/server-api.ts";

interface GraphInput {
  takesText: boolean;
  /** The fields other than messages. */
  names: string[];
  /** The form for those fields, if one can be drawn. */
  form?: Field | undefined;
}

/** What the graph takes from clients. Until the gateway has said, or if it does not, that is text. */
export function useGraphInput(graph: string): GraphInput {
  const reading = useServerApi<{ input_schema?: Fields | null }>(assistantPath(graph, "schemas"));
  const schema = reading.status === "read" ? reading.body.input_schema : undefined;
  if (!isFields(schema?.properties)) return { takesText: true, names: [] };
  const { messages, ...properties } = schema.properties;
  const names = Object.keys(properties);
  const required = ((schema.required ?? []) as string[]).filter((name) => name !== "messages");
  const form = formOf({ ...schema, type: "object", properties, required });
  return { takesText: messages !== undefined || names.length === 0, names, form };
}
