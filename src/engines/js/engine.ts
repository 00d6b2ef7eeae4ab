import { fromJSONSchema } from "zod";
import { Warm } from "../../content/warm.ts";
import { isFields } from "../../protocol/parse.ts";
import { requester, type Engine, type EngineRequests } from "../engine.ts";
import type { Problem } from "../shape.ts";
import { drawingOf, schemasOf, subgraphsOf } from "./description.ts";
import { JsGraph, type GraphSetting, type GraphSource } from "./graph.ts";
import { isStandardSchema, problemsOf } from "./internals/schemas.ts";
import type { Parsed } from "./values.ts";
import { langGraphVersion } from "./versions.ts";
import { JsVisit } from "./visit.ts";

const PARSED_CHARS = 24 * 1024 * 1024;

/** The engine for LangGraph.js, in this process. */
export async function loadJsEngine(given: GraphSetting & { graphs: Record<string, GraphSource> }): Promise<Engine> {
  const loaded = await Promise.all(
    Object.entries(given.graphs).map(([name, source]) => JsGraph.load(name, source, given)),
  );
  const graphs = new Map(loaded.map(([graph]) => [graph.name, graph]));
  const named = (name: string) => graphs.get(name)!;
  const parsed = new Warm<Parsed>(PARSED_CHARS);
  return {
    language: "js",
    loaded: {
      version: langGraphVersion(),
      graphs: Object.fromEntries(loaded.map(([{ name }, facts]) => [name, facts])),
    },
    request: requester<EngineRequests>({
      check: ({ graph, what, value }) => named(graph).inspection?.checks[what](value) ?? [],
      checkArguments: ({ graph, tool, values }) =>
        (named(graph).inspection?.toolSchemas ?? [])
          .filter(({ name }) => name === tool)
          .map(({ schema }) => values.map((args) => problemWith(schema, args))),
      schemas: async ({ graph }) => schemasOf(await named(graph).described()),
      drawing: async ({ graph, xray }) => drawingOf(await named(graph).described(), xray),
      subgraphs: async ({ graph, namespace, recurse }) =>
        subgraphsOf(await named(graph).described(), namespace, recurse),
      embed({ index, texts, query }) {
        const { embeddings } = named(index).index!;
        return query ? Promise.all(texts.map((text) => embeddings.embedQuery(text))) : embeddings.embedDocuments(texts);
      },
    }),
    visit: (request, host) => new JsVisit(named(request.graph), request, host, { ...given, parsed }),
    forget: (thread) => parsed.forget(thread),
    async close() {},
  };
}

function problemWith(schema: unknown, args: unknown): Problem | null {
  try {
    return problemsOf(isFields(schema) && !isStandardSchema(schema) ? fromJSONSchema(schema) : schema, args)[0] ?? null;
  } catch {
    // A rule that throws is the tool's to report, when it runs. So is a JSON Schema that zod cannot express.
    return null;
  }
}
