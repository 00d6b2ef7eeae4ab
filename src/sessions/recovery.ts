import type { Graph } from "../graphs/graph.ts";
import type { Journal } from "../graphs/journal.ts";
import type { Draft } from "./draft.ts";
import type { Active, Occasion } from "./record.ts";

export const MAX_CRASHES = 3;

/** Whether repeating a step can be forbidden, so that it matters if one was under way when a pod went. */
export function mindsRepeats(graph: Graph): boolean {
  return graph.rules.recovery === "fail" || graph.hasSideEffects;
}

/** Why a run that another pod left must fail, if it must. */
export function whyNotRecover(graph: Graph, active: Active, journal: Journal, midStep: boolean): string | undefined {
  if (midStep && journal.effectAtRisk) return "The server failed during an action, which may have taken effect.";
  const forbidden = midStep && graph.rules.recovery === "fail";
  return forbidden || active.crashes >= MAX_CRASHES ? "The server failed during this run." : undefined;
}

/** Leaves the run for any pod to claim. Unlike a lease that runs out, this does not count as a crash. */
export function handOver(draft: Draft, active: Active, occasion: Occasion): void {
  active.state = { is: "waiting", occasion };
  draft.record.readyAt = draft.now;
  draft.lease = "drop";
}
