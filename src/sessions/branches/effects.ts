import type { Effect } from "../../graphs/port.ts";
import { ProtocolError } from "../../protocol/errors.ts";
import type { Draft } from "../state/draft.ts";
import type { Tip } from "../state/record.ts";
import { endOf, type Place, type Transcript } from "./transcript.ts";

/** Throws if the branch through that message has side effects from `position` on, which a new branch would leave behind. */
export async function refuseLeavingEffects(
  draft: Draft,
  transcript: Transcript,
  place: Place,
  position: number,
): Promise<void> {
  if (!draft.graph.hasSideEffects) return;
  const tips = transcript.tipsThrough(place);
  const left = tips.find(({ run }) => run === draft.record.tip?.run) ?? tips[0];
  refuseUnconfirmed(await effectsAfter(transcript, left, position));
}

/** Throws if the active run has had side effects, which a branch that takes its place would leave behind. */
export async function refuseUndoingActive(draft: Draft): Promise<void> {
  if (draft.graph.hasSideEffects) refuseUnconfirmed(draft.graphs.factsIn(await draft.notes()).effects);
}

function refuseUnconfirmed(calls: Effect[]): void {
  if (calls.length === 0) return;
  const names = [...new Set(calls.map((call) => call.name))].join(", ");
  const message = `This leaves behind calls of ${names}, whose effects stay. Send it again with "confirm": true.`;
  throw new ProtocolError("confirmation_required", message, { calls });
}

/** The side effects from a position on, along one branch. */
async function effectsAfter(transcript: Transcript, tip: Tip, position: number): Promise<Effect[]> {
  const effects: Effect[] = [];
  for await (const { segment, messages } of transcript.back(endOf(tip))) {
    const from = Math.max(0, position - segment.base.offset);
    const left = segment.effects.filter(({ message_id }) => {
      const index = segment.messages.findIndex((message) => message.id === message_id);
      // A call that was discarded has still happened.
      return index < 0 || (index >= from && index < messages.length);
    });
    effects.unshift(...left);
    if (segment.base.offset <= position) break;
  }
  return effects;
}
