import type { Logger } from "pino";
import type { Assistant } from "../dialects/resources.ts";
import type { Graph } from "../graphs/loading/graph.ts";
import type { Memory } from "../memory/memory.ts";
import type { OwnRecords } from "../memory/own-records.ts";
import type { Sessions } from "../sessions/sessions.ts";
import type { Metrics } from "../telemetry/metrics.ts";
import type { Allowances } from "./limits/allowance.ts";
import type { Identity } from "./auth/identity.ts";
import type { Options } from "./options.ts";
import type { OwnApi } from "./own-api.ts";
import type { ProjectApp } from "./http/project-app.ts";

/** What every connection and route of one gateway works with. */
export interface Services {
  options: Options;
  sessions: Sessions;
  graphs: Graph[];
  memory: Memory;
  assistants: OwnRecords<Assistant>;
  log: Logger;
  metrics: Metrics;
  identity: Identity;
  allowances: Allowances;
  ownApi: OwnApi;
  app: ProjectApp | undefined;
}
