import type { Params } from "../../protocol/commands.ts";
import type { ProtocolError } from "../../protocol/errors.ts";
import { matchesList, type ListFrame, type ThreadSummary } from "../../protocol/list.ts";
import type { ListListener, Multiplexer } from "../connection/multiplexer.ts";
import { oneAtATime, Store } from "../store.ts";

/** With `group` or `owner`, the list has those threads as far as the caller may read them, and otherwise its own. */
export type ThreadFilter = Omit<Params<"list">, "cursor">;

export interface ThreadListState {
  status: "loading" | "ready" | "failed";
  threads: ThreadSummary[];
  has_more: boolean;
  error?: ProtocolError;
}

type RowChange = Exclude<ListFrame, { type: "relist" }>;

const PAGE_THREADS = 50;

/** A list of threads. It is read once for each connection, and then kept up to date by the gateway's frames. */
export class ThreadList extends Store<ThreadListState> {
  readonly #multiplexer: Multiplexer;
  readonly #filter: ThreadFilter & { limit: number };
  #pages = 1;
  /** Why the gateway sends no changes of this list, if it has refused to. */
  #refusal: ProtocolError | undefined;
  /** The changes that came during the reading under way, which may be newer than its pages. */
  #during: RowChange[] | undefined;

  constructor(multiplexer: Multiplexer, filter: ThreadFilter) {
    super({ status: "loading", threads: [], has_more: false });
    this.#multiplexer = multiplexer;
    this.#filter = { ...filter, limit: filter.limit ?? PAGE_THREADS };
  }

  /** Resolves once a reading that began after this call is in the state. */
  readonly refresh = oneAtATime(() => this.#read());

  /** Adds a page to the list, while `has_more` is true. */
  loadMore(): Promise<void> {
    if (this.state.has_more) this.#pages++;
    return this.refresh();
  }

  protected override watchChanged(): void {
    const { group, owner } = this.#filter;
    this.#multiplexer.followList({ group, owner }, this.#changed, this.watched);
  }

  readonly #changed: ListListener = (change, refusal) => {
    this.#refusal = refusal;
    if (change.type === "relist") return void this.refresh();
    this.#during?.push(change);
    if (this.state.status === "ready") this.#show(this.state.threads, this.state.has_more, [change]);
  };

  async #read(): Promise<void> {
    const read: ThreadSummary[] = [];
    let cursor: string | undefined;
    this.#during = [];
    try {
      do {
        const page = await this.#multiplexer.request("list", { ...this.#filter, cursor });
        read.push(...page.threads);
        cursor = page.cursor;
      } while (cursor && read.length < this.#size);
      if (this.#refusal) throw this.#refusal;
      this.#show(read, cursor !== undefined, this.#during);
    } catch (error) {
      this.set({ status: "failed", error: error as ProtocolError });
    }
    this.#during = undefined;
  }

  #show(before: ThreadSummary[], more: boolean, changes: RowChange[]): void {
    const rows = new Map(before.map((row) => [row.thread_id, row]));
    for (const change of changes) {
      if (change.type === "unlisted") rows.delete(change.thread_id);
      else if (matchesList(change.thread, this.#filter)) rows.set(change.thread.thread_id, change.thread);
      else rows.delete(change.thread.thread_id);
    }
    const order = (row: ThreadSummary) => row.updated_at + row.thread_id;
    const shown = [...rows.values()].sort((a, b) => (order(a) < order(b) ? 1 : -1)).slice(0, this.#size);
    const threads = JSON.stringify(shown) === JSON.stringify(this.state.threads) ? this.state.threads : shown;
    this.set({ status: "ready", threads, has_more: more || rows.size > this.#size, error: undefined });
    // A thread has left, and one that is not loaded takes its place.
    if (more && shown.length < this.#size) void this.refresh();
  }

  get #size(): number {
    return this.#pages * this.#filter.limit;
  }
}
