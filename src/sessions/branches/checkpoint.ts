import { ProtocolError } from "../../protocol/errors.ts";
import type { Draft } from "../state/draft.ts";
import type { Queued, Tip } from "../state/record.ts";
import { branchBefore } from "./base.ts";
import { refuseLeavingEffects } from "./effects.ts";
import { endOf, Transcript, type Place, type Segment } from "./transcript.ts";

/**
 * Where in the transcript a run goes that starts from one of the graph's own checkpoints. It opens a branch before the
 * first message that came after the checkpoint. Where none did, it follows the last one. The thread must be idle.
 */
export async function entryAt(
  draft: Draft,
  checkpoint: string,
  { newInput, confirm }: { newInput: boolean; confirm: boolean | undefined },
): Promise<Pick<Queued, "base" | "start">> {
  const { record } = draft;
  if (checkpoint === record.tip?.checkpoint) return {};
  const { run, earlier, awaitsInput } = await draft.graphs.lineageOf(checkpoint, draft.port);
  const transcript = await Transcript.open(draft);
  const segment = run === undefined ? undefined : await transcript.segment(run);
  if (!segment) throw new ProtocolError("conflict", `The transcript has no place for checkpoint ${checkpoint}.`);

  const start = [{ ns: "", checkpoint }];
  // The run's input has no steps. New input takes its place if the graph had not read it yet.
  const isLater = (id: string) => {
    const [step] = segment.steps[id] ?? [];
    return step ? !earlier.includes(step.checkpoint) : awaitsInput && newInput;
  };
  const index = segment.messages.findIndex(({ id }) => isLater(id));
  const { tip, next } =
    index < 0 ? await after(transcript, segment, record.tip!) : { tip: record.tip!, next: { segment, index } };
  if (!next) {
    if (tip.run !== record.tip!.run) await transcript.switchTo(tip);
    return { start };
  }
  const base = branchBefore(transcript, next, start);
  if (!confirm) await refuseLeavingEffects(draft, transcript, next, base.offset);
  return { base };
}

/** The first message after the whole of a run, on the current branch if that leads through it, and else on the run's own. */
async function after(transcript: Transcript, run: Segment, current: Tip): Promise<{ tip: Tip; next?: Place }> {
  const own = transcript.branches[run.branch]!.tip;
  for (const tip of [current, own]) {
    let next: Place | undefined;
    for await (const { segment, messages } of transcript.back(endOf(tip))) {
      if (segment.id === run.id && messages.length === run.messages.length) return { tip, next };
      if (segment.base.offset < run.base.offset) break;
      if (messages.length > 0) next = { segment, index: 0 };
    }
  }
  return { tip: own };
}
