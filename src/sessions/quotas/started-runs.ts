import { pastLimit } from "../../protocol/errors.ts";
import type { Pod } from "../pod.ts";
import { changeHidden } from "../state/hidden.ts";
import type { Descent } from "../state/record.ts";

/** The count is forgotten when no run of the family has started another for this long. */
const COUNT_MS = 86_400_000;

/**
 * Counts a run that another run is about to start, or rejects with `limit`. The count is of all runs that come from one
 * root, on any pod, since a limit for each run alone would let them multiply.
 */
export async function admitStartedRun({ store, settings }: Pod, { root, depth }: Descent): Promise<void> {
  const { run_depth, started_runs } = settings.limits;
  if (depth >= run_depth) throw pastLimit("Too many runs in a row were started by other runs", "run_depth", run_depth);
  await changeHidden<number>(store, `started/${root}`, ({ value = 0 }) => {
    if (value >= started_runs) throw pastLimit("One run has led to too many others", "started_runs", started_runs);
    return { value: value + 1, expiresInMs: COUNT_MS };
  });
}
