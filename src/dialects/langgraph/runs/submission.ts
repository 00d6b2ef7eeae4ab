import { ProtocolError } from "../../../protocol/errors.ts";
import { badField, isFields } from "../../../protocol/parse.ts";
import type { Fields, ThreadView } from "../../../protocol/view.ts";
import type { DialectParams } from "../../../sessions/commands/dialect.ts";
import type { DialectChannel, DialectHost } from "../../dialect.ts";
import { ignoring } from "../../refusals.ts";
import { stopped } from "../../stop.ts";
import { interruptsOf, wireMessagesOf, type ConversationEntry } from "../conversation.ts";
import { isEmpty, NotOffered, onlyOpen } from "../request.ts";
import { findCheckpoint, headOf, idOf, staticStop, type Checkpoint } from "../threads/checkpoints.ts";
import { isOfGraph } from "../threads/graph-states.ts";
import { openThread } from "../threads/routes.ts";
import { startingPoint, updateState } from "../threads/state-routes.ts";
import { closedInput, openInput, openValues, resultIds } from "../input.ts";
import { laterRun } from "./later.ts";
import { readRunRequest, type Delivery, type RunRequest } from "./run-request.ts";

export interface Submitted {
  run_id: string;
  /** The view just before the command, if everything that the caller should hear of comes after it. */
  before?: ThreadView;
  /** The modes in which the run was asked to record LangGraph's own chunks. */
  recorded?: string[] | undefined;
}

/** Turns a request for a run into the commands that it stands for. */
export async function submit(
  channel: DialectChannel,
  host: DialectHost,
  thread_id: string,
  sent: Fields,
  delivery: Delivery = { how: "wait", modes: [] },
): Promise<Submitted> {
  const request = await readRunRequest(channel, host, sent, delivery);
  return { ...(await carryOut(channel, thread_id, request)), recorded: request.config.stream_mode };
}

async function carryOut(channel: DialectChannel, thread_id: string, request: RunRequest): Promise<Submitted> {
  const { graph, open, saved, resume, update, goto } = request;
  if (request.mustExist) await channel.view(thread_id);
  const view = await openThread(channel, thread_id, graph);
  if (request.afterMs > 0) {
    const params = { ...(await laterRun(channel, request, view, false)), thread_id, after_ms: request.afterMs };
    // A schedule that fires once has the id of the run that it will start.
    return { run_id: (await channel.command("schedule", params)).schedule_id, before: view };
  }
  if (resume !== undefined && !(open && isAtBreakpoint(view))) {
    if (goto.length > 0) throw new NotOffered('"command.goto" with "command.resume"', "Let the node return a Command.");
    return answer(channel, view, answersIn(view, resume), { update, ...ofResume(request, view) });
  }
  if (request.ends && view.status === "paused") {
    if (update) await updateState(channel, view, { values: update });
    const { run_id } = view.run!;
    await channel.command("cancel", { thread_id, run_id });
    return { run_id, before: view };
  }
  if (request.ends && !open) throw new ProtocolError("conflict", `Thread ${thread_id} waits for no answer.`);

  try {
    const { checkpoint } = request;
    const from = (checkpoint === undefined ? open : isOfGraph(channel, view, checkpoint)) ? fromGraph : fromTranscript;
    const submitted = await from(channel, view, request);
    // Pages find an assistant's threads by this. The run is made, so a refusal must not fail the request.
    if (saved && view.metadata.assistant_id !== saved) {
      const named = channel.command("update", { thread_id, metadata: { assistant_id: saved }, merge: true });
      await named.catch(() => {});
    }
    return submitted;
  } catch (error) {
    if (!(error instanceof ProtocolError) || error.code !== "confirmation_required") throw error;
    throw new ProtocolError(error.code, `${error.message} It goes in config.configurable.`, error.details);
  }
}

