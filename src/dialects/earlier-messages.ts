import { LRUCache } from "lru-cache";
import type { Message, ThreadView } from "../protocol/view.ts";
import { storedSizeOf } from "../sessions/attachments/stand-in.ts";

const CHARS = { all: 32 * 1024 * 1024, thread: 4 * 1024 * 1024 };
/** A thread that is erased is not announced here, so nothing is kept for long. */
const KEEP_MS = 120_000;

interface Branch {
  messages: Message[];
  chars: number;
}

/**
 * The messages of the long threads that had a turn on this pod just now. Some clients are sent the whole conversation
 * with each turn, and reading it takes a round trip for each earlier run. What comes before a message never changes, as
 * an edit makes a new branch with new ids. Only `alternatives` and `endings` can be out of date.
 */
export class EarlierMessages {
  readonly #branches = new LRUCache<string, Branch>({
    maxSize: CHARS.all,
    maxEntrySize: CHARS.thread,
    sizeCalculation: ({ chars }) => chars + 1,
    ttl: KEEP_MS,
    ttlAutopurge: true,
  });

  /** The view with all the messages before its first, if those are kept. The caller has shown that it may read the thread. */
  complete(view: ThreadView): ThreadView | undefined {
    const kept = this.#branches.get(view.thread_id);
    const count = kept?.messages.findLastIndex(({ id }) => id === view.messages[0]?.id) ?? -1;
    if (!kept || count < 0) return undefined;
    const whole = { ...view, messages: [...kept.messages.slice(0, count), ...view.messages], has_earlier: false };
    this.keep(whole, kept);
    return whole;
  }

  /** Keeps a whole branch, apart from the run that is still writing. */
  keep({ thread_id, messages: all, status, run }: ThreadView, before?: Branch): void {
    const messages = status === "idle" ? all : all.filter(({ run_id }) => run_id !== run?.run_id);
    const known = before?.messages.length ?? 0;
    const grew = before !== undefined && messages[known - 1]?.id === before.messages.at(-1)?.id;
    const chars = grew ? before.chars + storedSizeOf(messages.slice(known)) : storedSizeOf(messages);
    this.#branches.set(thread_id, { messages, chars });
  }
}
