import type { Payload } from "../../protocol/events.ts";
import type { Fields } from "../../protocol/view.ts";
import { shownInput } from "../access/shown-input.ts";
import type { Budget } from "../hooks.ts";
import type { Draft } from "../state/draft.ts";
import { documentNames, type Ending, type RunRequest, type Scheduled } from "../state/record.ts";
import type { ScheduleParams } from "./dialect-fields.ts";

/** A schedule's document: the request of each run that it queues, and what else it was set with. */
export interface ScheduledRequest extends RunRequest {
  input: Fields;
  schedule: Pick<ScheduleParams, "new_thread" | "on_busy" | "metadata" | "payload"> & {
    /** The key of a receiver that hears of each run. */
    webhook?: string | undefined;
    /** The budget of each run, or `null` for none, where the option `budget` cannot be asked at a firing. */
    budget?: Budget | null | undefined;
  };
}

export async function requestOf(draft: Draft, { id }: Scheduled): Promise<ScheduledRequest> {
  return (await draft.read<ScheduledRequest>(documentNames.request(id)))!;
}

/** Adds the schedule to the thread, or replaces the one that has its id. The view has only those that will fire. */
export function putSchedule(draft: Draft, scheduled: Scheduled, request: ScheduledRequest): void {
  const { id: schedule_id, by, at, repeat } = scheduled;
  const { schedules = [] } = draft.record;
  const earlier = schedules.find(({ id }) => id === schedule_id);
  draft.amend({ schedules: [...schedules.filter((each) => each !== earlier), scheduled] });
  if (at !== undefined) {
    const times = { next_at: isoOf(at)!, cron: repeat?.cron, timezone: repeat?.timezone, until: isoOf(repeat?.until) };
    draft.emit(null, "schedule.set", { schedule_id, input: shownInput(draft, request), by, ...times });
  } else if (earlier?.at !== undefined) {
    draft.emit(null, "schedule.removed", { schedule_id, reason: "unscheduled", by: draft.by });
  }
}

export function removeSchedule(
  draft: Draft,
  { id, repeat }: Scheduled,
  reason: Payload<"schedule.removed">["reason"],
): void {
  const left = draft.record.schedules!.filter((each) => each.id !== id);
  draft.record.schedules = left.length > 0 ? left : undefined;
  draft.write(documentNames.request(id), null);
  // One that fires once has its run's id, so a client may ask how that run ended.
  if (!repeat && reason !== "finished") draft.write(documentNames.ending(id), "cancelled" satisfies Ending);
  draft.emit(null, "schedule.removed", {
    schedule_id: id,
    reason,
    by: reason === "unscheduled" ? draft.by : undefined,
  });
}

export function isoOf(time: number | undefined): string | undefined {
  return time === undefined ? undefined : new Date(time).toISOString();
}
