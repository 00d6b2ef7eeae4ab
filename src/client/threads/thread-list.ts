import type { Params } from "../../protocol/commands.ts";
import type { ThreadSummary } from "../../protocol/list.ts";
import type { ProtocolError } from "../../protocol/errors.ts";
import { Store } from "../store.ts";
import type { Multiplexer } from "../connection/multiplexer.ts";

export type ThreadFilter = Omit<Params<"list">, "cursor">;

export interface ThreadListState {
  status: "loading" | "ready" | "failed";
  threads: ThreadSummary[];
  has_more: boolean;
  error?: ProtocolError;
}

const PAGE_THREADS = 50;
/** One change often comes as several events. */
const SETTLE_MS = 100;
const BUSY_POLL_MS = 3000;
const IDLE_POLL_MS = 15_000;

/** The caller's threads. The gateway pushes no list, so it is read again after each change seen, and now and then. */
export class ThreadList extends Store<ThreadListState> {
  readonly #multiplexer: Multiplexer;
  readonly #filter: ThreadFilter;
  #pages = 1;
  #reading: Promise<void> = Promise.resolve();
  #next: Promise<void> | undefined;
  #timer: ReturnType<typeof setTimeout> | undefined;
  #dueAt = Infinity;

  constructor(multiplexer: Multiplexer, filter: ThreadFilter) {
    super({ status: "loading", threads: [], has_more: false });
    this.#multiplexer = multiplexer;
    this.#filter = filter;
  }

  /** Resolves once a reading that began after this call is in the state. */
  refresh(): Promise<void> {
    return (this.#next ??= this.#reading.then(() => {
      this.#next = undefined;
      return (this.#reading = this.#read());
    }));
  }

  loadMore(): Promise<void> {
    if (this.state.has_more) this.#pages++;
    return this.refresh();
  }

  protected override watchChanged(): void {
    const { lists } = this.#multiplexer;
    if (this.watched === lists.has(this.#changed)) return;
    if (this.watched) {
      lists.add(this.#changed);
      return void this.refresh();
    }
    lists.delete(this.#changed);
    clearTimeout(this.#timer);
    this.#dueAt = Infinity;
  }

  readonly #changed = (): void => this.#readIn(SETTLE_MS);

  #readIn(ms: number): void {
    if (!this.watched || Date.now() + ms >= this.#dueAt) return;
    clearTimeout(this.#timer);
    this.#dueAt = Date.now() + ms;
    this.#timer = setTimeout(() => {
      this.#dueAt = Infinity;
      // While disconnected there is nothing to do: the list is read again when the connection opens.
      if (this.#multiplexer.connection.state.status === "open") void this.refresh();
    }, ms);
    // In Node, the connection alone decides whether the process lives on.
    (this.#timer as { unref?(): void }).unref?.();
  }

  async #read(): Promise<void> {
    const { limit = PAGE_THREADS } = this.#filter;
    // By id, as a thread that becomes active between two pages can be in both.
    const found = new Map<string, ThreadSummary>();
    let cursor: string | undefined;
    try {
      do {
        const page = await this.#multiplexer.request("list", { ...this.#filter, limit, cursor });
        for (const thread of page.threads) found.set(thread.thread_id, thread);
        cursor = page.cursor;
      } while (cursor && found.size < this.#pages * limit);
      const read = [...found.values()];
      const threads = JSON.stringify(read) === JSON.stringify(this.state.threads) ? this.state.threads : read;
      this.set({ status: "ready", threads, has_more: cursor !== undefined, error: undefined });
    } catch (error) {
      this.set({ status: "failed", error: error as ProtocolError });
    }
    const busy = this.state.threads.some(({ status }) => status === "running" || status === "stopping");
    this.#readIn(busy && !globalThis.document?.hidden ? BUSY_POLL_MS : IDLE_POLL_MS);
  }
}
