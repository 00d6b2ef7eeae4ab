import type { Logger } from "pino";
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
  log: Logger;
  metrics: Metrics;
  identity: Identity;
  allowances: Allowances;
  app: ProjectApp | undefined;
}
