import type { RunConfig } from "../../protocol/commands.ts";
import type { Fields } from "../../protocol/view.ts";
import { readValues } from "../branches/long-values.ts";
import type { Segment } from "../branches/transcript.ts";
import type { DialectRequest, RunDelivery } from "../commands/dialect.ts";
import type { Draft } from "../state/draft.ts";
import { documentNames } from "../state/record.ts";

/** What is known of a run beside its place in the view. A run of format 1 that has ended has no times. */
export interface RunDetails {
  config: RunConfig;
  assistantId: string | undefined;
  setsState: boolean;
  delivery: RunDelivery | undefined;
  createdAt: number | undefined;
  updatedAt: number | undefined;
}

export async function runDetails(draft: Draft, run: string): Promise<RunDetails> {
  const { active, queue, writtenAt } = draft.record;
  const {
    config = {},
    assistantId,
    setsState,
    delivery,
  } = (await draft.read<DialectRequest>(documentNames.request(run))) ?? {};
  const known = { config, assistantId, setsState: setsState === true, delivery };
  if (active?.id === run) return { ...known, createdAt: timeOf(run) ?? active.queuedAt, updatedAt: writtenAt };
  const queued = queue.find(({ id }) => id === run);
  const createdAt = timeOf(run) ?? queued?.createdAt;
  const ended = queued ? undefined : await draft.read<Segment>(documentNames.transcript(run));
  return { ...known, createdAt, updatedAt: ended?.endedAt ?? createdAt };
}

/** The shown values as a run left them. A run that has not ended has left none. */
export async function valuesAfter(draft: Draft, run: string): Promise<Fields> {
  const ended = await draft.read<Segment>(documentNames.transcript(run));
  return ended ? readValues(draft, ended) : {};
}

/** A UUID of version 7 begins with the time at which it was made. */
function timeOf(run: string): number | undefined {
  const [, high, low] = /^([\da-f]{8})-([\da-f]{4})-7[\da-f-]{21}$/.exec(run) ?? [];
  return high ? Number.parseInt(high + low, 16) : undefined;
}
