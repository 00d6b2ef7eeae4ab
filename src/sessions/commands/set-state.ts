import type { Approval, StateChange, StateSet } from "../../graphs/port.ts";
import type { Params, Result } from "../../protocol/commands.ts";
import { ProtocolError } from "../../protocol/errors.ts";
import { steerId } from "../../protocol/ids.ts";
import { badField } from "../../protocol/parse.ts";
import type { Usage } from "../../protocol/usage.ts";
import type { Fields } from "../../protocol/view.ts";
import type { Principal } from "../access/access.ts";
import { eraseHeaders, signed } from "../access/authorship.ts";
import { acceptState, writeState } from "../input/accept.ts";
import { takeIn, withFiles } from "../input/files.ts";
import { baseOf } from "../branches/base.ts";
import { entryAt } from "../branches/checkpoint.ts";
import { finish } from "../branches/finish.ts";
import { begin } from "../branches/begin.ts";
import type { Draft } from "../state/draft.ts";
import { documentNames, type Active, type Queued, type RunRequest, type RunUsage } from "../state/record.ts";
import { newRunId, refuseIfBusy } from "./queue.ts";

/** The `as_node` after which nothing is left to run. */
export const END = "__end__";

type Setting = Pick<StateChange, "id" | "how" | "asNode" | "ns" | "start" | "notes">;

/**
 * On an idle thread this is a run that begins and ends in one commit, so that history, branches and clients need no
 * other notion of it. A paused run is amended and goes on waiting, unless the update takes the place of its next step.
 */
export async function setState(
  draft: Draft,
  command: Params<"set_state">,
  principal: Principal,
): Promise<Result<"set_state">> {
  const { record, graph } = draft;
  const { active } = record;
  const { as_node, checkpoint_id, checkpoint_ns: ns } = command;
  if (ns && !(graph.open && active?.state.is === "paused" && as_node === undefined))
    throw badField("checkpoint_ns", 'The field "checkpoint_ns" needs a paused run of an open graph, and no "as_node".');
  const accepted = await acceptState(draft, command, principal.operator === true);
  if (active?.state.is !== "paused" || checkpoint_id !== undefined) refuseIfBusy(draft);
  const stored = await takeIn(draft, accepted);
  const asNode = as_node ?? (graph.open && !principal.operator ? undefined : END);
  const set = async (setting: Setting) => {
    const values = await withFiles(draft.port, stored);
    return writeState(draft, { ...setting, threadId: draft.thread, user: principal.user, values, stored });
  };
  const id = newRunId();
  const request = { input: stored, user: principal.user };

  if (active?.state.is === "paused") {
    await refuseOthers(draft, active, principal);
    const point = { start: active.base.start, notes: await draft.notes() };
    const { approvals } = active.state;
    if (as_node === undefined && (ns || !(graph.open && (await areBreakpoints(draft, approvals))))) {
      const { checkpoint, messages, values } = await set({ ...point, id: steerId(active.id, id), how: "amend", ns });
      const added = signed(messages, request).map((each) => ({
        ...each,
        run_id: active.id,
        ...(each.kind === "user" && { merged_from: id }),
      }));
      if (added.length > 0) draft.emit(active.id, "run.steered", { messages: added });
      await showValues(draft, active.id, values);
      return { run_id: active.id, ...(graph.open && { checkpoint_id: checkpoint }) };
    }
    // A queued run would start at once, from the middle of a turn.
    if (record.queue.length > 0) refuseIfBusy(draft);
    const made = await set({ ...point, id, how: "step", asNode });
    for (const approval of approvals) draft.write(documentNames.approval(approval), null);
    await eraseHeaders(draft, active.id);
    const used = await draft.read<RunUsage>(documentNames.usage(active.id));
    await complete(draft, active, made.checkpoint, point.notes, used?.total);
    return asRun(draft, { id, createdAt: draft.now }, request, made);
  }

  const from =
    checkpoint_id === undefined ? {} : await entryAt(draft, checkpoint_id, { newInput: true, confirm: true });
  const entry = { id, createdAt: draft.now, ...from };
  const base = await baseOf(draft, entry);
  return asRun(
    draft,
    { ...entry, base },
    request,
    await set({ id, how: "step", asNode, start: base.start, notes: [] }),
  );
}

/** The values would be put into a run that goes on with its asker's identity and permissions. */
async function refuseOthers(draft: Draft, { id }: Active, { user }: Principal): Promise<void> {
  const asked = (await draft.read<RunRequest>(documentNames.request(id)))!;
  if (asked.user?.identity === user?.identity) return;
  throw new ProtocolError("forbidden", `Only the one who asked for run ${id} may set its state while it waits.`);
}

async function areBreakpoints(draft: Draft, ids: string[]): Promise<boolean> {
  const approvals = await Promise.all(ids.map((id) => draft.read<Approval>(documentNames.approval(id))));
  return approvals.every((approval) => approval?.static);
}

export async function asRun(
  draft: Draft,
  entry: Queued,
  request: RunRequest,
  { checkpoint, messages, values }: StateSet,
): Promise<Result<"set_state">> {
  draft.write(documentNames.request(entry.id), { ...request, setsState: true });
  // A branch is named by its first message. A branch with no new message gets one that shows its values.
  const opens = messages.length === 0 && entry.base?.fork;
  const active = await begin(
    draft,
    entry,
    request,
    opens ? draft.graphs.userMessages(entry.id, request.input!) : messages,
  );
  await showValues(draft, entry.id, values);
  await complete(draft, active, checkpoint, []);
  return { run_id: entry.id, ...(draft.graph.open && { checkpoint_id: checkpoint }) };
}

async function showValues(draft: Draft, run: string, all: Fields): Promise<void> {
  const known = (await draft.view()).values;
  const changed = Object.entries(all).filter(
    ([field, value]) => JSON.stringify(value) !== JSON.stringify(known[field]),
  );
  if (changed.length > 0) draft.emit(run, "values.changed", { values: Object.fromEntries(changed) });
}

async function complete(
  draft: Draft,
  active: Active,
  checkpoint: string,
  notes: string[],
  usage?: Usage,
): Promise<void> {
  const ending = { type: "run.completed", payload: {} } as const;
  await finish(draft, active, {
    ending,
    usage,
    view: await draft.view(),
    facts: draft.graphs.factsIn(notes),
    checkpoint,
  });
}
