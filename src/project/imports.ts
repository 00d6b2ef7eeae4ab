import { existsSync } from "node:fs";
import { join, resolve } from "node:path";
import { pathToFileURL } from "node:url";
import { isFields } from "../protocol/parse.ts";
import type { Fields } from "../protocol/view.ts";

let typeScript: Promise<void> | undefined;

/** Hooks for the whole process, unlike a scoped import, leave one copy of LangGraph for the graphs and the gateway. */
export function enableTypeScript(folder: string): Promise<void> {
  return (typeScript ??= registerCompiler(folder));
}

async function registerCompiler(folder: string): Promise<void> {
  const tsconfig = join(folder, "tsconfig.json");
  if (existsSync(tsconfig)) process.env.TSX_TSCONFIG_PATH ??= tsconfig;
  (await import("tsx/esm/api")).register();
  (await import("tsx/cjs/api")).register();
}

/** Imports a reference such as "./file.ts:export". */
export async function importReference(folder: string, reference: string): Promise<unknown> {
  await enableTypeScript(folder);
  const [, path = reference, name = "default"] = /^(.*):([^:/\\]+)$/.exec(reference) ?? [];
  return importExport(resolve(folder, path), name);
}

export async function importExport(file: string, name: string): Promise<unknown> {
  if (!existsSync(file)) throw new Error(`The file ${file} does not exist.`);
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

export function oneLine(error: unknown): string {
  return (error instanceof Error ? error.message : String(error)).split("\n").slice(0, 2).join(" ");
}
