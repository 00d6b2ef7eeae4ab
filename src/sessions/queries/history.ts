import type { Params, Result } from "../../protocol/commands.ts";
import type { Store } from "../../store/store.ts";
import type { Draft } from "../state/draft.ts";
import { endOf, Transcript } from "../branches/transcript.ts";
import { Fold, messagesOfRun } from "../delivery/fold.ts";

export async function history(
  store: Store,
  draft: Draft,
  { before, through, limit }: Params<"history">,
): Promise<Result<"history">> {
  const transcript = await Transcript.open(draft);
  const { active, tip } = draft.record;
  let end = endOf(tip);
  if (active) {
    // The active run's messages are only in the view.
    const messages = messagesOfRun(await new Fold(store, draft.thread).current(), active.id);
    const run = { id: active.id, base: active.base, messages, steps: {}, effects: [], values: {}, view: null };
    end = messages.length > 0 ? endOf(transcript.grow(run, null).tip) : active.base.parent;
  }
  if (through !== undefined) end = endOf(transcript.tipsThrough(await transcript.find(through, "through"))[0]);
  if (before !== undefined) {
    const { segment, index } = await transcript.find(before, "before");
    end = { run: segment.id, keep: index };
  }
  return transcript.page(end, limit);
}
