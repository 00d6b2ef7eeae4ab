import type { Outcome, RunFacts, RunPort, ServedGraph } from "../../graphs/port.ts";
import type { Draft } from "../state/draft.ts";
import { documentNames, type Active, type Occasion } from "../state/record.ts";

const SERVER_FAILED = "The server failed during this run.";

/** Records that a step is under way, if the graph's rules might forbid another pod to repeat the step. */
export async function markMidStep(port: RunPort, graph: ServedGraph, run: string): Promise<void> {
  if (!graph.failsOnCrash) return;
  port.put(documentNames.midStep, run);
  await port.stored();
}

/** Why a run that another pod left must fail, if it must. */
export async function whyNotRecover(
  port: RunPort,
  graph: ServedGraph,
  run: string,
  guilty: boolean,
  { effectAtRisk }: RunFacts,
): Promise<string | undefined> {
  const names = graph.failsOnCrash || graph.hasSideEffects ? [documentNames.midStep, documentNames.copiedMidRun] : [];
  const [midStep, copied] = (await port.documents(names)).map((id) => id === run);
  // A run that comes from a copy or a backup may have gone any distance past it, and made calls that its notes lack.
  if (effectAtRisk || (copied && graph.hasSideEffects))
    return "The server failed during an action, which may have taken effect.";
  return (graph.failsOnCrash && (midStep || copied)) || guilty ? SERVER_FAILED : undefined;
}

/** What becomes of a run whose engine's process has died or been given up. */
export function afterLoss({ guilty, cause }: Extract<Outcome, { status: "lost" }>): Outcome {
  return guilty ? { status: "failed", code: "crashed", message: SERVER_FAILED, cause } : { status: "aborted" };
}

/** Leaves the run for any pod to claim. Unlike a lease that runs out, this does not make it a suspect of killing pods. */
export function handOver(draft: Draft, active: Active, occasion: Occasion): void {
  if (occasion === "crash") active.restarts = (active.restarts ?? 0) + 1;
  active.state = { is: "waiting", occasion };
  draft.record.readyAt = draft.now;
  draft.lease = "drop";
}
