import { onTestFinished, vi } from "vitest";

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
