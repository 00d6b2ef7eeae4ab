import { ProtocolError } from "../protocol/errors.ts";
import type { ThreadEvent } from "../protocol/events.ts";
import { reduce } from "../protocol/reduce.ts";
import type { ThreadView } from "../protocol/view.ts";
import type { Backpressure, DialectChannel, ThreadFrame } from "./dialect.ts";
import { reachBackAsAllowed } from "./history.ts";

/** What a dialect implements to translate a thread. Events and views are shared, so it must not change them. */
export interface ThreadFollower {
  /** `view` includes the event. An event that is older than the starting view comes with the starting view. */
  event(event: ThreadEvent, view: ThreadView): void;
  /** Work that the last call left, for which the next frame must wait. */
  unfinished?(): Promise<void> | undefined;
  /** The follower has had every event that the thread had when it began to follow. */
  caughtUp?(view: ThreadView): void;
  /** The log could not supply some events, so this view does not follow from the last one. */
  restart(view: ThreadView): void;
  /** Nothing more will come: the thread is gone (`ThreadGone`), a request was refused, or the follower threw. */
  lost(error: unknown): void;
}

export interface FollowOptions {
  /** Where the follower writes. While that is full, the follower is given nothing. */
  pace?: Backpressure;
  /** The `seq` after which events are wanted. The default is the starting view's. */
  after?: number | undefined;
  /** Loads earlier pages whenever the view lacks some, for clients that expect every message of the branch. */
  whole?: boolean;
}

/** The thread was deleted, or the caller lost access to it, while it was being followed. */
export class ThreadGone extends ProtocolError {}

/**
 * Gives the follower each event of a thread, with the view that results, until the channel closes. It resolves once
 * the subscription has started, and reports every failure to `follower.lost` instead of rejecting.
 */
export async function follow(
  channel: DialectChannel,
  view: ThreadView,
  follower: ThreadFollower,
  { pace, after = view.seq, whole = false }: FollowOptions = {},
): Promise<void> {
  const { thread_id } = view;
  let reading = Promise.resolve();
  let waiting = false;
  let over = false;
  /** The message before which no more could be loaded. */
  let earliest: string | null | undefined = null;

  /** The thread's `seq` when the subscription opened, until the view has reached it. */
  let head = Infinity;

  function noteHead(): void {
    if (view.seq < head) return;
    head = Infinity;
    follower.caughtUp?.(view);
  }

  const lose = (error: unknown) => {
    if (over) return;
    over = true;
    channel.unsubscribe({ thread_id });
    follower.lost(error);
  };

  /** Tells the subscription to send nothing until `work` is done, so that frames do not pile up in memory. */
  function holding<Value>(work: Promise<Value>): Promise<Value> {
    waiting = true;
    return work.finally(() => (waiting = false));
  }

  async function read(frames: readonly ThreadFrame[]): Promise<void> {
    for (const frame of frames) {
      if (over) return;
      if (frame.type === "unsubscribed") throw new ThreadGone(frame.code, `Thread ${thread_id} is no longer there.`);
      if (frame.type === "snapshot") view = frame.view;
      else if (frame.seq > view.seq) view = reduce(view, frame);
      if (whole && view.has_earlier && view.messages[0]?.id !== earliest) {
        view = await holding(reachBackAsAllowed(channel, view));
        earliest = view.messages[0]?.id;
      }
      // A dialect may translate one small event into the whole state, so a batch is paced event by event.
      if (pace?.full) await holding(pace.drained());
      if (frame.type === "snapshot") follower.restart(view);
      else follower.event(frame, view);
      noteHead();
      const unfinished = follower.unfinished?.();
      if (unfinished) await holding(unfinished);
    }
  }

  try {
    const after_at = (after === view.seq && view.occurred_at) || undefined;
    const subscription = await channel.subscribe(
      { thread_id, after_seq: after, after_at },
      {
        receive: (frames) => void (reading = reading.then(() => read(frames)).catch(lose)),
        get full() {
          return waiting || pace?.full === true;
        },
        drained: () => (pace?.full ? pace.drained() : reading),
      },
    );
    head = subscription.head;
    noteHead();
    subscription.start();
  } catch (error) {
    lose(error);
  }
}
