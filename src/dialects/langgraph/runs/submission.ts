import * as z from "zod/mini";
import { ProtocolError } from "../../../protocol/errors.ts";
import { badField, isFields } from "../../../protocol/parse.ts";
import { fieldsSchema, type Fields, type ThreadView } from "../../../protocol/view.ts";
import type { DialectChannel } from "../../dialect.ts";
import { ignoring, parse } from "../../refusals.ts";
import { stopped } from "../../stop.ts";
import { graphNamed, withAssistant } from "../resources/run-assistant.ts";
import { findCheckpoint, headOf, idOf, staticStop, type Checkpoint } from "../threads/checkpoints.ts";
import { interruptsOf, type ConversationEntry } from "../conversation.ts";
import { gatewayInput } from "./input.ts";
import { maybe, refuseFields } from "../request.ts";
import { openThread } from "../threads/routes.ts";

const address = {
  checkpoint_id: maybe(z.string()),
  checkpoint_ns: maybe(z.string()),
};

const submissionSchema = z.object({
  assistant_id: z.string(),
  input: maybe(fieldsSchema),
  command: maybe(fieldsSchema),
  context: maybe(fieldsSchema),
  config: maybe(z.object({ configurable: maybe(z.looseObject({ ...address, confirm: maybe(z.boolean()) })) })),
  checkpoint: maybe(z.object(address)),
  checkpoint_id: address.checkpoint_id,
  multitask_strategy: maybe(z.enum(["enqueue", "reject", "interrupt", "rollback"])),
  if_not_exists: maybe(z.enum(["create", "reject"])),
});

export interface Submitted {
  run_id: string;
  /** The view just before the command, if everything that the caller should hear of comes after it. */
  before?: ThreadView;
}

/** Turns a request for a run into the command that it stands for: `enqueue`, `resume` or `fork`. */
export async function submit(
  channel: DialectChannel,
  graphs: string[],
  thread_id: string,
  sent: Fields,
): Promise<Submitted> {
  const { body, saved } = await withAssistant(channel, sent);
  const request = parse(submissionSchema, body);
  const { checkpoint_id, checkpoint_ns, confirm, thread_id: _, ...configurable } = request.config?.configurable ?? {};
  refuseFields(body, ["interrupt_before", "interrupt_after", "webhook", "after_seconds"]);
  refuseFields(request.command ?? {}, ["update", "goto"], "command.");
  refuseFields({ checkpoint_ns, ...request.checkpoint }, ["checkpoint_ns"]);
  const graph = graphNamed(graphs, request.assistant_id);
  if (request.if_not_exists === "reject") await channel.view(thread_id);
  const view = await openThread(channel, thread_id, graph);
  if (request.command?.resume !== undefined) return answer(channel, view, answersIn(view, request.command.resume));

  const head = headOf(view);
  const named = request.checkpoint?.checkpoint_id ?? request.checkpoint_id ?? checkpoint_id;
  const from = named === undefined ? head : await findCheckpoint(channel, view, named);
  const strategy = request.multitask_strategy ?? "enqueue";
  const earlier = from.branch.slice(0, from.length);
  const given = request.input && gatewayInput(request.input, earlier, view.queue);
  if (given && "repeats" in given && idOf(from) === idOf(head)) return { run_id: given.repeats };
  const input = given && "input" in given ? given.input : undefined;
  if (!input && view.status === "paused" && idOf(from) === idOf(head)) return answer(channel, view, goAhead(view));

  // New input cannot cut into an answer, so it goes after the turn that the checkpoint is in.
  const replaced = input ? from.branch.slice(from.length).find((entry) => entry.kind === "user")?.id : redone(from);
  const tip = from.branch.at(-1)?.id;
  const elsewhere = tip !== head.branch.at(-1)?.id;
  const switchTo = (message_id: string) => channel.command("switch", { thread_id, message_id });
  let switched = false;
  try {
    if (replaced) {
      const fork = () => channel.command("fork", { thread_id, message_id: replaced, input, confirm });
      return { run_id: (await makingWay(channel, view, strategy, fork)).run_id, before: view };
    }
    if (elsewhere) await makingWay(channel, view, strategy, () => switchTo(tip!));
    switched = elsewhere;
    const context = { ...configurable, ...request.context };
    const { run_id } = await channel.command("enqueue", {
      thread_id,
      input,
      ...(Object.keys(context).length > 0 && { context }),
      assistant_id: saved,
      // To LangGraph a run is over once it is interrupted or cancelled, and new input simply goes on from there.
      on_busy:
        view.status === "paused" || (view.status === "stopping" && strategy === "reject") ? "interrupt" : strategy,
      confirm,
    });
    return { run_id, before: view };
  } catch (error) {
    if (switched) await switchTo(idOf(head)).catch(ignoring("busy"));
    if (!(error instanceof ProtocolError) || error.code !== "confirmation_required") throw error;
    throw new ProtocolError(error.code, `${error.message} It goes in config.configurable.`, error.details);
  }
}

export async function answer(channel: DialectChannel, view: ThreadView, answers: Fields): Promise<Submitted> {
  const { thread_id, run } = view;
  if (view.status !== "paused" || !run) throw new ProtocolError("conflict", `Thread ${thread_id} waits for no answer.`);
  const { run_id } = run;
  const { status } = await channel.command("resume", { thread_id, run_id, answers });
  return status === "paused" ? { run_id } : { run_id, before: view };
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
    const part = entry.parts.find((each) => each.kind === "tool" || each.channel === "answer");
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
