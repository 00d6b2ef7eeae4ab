import type { ThreadEvent } from "../../../protocol/events.ts";
import { reduce } from "../../../protocol/reduce.ts";
import type { RunView, ThreadView } from "../../../protocol/view.ts";
import type { RunDelivery } from "../../../sessions/commands/dialect.ts";
import type { DialectChannel, DialectHost, Wire } from "../../dialect.ts";
import { follow } from "../../follower.ts";
import { RunParts } from "./run-parts.ts";
import { StateReader } from "./state-reader.ts";
import { FromState, type StreamPart } from "./stream-part.ts";

export interface RunState {
  run_id: string;
  status: RunView["status"] | "queued";
  error?: RunView["error"];
}

export const STATUS: Record<RunState["status"], string> = {
  queued: "pending",
  running: "running",
  stopping: "running",
  paused: "interrupted",
  cancelled: "interrupted",
  completed: "success",
  failed: "error",
};

const FAILED = { code: "graph_error", message: "The run failed." };

/** The ids of the runs that have yet to start: those in the queue, and then those that wait for their time. */
export function pendingRuns({ queue, schedules = [] }: ThreadView): string[] {
  const delayed = schedules.filter(({ cron }) => cron === undefined);
  return [...queue.map(({ run_id }) => run_id), ...delayed.map(({ schedule_id }) => schedule_id)];
}

/** The run as the view knows it: the active one, the last one, or one that has yet to start. */
function runIn(view: ThreadView, run_id: string): RunState | undefined {
  if (view.run?.run_id === run_id) return view.run;
  return pendingRuns(view).includes(run_id) ? { run_id, status: "queued" } : undefined;
}

export async function findRun(channel: DialectChannel, view: ThreadView, run_id: string): Promise<RunState> {
  const known = runIn(view, run_id);
  if (known) return known;
  const { status } = await channel.ending(view.thread_id, run_id);
  return { run_id, status, ...(status === "failed" && { error: FAILED }) };
}

/** To these clients a run is over when it pauses. The request that answers it gets the same run again. */
function isOver(run: RunState | undefined): boolean {
  return !run || !["queued", "running", "stopping"].includes(run.status);
}

function ends(event: ThreadEvent, { run_id }: RunState): boolean {
  return event.run_id === run_id && ["run.completed", "run.failed", "run.cancelled"].includes(event.type);
}

/** Resolves once the run is over. It never settles if the channel closes first. */
export function runOver(
  channel: DialectChannel,
  view: ThreadView,
  run: RunState,
): Promise<{ view: ThreadView; error: RunState["error"] }> {
  return new Promise((resolve, reject) => {
    const look = (now: ThreadView, known = runIn(now, run.run_id)) => {
      if (isOver(known)) resolve({ view: now, error: known?.error });
    };
    if (isOver(run)) return look(view, run);
    void follow(
      channel,
      view,
      {
        event(event, now) {
          if (event.type === "run.failed" && ends(event, run)) resolve({ view: now, error: event.payload });
          // A delayed run leaves the schedules one event before it enters the queue.
          else if (event.type !== "schedule.removed" || event.payload.reason !== "finished") look(now);
        },
        restart: look,
        lost: reject,
      },
      { whole: true },
    );
  });
}

/** A run's stream once more, as its first client got it. `view` is the thread as it was when the run was asked for. */
interface Replay {
  view: ThreadView;
  /** The `seq` after which the stream begins. It is later than the view's where the run was resumed. */
  after: number;
}

/**
 * Where a stream starts: with a run that the view does not have yet, with all that the run has shown, after an event
 * that the client has seen, or at the run's beginning.
 */
export type StreamStart = "new" | "so far" | number | Replay;

/** Undefined for a run that has no message on the current branch, which leaves no way to tell what came before it. */
export async function replayOf(
  channel: DialectChannel,
  now: ThreadView,
  runId: string,
  { began, after }: RunDelivery,
): Promise<Replay | undefined> {
  const first = now.messages.findIndex(({ run_id }) => run_id === runId);
  if (first < 0) return undefined;
  const messages = now.messages.slice(0, first);
  const previous = messages.at(-1)?.run_id;
  const values = previous === undefined ? {} : await channel.valuesAfter(now.thread_id, previous);
  return { view: { ...now, seq: began, status: "idle", run: null, queue: [], messages, values }, after };
}

/** How LangGraph's clients are told of a failure. */
export function wireError({
  code,
  name = code,
  message,
}: {
  code: string;
  name?: string | undefined;
  message: string;
}) {
  return { error: name, message };
}

