import { ProtocolError } from "../../protocol/errors.ts";
import type { ThreadEvent } from "../../protocol/events.ts";
import type { Snapshot, Unsubscribed } from "../../protocol/frames.ts";
import { reduce } from "../../protocol/reduce.ts";
import type { Message, ThreadView } from "../../protocol/view.ts";
import type { DialectChannel, Wire } from "../dialect.ts";

const PAGE_MESSAGES = 1000;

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
  return completed(channel, await channel.view(threadId));
}

export async function branchThrough(channel: DialectChannel, thread_id: string, through: string): Promise<Message[]> {
  const page = await channel.command("history", { thread_id, through, limit: PAGE_MESSAGES });
  return (await completed(channel, { thread_id, ...page })).messages;
}

async function completed<Page extends Pick<ThreadView, "thread_id" | "messages" | "has_earlier">>(
  channel: DialectChannel,
  page: Page,
): Promise<Page> {
  while (page.has_earlier) {
    const { thread_id, messages } = page;
    const earlier = await channel.command("history", { thread_id, before: messages[0]?.id, limit: PAGE_MESSAGES });
    page = { ...page, messages: [...earlier.messages, ...messages], has_earlier: earlier.has_earlier };
  }
  return page;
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
  let loading = false;
  let over = false;

  const lose = (error: unknown) => {
    if (over) return;
    over = true;
    channel.unsubscribe({ thread_id });
    follower.lost(error);
  };

  async function read(frames: readonly { text: string }[]): Promise<void> {
    for (const { text } of frames) {
      if (over) return;
      const frame = JSON.parse(text) as Snapshot | Unsubscribed | ThreadEvent;
      if (frame.type === "unsubscribed") throw new ProtocolError(frame.code, `Thread ${thread_id} is no longer there.`);
      if (frame.type === "snapshot") view = frame.view;
      else if (frame.seq > view.seq) view = reduce(view, frame);
      if (view.has_earlier) {
        loading = true;
        view = await completed(channel, view).finally(() => (loading = false));
      }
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
          return loading || pace?.full === true;
        },
        drained: () => (pace?.full ? pace.drained() : reading),
      },
    );
    subscription.start();
  } catch (error) {
    lose(error);
  }
}
