import type { Journal } from "../graphs/journal.ts";
import type { EventBody } from "../protocol/events.ts";
import { reduce } from "../protocol/reduce.ts";
import { isOpen, type Message, type ThreadView } from "../protocol/view.ts";
import { enveloped } from "./codec.ts";
import type { Draft } from "./draft.ts";
import type { Ending } from "./queue.ts";
import { documentNames, type Active } from "./record.ts";
import { endOf, tipOf, Transcript } from "./transcript.ts";
import { messagesOfRun } from "./view.ts";

export type EndingEvent = Extract<EventBody, { type: `run.${Ending}` }>;

export interface Finish {
  /** Left out for a run that was stopped. A stop that was accepted wins over any ending. */
  ending: EndingEvent | undefined;
  /** The view with every event that the run has written. */
  view: ThreadView;
  journal: Journal;
  checkpoint: string | null;
}

/** Closes what the run left open, ends it, and adds what it showed to the transcript. */
export async function finish(
  draft: Draft,
  active: Active,
  { view: before, journal, checkpoint, ...rest }: Finish,
): Promise<void> {
  const { record } = draft;
  const { id, base, stop } = active;
  const ending: EndingEvent = stop ? { type: "run.cancelled", payload: { reason: stop.reason } } : rest.ending!;
  let view = before;
  for (const event of [...messagesOfRun(view, id).filter(isOpen).map(closing), ending]) {
    draft.emit(id, event.type, event.payload);
    view = reduce(view, enveloped(draft.thread, id, view.seq, "", event));
  }
  draft.write(documentNames.ending(id), ending.type.slice("run.".length));
  draft.lease = "drop";
  draft.clearNotes = true;
  draft.touch();
  record.active = null;
  record.readyAt = draft.now;

  const messages = messagesOfRun(view, id);
  const steps = Object.fromEntries(
    messages.map((message) => [message.id, journal.messages.get(message.id)?.steps ?? []]),
  );
  const run = { id, base, messages, steps, effects: journal.effects, values: view.values, view: view.run };
  if (!base.fork) {
    const segment = { ...run, branch: record.tip?.branch ?? 0 };
    draft.write(documentNames.transcript(id), segment);
    record.tip = tipOf(draft, segment, checkpoint);
    return;
  }

  const transcript = await Transcript.open(draft);
  if (messages.length > 0) {
    const { segment, tip } = transcript.grow(run, checkpoint);
    draft.write(documentNames.transcript(id), segment);
    transcript.save();
    record.tip = tip;
  }
  // A branch with no message is dropped, and one whose opening message was discarded has not shown its siblings.
  if (!messages.some((message) => message.alternatives)) await transcript.show(endOf(record.tip), record.tip!.run);
}

function closing(message: Message): EventBody {
  const message_id = message.id;
  if (message.kind === "text") return { type: "text.end", payload: { message_id, status: "partial" } };
  if (message.kind !== "tool")
    return { type: "approval.resolved", payload: { approval_id: message_id, status: "cancelled" } };
  return { type: "tool.result", payload: { message_id, tool_call_id: message.tool_call_id, status: "cancelled" } };
}
