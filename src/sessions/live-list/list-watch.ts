import { setTimeout as sleep } from "node:timers/promises";
import type { Listing } from "../../store/store.ts";
import type { Scope } from "../access/scope.ts";
import type { HookedThread } from "../hooks.ts";
import type { Pod } from "../pod.ts";
import { rowMaker } from "../queries/rows.ts";
import { liveRecord } from "../state/record.ts";
import { readAnnouncement } from "./announcements.ts";
import type { ListSubscription } from "./list-subscription.ts";

/** Changes that come within this time of the last reading are joined. */
const REST_MS = 25;
/** How many threads are read at once, and how far down a directory a check looks. */
const BATCH = 50;

/**
 * Follows one owner's or group's threads for all its subscriptions on this pod. An announcement only names a thread, whose row
 * is then read, so that however announcements overtake each other the last row sent is the current one.
 */
export class ListWatch {
  readonly subscriptions = new Set<ListSubscription>();
  /** Resolves, once announcements are heard, with the function that stops listening. */
  readonly listening: Promise<() => void>;
  readonly #pod: Pod;
  readonly #scope: Scope;
  /** The threads whose rows are to be read, each with what it was before the changes that were announced. */
  readonly #changed = new Map<string, HookedThread[]>();
  /** The time of the last activity that subscribers know of, for the threads at the top of the directories. */
  #known = new Map<string, number>();
  #reading = false;

  constructor(pod: Pod, scope: Scope) {
    this.#pod = pod;
    this.#scope = scope;
    this.listening = this.#listen();
  }

  /** Finds changes that were never announced, as when a pod died straight after its commit. */
  async check(): Promise<void> {
    const latest = await this.#latest();
    for (const { thread, at } of latest) if (at > (this.#known.get(thread) ?? 0)) this.#heard(thread);
    this.#known = new Map(latest.map(({ thread, at }) => [thread, at]));
  }

  relist(): void {
    for (const subscription of this.subscriptions) subscription.relist();
  }

  async #listen(): Promise<() => void> {
    this.#known = new Map((await this.#latest()).map(({ thread, at }) => [thread, at]));
    return this.#pod.store.listen(this.#scope.topic, (message) => this.#heard(message));
  }

  async #latest(): Promise<Listing[]> {
    const top = (archived: boolean) => this.#pod.store.listings(this.#scope.directory(archived), undefined, BATCH);
    // A thread that has just moved is in both directories. Sorting puts its later entry last, which is the entry that is kept.
    return (await Promise.all([top(false), top(true)])).flat().sort((a, b) => a.at - b.at);
  }

  #heard(announcement: string): void {
    const { thread, formerly } = readAnnouncement(announcement);
    this.#changed.set(thread, [...(this.#changed.get(thread) ?? []), ...formerly]);
    if (!this.#reading) void this.#readChanged();
  }

  async #readChanged(): Promise<void> {
    this.#reading = true;
    while (this.#changed.size > 0 && this.subscriptions.size > 0) {
      const threads = [...this.#changed].slice(0, BATCH);
      for (const [thread] of threads) this.#changed.delete(thread);
      await this.#read(threads).catch(() => this.relist());
      if (this.#changed.size < BATCH) await sleep(REST_MS, undefined, { ref: false });
    }
    this.#reading = false;
  }

  async #read(threads: [string, HookedThread[]][]): Promise<void> {
    const { store } = this.#pod;
    const rowOf = rowMaker(store);
    const stored = await Promise.all(threads.map(([thread]) => store.read(thread)));
    for (const [index, [thread, formerly]] of threads.entries()) {
      const record = liveRecord(stored[index]!.record);
      const row = record && this.#scope.has(record) ? await rowOf(thread, record) : undefined;
      if (record) this.#known.set(thread, record.activeAt);
      for (const subscription of this.subscriptions) subscription.offer(thread, { row, formerly });
    }
  }
}
