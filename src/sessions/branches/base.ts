import type { Head } from "../../graphs/port.ts";
import type { Draft } from "../state/draft.ts";
import { junctionAt, siblingsAt } from "./branches.ts";
import type { Base, Queued } from "../state/record.ts";
import { endOf, Transcript, type Place } from "./transcript.ts";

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

/** The base of a run that takes the place of a message and all after it. */
export function branchBefore({ branches }: Transcript, { segment, index }: Place, start: Head[]): Base {
  const offset = segment.base.offset + index;
  const from = junctionAt(branches, segment.branch, offset);
  const siblings = siblingsAt(branches, from);
  return {
    parent: index === 0 ? segment.base.parent : { run: segment.id, keep: index },
    previous: segment.base.previous,
    offset,
    start,
    fork: { from, siblings: siblings.length > 0 ? siblings : [segment.messages[index]!.id] },
  };
}
