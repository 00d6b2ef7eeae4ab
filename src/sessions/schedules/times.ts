import { Cron } from "croner";
import type { Params } from "../../protocol/commands.ts";
import { badField } from "../../protocol/parse.ts";
import type { Repeat } from "../state/record.ts";

/** A time that is only a little past is taken as now, since the command may have waited, or the client's clock be behind. */
const PAST_MS = 300_000;

type When = Pick<Params<"schedule">, "at" | "after_ms" | "cron" | "timezone" | "until">;

/** When a new schedule first fires, and how it repeats. Throws a `bad_request` that names the field which is wrong. */
export function timesOf(when: When, now: number): { at: number; repeat?: Repeat } {
  const { at, after_ms, cron, timezone = "UTC", until } = when;
  const given = (["at", "after_ms", "cron"] as const).filter((field) => when[field] !== undefined);
  if (given.length !== 1)
    throw badField(given[1] ?? "at", 'A schedule takes exactly one of "at", "after_ms" and "cron".');
  if (cron === undefined) {
    const stray = (["timezone", "until"] as const).find((field) => when[field] !== undefined);
    if (stray) throw badField(stray, `The field "${stray}" goes only with "cron".`);
    const time = at === undefined ? now + after_ms! : Date.parse(at);
    if (time < now - PAST_MS)
      throw badField("at", `The field "at" is in the past. It is now ${new Date(now).toISOString()}.`);
    return { at: Math.max(time, now) };
  }

  checkZone(timezone);
  const first = firstOf({ cron, timezone }, now);
  const end = until === undefined ? undefined : Date.parse(until);
  if (end !== undefined && end < first)
    throw badField("until", `The field "until" is before the first firing, at ${new Date(first).toISOString()}.`);
  return { at: first, repeat: { cron, timezone, until: end } };
}

/**
 * The schedule's first time after the given one, if it has any left. Where the clocks go forward, a time that does not
 * exist comes at the change. Where they go back, a time of day that comes twice counts the first time.
 */
export function nextTime({ cron, timezone, until = Infinity }: Repeat, after: number): number | undefined {
  const next = new Cron(cron, { timezone, mode: "5-part", sloppyRanges: true }).nextRun(new Date(after))?.getTime();
  return next !== undefined && next <= until ? next : undefined;
}

function firstOf(repeat: Repeat, now: number): number {
  const refuse = (problem: string) => badField("cron", `The field "cron" is wrong: "${repeat.cron}" ${problem}.`);
  // The library would take a date here, as a pattern that matches once.
  if (!/^(@\w+|\S+(\s+\S+){4})$/.test(repeat.cron.trim()) || repeat.cron.includes(":"))
    throw refuse("must have five fields: minute, hour, day of the month, month and day of the week");
  let first;
  try {
    first = nextTime(repeat, now);
  } catch (error) {
    throw refuse(`cannot be read (${(error as Error).message.replace(/^CronPattern: |\.$/g, "")})`);
  }
  if (first === undefined) throw refuse("names no time that will come");
  return first;
}

function checkZone(timeZone: string): void {
  try {
    new Intl.DateTimeFormat("en", { timeZone });
  } catch {
    throw badField("timezone", `The field "timezone" is wrong: "${timeZone}" is not a zone such as Europe/Berlin.`);
  }
}
