import type { BaseStore } from "@langchain/langgraph";
import type { Logger } from "pino";
import type { Assistant } from "../dialects/resources.ts";
import type { Graph } from "../graphs/loading/graph.ts";
import type { OwnRecords } from "../memory/own-records.ts";
import type { Sessions } from "../sessions/sessions.ts";
import type { Metrics } from "../telemetry/metrics.ts";
import type { Allowances } from "./limits/allowance.ts";
import type { Identity } from "./auth/identity.ts";
import type { Options } from "./options.ts";
import type { ProjectApp } from "./http/project-app.ts";

/** What every connection and route of one gateway works with. */
export interface Services {
  options: Options;
  sessions: Sessions;
  graphs: Graph[];
  /** The option `store`, or else the gateway's memory. */
  longTermStore: BaseStore;
  assistants: OwnRecords<Assistant>;
  log: Logger;
  metrics: Metrics;
  identity: Identity;
  allowances: Allowances;
  app: ProjectApp | undefined;
}
