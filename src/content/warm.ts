/**
 * What a pod keeps of some threads' last runs, for their next turn. Each is kept with a mark of where its run ended,
 * and given only to a turn that starts from there. The store then has all that the run wrote, whichever pods have had
 * the thread meanwhile and whatever the store may have lost.
 */
export class Warm<Kept> {
  readonly #capacity: number;
  /** The least recently used thread comes first. */
  readonly #threads = new Map<string, { end: string; kept: Kept; size: number }>();
  #size = 0;

  /** `capacity` is for all threads together, in characters. No thread may take more than a quarter. */
  constructor(capacity: number) {
    this.#capacity = capacity;
  }

  take(thread: string, start: string | undefined): Kept | undefined {
    const kept = this.peek(thread, start);
    this.forget(thread);
    return kept;
  }

  /** Like `take`, but it stays kept. */
  peek(thread: string, start: string | undefined): Kept | undefined {
    const warm = this.#threads.get(thread);
    return warm && warm.end === start ? warm.kept : undefined;
  }

  keep(thread: string, end: string, kept: Kept, size: number): void {
    this.forget(thread);
    if (size > this.#capacity / 4) return;
    this.#threads.set(thread, { end, kept, size });
    this.#size += size;
    for (const oldest of this.#threads.keys()) {
      if (this.#size <= this.#capacity) return;
      this.forget(oldest);
    }
  }

  forget(thread: string): void {
    this.#size -= this.#threads.get(thread)?.size ?? 0;
    this.#threads.delete(thread);
  }
}
