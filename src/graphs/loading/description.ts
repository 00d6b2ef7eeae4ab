import { isFields } from "../../protocol/parse.ts";
import type { Fields } from "../../protocol/view.ts";
import type { Graph } from "./graph.ts";

/** A graph's JSON Schemas. Of a graph that is not open they have only the fields that clients may set or see. */
export async function schemasOf(graph: Graph): Promise<Fields> {
  let { input, output, state, config } = await graph.engine.request("schemas", { graph: graph.name });
  const { rules, filter, shown } = graph;
  if (!rules.open) {
    input = filter.settable === "any" ? input : narrowed(input, filter.settable);
    config = narrowed(config, rules.context ?? []);
    const seen = (schema: Fields | undefined) =>
      narrowed(
        schema,
        Object.keys(propertiesOf(schema)).filter((field) => field === "messages" || shown.includes(field)),
      );
    [output, state] = [seen(output), seen(state)];
  }
  const named = { input_schema: input, output_schema: output, state_schema: state };
  return { graph_id: graph.name, ...named, config_schema: config, context_schema: config };
}

function propertiesOf(schema: Fields | undefined): Fields {
  return isFields(schema?.properties) ? schema.properties : {};
}

/** An object of only these fields. Their defaults stay private, since one is often a prompt. */
function narrowed(schema: Fields | undefined, fields: string[]): Fields {
  const all = propertiesOf(schema);
  const properties = fields.map((field) => {
    const { default: _, ...rest } = isFields(all[field]) ? all[field] : {};
    return [field, rest];
  });
  const required = [schema?.required].flat().filter((field) => {
    const property = all[field as string];
    return fields.includes(field as string) && !(isFields(property) && "default" in property);
  });
  const result: Fields = { type: "object", properties: Object.fromEntries(properties), required };
  for (const key of ["$defs", "definitions"]) {
    const kept: Fields = {};
    // A definition that is kept can refer to another.
    const referred = ([name]: [string, unknown]) =>
      !(name in kept) && JSON.stringify([result, kept]).includes(`"#/${key}/${name}"`);
    for (let next; (next = Object.entries(schema?.[key] ?? {}).find(referred));) kept[next[0]] = next[1];
    if (Object.keys(kept).length > 0) result[key] = kept;
  }
  return result;
}
