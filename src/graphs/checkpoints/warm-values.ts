import type { TextPort } from "./texts.ts";
import type { Values } from "./values.ts";

/** For all threads together. No thread may take more than a quarter. */
const CAPACITY_CHARS = 32 * 1024 * 1024;

/**
 * What the last completed run of some threads had read and parsed, for their next turn on this pod. It is used only if
 * that turn starts from the checkpoint where the run ended. The store then has all that the run wrote, whichever pods
 * have had the thread meanwhile and whatever the store may have lost.
 */
export class WarmValues {
  /** The least recently used thread comes first. */
  readonly #threads = new Map<string, { head: string; values: Values; size: number }>();
  #size = 0;

  take(thread: string, start: string | undefined, port: TextPort): Values | undefined {
    const warm = this.#threads.get(thread);
    this.forget(thread);
    if (!warm || warm.head !== start) return undefined;
    warm.values.reuse(port);
    return warm.values;
  }

  keep(thread: string, head: string, values: Values): void {
    const { size } = values;
    if (values.loadedMessages === 0 || size > CAPACITY_CHARS / 4) return;
    values.release();
    this.forget(thread);
    this.#threads.set(thread, { head, values, size });
    this.#size += size;
    for (const oldest of this.#threads.keys()) {
      if (this.#size <= CAPACITY_CHARS) return;
      this.forget(oldest);
    }
  }

  forget(thread: string): void {
    this.#size -= this.#threads.get(thread)?.size ?? 0;
    this.#threads.delete(thread);
  }
}
