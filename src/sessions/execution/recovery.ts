import type { RunFacts, RunPort, ServedGraph } from "../../graphs/port.ts";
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

/** Records that a step is under way, where a pod that takes the run over might be forbidden to repeat it. */
export async function markMidStep(port: RunPort, graph: ServedGraph, run: string): Promise<void> {
  if (graph.failsOnCrash || graph.hasSideEffects) port.put(documentNames.midStep, run);
  // A tool with side effects waits for the store by itself, so its graph need not wait here.
  if (graph.failsOnCrash) await port.stored();
}

/** Why a run that another pod left must fail, if it must. */
export async function whyNotRecover(
  port: RunPort,
  graph: ServedGraph,
  run: string,
  crashes: number,
  { effectAtRisk }: RunFacts,
): Promise<string | undefined> {
  const midStep =
    (graph.failsOnCrash || graph.hasSideEffects) && (await port.documents([documentNames.midStep]))[0] === run;
  if (midStep && effectAtRisk) return "The server failed during an action, which may have taken effect.";
  return (midStep && graph.failsOnCrash) || crashes >= MAX_CRASHES ? "The server failed during this run." : undefined;
}

/** Leaves the run for any pod to claim. Unlike a lease that runs out, this does not count as a crash. */
export function handOver(draft: Draft, active: Active, occasion: Occasion): void {
  active.state = { is: "waiting", occasion };
  draft.record.readyAt = draft.now;
  draft.lease = "drop";
}