/** A run from one of an open graph's own checkpoints. */
async function fromGraph(channel: DialectChannel, view: ThreadView, request: RunRequest): Promise<Submitted> {
  const { run } = view;
  const { input, update, goto } = request;
  const { checkpoint_id, held } = await startingPoint(channel, view, request.checkpoint, input ?? update ?? {});
  const start = (params: Start) => {
    const queue = () => enqueue(channel, view, request, { ...params, checkpoint_id });
    return checkpoint_id === undefined ? queue() : makingWay(channel, view, request.strategy, queue);
  };
  if (input) {
    const given = openInput(input, held, view);
    return "repeats" in given ? { run_id: given.repeats } : start(given);
  }
  const goesOn = checkpoint_id === undefined && goto.length === 0;
  // A failed run is settled, so the graph has no step left to try again.
  if (goesOn && !update && run?.status === "failed")
    return fromTranscript(channel, view, { ...request, checkpoint: undefined });
  if (!goesOn || view.status !== "paused") return start({ input: update && openValues(update, held), goto });

  if (update && isAtBreakpoint(view)) await enqueue(channel, view, request, { goto, dry: true });
  if (update) await updateState(channel, view, { values: update });
  // A node that asked a question would only ask it again.
  if (!isAtBreakpoint(view)) return { run_id: run!.run_id };
  return update ? start({ goto }) : answer(channel, view, goAhead(view), ofResume(request, view));
}

/** A run from a place in the transcript. */
async function fromTranscript(channel: DialectChannel, view: ThreadView, request: RunRequest): Promise<Submitted> {
  const { thread_id } = view;
  const { checkpoint, strategy, confirm, config, webhook } = request;
  const head = headOf(view);
  const from = checkpoint === undefined ? head : await findCheckpoint(channel, view, checkpoint);
  const atHead = idOf(from) === idOf(head);
  if (request.update || request.goto.length > 0) {
    if (atHead) return fromGraph(channel, view, { ...request, checkpoint: undefined });
    throw badField("checkpoint", "A command needs one of the checkpoints that the thread's history gives.");
  }
  const earlier = from.branch.slice(0, from.length);
  const given =
    request.input &&
    (request.open || channel.authored
      ? openInput(request.input, earlier.flatMap(wireMessagesOf), view)
      : closedInput(request.input, earlier, view));
  if (given && "repeats" in given && atHead) return { run_id: given.repeats };
  const input = given && "input" in given ? given.input : undefined;
  if (!input && view.status === "paused" && atHead)
    return answer(channel, view, goAhead(view), ofResume(request, view));

  // New input cannot cut into an answer, so it goes after the turn that the checkpoint is in.
  const replaced = input ? from.branch.slice(from.length).find((entry) => entry.kind === "user")?.id : redone(from);
  if (replaced) {
    const delivery = deliveryOf(request, view);
    const fork = () =>
      channel.command("fork", { thread_id, message_id: replaced, input, confirm, config, webhook, delivery });
    return { run_id: (await makingWay(channel, view, strategy, fork)).run_id, before: view };
  }
  const tip = from.branch.at(-1)?.id;
  const elsewhere = tip !== head.branch.at(-1)?.id;
  const switchTo = (message_id: string) => channel.command("switch", { thread_id, message_id });
  if (elsewhere) {
    await enqueue(channel, view, { ...request, strategy: "enqueue" }, { input, dry: true });
    await makingWay(channel, view, strategy, () => switchTo(tip!));
  }
  return enqueue(channel, view, request, { input }).catch(async (error: unknown) => {
    if (elsewhere) await switchTo(idOf(head)).catch(ignoring("busy"));
    throw error;
  });
}

type Start = Pick<DialectParams<"enqueue">, "input" | "goto" | "checkpoint_id" | "dry">;

async function enqueue(
  channel: DialectChannel,
  view: ThreadView,
  request: RunRequest,
  params: Start,
): Promise<Submitted> {
  const { context, remember, config, saved, strategy, confirm, webhook, input } = request;
  const { thread_id, status } = view;
  // To LangGraph a run is over once it is interrupted or cancelled, and new input simply goes on from there.
  const on_busy = status === "paused" || (status === "stopping" && strategy === "reject") ? "interrupt" : strategy;
  const command = { thread_id, ...params, context, config, assistant_id: saved, on_busy, confirm, webhook };
  const result_ids = input && status === "paused" ? resultIds(input, view) : undefined;
  const { run_id } = await channel.command("enqueue", {
    ...command,
    remember,
    result_ids,
    delivery: deliveryOf(request, view),
  });
  return { run_id, before: view };
}

