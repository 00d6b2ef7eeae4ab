import { KeyedMutex } from "../../async/mutex.ts";
import { pastLimit } from "../../protocol/errors.ts";
import type { Store } from "../../store/store.ts";
import type { Pod } from "../pod.ts";
import { EMPTY_THREAD_BYTES, sizesDirectory, storedBytesOf } from "../state/directories.ts";
import { liveRecord, type ThreadRecord } from "../state/record.ts";

/** For so long a pod goes by the sizes that it has read, and may miss what a principal adds through other pods. */
const TRUST_MS = 2000;
/** Before a refusal the sizes are read again. That takes at most this share of the time, however often a principal tries. */
const READING_SHARE = 1 / 20;
const CHECKED_THREADS = 20;

interface Sizes {
  threads: Map<string, number>;
  total: number;
  readAt: number;
  readMs: number;
}

/**
 * Holds each principal to `stored_bytes` on all pods together. A directory lists the threads that it owns, with the size
 * of each where other directories have a time. Its items of long-term memory count too.
 */
export class StoredBytes {
  readonly #store: Store;
  readonly #limit: number;
  readonly #memoryBytes: Pod["memoryBytes"];
  readonly #mutex = new KeyedMutex();
  /** By principal, oldest first. */
  readonly #sizes = new Map<string, Sizes>();

  constructor({ store, memoryBytes }: Pod, limit: number) {
    this.#memoryBytes = memoryBytes;
    this.#store = store;
    this.#limit = limit;
  }

  /** Counts a thread at its new size. Rejects with `limit` if its owner would then be over the limit by more than `spare`. */
  admit(thread: string, record: ThreadRecord, spare: number): Promise<void> {
    const { owner } = record;
    const size = storedBytesOf(record);
    const fits = ({ total, threads }: Sizes) => total - (threads.get(thread) ?? 0) + size <= this.#limit + spare;
    return this.#whenFits(owner, fits, () => this.#set(owner, thread, size));
  }

  /** Counts so many more bytes of a principal's memory, or rejects with `limit`. */
  admitMemory(owner: string, bytes: number): Promise<void> {
    const fits = ({ total }: Sizes) => total + bytes <= this.#limit;
    return this.#whenFits(owner, fits, (sizes) => void (sizes.total += bytes));
  }

  #whenFits(
    owner: string,
    fits: (sizes: Sizes) => boolean,
    count: (sizes: Sizes) => Promise<void> | void,
  ): Promise<void> {
    return this.#mutex.take(owner, async () => {
      for (const [principal, { readAt }] of this.#sizes) {
        if (performance.now() - readAt < TRUST_MS) break;
        this.#sizes.delete(principal);
      }
      let sizes = this.#sizes.get(owner) ?? (await this.#read(owner));
      if (!fits(sizes) && performance.now() - sizes.readAt > sizes.readMs / READING_SHARE)
        sizes = await this.#read(owner);
      if (!fits(sizes)) await this.#dropDeleted(owner, sizes);
      if (!fits(sizes))
        throw pastLimit("Your threads and memories take too much room. Delete some", "stored_bytes", this.#limit);
      await count(sizes);
    });
  }

  /** Follows a commit that has been made. `after` is undefined for a thread that it deleted. */
  async count(thread: string, before: ThreadRecord, after: ThreadRecord | undefined): Promise<void> {
    const size = after ? storedBytesOf(after) : 0;
    // A listing keeps the higher of two numbers.
    if (size < storedBytesOf(before)) await this.#set(before.owner, thread, 0);
    if (size > 0 && size !== storedBytesOf(before)) await this.#set(before.owner, thread, size);
  }

  async #set(owner: string, thread: string, size: number): Promise<void> {
    const sizes = this.#sizes.get(owner);
    if (sizes) {
      sizes.total += size - (sizes.threads.get(thread) ?? 0);
      if (size > 0) sizes.threads.set(thread, size);
      else sizes.threads.delete(thread);
    }
    if (size > 0) await this.#store.enlist(sizesDirectory(owner), thread, size);
    else await this.#store.unlist(sizesDirectory(owner), thread, Number.MAX_SAFE_INTEGER);
  }

  async #read(owner: string): Promise<Sizes> {
    const began = performance.now();
    const most = Math.ceil(this.#limit / EMPTY_THREAD_BYTES) + 1;
    const [listings, memory = 0] = await Promise.all([
      this.#store.listings(sizesDirectory(owner), undefined, Math.min(most, 2 ** 31 - 1)),
      this.#memoryBytes?.(owner),
    ]);
    const readAt = performance.now();
    const threads = new Map(listings.map(({ thread, at }) => [thread, at]));
    const sizes = {
      threads,
      total: listings.reduce((sum, { at }) => sum + at, memory),
      readAt,
      readMs: readAt - began,
    };
    this.#sizes.delete(owner);
    this.#sizes.set(owner, sizes);
    return sizes;
  }

  /** A pod may have deleted a thread and not yet taken it off the list, or died first. The largest matter most. */
  async #dropDeleted(owner: string, { threads }: Sizes): Promise<void> {
    for (const thread of [...threads.keys()].slice(0, CHECKED_THREADS)) {
      const record = liveRecord((await this.#store.read(thread)).record);
      if (record?.owner !== owner && threads.get(thread)! > EMPTY_THREAD_BYTES) await this.#set(owner, thread, 0);
    }
  }
}
