import type { Logger } from "pino";
import type { Graph } from "../graphs/graph.ts";
import type { Retention, Store } from "../store/store.ts";

export interface Settings {
  leaseMs: number;
  /** How many graphs this pod runs at once; 0 for a pod that runs none. */
  maxRuns: number;
  retention: Retention;
  /** How long an idle thread is kept. */
  threadTtlMs: number | undefined;
  limits: { queue_length: number; run_ms: number };
}

/** What every part of one pod's sessions works with. */
export interface Pod {
  store: Store;
  graphs: ReadonlyMap<string, Graph>;
  settings: Settings;
  log: Logger;
}