/** Writes a run as server-sent events until it is over. An event's id is the last `seq` that the client has in full. */
export function streamRun(
  { host, channel, wire }: { host: DialectHost; channel: DialectChannel; wire: Wire },
  first: ThreadView,
  run: RunState,
  { modes, recorded, start }: { modes: string[]; recorded: string[] | undefined; start: StreamStart },
): void {
  const parts = new RunParts(run.run_id, modes, recorded);
  let over = false;
  const replay = typeof start === "object" ? start : undefined;
  /** In a replay, the view that this run's events alone have made. */
  let replayed = replay?.view;

  /** Set while a state is being read. All that comes after it must wait. */
  let waiting: Promise<void> | undefined;
  const states = new StateReader(channel, first.thread_id);

  function inOrder(work: () => Promise<void> | void): void {
    const mine: Promise<void> = Promise.resolve(waiting)
      .then(work)
      .catch((error: unknown) => {
        const { code, message } = host.refusal(error).error;
        put([["error", { error: code, message }]], -1);
        close();
      })
      .finally(() => {
        if (waiting === mine) waiting = undefined;
      });
    waiting = mine;
  }

  function write(all: StreamPart[], seq: number, previous = seq): void {
    if (!waiting && !all.some(([, data]) => data instanceof FromState)) return put(all, seq, previous);
    inOrder(async () => {
      const made: StreamPart[] = [];
      for (const [name, given] of all) {
        if (over) return;
        const state = given instanceof FromState ? await states.read(given) : undefined;
        const data = given instanceof FromState ? state && given.data(state) : (given ?? null);
        if (data !== undefined) made.push([name, data]);
      }
      put(made, seq, previous);
    });
  }

  function put(all: StreamPart[], seq: number, previous = seq): void {
    const lines = all.map(
      ([event, data], index) =>
        `event: ${event}\ndata: ${JSON.stringify(data ?? null)}\nid: ${index === all.length - 1 ? seq : previous}\n\n`,
    );
    if (!over && lines.length > 0) wire.write(lines.join(""));
  }

  function close(): void {
    if (!over) wire.end();
    over = true;
  }

  function end(last: StreamPart[], seq: number, { status, error }: Partial<RunState> = {}): void {
    const failure: StreamPart[] = error ? [["error", wireError(error)]] : [];
    write([...last, ...failure, ...(status ? parts.end(status === "paused" ? "success" : STATUS[status]) : [])], seq);
    const finish = () => {
      if (status === "completed") states.keep();
      close();
    };
    if (waiting) inOrder(finish);
    else finish();
  }

  function endIfOver(view: ThreadView, known = runIn(view, run.run_id)): void {
    if (isOver(known)) end(parts.rest(view), view.seq, known);
  }

  function restart(view: ThreadView, known?: RunState): void {
    replayed = undefined;
    // A second `metadata` makes the hook drop the chunks that it has, and "-1" asks for the whole run.
    write([parts.metadata(view), ...parts.soFar(view)], view.seq, -1);
    endIfOver(view, known);
  }

  if (start === "new") write([parts.metadata(first)], first.seq);
  else if (replay) write([parts.metadata(first)], replay.after);
  else if (start === "so far") restart(first, run);
  else if (start === first.seq) endIfOver(first, run);
  if (over) return;

  const after = typeof start === "number" ? start : replay?.view.seq;
  void follow(
    channel,
    first,
    {
      event(event, latest) {
        if (over) return;
        if (replayed && event.run_id === run.run_id) replayed = reduce(replayed, event);
        const view = replayed ?? latest;
        if (replay && event.seq <= replay.after) return;
        write(parts.of(event, view), event.seq, event.seq - 1);
        if (ends(event, run)) {
          const status = event.type.slice("run.".length) as RunState["status"];
          end(parts.rest(view), event.seq, { status, error: event.type === "run.failed" ? event.payload : undefined });
        } else if (
          event.type === "schedule.removed" &&
          event.payload.schedule_id === run.run_id &&
          event.payload.reason !== "finished"
        ) {
          end([], event.seq, { status: "cancelled" });
        } else if (event.seq === first.seq) {
          if (!replayed && runIn(view, run.run_id)?.status !== "queued") write(parts.values(view), event.seq);
          endIfOver(view, run);
        } else if (event.type === "run.paused" && event.seq === latest.seq && event.run_id === run.run_id)
          endIfOver(view);
      },
      restart,
      unfinished: () => waiting,
      lost: (error) => end([], -1, { error: host.refusal(error).error.toJSON() }),
    },
    { pace: wire, after, whole: true },
  );
}
