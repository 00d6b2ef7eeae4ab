import { existsSync } from "node:fs";
import { join } from "node:path";
import { isFields } from "../protocol/parse.ts";
import type { Fields } from "../protocol/view.ts";
import { enableTypeScript, importExport, importReference } from "./imports.ts";

export const CONFIG_FILES = ["threadwire.config.ts", "threadwire.config.js", "threadwire.config.mjs"];

/** The options that the project's config file exports. A project need not have one. */
export async function importConfig(folder: string, { hasJavaScript }: { hasJavaScript: boolean }): Promise<Fields> {
  const file = CONFIG_FILES.map((name) => join(folder, name)).find((each) => existsSync(each));
  if (!file) return {};
  // The compiler costs a thread and a process, which a Python project's plain config file has no use for.
  if (hasJavaScript || !file.endsWith(".mjs")) await enableTypeScript(folder);
  const config = await importExport(file, "default");
  if (!isFields(config)) throw new Error(`The default export of ${file} must be an object of options.`);
  return config;
}

/** An entry of the option `graphs` is a graph, or a plain object of rules that may hold its graph. */
export function splitEntry(entry: unknown): { graph?: unknown; rules: Fields } {
  if (!isFields(entry) || Object.getPrototypeOf(entry) !== Object.prototype) return { graph: entry, rules: {} };
  const { graph, ...rules } = entry;
  return { graph, rules };
}

/** By name, the graphs that the config file holds itself. They take the place of any that `langgraph.json` names. */
export function graphsInConfig(config: Fields): Fields {
  const entries = Object.entries(isFields(config.graphs) ? config.graphs : {});
  return Object.fromEntries(
    entries.map(([name, entry]) => [name, splitEntry(entry).graph]).filter(([, graph]) => graph),
  );
}

/** By name, the project's JavaScript graphs: those of the references, and those of the config file. */
export async function importGraphs(
  folder: string,
  references: Record<string, string>,
  config: Fields,
): Promise<Fields> {
  const graphs: Fields = {};
  for (const [name, reference] of Object.entries(references)) graphs[name] = await importReference(folder, reference);
  return { ...graphs, ...graphsInConfig(config) };
}
