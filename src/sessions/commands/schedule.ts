import type { Params, Result } from "../../protocol/commands.ts";
import { ProtocolError } from "../../protocol/errors.ts";
import { badField } from "../../protocol/parse.ts";
import type { Principal } from "../access/access.ts";
import { askedBy } from "../access/authorship.ts";
import { acceptConfig, acceptContext, acceptInput } from "../input/accept.ts";
import { takeIn } from "../input/files.ts";
import type { ScheduleParams } from "../schedules/dialect-fields.ts";
import { isoOf, putSchedule, removeSchedule, requestOf, type ScheduledRequest } from "../schedules/entries.ts";
import { timesOf } from "../schedules/times.ts";
import type { Draft } from "../state/draft.ts";
import { documentNames, type Scheduled } from "../state/record.ts";
import { listedReceiver } from "../webhooks/receivers.ts";
import { newRunId } from "./queue.ts";
import { create } from "./thread.ts";

/**
 * A run that another run schedules sooner than this counts as started by it. A later one begins a new family, or an
 * agent that sets its own next reminder each day would come to the end of `run_depth`.
 */
const SOON_MS = 60_000;

export async function schedule(
  draft: Draft,
  command: ScheduleParams & Pick<ScheduledRequest["schedule"], "budget">,
  principal: Principal,
): Promise<Result<"schedule"> & { thread_id?: string }> {
  const { thread, now } = draft;
  const { new_thread, on_busy, metadata, payload, budget } = command;
  if (command.thread_id === undefined) createHolder(draft, command, principal);
  const { record } = draft;
  if (Boolean(new_thread) !== Boolean(record.hidden) || (new_thread && new_thread.graph !== record.graph))
    throw badField("new_thread", "A schedule cannot move to another thread or graph. Remove it, and make a new one.");
  if (!draft.graph.schedulable && principal.run?.graph !== record.graph)
    throw new ProtocolError(
      "forbidden",
      `The graph "${record.graph}" takes no schedules. It needs the rule "schedules".`,
    );

  const { at, repeat } = timesOf(command, now);
  const earlier = command.schedule_id === undefined ? undefined : find(draft, command.schedule_id, principal.id);
  const replaced = earlier && (await requestOf(draft, earlier)).input;
  const input = await takeIn(draft, await acceptInput(draft, command), replaced);
  const webhook = command.webhook === undefined ? undefined : listedReceiver(draft.settings.webhooks, command.webhook);
  const { user, descent, authored, borrowed } = askedBy(principal);
  const id = earlier?.id ?? newRunId();
  // Forwarded headers belong to one request, and would be stale at a firing, so they are not kept.
  const request: ScheduledRequest = {
    input,
    context: await acceptContext(draft, command.context),
    config: acceptConfig(draft, command.config),
    assistantId: command.assistant_id,
    user,
    authored,
    borrowed,
    origin: "schedule",
    descent: !repeat && at - now < SOON_MS ? descent : undefined,
    schedule: { new_thread, on_busy, webhook, metadata, payload, budget },
  };
  draft.write(documentNames.request(id), request);
  const times = {
    at: command.enabled === false ? undefined : at,
    createdAt: earlier?.createdAt ?? now,
    updatedAt: now,
  };
  putSchedule(draft, { id, by: principal.id, repeat, lastRun: earlier?.lastRun, ...times }, request);
  draft.touch();
  return { schedule_id: id, next_at: isoOf(at)!, ...(new_thread && { thread_id: thread }) };
}

export function unschedule(draft: Draft, { schedule_id }: Params<"unschedule">): Result<"unschedule"> {
  removeSchedule(draft, find(draft, schedule_id), "unscheduled");
  return {};
}

/** Makes the hidden thread that holds a schedule whose runs each get a new thread. It goes when the schedule does. */
function createHolder(draft: Draft, { new_thread }: ScheduleParams, principal: Principal): void {
  if (!new_thread) throw badField("thread_id", 'In schedule, the field "thread_id" is missing.');
  create(draft, { graph: new_thread.graph }, principal);
  Object.assign(draft.record, { hidden: true, temporary: true });
}

function find(draft: Draft, id: string, by?: string): Scheduled {
  const found = draft.record.schedules?.find((each) => each.id === id && (by === undefined || each.by === by));
  if (found) return found;
  throw new ProtocolError("not_found", `Thread ${draft.thread} has no schedule ${id}.`, { field: "schedule_id" });
}
