import { useEffect } from "react";
import type { Schedule } from "threadwire/client";
import { useClient, useSchedules } from "threadwire/react";
import { wordsOf } from "../messages/content.ts";
import { ignoreSecondClick } from "../parts/presses.ts";
import { usePrompts } from "../parts/prompts.tsx";
import { timeOf } from "../parts/time.ts";
import { useNaming } from "../thread/people.ts";

/** The runs that will start later. */
export function Schedules({ id }: { id: string }) {
  const thread = useClient().thread(id);
  const schedules = useSchedules(id);
  const nameOf = useNaming();
  const { report } = usePrompts();
  useMissedFirings(id);
  if (schedules.length === 0) return null;
  return (
    <section className="tray schedules" aria-label="Scheduled">
      <header>
        <h2>Scheduled · {schedules.length}</h2>
      </header>
      <ol onClickCapture={ignoreSecondClick}>
        {schedules.map((schedule) => {
          const { schedule_id, by } = schedule;
          const name = nameOf(by);
          return (
            <li key={schedule_id} data-place={schedule_id}>
              <span className="entry">
                <span>{wordsOf(schedule)}</span>
                <small>{name ? `${whenOf(schedule)} · set by ${name}` : whenOf(schedule)}</small>
              </span>
              <button className="quiet" onClick={() => report(thread.unschedule(schedule_id), "Not cancelled.")}>
                Cancel
              </button>
            </li>
          );
        })}
      </ol>
    </section>
  );
}

function whenOf({ next_at, cron, timezone = "UTC", until }: Schedule): string {
  const next = `Runs ${timeOf(next_at)}`;
  return cron
    ? `${next}, then by “${cron.replaceAll(" ", "\u00a0")}” (${timezone})${until ? `, ending ${timeOf(until)}` : ""}`
    : next;
}

/** A firing that starts no run leaves nothing in the transcript, so whoever is looking is told. */
function useMissedFirings(id: string): void {
  const thread = useClient().thread(id);
  const { tell } = usePrompts();
  useEffect(() => {
    const events = thread.events();
    const listen = async () => {
      for await (const event of events)
        if (event.type === "error" && event.payload.schedule_id) tell({ words: event.payload.message });
    };
    // The page itself says so when the thread is gone.
    listen().catch(() => {});
    return () => void events.return?.();
  }, [thread, tell]);
}
