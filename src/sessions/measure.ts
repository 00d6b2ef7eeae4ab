import { errorCodeSchema } from "../protocol/errors.ts";
import type { Pod } from "./pod.ts";

const RUN_STATES = ["completed", "failed", "cancelled", "paused", "handed_over", "lost"];

/** Sets up the metrics that alerts go by, so that they are there before anything has happened. */
export function measure({ metrics, graphs, store }: Pod): void {
  // Prometheus sees no increase in a counter that first appears at 1.
  for (const graph of graphs.names) for (const state of RUN_STATES) metrics.outcomes.inc({ graph, state }, 0);
  for (const reason of ["crash", "handover"]) metrics.recoveries.inc({ reason }, 0);
  for (const outcome of ["fired", "skipped", "refused"]) metrics.schedules.inc({ outcome }, 0);
  for (const code of errorCodeSchema.options) metrics.refusals.inc({ code }, 0);

  metrics.beforeScrape(async () => {
    const [ping, full] = await Promise.allSettled([store.ping(), store.isFull()]);
    metrics.storeUp.set(Number(ping.status === "fulfilled"));
    metrics.storeFull.set(full.status === "fulfilled" ? Number(full.value) : NaN);
  });
}
