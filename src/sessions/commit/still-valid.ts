import { within } from "../../async/timeout.ts";
import { StoreUnavailable } from "../../store/store.ts";
import { readerOf } from "../attachments/files.ts";
import { withFiles } from "../input/files.ts";
import { baseOf } from "../branches/base.ts";
import type { Pod } from "../pod.ts";
import type { Draft } from "../state/draft.ts";
import { digest } from "../digest.ts";
import { ANSWER_MS } from "../state/consultations.ts";
import { documentNames, type RunRequest } from "../state/record.ts";

/** What `stillValid` said of the first queued run. */
export interface Verdict {
  question: string;
  is: "valid" | "stale" | "failed";
}

/** The application's check may be slow, so it is asked outside any commit. */
export function needsVerdict({ record: { active, queue, graph }, graphs }: Draft): boolean {
  return !active && queue[0] !== undefined && !queue[0].base && graphs.find(graph)?.checksQueuedRuns === true;
}

/** A hash of what `stillValid` is asked about. A verdict is used only while this is unchanged, so an edit has it asked again. */
export async function questionOf(draft: Draft): Promise<string> {
  const { queue, tip } = draft.record;
  return digest([queue[0]!.id, tip?.checkpoint, (await requestOf(draft))?.input]);
}

export async function verdictOn(pod: Pod, draft: Draft): Promise<Verdict> {
  return { question: await questionOf(draft), is: await ask(pod, draft) };
}

function requestOf(draft: Draft): Promise<RunRequest | undefined> {
  return draft.read<RunRequest>(documentNames.request(draft.record.queue[0]!.id));
}

async function ask({ store, log }: Pod, draft: Draft): Promise<Verdict["is"]> {
  const { thread, graph, record } = draft;
  const { id, createdAt } = record.queue[0]!;
  const request = await requestOf(draft);
  if (!request?.input) return "stale";
  try {
    const { start } = await baseOf(draft, record.queue[0]!);
    const run = {
      run_id: id,
      thread_id: thread,
      input: await withFiles({ documents: readerOf(store, thread) }, request.input),
      created_at: new Date(createdAt).toISOString(),
    };
    const valid = graph.stillValid(run, start, {
      documents: (names) => store.documents(thread, names),
      documentNames: (prefix) => store.documentNames(thread, prefix),
    });
    return (await within(ANSWER_MS, "stillValid", valid)) ? "valid" : "stale";
  } catch (err) {
    if (err instanceof StoreUnavailable) throw err;
    log.error({ err, thread_id: thread, run_id: id }, "stillValid failed");
    return "failed";
  }
}
