import type { Approval } from "../../graphs/port.ts";
import type { Params, Result } from "../../protocol/commands.ts";
import { ProtocolError } from "../../protocol/errors.ts";
import { runOf } from "../../protocol/ids.ts";
import { badField } from "../../protocol/parse.ts";
import type { Usage } from "../../protocol/usage.ts";
import type { Principal } from "../access/access.ts";
import { acceptConfig, acceptContext } from "../input/accept.ts";
import type { Draft } from "../state/draft.ts";
import { endingOf } from "./queue.ts";
import { documentNames, statusOf, type Active, type RunRequest } from "../state/record.ts";

/** Replaces an approval's document once it is answered, so that a second answer is a conflict and not `not_found`. */
const ANSWERED = "answered";

export function pause(draft: Draft, active: Active, approvals: Approval[], usage: Usage | undefined): void {
  active.state = { is: "paused", approvals: approvals.map((approval) => approval.approval_id) };
  draft.lease = "drop";
  draft.touch();
  for (const approval of approvals) {
    const { approval_id, value, response_schema, alternatives, parent_id } = approval;
    draft.write(documentNames.approval(approval_id), approval);
    draft.emit(active.id, "approval.required", { approval_id, value, response_schema, alternatives, parent_id });
  }
  draft.emit(active.id, "run.paused", { usage });
}

export async function resume(draft: Draft, command: Params<"resume">, principal: Principal): Promise<Result<"resume">> {
  const { run_id, answers } = command;
  const { record } = draft;
  const { active } = record;
  const ids = Object.keys(answers);
  if (ids.length === 0) throw badField("answers", 'The field "answers" is empty.');
  if (active?.id !== run_id) {
    const state = record.queue.some(({ id }) => id === run_id)
      ? "has not started"
      : `has ended as ${await endingOf(draft, run_id)}`;
    throw new ProtocolError("conflict", `Run ${run_id} waits for no answer: it ${state}.`);
  }
  if (active.stop) throw new ProtocolError("conflict", `Run ${run_id} waits for no answer: it is stopping.`);

  for (const approval_id of ids) {
    const name = documentNames.approval(approval_id);
    const approval = runOf(approval_id) === run_id ? await draft.read<Approval | typeof ANSWERED>(name) : undefined;
    if (!approval) {
      const shortId = approval_id.slice(0, 200);
      throw new ProtocolError("not_found", `Run ${run_id} has no approval ${shortId}.`, {
        field: `answers.${shortId}`,
      });
    }
    if (approval === ANSWERED) throw new ProtocolError("conflict", `Approval ${approval_id} has been answered.`);
    await draft.consult.once(`The graph's check of the answer to ${approval_id}`, () =>
      draft.graphs.checkAnswer(record.graph, approval, answers[approval_id]),
    );
    draft.write(name, ANSWERED);
    draft.emit(run_id, "approval.resolved", {
      approval_id,
      status: "answered",
      answer: answers[approval_id],
      by: draft.by,
    });
  }

  await refreshRequest(draft, command, principal);

  const pending = active.state.is === "paused" ? active.state.approvals.filter((id) => !ids.includes(id)) : [];
  active.state = pending.length > 0 ? { is: "paused", approvals: pending } : { is: "waiting", occasion: "resume" };
  if (pending.length === 0) {
    record.readyAt = draft.now;
    draft.emit(run_id, "run.resumed", {});
  }
  return { status: statusOf(record) === "paused" ? "paused" : "running" };
}

/**
 * A run stays its asker's, whoever answers it. When the asker answers, the run goes on with what their request now has,
 * as headers and context may hold something that has expired during the wait.
 */
async function refreshRequest(
  draft: Draft,
  { run_id, config, context }: Params<"resume">,
  { user, headers, budget }: Principal,
): Promise<void> {
  const name = documentNames.request(run_id);
  const request = { ...(await draft.read<RunRequest>(name))! };
  if (config) request.config = acceptConfig(draft, { ...config, metadata: request.config?.metadata });
  if (request.user?.identity === user?.identity) {
    Object.assign(request, { headers: headers ?? request.headers, budget });
    // A run that repeats another's input keeps the narrower permissions that it was given.
    if (!request.borrowed) request.user = user;
    if (context) request.context = await acceptContext(draft, context);
  } else if (context) {
    const message = `Only the one who asked for run ${run_id} may give it a new context.`;
    throw new ProtocolError("forbidden", message, { field: "context" });
  }
  if (JSON.stringify(request) !== draft.known(name)) draft.write(name, request);
}
