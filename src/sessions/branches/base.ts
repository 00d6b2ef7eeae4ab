import type { Head } from "../../graphs/port.ts";
import type { Draft } from "../state/draft.ts";
import { forkPointAt, siblingsAt } from "./branches.ts";
import type { Base, Queued } from "../state/record.ts";
import { endOf, Transcript, type Place } from "./transcript.ts";

/** What a queued run would build on if it started now. */
export async function baseOf(draft: Draft, { base, rollback, start: given }: Queued): Promise<Base> {
  if (base) return base;
  const { tip } = draft.record;
  // A run that showed nothing cannot be left on a branch of its own, so the next one follows it.
  if (tip && tip.run === rollback && tip.added > 0) {
    const transcript = await Transcript.open(draft);
    const segment = (await transcript.segment(tip.run))!;
    return branchBefore(transcript, { segment, index: 0 }, segment.base.start.slice(0, 1));
  }
  const start = given ?? (tip?.checkpoint ? [{ ns: "", checkpoint: tip.checkpoint }] : []);
  return { parent: endOf(tip), previous: tip?.run ?? null, offset: tip?.length ?? 0, start };
}

/** The base of a run that takes the place of a message and all after it. */
export function branchBefore({ branches }: Transcript, { segment, index }: Place, start: Head[]): Base {
  const offset = segment.base.offset + index;
  const from = forkPointAt(branches, segment.branch, offset);
  const siblings = siblingsAt(branches, from);
  return {
    parent: index === 0 ? segment.base.parent : { run: segment.id, keep: index },
    previous: segment.base.previous,
    offset,
    start,
    fork: { from, siblings: siblings.length > 0 ? siblings : [segment.messages[index]!.id] },
  };
}
