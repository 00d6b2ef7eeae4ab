import { v7 as uuidV7 } from "uuid";
import type { Params, Result } from "../../protocol/commands.ts";
import { ProtocolError } from "../../protocol/errors.ts";
import type { Payload } from "../../protocol/events.ts";
import type { Fields } from "../../protocol/view.ts";
import type { Principal } from "../access/access.ts";
import { shownInput } from "../access/shown-input.ts";
import { askedBy, askerOf, repeating, requestFrom } from "../access/authorship.ts";
import { takeIn } from "../input/files.ts";
import { acceptConfig, acceptContext, acceptInput, acceptState } from "../input/accept.ts";
import { entryAt } from "../branches/checkpoint.ts";
import { refuseUndoingActive } from "../branches/effects.ts";
import { removeSchedule } from "../schedules/entries.ts";
import type { Draft } from "../state/draft.ts";
import {
  documentNames,
  isBusy,
  type Ending,
  type Queued,
  type RunRequest,
  type StopReason,
  type ThreadRecord,
} from "../state/record.ts";
import type { DialectParams } from "./dialect.ts";

/** A UUID of version 7, which LangSmith asks of a trace's id, so that a run and its trace can have the same one. */
export function newRunId(): string {
  return uuidV7();
}

export async function enqueue(
  draft: Draft,
  command: DialectParams<"enqueue">,
  principal: Principal,
): Promise<Result<"enqueue">> {
  const { active, queue, tip } = draft.record;
  const { graph } = draft;
  const { goto, checkpoint_id } = command;
  const accepted = await inputOf(draft, command);
  let request: RunRequest = {
    input: accepted && (await takeIn(draft, accepted)),
    goto,
    context: await acceptContext(draft, command.context),
    config: acceptConfig(draft, command.config),
    assistantId: command.assistant_id,
    ...askedBy(principal),
  };
  const { on_busy = "enqueue", after_run_id, expires_in_ms } = command;
  const last = queue.at(-1)?.id ?? active?.id ?? tip?.run ?? null;
  if (after_run_id !== undefined && after_run_id !== last) {
    const message = `The thread's last run is ${last}, not ${after_run_id}. Catch up, then send this again.`;
    throw new ProtocolError("conflict", message, { field: "after_run_id", run_id: last });
  }
  if (on_busy === "reject" && checkpoint_id === undefined) refuseIfBusy(draft);

  const entry: Partial<Queued> = expires_in_ms ? { expiresAt: draft.now + expires_in_ms } : {};
  if (checkpoint_id !== undefined) {
    const { confirm } = command;
    Object.assign(
      entry,
      await onceIdle(draft, confirm, () => entryAt(draft, checkpoint_id, { newInput: !goto, confirm })),
    );
    // A branch is known by its first message, and this graph may never show one.
    if (entry.base && !graph.takesMessages) request.input ??= {};
  }
  if (goto && !request.input?.messages) {
    // It says nothing itself, so the graph acts once more on what the run before it was asked.
    const before = entry.base ? entry.base.parent?.run : checkpoint_id === undefined ? last : draft.record.tip?.run;
    if (before) request = repeating(request, await draft.read<RunRequest>(documentNames.request(before)));
  }
  return { run_id: await queueRun(draft, request, entry, command), status: "queued" };
}

/** Adds a run at the place in the queue that `on_busy` gives it, and stops the active run if it says so. */
export async function queueRun(
  draft: Draft,
  request: RunRequest,
  entry: Partial<Queued>,
  { on_busy, confirm, key }: Pick<Params<"enqueue">, "on_busy" | "confirm" | "key">,
): Promise<string> {
  const { active, queue } = draft.record;
  const jumps = on_busy === "interrupt" || on_busy === "rollback";
  if (active && on_busy === "rollback") {
    if (!confirm) await refuseUndoingActive(draft);
    entry.rollback = active.id;
  } else if (jumps && queue[0]?.rollback) {
    // This run jumps ahead of a rollback that has not started. It takes on that rollback, or it would build on the undone run.
    entry.rollback = queue[0].rollback;
  }
  if (on_busy === "steer" && isBusy(draft.record)) entry.steer = true;
  const position = jumps ? 0 : entry.steer ? placeOfSteer(draft.record) : queue.length;
  const run_id = addToQueue(draft, request, entry, position, key);
  if (jumps) stopActive(draft, on_busy === "rollback" ? "rolled_back" : "interrupted");
  return run_id;
}

