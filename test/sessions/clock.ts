import { onTestFinished, vi } from "vitest";

/** A store that goes by this process's clock, as Redis and Postgres do not. */
export const ON_OUR_CLOCK = { data: ":memory:" };

/** Moves the clock of this process, which is also that of a store on SQLite, to a time from which it goes on running. */
export function travellingClock(start) {
  const real = Date.now.bind(Date);
  let offset = 0;
  const spy = vi.spyOn(Date, "now").mockImplementation(() => real() + offset);
  onTestFinished(() => spy.mockRestore());
  const goTo = (time) => void (offset = Date.parse(time) - real());
  goTo(start);
  return goTo;
}
