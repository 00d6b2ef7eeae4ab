/**
 * Lets callers share a slow piece of work, such as a sync to disk. Each caller gets a round that began after its call, and
 * so covers all that it had written. For each key, one round is under way and at most one more is waiting.
 */
export class Rounds<Result> {
  readonly #rounds = new Map<string, { current: Promise<Result>; next?: Promise<Result> }>();

  /** All callers with one key must give the same `work`, since only one of them is run. */
  join(key: string, work: () => Promise<Result>): Promise<Result> {
    const round = this.#rounds.get(key);
    const begin = () => this.#begin(key, work);
    return round ? (round.next ??= round.current.then(begin, begin)) : begin();
  }

  #begin(key: string, work: () => Promise<Result>): Promise<Result> {
    const current = work().finally(() => {
      if (!this.#rounds.get(key)?.next) this.#rounds.delete(key);
    });
    this.#rounds.set(key, { current });
    return current;
  }
}
