import type { Job, ServedGraph } from "../../graphs/port.ts";
import { withFiles } from "../input/files.ts";
import { messagesOfRun } from "../delivery/fold.ts";
import { documentNames, type Active, type Occasion, type RunRequest } from "../state/record.ts";
import { LeaseLost } from "./lease.ts";
import type { LeasedThread } from "./leased-thread.ts";

/** Reads what a graph needs to begin a run or go on with it. A `request` that is at hand saves a read. */
export async function loadJob(
  thread: LeasedThread,
  { id, base }: Active,
  occasion: Occasion,
  graph: ServedGraph | undefined,
  request?: string | null,
): Promise<Job> {
  const first = occasion === "start";
  const [[text], notes, view] = await Promise.all([
    request ? [request] : thread.writer.documents([documentNames.request(id)]),
    first ? [] : thread.notes(),
    first ? (graph?.showsValues ? thread.view.asWritten() : null) : thread.view.current(),
  ]);
  if (!text) throw new LeaseLost("the thread is gone");
  const { input, context, user, config, goto, assistantId, headers } = JSON.parse(text) as RunRequest;
  return {
    threadId: thread.id,
    runId: id,
    input: input && (await withFiles(thread.writer, input)),
    context,
    user,
    config,
    goto,
    assistantId,
    headers,
    start: base.start,
    siblings: base.fork?.siblings,
    notes,
    messages: messagesOfRun(view, id),
    values: view?.values ?? {},
  };
}
