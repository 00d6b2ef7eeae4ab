import type { Message } from "../../protocol/view.ts";
import { signed } from "../access/authorship.ts";
import type { Draft } from "../state/draft.ts";
import { previewOf, type Active, type Queued, type RunRequest } from "../state/record.ts";
import { baseOf } from "./base.ts";
import { Transcript } from "./transcript.ts";

/** Makes the run the thread's active one, and shows its first messages. */
export async function begin(draft: Draft, entry: Queued, request: RunRequest, given: Message[]): Promise<Active> {
  const messages = signed(given, request);
  const { record } = draft;
  const { id } = entry;
  const base = await baseOf(draft, entry);
  if (base.fork) await (await Transcript.open(draft)).show(base.parent, base.previous);
  const siblings = base.fork?.siblings;
  if (siblings && messages[0])
    messages[0].alternatives = { index: siblings.length, ids: [...siblings, messages[0].id] };
  if (base.offset === 0) record.preview = previewOf(messages);
  record.active = {
    id,
    base,
    by: request.user?.identity,
    state: { is: "waiting", occasion: "start" },
    crashes: 0,
    ranMs: 0,
    queuedAt: entry.createdAt,
    webhook: entry.webhook,
    trace: entry.trace,
  };
  draft.emit(id, "run.started", { messages, alternatives: messages[0]?.alternatives, trace_id: entry.trace?.traceId });
  return record.active;
}
