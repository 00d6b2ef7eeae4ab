import type { Draft } from "../state/draft.ts";
import { branchBefore } from "../commands/fork.ts";
import type { Base, Queued } from "../state/record.ts";
import { endOf, Transcript } from "./transcript.ts";

/** What a queued run would build on if it started now. */
export async function baseOf(draft: Draft, { base, rollback }: Queued): Promise<Base> {
  if (base) return base;
  const { tip } = draft.record;
  if (tip && tip.run === rollback) {
    const transcript = await Transcript.open(draft);
    const segment = (await transcript.segment(tip.run))!;
    return branchBefore(transcript, { segment, index: 0 }, segment.base.start.slice(0, 1));
  }
  const start = tip?.checkpoint ? [{ ns: "", checkpoint: tip.checkpoint }] : [];
  return { parent: endOf(tip), previous: tip?.run ?? null, offset: tip?.length ?? 0, start };
}
