/** Runs work one piece at a time for each key, in the order given. Keys never wait for each other. */
export class KeyedMutex {
  readonly #last = new Map<string, Promise<unknown>>();

  take<Result>(key: string, work: () => Promise<Result>): Promise<Result> {
    const result = this.#last.get(key)?.then(work) ?? work();
    const forget = () => {
      if (this.#last.get(key) === settled) this.#last.delete(key);
    };
    const settled = result.then(forget, forget);
    this.#last.set(key, settled);
    return result;
  }
}
