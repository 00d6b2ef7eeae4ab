import { v6 as checkpointId } from "uuid";
import { PREVIOUS, START } from "../../engines/channels.ts";
import type { Update } from "../../engines/engine.ts";
import type { PlainMessage } from "../../engines/messages.ts";
import type { StoredCheckpoint } from "../checkpoints/checkpoints.ts";
import { withoutUnpassed } from "../events/unpassed.ts";
import { closed } from "../history/closing.ts";
import { shownReplies } from "../history/model-history.ts";
import { editsFrom, isSame } from "./edits.ts";
import { inputUpdate, loadResults, messagesIn, type Settled, type Unsettled } from "./settle.ts";

type Visiting = Pick<Unsettled, "graph" | "job" | "visitor" | "heads">;

/** A run's input as its graph gets it. The messages of stopped turns that an entrypoint has not read come first. */
export async function inputOf(run: Visiting): Promise<Update> {
  const input = inputUpdate(run.graph, run.job);
  const { messages } = input.values;
  const unread = (await run.heads.checkpoints.get(run.job.start[0]?.checkpoint))?.unread;
  if (!unread || !Array.isArray(messages)) return input;
  return {
    ...input,
    values: { ...input.values, messages: [...(await messagesIn(run, unread)), ...(messages as PlainMessage[])] },
  };
}

/**
 * Settles a run of the functional API. An entrypoint saves nothing until it returns, and only its author knows what it
 * would have saved. If its last saved value is a list of messages, or has one in `messages`, the run's messages are
 * added to that list. Otherwise they are kept as `unread`, and go in front of the next run's input.
 */
export async function settleEntrypoint(run: Unsettled): Promise<Settled> {
  const { job, journal, visitor, heads, messages } = run;
  const { checkpoints } = heads;
  const reached = await checkpoints.get(journal.heads.get(""));
  const returned = reached?.metadata.source === "loop";
  const from = returned ? reached : await checkpoints.get(job.start[0]?.checkpoint);

  const given = async () => ((await inputOf(run)).values.messages ?? []) as PlainMessage[];
  const asked = returned ? [] : await (job.input ? given() : messagesIn(run, from?.values[START]));
  const said = returned ? [] : shownReplies(messages, journal, () => false);
  const history = await messagesIn(run, from?.values[PREVIOUS]);
  await loadResults(run, history);
  const whole = closed([...withoutUnpassed([...history, ...asked], journal), ...said], run);
  if (isSame(history, whole) || history.length + asked.length === 0) return { head: from?.checkpoint.id, values: {} };

  const next = successorOf(from);
  const value = history.length > 0 ? await checkpoints.values.load(next.values[PREVIOUS]!) : undefined;
  const packed = await checkpoints.values.store(
    await visitor.request(heads, "rewrite", { value, edits: editsFrom(history, whole) }),
  );
  if (value) next.values[PREVIOUS] = packed;
  else next.unread = packed;
  checkpoints.put(next);
  return { head: next.checkpoint.id, values: {} };
}

/** A checkpoint that holds what the entrypoint had saved, and nothing else. */
function successorOf(from: StoredCheckpoint | undefined): StoredCheckpoint {
  const previous = from?.values[PREVIOUS];
  const empty = { v: 4, channel_versions: {}, versions_seen: {} };
  return {
    ns: "",
    parent: from?.checkpoint.id,
    checkpoint: { ...empty, ...from?.checkpoint, id: checkpointId(), ts: new Date().toISOString() },
    metadata: from?.metadata ?? { source: "update", step: -1, parents: {} },
    values: previous ? { [PREVIOUS]: previous } : {},
    deltas: {},
    lasting: from?.lasting ?? {},
  };
}
