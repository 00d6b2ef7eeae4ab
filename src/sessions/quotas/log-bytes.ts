import type { LogName, Retention } from "../../store/store.ts";
import type { Draft } from "../state/draft.ts";

// A log keeps its last events by count. One whose events are large, such as a whole page for each switch of branches or a
// long field for each step, would grow to many times the thread. So it is also cut back by bytes.

const LARGE_EVENT = 16 * 1024;
const LOG_BYTES = 4 * 1024 * 1024;
const MOST_KEPT = 100;
/** Events that add to a message are together no larger than the transcript, so they never cause the log to be cut back. */
const ADDS_MESSAGE = /^(\+|custom |tool\.|run\.started )/;

/** The size of those events that count as large. In the debug log, any long event does. */
export function largeBytesIn(events: readonly string[], log: LogName = "user"): number {
  let bytes = 0;
  for (const event of events)
    if (event.length > LARGE_EVENT && (log === "debug" || !ADDS_MESSAGE.test(event))) bytes += event.length;
  return bytes;
}

/** The size of the events that add no message, large or not. */
function repeatedBytesIn(events: readonly string[]): number {
  return events.reduce((bytes, event) => (ADDS_MESSAGE.test(event) ? bytes : bytes + event.length), 0);
}

/** Adds the draft's events to the thread's count. Returns what the log is to be cut back to, if it is time for that. */
export function countLargeEvents({ record, events, asker, appended, settings }: Draft): Retention | undefined {
  // A client can repeat a command without end, so its events count whatever their size.
  const added = (asker ? repeatedBytesIn(events) : largeBytesIn(events)) + (appended?.largeEventBytes ?? 0);
  if (added === 0) return undefined;
  const logged = (record.loggedBytes ?? 0) + added;
  const retention = shortRetention(logged, added, settings.retention);
  record.loggedBytes = retention ? added : logged;
  return retention;
}

/** What to cut the log back to, if it is time: `logged` bytes of large events have been added, `added` by the last write. */
export function shortRetention(logged: number, added: number, { events, ms }: Retention): Retention | undefined {
  // A single large message is no reason to take the replay of the turn that it belongs to away.
  if (logged - added < LOG_BYTES || added === 0) return undefined;
  return { events: Math.min(events, MOST_KEPT, 2 + Math.floor(LOG_BYTES / added)), ms };
}
