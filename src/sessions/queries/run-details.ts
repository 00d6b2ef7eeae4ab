import type { RunConfig } from "../../protocol/commands.ts";
import type { Segment } from "../branches/transcript.ts";
import type { Draft } from "../state/draft.ts";
import { documentNames, type RunRequest } from "../state/record.ts";

/** What is known of a run beside its place in the view. A run of format 1 that has ended has no times. */
export interface RunDetails {
  config: RunConfig;
  assistantId: string | undefined;
  setsState: boolean;
  createdAt: number | undefined;
  updatedAt: number | undefined;
}

export async function runDetails(draft: Draft, run: string): Promise<RunDetails> {
  const { active, queue, writtenAt } = draft.record;
  const { config = {}, assistantId, setsState } = (await draft.read<RunRequest>(documentNames.request(run))) ?? {};
  const known = { config, assistantId, setsState: setsState === true };
  if (active?.id === run) return { ...known, createdAt: timeOf(run) ?? active.queuedAt, updatedAt: writtenAt };
  const queued = queue.find(({ id }) => id === run);
  const createdAt = timeOf(run) ?? queued?.createdAt;
  const ended = queued ? undefined : await draft.read<Segment>(documentNames.transcript(run));
  return { ...known, createdAt, updatedAt: ended?.endedAt ?? createdAt };
}

/** A UUID of version 7 begins with the time at which it was made. */
function timeOf(run: string): number | undefined {
  const [, high, low] = /^([\da-f]{8})-([\da-f]{4})-7[\da-f-]{21}$/.exec(run) ?? [];
  return high ? Number.parseInt(high + low, 16) : undefined;
}
