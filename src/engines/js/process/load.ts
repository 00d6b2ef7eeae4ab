import { dirname } from "node:path";
import type { BaseStore } from "@langchain/langgraph";
import { importConfig, importGraphs } from "../../../project/config.ts";
import type { Engine } from "../../engine.ts";
import type { LoadedProject, Project } from "../../pipe.ts";
import type { GraphSetting, GraphSource } from "../graph.ts";
import { isInMemory } from "../internals/stores.ts";
import { provideOwnApi } from "../own-api.ts";
import { provideSdkLogger } from "../sdk-logger.ts";
import type { PipedLog } from "./log.ts";

/** Imports the project's config file, for its tracing and its options `graph` and `store`, and then its graphs. */
export async function loadEngine(project: Project, log: PipedLog, setting: GraphSetting): Promise<Engine> {
  const folder = dirname(project.manifest);
  provideSdkLogger()(log);
  provideOwnApi();
  // Modules load several times faster before the hooks for TypeScript are in place.
  const { startJsEngine } = await import("../start.ts");
  const config = await importConfig(folder, { hasJavaScript: true });
  const graphs = (await importGraphs(folder, project.graphs, config)) as Record<string, GraphSource>;
  const store = config.store as BaseStore | undefined;
  const engine = await startJsEngine({ ...setting, graphs, store });
  const loaded: LoadedProject = { ...engine.loaded, storeInMemory: store && isInMemory(store) };
  return { ...engine, loaded };
}
