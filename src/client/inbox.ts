/** An async iterator that is fed from outside, and keeps what its reader has not yet taken. */
export class Inbox<Item> implements AsyncIterableIterator<Item> {
  readonly #release: () => void;
  #items: Item[] = [];
  #waiting: (() => void)[] = [];
  #ended = false;
  #error: Error | undefined;

  constructor(release: () => void) {
    this.#release = release;
  }

  put(item: Item): void {
    if (this.#ended) return;
    this.#items.push(item);
    this.#waiting.shift()?.();
  }

  /** The reader still gets what was put before, and then the error if there is one. */
  end(error?: Error): void {
    if (this.#ended) return;
    this.#ended = true;
    this.#error = error;
    queueMicrotask(this.#release);
    for (const wake of this.#waiting.splice(0)) wake();
  }

  async next(): Promise<IteratorResult<Item, undefined>> {
    while (this.#items.length === 0 && !this.#ended) await new Promise<void>((wake) => this.#waiting.push(wake));
    if (this.#items.length > 0) return { done: false, value: this.#items.shift()! };
    if (this.#error) throw this.#error;
    return { done: true, value: undefined };
  }

  return(): Promise<IteratorResult<Item, undefined>> {
    this.end();
    this.#items = [];
    this.#error = undefined;
    return this.next();
  }

  [Symbol.asyncIterator](): this {
    return this;
  }
}
