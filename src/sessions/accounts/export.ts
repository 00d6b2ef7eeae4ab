import type { Fields, Message } from "../../protocol/view.ts";
import { fileNames, joined, piecesOfAttachment, readerOf, type StoredAttachment } from "../attachments/files.ts";
import type { Segment } from "../branches/transcript.ts";
import { Fold, messagesOfRun } from "../delivery/fold.ts";
import { rowMaker } from "../queries/rows.ts";
import { schedulesIn } from "../schedules/details.ts";
import type { Draft } from "../state/draft.ts";
import { documentNames } from "../state/record.ts";
import { documentsOf, threadsOf, type Holdings } from "./threads.ts";

/** One line of an export. Files that came inline are still stand-ins in it. */
export type ExportItem = Fields & { type: "thread" | "message" | "values" | "queued" | "schedule" | "file" | "usage" };

/**
 * All that clients can see of a principal's own threads, on every branch, then their usage. Of other people's threads
 * it has only what the principal wrote or answered there, and the files of those messages.
 */
export async function* exportUser(holdings: Holdings, principal: string): AsyncGenerator<ExportItem> {
  for await (const page of threadsOf(holdings.store, principal)) {
    for (const thread of page) {
      const draft = await holdings.threads.read(thread);
      if (draft.live) yield* exportThread(holdings, draft, principal);
    }
  }
  for (const row of await holdings.ledger.days(principal)) yield { type: "usage", ...row };
}

async function* exportThread({ store }: Holdings, draft: Draft, principal: string): AsyncGenerator<ExportItem> {
  const { thread: thread_id, record } = draft;
  const view = await new Fold(store, thread_id).current();
  if (!view) return;
  const owns = record.owner === principal;
  const attached = new Set<string>();
  const isTheirs = (item: object) => {
    if (owns) return true;
    if (!("by" in item) || item.by !== principal) return false;
    for (const [, id] of JSON.stringify(item).matchAll(/"attachment_id":"([\w-]+)"/g)) attached.add(id!);
    return true;
  };
  const itemsOf = (messages: Message[], branch?: number) =>
    messages.filter(isTheirs).map((message) => ({ type: "message" as const, thread_id, branch, message }));

  if (owns && !record.hidden) yield { type: "thread", ...(await rowMaker(store)(thread_id, record)) };
  const ended = new Set<string>();
  for await (const [, { id, messages, branch }] of documentsOf<Segment>(draft, documentNames.transcript(""))) {
    ended.add(id);
    yield* itemsOf(messages, branch);
  }
  if (view.run && !ended.has(view.run.run_id)) yield* itemsOf(messagesOfRun(view, view.run.run_id));
  if (owns && Object.keys(view.values).length > 0) yield { type: "values", thread_id, values: view.values };
  for (const run of view.queue.filter(isTheirs)) yield { type: "queued", thread_id, ...run };
  for (const schedule of (await schedulesIn(draft, () => true)).filter(isTheirs))
    yield { type: "schedule", ...schedule };

  for await (const [, stored] of documentsOf<StoredAttachment>(draft, fileNames.attachment(""))) {
    const { attachment_id, media_type, bytes, name } = stored;
    if (!owns && !attached.has(attachment_id)) continue;
    const base64 = await joined(piecesOfAttachment(stored, readerOf(store, thread_id)));
    yield { type: "file", thread_id, attachment_id, media_type, bytes, name, base64 };
  }
}
