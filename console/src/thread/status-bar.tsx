import { useEffect, useState } from "react";
import type { RunView } from "threadwire/client";
import { useClient, useConnection, useThread } from "threadwire/react";
import { recall, remember } from "../shell/storage.ts";

const LIVE: Record<RunView["status"], string> = {
  running: "Running",
  paused: "Waiting for your answer",
  stopping: "Stopping",
  completed: "Finished",
  failed: "Failed",
  cancelled: "Stopped",
};

export function isActive(run: RunView | null): run is RunView {
  return run?.status === "running" || run?.status === "paused" || run?.status === "stopping";
}

/** The link on the left and the run beside it: one says nothing of the other. */
export function StatusBar({ run, behind = false, tone }: { run?: string; behind?: boolean; tone?: string }) {
  const client = useClient();
  const { status, transport } = useConnection();
  const offline = status === "disconnected";
  const live = status === "open" && !behind;
  const away = status === "open" ? "Catching up" : "Reconnecting";
  return (
    <footer className="status-bar" data-live={live} data-tone={tone}>
      <span role="status">
        <b>{live ? "Live" : offline ? "Offline" : away}</b>
        {run && ` · ${run}`}
      </span>
      {live && transport === "http" && <small>over HTTP</small>}
      <button className="quiet" onClick={() => (status === "open" ? client.disconnect() : client.connect())}>
        {status === "open" ? "Go offline" : offline ? "Go online" : "Try now"}
      </button>
    </footer>
  );
}

export function ThreadStatusBar({ id }: { id: string }) {
  const { status, run, outcome, busy, error } = useThread(id);
  const missed = useMissedEnding(id);
  if (error || !run) return <StatusBar run={busy && !error ? "Queued" : undefined} behind={status === "away"} />;
  const live = status === "live";
  let words = LIVE[outcome ?? run.status];
  if (isActive(run)) words = !live && run.status === "running" ? "Still running without you" : words;
  else if (busy) words = "Queued";
  else if (missed) words += " while you were away";
  return <StatusBar run={words} behind={!live} tone={missed ? "missed" : (outcome ?? run.status)} />;
}

/** Whether the thread was busy when this tab last saw it live, and had ended when it came back, even by a reload. */
function useMissedEnding(id: string): boolean {
  const thread = useClient().thread(id);
  const [missed, setMissed] = useState(false);
  useEffect(() => {
    const name = `busy ${id}`;
    let wasBusy = recall("sessionStorage", name) !== "";
    let wasLive = false;
    return thread.subscribe(({ status, view, submissions }) => {
      const live = status === "live";
      const sent = submissions.some((each) => each.status === "sending" || each.status === "accepted");
      const busy = view?.status !== "idle" || view.queue.length > 0 || sent;
      if (live && !wasLive) setMissed(wasBusy && !busy);
      if (live && busy !== wasBusy) {
        if (busy) setMissed(false);
        remember("sessionStorage", name, busy ? "yes" : "");
        wasBusy = busy;
      }
      wasLive = live;
    });
  }, [id, thread]);
  return missed;
}
