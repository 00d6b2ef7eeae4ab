import type { RunFacts, Step } from "../../graphs/port.ts";
import type { EventBody, Usage } from "../../protocol/events.ts";
import { endingOf, reduce } from "../../protocol/reduce.ts";
import { isOpen, type Message, type ThreadView } from "../../protocol/view.ts";
import { keepValues } from "./long-values.ts";
import type { Draft } from "../state/draft.ts";
import { documentNames, type Active, type Ending } from "../state/record.ts";
import { endOf, tipOf, Transcript, type Segment } from "./transcript.ts";

export type EndingEvent = Extract<EventBody, { type: `run.${Ending}` }>;

export interface Finish {
  /** Left out for a run that was stopped. A stop that was accepted wins over any ending. */
  ending: EndingEvent | undefined;
  usage: Usage | undefined;
  /** The view with every event that the run has written. */
  view: ThreadView;
  facts: RunFacts;
  checkpoint: string | null;
}

/** Closes what the run left open, ends it, and adds what it showed to the transcript. */
export async function finish(
  draft: Draft,
  active: Active,
  { view: before, usage, facts, checkpoint, ...rest }: Finish,
): Promise<void> {
  const { record } = draft;
  const { id, base, stop } = active;
  const { type, payload } = stop
    ? { type: "run.cancelled", payload: { reason: stop.reason, by: stop.by } }
    : rest.ending!;
  const ending = { type, payload: { ...payload, usage } } as EndingEvent;
  if (usage) draft.write(documentNames.usage(id), null);
  let view = before;
  const ownMessages = () => view.messages.filter(({ run_id }) => run_id === id);
  for (const event of [...ownMessages().filter(isOpen).map(closing), ending]) {
    draft.emit(id, event.type, event.payload);
    view = reduce(view, {
      ...event,
      id,
      version: 1,
      run_id: id,
      thread_id: draft.thread,
      seq: view.seq,
      occurred_at: "",
    });
  }
  draft.write(documentNames.ending(id), ending.type.slice("run.".length));
  draft.lease = "drop";
  draft.touch();
  record.active = null;
  record.readyAt = draft.now;

  const messages = ownMessages();
  const steps = stepsOf(messages, facts);
  const values = await keepValues(draft, view.values, base.previous);
  const run = { id, base, messages, steps, effects: facts.effects, ...values, view: view.run, endedAt: draft.now };
  if (base.fork) return addBranch(draft, run, checkpoint, ending);
  const segment = { ...run, branch: record.tip?.branch ?? 0 };
  draft.write(documentNames.transcript(id), segment);
  record.tip = tipOf(draft, segment, checkpoint);
}

async function addBranch(
  draft: Draft,
  run: Omit<Segment, "branch">,
  checkpoint: string | null,
  ending: EndingEvent,
): Promise<void> {
  const { record } = draft;
  const transcript = await Transcript.open(draft);
  const [first] = run.messages;
  // Rolling back a regenerate returns to the branch that was on show before it, since its own base is the middle of a turn.
  const undone = first?.kind !== "user" && record.queue.some(({ rollback }) => rollback === run.id);
  if (first) {
    const messages = run.messages.map(({ alternatives: _, ...message }) => message);
    const { segment, tip } = transcript.grow({ ...run, messages }, checkpoint);
    draft.write(documentNames.transcript(run.id), segment);
    transcript.save();
    if (!undone) record.tip = tip;
  } else if (!undone && ending.type !== "run.completed") {
    // A branch with no message is dropped, so the branch that is shown again says how the run ended.
    const segment = (await transcript.segment(record.tip!.run))!;
    const last = segment.messages.at(-1);
    if (last) last.endings = [...(last.endings ?? []), endingOf(run.id, ending)];
    draft.write(documentNames.transcript(segment.id), segment);
  }
  // If the branch's opening message was discarded, the one that is now first lacks `alternatives`, so the page is sent again.
  if (undone || !first?.alternatives) await transcript.show(endOf(record.tip), record.tip!.run);
}

/**
 * Where a regenerate of each message starts. For one made while tools ran, that is the step which asked for them:
 * starting any later would run them again, while their old results stayed on show.
 */
function stepsOf(messages: Message[], { origins }: RunFacts): Segment["steps"] {
  const steps: Segment["steps"] = {};
  const askedIn = new Map<string, Step[]>();
  for (const { id } of messages) {
    const { steps: own = [], ranAt } = origins[id] ?? {};
    steps[id] = own.map(({ checkpoint }) => askedIn.get(checkpoint)).find(Boolean) ?? own;
    if (ranAt && !askedIn.has(ranAt)) askedIn.set(ranAt, steps[id]);
  }
  return steps;
}

function closing(message: Message): EventBody {
  const message_id = message.id;
  if (message.kind === "text") return { type: "text.end", payload: { message_id, status: "partial" } };
  if (message.kind !== "tool")
    return { type: "approval.resolved", payload: { approval_id: message_id, status: "cancelled" } };
  const { tool_call_id, status } = message;
  // A call that had started may have taken effect. One that was only asked for has not.
  const interrupted = status === "running" || undefined;
  return { type: "tool.result", payload: { message_id, tool_call_id, status: "cancelled", interrupted } };
}
