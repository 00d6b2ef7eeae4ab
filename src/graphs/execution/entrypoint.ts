import type { BaseMessage } from "@langchain/core/messages";
import { emptyCheckpoint, START } from "@langchain/langgraph";
import { isFields } from "../../protocol/parse.ts";
import type { Fields } from "../../protocol/view.ts";
import type { Checkpoints, StoredCheckpoint } from "../checkpoints/checkpoints.ts";
import { graphInput } from "../input/input.ts";
import { withoutUnpassed } from "../events/unpassed.ts";
import { closed } from "../history/closing.ts";
import { shownReplies } from "../history/model-history.ts";
import { asHistory, edited, loadResults } from "./model-history.ts";
import type { Job } from "../port.ts";
import type { Settled, Unsettled } from "./settle.ts";
import { PREVIOUS } from "../internals/channels.ts";

/** A run's input as its graph gets it. The messages of stopped turns that an entrypoint has not read come first. */
export async function inputOf(job: Job, checkpoints: Checkpoints): Promise<Fields> {
  const input = graphInput(job.runId, job.input!);
  const unread = (await checkpoints.get(job.start[0]?.checkpoint))?.unread;
  if (!unread || !Array.isArray(input.messages)) return input;
  const earlier = (await checkpoints.values.unpack(unread)) as BaseMessage[];
  return { ...input, messages: [...earlier, ...(input.messages as BaseMessage[])] };
}

/**
 * Settles a run of the functional API. An entrypoint saves nothing until it returns, and only its author knows what it
 * would have saved. If its last saved value is a list of messages, or has one in `messages`, the run's messages are
 * added to that list. Otherwise they are kept as `unread`, and go in front of the next run's input.
 */
export async function settleEntrypoint(run: Unsettled): Promise<Settled> {
  const { job, journal, saver, messages } = run;
  const { checkpoints } = saver;
  const reached = await checkpoints.get(journal.heads.get(""));
  const returned = reached?.metadata.source === "loop";
  const from = returned ? reached : await checkpoints.get(job.start[0]?.checkpoint);
  const read = async (channel: string) => from?.values[channel] && checkpoints.values.unpack(from.values[channel]);

  const input = returned ? undefined : job.input ? await inputOf(job, checkpoints) : await read(START);
  const asked = (isFields(input) && asHistory(input.messages)) || [];
  const said = returned ? [] : shownReplies(messages, journal, () => false);
  const previous = await read(PREVIOUS);
  const saved = isFields(previous) ? previous.messages : previous;
  const history = asHistory(saved) ?? [];
  await loadResults(history, journal, checkpoints.values);
  const whole = edited([...history, ...asked], (plain) => closed([...withoutUnpassed(plain, journal), ...said], run));
  if (
    (whole.length === history.length && whole.every((message, index) => message === history[index])) ||
    history.length + asked.length === 0
  ) {
    return { head: from?.checkpoint.id, values: {} };
  }

  const next = successorOf(from);
  if (history.length === 0) next.unread = await checkpoints.values.pack(whole);
  else {
    // What the author saved as plain objects stays so.
    const originals = new Map(history.map((message, index) => [message, (saved as unknown[])[index]]));
    const kept = whole.map((message) => originals.get(message) ?? message);
    next.values[PREVIOUS] = await checkpoints.values.pack(isFields(previous) ? { ...previous, messages: kept } : kept);
  }
  checkpoints.put(next);
  return { head: next.checkpoint.id, values: {} };
}

/** A checkpoint that holds what the entrypoint had saved, and nothing else. */
function successorOf(from: StoredCheckpoint | undefined): StoredCheckpoint {
  const { channel_values: _, ...empty } = emptyCheckpoint();
  const previous = from?.values[PREVIOUS];
  return {
    ns: "",
    parent: from?.checkpoint.id,
    checkpoint: { ...empty, ...from?.checkpoint, id: empty.id, ts: empty.ts },
    metadata: from?.metadata ?? { source: "update", step: -1, parents: {} },
    values: previous ? { [PREVIOUS]: previous } : {},
    deltas: {},
    lasting: from?.lasting ?? {},
  };
}
