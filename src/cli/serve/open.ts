import { resolve } from "node:path";
import type { Logger } from "pino";
import { provideOwnApi } from "../../engines/js/own-api.ts";
import { jsCommand } from "../../engines/js/process/command.ts";
import { provideSdkLogger } from "../../engines/js/sdk-logger.ts";
import { checkVersions } from "../../engines/js/versions.ts";
import { Pool } from "../../engines/pool/pool.ts";
import { defaultSize } from "../../engines/pool/size.ts";
import { isPython, startPython } from "../../engines/python/engine.ts";
import { parseEngineOptions, parseOptions, RemoteAuth, type Config, type Options } from "../../gateway/options.ts";
import { Pools } from "../../gateway/pools.ts";
import { graphsInConfig, importConfig, importGraphs, splitEntry } from "../../project/config.ts";
import { importReference } from "../../project/imports.ts";
import { headersOf, originsOf } from "../../project/manifest.ts";
import { readProject, type Project } from "../../project/project.ts";
import { embedderOf, namesFile, memoryOption } from "../../project/store-settings.ts";
import type { Fields } from "../../protocol/view.ts";
import { adoptLogger, createLogger } from "../../telemetry/log.ts";
import { forDevelopment } from "./dev.ts";
import { withFlags, type Flags } from "./flags.ts";

export const DATA = ".threadwire/threads.db";

export interface Opening {
  /** Options that count unless the project, a variable or a flag sets them. */
  defaults?: object;
  /** JavaScript graphs run in this process, whatever `engines` says. */
  inProcess?: boolean;
  /** Hears of each file that an engine's process reads. */
  files?: (files: string[]) => void;
  /** Work for this process to do while the engines load the project. */
  meanwhile?: () => Promise<unknown>;
}

export interface OpenProject {
  options: Options;
  log: Logger;
  pools: Pools;
}

type References = Record<string, string>;

/** Reads the project, starts its engines' processes, and gives its options with what flags and variables set. */
export async function openProject(flags: Flags, opening: Opening): Promise<OpenProject> {
  const { defaults, inProcess, files, meanwhile } = opening;
  const warnings: string[] = [];
  const warn = (warning: string) => void warnings.push(warning);
  const project = readProject(flags.config, warn);
  const { folder, manifest } = project;
  const hasJavaScript = !Object.values(project.graphs).every(isPython);
  if (hasJavaScript) checkVersions(folder).forEach(warn);
  // The project's code may use these two as it is imported.
  const logGraphsTo = provideSdkLogger();
  provideOwnApi();
  const config = await importConfig(folder, { hasJavaScript });

  const own = graphsInConfig(config);
  const named = Object.entries(project.graphs).filter(([name]) => !Object.hasOwn(own, name));
  const python = Object.fromEntries(named.filter(([, reference]) => isPython(reference)));
  const js = Object.fromEntries(named.filter(([, reference]) => !isPython(reference)));
  const runsJs = Object.keys({ ...js, ...own }).length > 0;

  const rules = {
    ...mapValues(project.graphs, () => ({})),
    ...mapValues(config.graphs, (entry) => splitEntry(entry).rules),
  };
  const origins = [originsOf(manifest, warn), config.origins ?? []].flat();
  const base = { data: resolve(folder, DATA), ...defaults, configurableHeaders: headersOf(manifest), ...config };
  const chosen = withFlags({ ...base, origins, graphs: rules }, flags, process.env) as Config;
  const { engines, python: interpreter, ...given } = flags.dev ? forDevelopment(chosen, flags, warn) : chosen;
  const early = parseEngineOptions({ ...given, engines, python: interpreter });
  const log = early.logger ? adoptLogger(early.logger) : await createLogger(early.logLevel);
  for (const warning of warnings) log.warn(warning);
  logGraphsTo(log);

  const pipesJs = runsJs && !inProcess && early.engines !== 0;
  const pooled = Number(pipesJs) + Number(Object.keys(python).length > 0);
  // The default is for the whole pod, so two languages share it.
  const size = Math.max(1, early.engines ?? Math.floor(defaultSize() / Math.max(pooled, 1)));
  const pools = new Pools({ log, size, sizeIsGiven: early.engines !== undefined, paceMs: early.paceMs, files });
  const started = [
    pipesJs ? startJs(project, js, pools).then(() => ({})) : importGraphs(folder, js, config),
    serverCode(project, { python, runsJs, interpreter: early.python }, pools),
    Promise.resolve(meanwhile?.()),
  ] as const;
  const [sources, { embeddings, ...code }] = await Promise.all(started);
  const memory = manifest.store && { memory: { ...memoryOption(manifest.store, embeddings), ...given.memory } };
  const graphs = mapValues(given.graphs, (entry, name) => ({
    ...(entry as Fields),
    graph: (sources as Fields)[name],
  }));
  const elsewhere = pools.all.flatMap(({ loaded }) => Object.keys(loaded.graphs));
  return { options: parseOptions({ ...code, ...given, ...memory, graphs }, elsewhere), log, pools };
}

function startJs({ file }: Project, graphs: References, pools: Pools): Promise<unknown> {
  const project = { manifest: file, graphs };
  return pools.add(async (host) => ({
    engine: await Pool.start({ language: "js", command: jsCommand(host.size), project }, host),
  }));
}

/**
 * The code that `langgraph.json` names beside the graphs: the `Auth` object, the app and the embedder. JavaScript is
 * imported here. Python stays in the Python engine, which this starts, and is reached through stand-ins.
 */
async function serverCode(
  { file, folder, manifest }: Project,
  { python, runsJs, interpreter }: { python: References; runsJs: boolean; interpreter: string | undefined },
  pools: Pools,
): Promise<{ langgraphAuth?: unknown; app?: unknown; embeddings?: unknown }> {
  const [auth, app, embed] = [manifest.auth?.path, manifest.http?.app ?? undefined, manifest.store?.index?.embed];
  const ifPython = (reference: string | undefined) => (reference && isPython(reference) ? reference : undefined);
  // A provider's model needs that provider's package, so the language of the project's graphs makes it.
  const pythonEmbed = embed && namesFile(embed) ? ifPython(embed) : runsJs ? undefined : embed;
  const inPython = { auth: ifPython(auth), app: ifPython(app), embed: pythonEmbed };
  const load = (reference: string) => importReference(folder, reference);
  const code = {
    ...(auth && !inPython.auth && { langgraphAuth: await load(auth) }),
    ...(app && !inPython.app && { app: await load(app) }),
    ...(embed && !inPython.embed && { embeddings: await embedderOf(embed, load) }),
  };
  if (Object.keys(python).length === 0 && !Object.values(inPython).some(Boolean)) return code;
  const given = { manifest: file, graphs: python, ...inPython, python: interpreter };
  const { engine: _, langgraphAuth, ...standIns } = await pools.add((host) => startPython(given, host));
  return { ...standIns, ...(langgraphAuth && { langgraphAuth: new RemoteAuth(langgraphAuth) }), ...code };
}

function mapValues(fields: unknown, map: (value: unknown, name: string) => unknown): Fields {
  return Object.fromEntries(Object.entries(fields ?? {}).map(([name, value]) => [name, map(value, name)]));
}
