import { LRUCache } from "lru-cache";
import type { Message, ThreadView } from "../protocol/view.ts";
import { storedSizeOf } from "../sessions/attachments/stand-in.ts";
import type { GraphState } from "../sessions/queries/states.ts";

const CHARS = { all: 32 * 1024 * 1024, thread: 4 * 1024 * 1024 };
/** A thread that is erased is not announced here, so nothing is kept for long. */
const KEEP_MS = 120_000;

interface Branch {
  messages: Message[];
  chars: number;
}

/** A state of an open graph. Where `grown` is set, only the state's values are those of the checkpoint. */
export interface SentState {
  checkpoint: string;
  state: GraphState;
  grown?: true;
  chars: number;
}

function cache<Kept extends { chars: number }>(): LRUCache<string, Kept> {
  return new LRUCache({
    maxSize: CHARS.all,
    maxEntrySize: CHARS.thread,
    sizeCalculation: ({ chars }) => chars + 1,
    ttl: KEEP_MS,
    ttlAutopurge: true,
  });
}

/** What the pod keeps of the threads that had a turn just now, for clients that are sent the whole conversation each turn. */
export class RecentThreads {
  readonly branches = cache<Branch>();
  readonly states = cache<SentState>();
}

/**
 * One caller's part of that, which has only what that caller was sent before. Callers share nothing, as one may have the
 * right to a thread's history and another not. One user with other claims is another caller.
 */
export class Recent {
  readonly #threads: RecentThreads;
  readonly #nameCaller: () => string;
  #caller: string | undefined;

  constructor(threads: RecentThreads, nameCaller: () => string) {
    this.#threads = threads;
    this.#nameCaller = nameCaller;
  }

  /**
   * The view with all the messages before its first, if those are kept. What comes before a message never changes, as
   * an edit makes a new branch with new ids. Only `alternatives` and `endings` can be out of date.
   */
  complete(view: ThreadView): ThreadView | undefined {
    const kept = this.#threads.branches.get(this.#key(view.thread_id));
    const count = kept?.messages.findLastIndex(({ id }) => id === view.messages[0]?.id) ?? -1;
    if (!kept || count < 0) return undefined;
    const whole = { ...view, messages: [...kept.messages.slice(0, count), ...view.messages], has_earlier: false };
    this.keepBranch(whole, kept);
    return whole;
  }

  /** Keeps a whole branch, apart from the run that is still writing. */
  keepBranch({ thread_id, messages: all, status, run }: ThreadView, before?: Branch): void {
    const messages = status === "idle" ? all : all.filter(({ run_id }) => run_id !== run?.run_id);
    const known = before?.messages.length ?? 0;
    const grew = before !== undefined && messages[known - 1]?.id === before.messages.at(-1)?.id;
    const chars = grew ? before.chars + storedSizeOf(messages.slice(known)) : storedSizeOf(messages);
    this.#threads.branches.set(this.#key(thread_id), { messages, chars });
  }

  /** The last state of the run that the caller last streamed to its end. The next turn's first state usually grows from it. */
  state(thread: string): SentState | undefined {
    return this.#threads.states.get(this.#key(thread));
  }

  keepState(thread: string, sent: SentState): void {
    this.#threads.states.set(this.#key(thread), { ...sent, grown: true });
  }

  #key(thread: string): string {
    return `${thread} ${(this.#caller ??= this.#nameCaller())}`;
  }
}