/** With `goto`, the graph does not start over, and the input is an update of its state, which may be left out. */
async function inputOf(draft: Draft, command: Params<"enqueue">): Promise<Fields | null> {
  const { graph, consult } = draft;
  const { text, input, goto, checkpoint_id } = command;
  if (goto || checkpoint_id !== undefined)
    await consult.once("The check of goto", () => graph.acceptState({ values: {}, goto, checkpoint_id }, false));
  if (!goto || text !== undefined) return acceptInput(draft, command);
  return input ? acceptState(draft, { values: input }, false) : null;
}

export function addToQueue(
  draft: Draft,
  request: RunRequest,
  entry: Partial<Queued>,
  position: number,
  key?: string,
): string {
  const { record, now } = draft;
  const { queue_length } = draft.settings.limits;
  if (record.queue.length >= queue_length) {
    throw new ProtocolError("limit", `The queue is full: queue_length is ${queue_length}.`, { limit: "queue_length" });
  }
  const { id = newRunId() } = entry;
  if (!record.active && record.queue.length === 0) record.readyAt = now;
  record.queue.splice(position, 0, { ...entry, id, createdAt: now });
  draft.write(documentNames.request(id), request);
  const expires_at = entry.expiresAt === undefined ? undefined : new Date(entry.expiresAt).toISOString();
  draft.emit(id, "run.queued", {
    input: shownInput(draft, request),
    position,
    key,
    expires_at,
    steer: entry.steer,
    ...askerOf(request),
  });
  return id;
}

export async function edit(draft: Draft, command: Params<"edit">, principal: Principal): Promise<Result<"edit">> {
  const { id } = await queuedRun(draft, command.run_id);
  const accepted = await acceptInput(draft, command);
  const request = (await draft.read<RunRequest>(documentNames.request(id)))!;
  if (!request.input)
    throw new ProtocolError("conflict", `Run ${id} regenerates an answer, so it has no input to edit.`);
  const input = await takeIn(draft, accepted, request.input);
  const edited = { input, context: command.context, repeats: false };
  const changed = await requestFrom(draft, request, principal, edited);
  draft.write(documentNames.request(id), changed);
  draft.emit(id, "run.edited", { input: shownInput(draft, { ...changed, input }), ...askerOf(changed) });
  return {};
}

export async function steer(draft: Draft, { run_id }: Params<"steer">): Promise<Result<"steer">> {
  const { record } = draft;
  const entry = await queuedRun(draft, run_id);
  if (entry.base || entry.rollback)
    throw new ProtocolError("conflict", `Run ${run_id} opens a branch, so it cannot steer another run.`);
  if (entry.steer) return {};
  const position = Math.min(placeOfSteer(record), record.queue.indexOf(entry));
  entry.steer = true;
  record.queue = record.queue.filter((each) => each !== entry).toSpliced(position, 0, entry);
  draft.emit(run_id, "run.promoted", { position });
  return {};
}

/** A steer goes behind earlier steers. It also goes behind a run that will replace the active run, and steers that run. */
function placeOfSteer({ active, queue }: ThreadRecord): number {
  const replaced = !active || (active.stop !== undefined && active.stop.reason !== "stop");
  return queue.findLastIndex(({ steer, rollback }, index) => steer || rollback || (replaced && index === 0)) + 1;
}

export async function dequeue(draft: Draft, { run_id }: Params<"dequeue">): Promise<Result<"dequeue">> {
  cancelQueued(draft, await queuedRun(draft, run_id), "dequeued");
  return {};
}

