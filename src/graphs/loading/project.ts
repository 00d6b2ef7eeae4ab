import { existsSync, readFileSync } from "node:fs";
import { dirname, join, resolve } from "node:path";
import { pathToFileURL } from "node:url";
import { parse as parseEnv } from "dotenv";
import { isFields, parseWith } from "../../protocol/parse.ts";
import type { Fields } from "../../protocol/view.ts";
import { memoryOption } from "../memory/store-settings.ts";
import { headersOf, ignoredKeys, manifestSchema, originsOf, type Manifest } from "./manifest.ts";

const CONFIG_FILES = ["threadwire.config.ts", "threadwire.config.js", "threadwire.config.mjs"];

/**
 * Reads a LangGraph project into options for `createGateway`, and its `env` into `process.env`, where variables that
 * are already set win. Each failure is one sentence that names the file and the cause.
 */
export async function loadProject(path: string, warn: (message: string) => void): Promise<Fields> {
  const file = resolve(path);
  const folder = dirname(file);
  if (!existsSync(file))
    throw new Error(`There is no ${file}. Run this in a LangGraph project, or name one with --config.`);
  const manifest = parseWith(manifestSchema, readJson(file), (problem) => new Error(`In ${file}, ${problem}.`));
  if (Object.keys(manifest.graphs).length === 0) throw new Error(`In ${file}, "graphs" is empty.`);
  for (const [name, value] of Object.entries(environment(folder, manifest.env, warn))) process.env[name] ??= value;
  for (const notice of ignoredKeys(manifest)) warn(notice);
  if (process.env.LANGGRAPH_CONFIG) warn("LANGGRAPH_CONFIG is ignored: give each graph its config with withConfig");
  await enableTypeScript(folder);

  const configFile = CONFIG_FILES.map((name) => join(folder, name)).find((each) => existsSync(each));
  const config = configFile ? await importExport(configFile, "default") : {};
  if (!isFields(config)) throw new Error(`The default export of ${configFile} must be an object of options.`);
  const graphs = { ...(config.graphs as Record<string, Fields> | undefined) };
  for (const [name, entry] of Object.entries(manifest.graphs)) {
    const graph = await importReference(folder, typeof entry === "string" ? entry : entry.path);
    graphs[name] = { graph, ...graphs[name] };
  }
  const auth = manifest.auth?.path && { langgraphAuth: await importReference(folder, manifest.auth.path) };
  const memory = manifest.store && (await memoryOption(manifest.store, (path) => importReference(folder, path)));
  const app = manifest.http?.app && { app: await importReference(folder, manifest.http.app) };
  const http = { ...app, configurableHeaders: headersOf(manifest) };
  const origins = [originsOf(manifest, warn), config.origins ?? []].flat();
  return {
    ...auth,
    ...http,
    ...config,
    origins,
    graphs,
    ...(memory && { memory: { ...memory, ...(config.memory as Fields) } }),
  };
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

/** Hooks for the whole process, unlike a scoped import, leave one copy of LangGraph for the graphs and the gateway. */
async function enableTypeScript(folder: string): Promise<void> {
  const tsconfig = join(folder, "tsconfig.json");
  if (existsSync(tsconfig)) process.env.TSX_TSCONFIG_PATH ??= tsconfig;
  (await import("tsx/esm/api")).register();
  (await import("tsx/cjs/api")).register();
}

function importReference(folder: string, reference: string): Promise<unknown> {
  const [, path = reference, name = "default"] = /^(.*):([^:/\\]+)$/.exec(reference) ?? [];
  return importExport(resolve(folder, path), name);
}

async function importExport(file: string, name: string): Promise<unknown> {
  if (!existsSync(file)) throw new Error(`The file ${file} does not exist.`);
  if (file.endsWith(".py")) throw new Error(`The file ${file} is Python, and Threadwire runs LangGraph.js only.`);
  try {
    const module = (await import(pathToFileURL(file).href)) as Fields;
    // In a project that is not "type": "module", TypeScript files compile to CommonJS.
    const exports = isFields(module.default) && module.default.__esModule ? module.default : module;
    if (exports[name] === undefined) {
      throw new Error(`it has no export "${name}". It exports: ${Object.keys(exports).join(", ") || "nothing"}.`);
    }
    return await Promise.resolve(exports[name]);
  } catch (error) {
    throw new Error(`Cannot load ${file}: ${oneLine(error)}${placeOf(error)}`, { cause: error });
  }
}

/** The innermost line of the project's own code that an error of loading passed through. */
function placeOf(error: unknown): string {
  const [inner = ""] = String((error as Error | undefined)?.stack).split(importExport.name);
  const places = [...inner.matchAll(/^ +at (?:.*? \(|async )?(?:file:\/\/)?(.+:\d+:\d+)\)?$/gm)].map(
    ([, place]) => place!,
  );
  const own = places.find((place) => !/^node:|node_modules/.test(place));
  return own ? ` (at ${own})` : "";
}

function oneLine(error: unknown): string {
  return (error instanceof Error ? error.message : String(error)).split("\n").slice(0, 2).join(" ");
}
