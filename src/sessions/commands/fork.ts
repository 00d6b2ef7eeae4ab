import { isDeepStrictEqual } from "node:util";
import type { Head, Step } from "../../graphs/port.ts";
import type { Params, Result } from "../../protocol/commands.ts";
import { ProtocolError } from "../../protocol/errors.ts";
import { ordinalOf } from "../../protocol/ids.ts";
import { badField } from "../../protocol/parse.ts";
import type { Fields } from "../../protocol/view.ts";
import type { Principal } from "../access/access.ts";
import { requestFrom } from "../access/authorship.ts";
import { acceptConfig, acceptContext, acceptInput } from "../input/accept.ts";
import { takeIn } from "../input/files.ts";
import { branchBefore } from "../branches/base.ts";
import { refuseLeavingEffects } from "../branches/effects.ts";
import type { Draft } from "../state/draft.ts";
import { addToQueue, onceIdle, refuseIfBusy } from "./queue.ts";
import { documentNames, type Base, type RunRequest } from "../state/record.ts";
import { Transcript, type Place, type Segment } from "../branches/transcript.ts";

export async function fork(draft: Draft, command: Params<"fork">, principal: Principal): Promise<Result<"fork">> {
  const edited = command.text !== undefined || command.input !== undefined;
  const edit = edited ? await acceptInput(draft, command) : undefined;
  if (command.context) await acceptContext(draft, command.context);
  const config = command.config && acceptConfig(draft, command.config);
  const { request, base } = await onceIdle(draft, command.confirm, () => planFork(draft, command, principal, edit));
  return { run_id: addToQueue(draft, command.config ? { ...request, config } : request, { base }, 0, command.key) };
}

/** What the new branch's run is asked, and what it builds on. */
async function planFork(
  draft: Draft,
  command: Params<"fork">,
  principal: Principal,
  edit: Fields | undefined,
): Promise<{ request: RunRequest; base: Base }> {
  const edited = edit !== undefined;
  const transcript = await Transcript.open(draft);
  const { segment, index } = forkable(await transcript.find(command.message_id), edited);
  const message = segment.messages[index]!;
  const original = (await draft.read<RunRequest>(documentNames.request(segment.id)))!;

  let input = null;
  let repeats = true;
  let base: Base;
  if (message.kind === "user") {
    const { first, start, sent } = message.merged_from
      ? await steerIn(draft, segment, message.merged_from)
      : { first: 0, start: segment.base.start, sent: original.input! };
    input = draft.graphs.forkedInput(sent, ordinalOf(message.id), edit);
    // Front ends regenerate by sending the message again, as if it were an edit.
    const resent = draft.graphs
      .userMessages(segment.id, input)
      .some((each) => each.kind === "user" && each.text === message.text);
    repeats = resent || !isDeepStrictEqual(input, edit);
    if (edit) input = await takeIn(draft, input, sent);
    base = branchBefore(transcript, { segment, index: first }, start);
  } else if (
    message.kind === "tool" ||
    message.kind === "file" ||
    (message.kind === "text" && message.channel === "answer")
  ) {
    const field = command.text === undefined ? "input" : "text";
    if (edited) throw badField(field, `Only a user message can be edited. To regenerate, leave out "${field}".`);
    const { place, start } = await stepOf(transcript, { segment, index });
    base = branchBefore(transcript, place, start);
  } else {
    throw badField("message_id", 'The field "message_id" must name a user message, an answer or a tool call.');
  }

  if (!command.confirm) await refuseLeavingEffects(draft, transcript, { segment, index }, base.offset);
  return { request: await requestFrom(draft, original, principal, { input, context: command.context, repeats }), base };
}

export async function switchBranch(draft: Draft, { message_id }: Params<"switch">): Promise<Result<"switch">> {
  refuseIfBusy(draft);
  const transcript = await Transcript.open(draft);
  const [tip] = transcript.tipsThrough(await transcript.find(message_id));
  if (tip.run !== draft.record.tip?.run) await transcript.switchTo(tip);
  return {};
}

/** No step made an answer that a client supplied. Regenerating it therefore starts from the user's message before it. */
function forkable({ segment, index }: Place, edited: boolean): Place {
  const { id, kind } = segment.messages[index]!;
  if ((kind !== "text" && kind !== "tool" && kind !== "file") || segment.steps[id]?.length) return { segment, index };
  const asked = segment.messages.slice(0, index).findLastIndex((message) => message.kind === "user");
  if (asked >= 0 && !edited) return { segment, index: asked };
  throw badField("message_id", `The agent did not make message ${id}. Fork a user message before it.`);
}

/** A steer's input, and where it came in. A fork of it is a turn of its own from there. */
async function steerIn(draft: Draft, { messages, steps }: Segment, queued: string) {
  const first = messages.findIndex((message) => message.kind === "user" && message.merged_from === queued);
  const { id } = messages[first]!;
  const [step] = steps[id] ?? [];
  if (!step) throw new ProtocolError("conflict", `The agent does not remember message ${id}. Fork an earlier one.`);
  const { input } = (await draft.read<RunRequest>(documentNames.request(queued)))!;
  return { first, start: [{ ns: step.ns, checkpoint: step.checkpoint }], sent: input! };
}

/**
 * The first message of the step that made the target, and the heads before that step. Every task of a step runs again,
 * so it goes down into a subgraph only while all that the outer step has shown so far came from that same subgraph.
 */
async function stepOf(transcript: Transcript, target: Place): Promise<{ place: Place; start: Head[] }> {
  const stepsAt = ({ segment, index }: Place): Step[] => segment.steps[segment.messages[index]!.id] ?? [];
  const steps = stepsAt(target);
  let places: Place[] = [];
  for await (const { segment, messages } of transcript.back({ run: target.segment.id, keep: target.index + 1 })) {
    places.unshift(...messages.map((_, index) => ({ segment, index })));
    if (messages[0]?.kind === "user") break;
  }
  for (let level = 0; ; level++) {
    const inStep = (place: Place) => stepsAt(place)[level]?.checkpoint === steps[level]!.checkpoint;
    places = places.slice(places.findIndex(inStep));
    const inner = steps[level + 1];
    // A static interrupt in front of the subgraph belongs to no task, and stays answered.
    const ofTasks = places.filter((place) => stepsAt(place)[level]?.task !== "" || stepsAt(place)[level + 1]);
    const descends =
      inner?.checkpoint &&
      inner.ns !== steps[level]!.ns &&
      ofTasks.every((place) => stepsAt(place)[level + 1]?.ns === inner.ns);
    if (!descends) return { place: places[0]!, start: steps.slice(0, level + 1) };
  }
}