export function clear(draft: Draft): Result<"clear"> {
  const removed = [...draft.record.queue];
  for (const entry of removed) cancelQueued(draft, entry, "dequeued");
  return { removed: removed.map((entry) => entry.id) };
}

export async function cancel(draft: Draft, { run_id, clear_queue }: Params<"cancel">): Promise<Result<"cancel">> {
  const { active, queue } = draft.record;
  const queued = queue.find((entry) => entry.id === run_id);
  const delayed = draft.record.schedules?.find(({ id, repeat }) => id === run_id && !repeat);
  if (queued) cancelQueued(draft, queued, "stop");
  else if (delayed) removeSchedule(draft, delayed, "unscheduled");
  else if (active?.id === run_id) stopActive(draft, "stop");
  else return { status: await endingOf(draft, run_id) };
  if (clear_queue) clear(draft);
  return { status: (queued ?? delayed) ? "cancelled" : "stopping" };
}

export function stopActive(draft: Draft, reason: StopReason): void {
  const { active } = draft.record;
  if (!active || active.stop) return;
  active.stop = { reason, at: draft.now, by: draft.by };
  if (active.state.is === "paused") {
    for (const id of active.state.approvals) draft.write(documentNames.approval(id), null);
    active.state = { is: "waiting", occasion: "stop" };
  }
  draft.emit(active.id, "run.stopping", {});
}

export function cancelQueued(draft: Draft, entry: Queued, reason: Payload<"run.cancelled">["reason"]): void {
  dropQueued(draft, entry, "cancelled");
  // A run that has expired or gone stale was removed by nobody, whoever's command found it so.
  const by = reason === "stop" || reason === "dequeued" ? draft.by : undefined;
  draft.emit(entry.id, "run.cancelled", { reason, by });
}

export function dropQueued(draft: Draft, { id }: Queued, ending: Ending): void {
  draft.record.queue = draft.record.queue.filter((entry) => entry.id !== id);
  draft.write(documentNames.request(id), null);
  draft.write(documentNames.ending(id), ending);
}

/** How a run that is neither active nor queued ended. */
export async function endingOf(draft: Draft, runId: string): Promise<Ending> {
  const ending = await draft.read<Ending>(documentNames.ending(runId));
  if (!ending) throw new ProtocolError("not_found", `Thread ${draft.thread} has no run ${runId}.`, { field: "run_id" });
  return ending;
}

async function queuedRun(draft: Draft, runId: string): Promise<Queued> {
  const { queue, active } = draft.record;
  const entry = queue.find(({ id }) => id === runId);
  if (entry) return entry;
  const state = active?.id === runId ? "has started" : `has ended as ${await endingOf(draft, runId)}`;
  throw new ProtocolError("conflict", `Run ${runId} is not queued: it ${state}.`);
}

export function refuseIfBusy(draft: Draft): void {
  if (isBusy(draft.record)) throw busy(draft);
}

function busy({ record: { active, queue }, thread }: Draft): ProtocolError {
  const run = active ?? queue[0]!;
  const message = `Thread ${thread} ${active ? "is running" : "has queued"} ${run.id}.`;
  return new ProtocolError("busy", message, { run_id: run.id });
}

/**
 * Does work that opens a branch, which needs an idle thread. A client that is told `busy` stops the run and tries again,
 * so every other refusal that can be foreseen comes first. Otherwise the run would have been stopped in vain.
 */
export async function onceIdle<Value>(
  draft: Draft,
  confirm: boolean | undefined,
  work: () => Promise<Value>,
): Promise<Value> {
  if (!isBusy(draft.record)) return work();
  const { active } = draft.record;
  if (active && !confirm) await refuseUndoingActive(draft);
  await work().catch((error: unknown) => {
    // What the active run has made joins the transcript only when it ends, so it cannot be found yet.
    const tooEarly = active && error instanceof ProtocolError && ["not_found", "conflict"].includes(error.code);
    if (!tooEarly) throw error;
  });
  throw busy(draft);
}