function deliveryOf({ modes }: RunRequest, { seq }: ThreadView) {
  return modes && { modes, after: seq };
}

export async function answer(
  channel: DialectChannel,
  view: ThreadView,
  answers: Fields,
  { update, ...settings }: { update?: Fields | undefined } & Partial<ReturnType<typeof ofResume>>,
): Promise<Submitted> {
  const { thread_id, run } = view;
  if (view.status !== "paused" || !run) throw new ProtocolError("conflict", `Thread ${thread_id} waits for no answer.`);
  const { run_id } = run;
  if (!isEmpty(update)) {
    if (!channel.isOpen(view.graph)) throw onlyOpen('"update"', view.graph);
    await channel.command("resume", { thread_id, run_id, answers, ...settings, dry: true });
    await updateState(channel, view, { values: update });
  }
  const { status } = await channel.command("resume", { thread_id, run_id, answers, ...settings });
  return status === "paused" ? { run_id } : { run_id, before: view };
}

/** To LangGraph an answer is a new run, with breakpoints, stream modes and context of its own. */
function ofResume(request: RunRequest, view: ThreadView) {
  const { open, config, webhook, context, remember, bringsContext } = request;
  const fresh = bringsContext && { context, remember };
  return {
    config: open || config.recursion_limit ? config : undefined,
    webhook,
    delivery: deliveryOf(request, view),
    ...fresh,
  };
}

function isAtBreakpoint(view: ThreadView): boolean {
  return view.status === "paused" && interruptsOf(view).every(({ value }) => staticStop(value));
}

/** `resume` is either one answer, or answers by interrupt id. */
function answersIn(view: ThreadView, resume: unknown): Fields {
  const pending = interruptsOf(view).map(({ id }) => id);
  // An answer to an older interrupt must be refused, not taken whole as the answer to this one.
  const isApproval = (key: string) => view.messages.some(({ kind, id }) => kind === "approval" && id === key);
  if (isFields(resume) && Object.keys(resume).some(isApproval)) return resume;
  if (pending.length <= 1) return Object.fromEntries(pending.map((id) => [id, resume]));
  throw badField("command.resume", `Several interrupts wait. Give "command.resume" by id: ${pending.join(", ")}.`);
}

/** No input is how LangGraph passes a breakpoint. */
function goAhead(view: ThreadView): Fields {
  const stops = interruptsOf(view).filter(({ value }) => staticStop(value));
  if (stops.length > 0) return Object.fromEntries(stops.map(({ id }) => [id, true]));
  throw badField("command.resume", `Thread ${view.thread_id} waits for an answer. Send it as "command.resume".`);
}

/** The message at which a run with no input forks. */
function redone({ branch, length }: Checkpoint): string {
  const next: ConversationEntry | undefined = branch[length];
  if (next?.kind === "user") return next.id;
  for (const entry of branch.slice(length)) {
    if (entry.kind === "user") break;
    const part = entry.parts.find(
      (each) => each.kind === "tool" || (each.kind === "text" && each.channel === "answer"),
    );
    if (part) return part.id;
  }
  const last = branch[length - 1];
  if (last?.kind === "user") return last.id;
  throw badField("input", 'There is nothing to run: send "input", "command.resume" or an earlier checkpoint.');
}

/**
 * A thread must be idle to change its branch. The change is tried first, so that one that is refused for another reason
 * stops nothing. A run that may not be stopped leaves it `busy`.
 */
async function makingWay<Changed extends object>(
  channel: DialectChannel,
  { thread_id, run, status, queue }: ThreadView,
  strategy: string,
  change: () => Promise<Changed>,
): Promise<Changed> {
  const mayStop = status !== "running" || strategy === "interrupt" || strategy === "rollback";
  if (!run || !mayStop || queue.length > 0) return change();
  const changed = await change().catch(ignoring("busy"));
  if (changed) return changed;
  await channel.command("cancel", { thread_id, run_id: run.run_id });
  await stopped(channel, thread_id);
  return change();
}
