import type { Graph } from "../../graphs/loading/graph.ts";
import type { Journal } from "../../graphs/execution/journal.ts";
import type { RunPort } from "../../graphs/port.ts";
import type { Draft } from "../state/draft.ts";
import { documentNames, type Active, type Occasion } from "../state/record.ts";

const MAX_CRASHES = 3;
/** Settling runs the graph's reducers, so it too may be what kills pods. It gets three tries of its own. */
export const MAX_CRASHES_TO_SETTLE = 2 * MAX_CRASHES - 1;

/**
 * How many crashes count against the run. A pod stores the count before it does anything else, so one that claimed the
 * run and was gone before it could begin adds nothing.
 */
export async function countCrashes(port: RunPort, active: Active): Promise<number> {
  if (active.crashes === 0) return 0;
  const name = documentNames.crashes(active.id);
  const [stored] = await port.documents([name]);
  const [lapses, counted] = JSON.parse(stored ?? "[0,0]") as [number, number];
  if (lapses === active.crashes) return counted;
  port.put(name, JSON.stringify([active.crashes, counted + 1]));
  await port.stored();
  return counted + 1;
}

/** Whether repeating a step can be forbidden, so that it matters if one was under way when a pod went. */
export function mindsRepeats(graph: Graph): boolean {
  return graph.rules.recovery === "fail" || graph.hasSideEffects;
}

/** Why a run that another pod left must fail, if it must. */
export function whyNotRecover(graph: Graph, crashes: number, journal: Journal, midStep: boolean): string | undefined {
  if (midStep && journal.effectAtRisk) return "The server failed during an action, which may have taken effect.";
  const forbidden = midStep && graph.rules.recovery === "fail";
  return forbidden || crashes >= MAX_CRASHES ? "The server failed during this run." : undefined;
}

/** Leaves the run for any pod to claim. Unlike a lease that runs out, this does not count as a crash. */
export function handOver(draft: Draft, active: Active, occasion: Occasion): void {
  active.state = { is: "waiting", occasion };
  draft.record.readyAt = draft.now;
  draft.lease = "drop";
}
