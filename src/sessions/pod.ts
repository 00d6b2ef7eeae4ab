import type { Logger } from "pino";
import type { Graphs } from "../graphs/port.ts";
import type { Retention, Store } from "../store/store.ts";
import type { Metrics } from "../telemetry/metrics.ts";
import type { Receiver } from "./webhooks/receivers.ts";

type CountLimit = "queue_length" | "active_runs" | "uploads" | "schedules" | "run_depth" | "started_runs";
type ByteLimit = `${"event" | "metadata" | "queue" | "thread"}_bytes`;

export interface Settings {
  leaseMs: number;
  /** A run's text is stored and sent about this often. */
  paceMs: number;
  /** The fields of a thread's metadata by which threads can be listed, whoever owns them. */
  listBy: readonly string[];
  /** How many graphs this pod runs at once; 0 for a pod that runs none. */
  maxRuns: number;
  /** Whether any graph's code runs in this process, and not only in engine processes. */
  graphsHere: boolean;
  retention: Retention;
  /** How long an idle thread is kept. */
  threadTtlMs: number | undefined;
  webhooks: readonly Receiver[];
  limits: Record<"run_ms" | "upload_ms" | CountLimit | ByteLimit, number> & {
    stored_bytes?: number | undefined;
  };
}

/** What every part of one pod's sessions works with. */
export interface Pod {
  store: Store;
  graphs: Graphs;
  settings: Settings;
  log: Logger;
  metrics: Metrics;
  /** What a principal's items of long-term memory take. It counts in `stored_bytes`. */
  memoryBytes?: ((owner: string) => Promise<number>) | undefined;
}
