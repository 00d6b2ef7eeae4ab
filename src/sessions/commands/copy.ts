import { ProtocolError } from "../../protocol/errors.ts";
import { standInsMoved } from "../attachments/stand-in.ts";
import type { Branch } from "../branches/branches.ts";
import { endOf, Transcript } from "../branches/transcript.ts";
import type { Draft } from "../state/draft.ts";
import { documentNames, liveRecord, type Tip } from "../state/record.ts";
import { refuseIfBusy } from "./queue.ts";

/** A copy is one commit, so that nobody sees half of it, and is held in memory until then. */
const COPY_BYTES = 64 * 1024 * 1024;
const BATCH = 16;

/** What belongs to the thread's commands, and not to its conversation. */
const LEFT_BEHIND = /^(key:|webhook|remembered:|crashes:|mid-step$|copied-mid-run$|imported$)/;

/**
 * Gives a thread that the draft has just created all branches, checkpoints and files of an idle one.
 * Only an open graph allows it, as a reader of any other could run the copy on state that is hidden from them.
 */
export async function copyInto(draft: Draft, source: Draft, reread: () => Promise<Draft>): Promise<void> {
  const { graph, tip, preview, fileBytes, uploads } = source.record;
  refuseIfBusy(source);
  if (!tip) return;
  if (!source.graph.open) throw new ProtocolError("forbidden", `The checkpoints of the graph "${graph}" are private.`);
  const ofSchedules = source.record.schedules?.map(({ id }) => documentNames.request(id)) ?? [];
  const names = (await source.port.documentNames("")).filter(
    (name) => !LEFT_BEHIND.test(name) && !ofSchedules.includes(name),
  );
  for (let at = 0, bytes = 0; at < names.length; at += BATCH) {
    const batch = names.slice(at, at + BATCH);
    for (const [index, text] of (await source.texts(batch)).entries()) {
      if (text === null) continue;
      if ((bytes += text.length) > COPY_BYTES)
        throw new ProtocolError("limit", `Thread ${source.thread} is too large to copy: the most is 64 MiB.`);
      // Other documents are named by their content, and hold no stand-ins.
      const moves = /^(request|transcript):/.test(batch[index]!);
      draft.documents.set(batch[index]!, moves ? standInsMoved(text, source.thread, draft.thread) : text);
    }
  }
  if (contentOf(await reread()) !== contentOf(source))
    throw new ProtocolError("busy", `Thread ${source.thread} changed while it was copied. Try again.`);

  // Branches are ordered by the thread's revision, which starts again.
  const earlier = (each: Tip): Tip => ({ ...each, order: each.order - source.stored.revision - 1 });
  const branches = await draft.read<Branch[]>(documentNames.branches);
  if (branches)
    draft.write(
      documentNames.branches,
      branches.map((each) => ({ ...each, tip: earlier(each.tip) })),
    );
  // Their requests and messages are in the copy too, so an export or an erasure of theirs must find it.
  const writers = [source.record.owner, ...(source.record.writers ?? [])].filter((each) => each !== draft.record.owner);
  Object.assign(draft.record, { writers, tip: earlier(tip), preview, fileBytes, uploads });
  // The copy has the source's checkpoints, and with them any text that a guard has held back.
  if ((await source.view()).holds) draft.emit(null, "thread.updated", { holds: true });
  await (await Transcript.open(draft)).show(endOf(tip), tip.run);
}

/** The stored record without what delivering a webhook changes. That raises the revision, and leaves the copy as it is. */
function contentOf({ stored }: Draft): string {
  return JSON.stringify({ ...liveRecord(stored.record), calls: undefined, writtenAt: undefined });
}
