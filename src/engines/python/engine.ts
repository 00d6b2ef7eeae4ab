import { dirname } from "node:path";
import { fileURLToPath } from "node:url";
import type { Hono } from "hono";
import type { Loaded } from "../engine.ts";
import { Pool, type PoolHost } from "../pool/pool.ts";
import { AppRelay } from "./app.ts";
import { authThrough, type AuthHandlers, type LoadedAuth } from "./auth.ts";
import { findPython } from "./interpreter.ts";

/** The package carries the engine's source, which is as far from this file in a build as it is here. */
const MAIN = fileURLToPath(new URL("../../../python/main.py", import.meta.url));

/** The Python code that `langgraph.json` names. */
export interface PythonProject {
  manifest: string;
  graphs: Record<string, string>;
  auth?: string | undefined;
  app?: string | undefined;
  embed?: string | undefined;
  /** The interpreter that the user has chosen. */
  python?: string | undefined;
}

/** The engine, and what stands in the gateway for the code that runs in it. */
export interface StartedPython {
  engine: Pool;
  langgraphAuth?: AuthHandlers;
  app?: Hono;
  embeddings?: { embedDocuments(texts: string[]): Promise<number[][]>; embedQuery(text: string): Promise<number[]> };
}

/** Whether a reference is "./file.py:name" or "package.module:name". */
export function isPython(reference: string): boolean {
  const [place = ""] = reference.split(/:(?=[^:/\\]*$)/);
  const isModule = /^[\p{L}_][\p{L}\p{N}_.]*:/u.test(reference) && !/[/\\]|\.[cm]?[jt]sx?$/.test(place);
  return place.endsWith(".py") || isModule;
}

export async function startPython({ python, ...project }: PythonProject, host: PoolHost): Promise<StartedPython> {
  const interpreter = await findPython(dirname(project.manifest), python);
  const relay = new AppRelay();
  const engine = await Pool.start<Loaded & { auth?: LoadedAuth }>(
    {
      language: "python",
      // Without -u, what a graph prints would reach the log only when a buffer fills.
      command: { file: interpreter, args: ["-u", MAIN], cwd: dirname(project.manifest) },
      project: { ...project },
      answers: relay.answers,
      answersWhileStalled: true,
    },
    host,
  );
  const { auth } = engine.loaded;
  const embed = (texts: string[], query: boolean) => engine.call("embed", { texts, query }) as Promise<number[][]>;
  const embeddings = {
    embedDocuments: (texts: string[]) => embed(texts, false),
    embedQuery: async (text: string) => (await embed([text], true))[0]!,
  };
  return {
    engine,
    ...(auth && { langgraphAuth: authThrough(engine, auth) }),
    ...(project.app && { app: relay.appFor(engine) }),
    ...(project.embed && { embeddings }),
  };
}
