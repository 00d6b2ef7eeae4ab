import { existsSync, readFileSync } from "node:fs";
import { dirname, resolve } from "node:path";
import { parse as parseEnv } from "dotenv";
import { parseWith } from "../protocol/parse.ts";
import { oneLine } from "./imports.ts";
import { ignoredKeys, manifestSchema, type Manifest } from "./manifest.ts";

/** A LangGraph project, as far as it can be known without running any of its code. */
export interface Project {
  /** The path of its `langgraph.json`. */
  file: string;
  folder: string;
  manifest: Manifest;
  /** By name, the reference of each graph, such as "./agent.ts:graph". */
  graphs: Record<string, string>;
}

/**
 * Reads a project's `langgraph.json`, and its `env` into `process.env`, where variables that are already set win. Each
 * failure is one sentence that names the file and the cause.
 */
export function readProject(path: string, warn: (message: string) => void): Project {
  const file = resolve(path);
  const folder = dirname(file);
  if (!existsSync(file))
    throw new Error(`There is no ${file}. Run this in a LangGraph project, or name one with --config.`);
  const manifest = parseWith(manifestSchema, readJson(file), (problem) => new Error(`In ${file}, ${problem}.`));
  if (Object.keys(manifest.graphs).length === 0) throw new Error(`In ${file}, "graphs" is empty.`);
  for (const [name, value] of Object.entries(environment(folder, manifest.env, warn))) process.env[name] ??= value;
  for (const notice of ignoredKeys(manifest)) warn(notice);
  if (process.env.LANGGRAPH_CONFIG) warn("LANGGRAPH_CONFIG is ignored: give each graph its config with withConfig");
  const graphs = Object.entries(manifest.graphs).map(
    ([name, entry]) => [name, typeof entry === "string" ? entry : entry.path] as const,
  );
  return { file, folder, manifest, graphs: Object.fromEntries(graphs) };
}

function readText(file: string): string {
  return new TextDecoder().decode(readFileSync(file));
}

function readJson(file: string): unknown {
  try {
    return JSON.parse(readText(file));
  } catch (error) {
    throw new Error(`Cannot read ${file} as JSON in UTF-8: ${oneLine(error)}`, { cause: error });
  }
}

function environment(folder: string, env: Manifest["env"], warn: (message: string) => void): NodeJS.Dict<string> {
  // A list only names variables that are already set.
  if (typeof env !== "string") return Array.isArray(env) ? {} : { ...env };
  const file = resolve(folder, env);
  if (!existsSync(file)) {
    warn(`the env file ${file} does not exist; going on with the variables of the process`);
    return {};
  }
  const text = readText(file);
  if (text.includes("\0")) throw new Error(`Cannot read ${file}: save it as UTF-8.`);
  // Node's own parser loses the variable that follows a line of spaces.
  return parseEnv(text);
}
