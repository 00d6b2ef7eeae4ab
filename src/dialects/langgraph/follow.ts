import { ProtocolError } from "../../protocol/errors.ts";
import type { ThreadEvent } from "../../protocol/events.ts";
import type { Snapshot, Unsubscribed } from "../../protocol/frames.ts";
import { reduce } from "../../protocol/reduce.ts";
import type { Message, ThreadView } from "../../protocol/view.ts";
import type { DialectChannel, Wire } from "../dialect.ts";
import { PAGE_MESSAGES, reachBack } from "../history.ts";

export interface Follower {
  /** `view` includes the event. For an event from before the view that was given, it is still that view. */
  event(event: ThreadEvent, view: ThreadView): void;
  /** The log could not supply some events, so the view has jumped. */
  restart(view: ThreadView): void;
  /** Nothing more will come. */
  lost(error: unknown): void;
}

/** The view with every message of its branch, as these clients have no paging. */
export async function wholeView(channel: DialectChannel, threadId: string): Promise<ThreadView> {
  return reachBack(channel, await channel.view(threadId));
}

export async function branchThrough(channel: DialectChannel, thread_id: string, through: string): Promise<Message[]> {
  const page = await channel.command("history", { thread_id, through, limit: PAGE_MESSAGES });
  return (await reachBack(channel, { thread_id, ...page })).messages;
}

/** Keeps a whole view up to date until the channel closes, no faster than `pace` takes what the follower writes. */
export async function follow(
  channel: DialectChannel,
  view: ThreadView,
  follower: Follower,
  { pace, after = view.seq }: { pace?: Pick<Wire, "full" | "drained">; after?: number | undefined } = {},
): Promise<void> {
  const { thread_id } = view;
  let reading = Promise.resolve();
  let waiting = false;
  let over = false;

  const lose = (error: unknown) => {
    if (over) return;
    over = true;
    channel.unsubscribe({ thread_id });
    follower.lost(error);
  };

  /** The subscription sends nothing more meanwhile. */
  function holding<Value>(work: Promise<Value>): Promise<Value> {
    waiting = true;
    return work.finally(() => (waiting = false));
  }

  async function read(frames: readonly { text: string }[]): Promise<void> {
    for (const { text } of frames) {
      if (over) return;
      const frame = JSON.parse(text) as Snapshot | Unsubscribed | ThreadEvent;
      if (frame.type === "unsubscribed") throw new ProtocolError(frame.code, `Thread ${thread_id} is no longer there.`);
      if (frame.type === "snapshot") view = frame.view;
      else if (frame.seq > view.seq) view = reduce(view, frame);
      if (view.has_earlier) view = await holding(reachBack(channel, view));
      // One small event can become the whole state, so a batch is paced event by event.
      if (pace?.full) await holding(pace.drained());
      if (frame.type === "snapshot") follower.restart(view);
      else follower.event(frame, view);
    }
  }

  try {
    const after_at = (after === view.seq && view.occurred_at) || undefined;
    const subscription = await channel.subscribe(
      { thread_id, after_seq: after, after_at },
      {
        send: ({ frames }) => void (reading = reading.then(() => read(frames)).catch(lose)),
        get full() {
          return waiting || pace?.full === true;
        },
        drained: () => (pace?.full ? pace.drained() : reading),
      },
    );
    subscription.start();
  } catch (error) {
    lose(error);
  }
}
