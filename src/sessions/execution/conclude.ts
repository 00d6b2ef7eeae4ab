import type { Logger } from "pino";
import type { Outcome, RunAttempt } from "../../graphs/port.ts";
import { blaming } from "../../telemetry/stray-errors.ts";
import { eraseHeaders } from "../access/authorship.ts";
import type { Suspect } from "../blame/suspect.ts";
import { pause } from "../commands/approvals.ts";
import { messagesOfRun } from "../delivery/fold.ts";
import { documentNames, type Active, type Occasion } from "../state/record.ts";
import { finish, type EndingEvent } from "../branches/finish.ts";
import type { LeasedThread } from "./leased-thread.ts";
import { handOver } from "./recovery.ts";
import { planTitle } from "../titles.ts";

/** An attempt that has returned. */
export interface Attempted {
  thread: LeasedThread;
  active: Active;
  attempt: RunAttempt;
  outcome: Outcome;
  /** What the next pod is told, should the run be handed over. */
  nextOccasion: Occasion;
  ranMs: number;
  suspect: Suspect;
  log: Logger;
}

/** Pauses, hands over or ends the run, which gives up its lease. Returns the state that the run was left in. */
export async function conclude(run: Attempted): Promise<string> {
  const { thread, outcome } = run;
  await thread.writer.stored();
  const over = outcome.status === "completed" || outcome.status === "failed";
  const left = !over && (await letGo(run));
  const state = left ? (outcome.status === "paused" ? "paused" : "handed_over") : await end(run);
  thread.meter.concluded();
  return state;
}

async function end(run: Attempted): Promise<string> {
  const { thread, attempt, outcome } = run;
  const checkpoint = (outcome.status === "completed" ? attempt.head : await settle(run)) ?? null;
  await Promise.all([thread.meter.close(), thread.writer.stored()]);
  const { state, askForTitle } = await thread.change(async (draft, active) => {
    const view = await thread.view.current(draft.stored.revision);
    const usage = thread.meter.total;
    const state = active.stop ? "cancelled" : outcome.status;
    if (thread.hasHeaders) await eraseHeaders(draft, active.id);
    await finish(draft, active, { ending: endingFor(outcome), usage, view, facts: attempt.facts(), checkpoint });
    return { state, askForTitle: state === "completed" ? planTitle(thread.host, draft, view.messages) : undefined };
  });
  askForTitle?.();
  return state;
}

/** Gives up the lease of a run that is not over. Returns false if a stop has come in, which this pod must carry out. */
async function letGo({ thread, outcome, nextOccasion, ranMs }: Attempted): Promise<boolean> {
  await thread.meter.close();
  return thread.change((draft, active) => {
    if (active.stop) return false;
    active.ranMs = Math.round(ranMs);
    thread.meter.handOn(draft);
    if (outcome.status !== "aborted") draft.write(documentNames.midStep, null);
    if (outcome.status === "paused") pause(draft, active, outcome.approvals, thread.meter.total);
    else handOver(draft, active, nextOccasion);
    return true;
  });
}

async function settle({ thread, active, attempt, suspect, log }: Attempted): Promise<string | undefined> {
  if (suspect.settledAt) return suspect.settledAt;
  const messages = messagesOfRun(await thread.view.current(), active.id);
  try {
    if (!(await suspect.maySettle())) throw new Error("Every pod that tried has died.");
    const culprit = thread.host.pod.settings.graphsHere ? { log, fail: () => false } : undefined;
    const head = await blaming(culprit, () => attempt.settle(messages));
    // Any other run would go on from its last step if this pod died now.
    if (active.stop || suspect.guilty) suspect.settled(head);
    return head;
  } catch (err) {
    // The want of an engine is no reason to forget the run. It is recovered as if this pod had died, and settled then.
    if ((err as Error | undefined)?.name === "EngineLost") throw err;
    // This throws if the lease is lost or the thread deleted, either of which explains the error.
    await thread.change(() => {});
    log.error({ err }, "could not settle the run; the graph goes on from before it");
    thread.writer.emit({
      type: "error",
      payload: { code: "unsettled", message: "The agent will not remember this run." },
    });
    return active.base.start[0]?.checkpoint;
  }
}

function endingFor(outcome: Outcome): EndingEvent | undefined {
  if (outcome.status === "completed") return { type: "run.completed", payload: {} };
  return outcome.status === "failed"
    ? { type: "run.failed", payload: { code: outcome.code, message: outcome.message, name: outcome.name } }
    : undefined;
}
