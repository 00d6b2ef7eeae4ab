/** A value to read and to subscribe to. A state is never changed in place, so it can be compared by identity. */
export class Store<State extends object> {
  /** The state before anything has loaded, which is also what a server renders. */
  readonly initial: State;
  #state: State;
  readonly #listeners = new Set<{ listener: (state: State) => void }>();

  constructor(initial: State) {
    this.initial = this.#state = initial;
  }

  get state(): State {
    return this.#state;
  }

  /**
   * Calls the listener after each change, until the returned function is called. A store is kept up to date only while
   * it has a listener.
   */
  subscribe(listener: (state: State) => void): () => void {
    const entry = { listener };
    this.#listeners.add(entry);
    this.watchChanged();
    return () => {
      this.#listeners.delete(entry);
      // React unsubscribes and subscribes again within one commit. Waiting a moment spares the gateway both commands.
      if (!this.watched) setTimeout(() => this.watchChanged());
    };
  }

  protected get watched(): boolean {
    return this.#listeners.size > 0;
  }

  protected watchChanged(): void {}

  protected set(patch: Partial<State>): void {
    if (Object.entries(patch).every(([name, value]) => this.#state[name as keyof State] === value)) return;
    this.#state = { ...this.#state, ...patch };
    for (const { listener } of this.#listeners) {
      try {
        listener(this.#state);
      } catch (error) {
        // The error is thrown later, so that the other listeners still hear of this change.
        queueMicrotask(() => {
          throw error;
        });
      }
    }
  }
}

/** Runs one reading at a time. All the calls that come during a reading share the one that follows it. */
export function oneAtATime(read: () => Promise<void>): () => Promise<void> {
  let reading = Promise.resolve();
  let next: Promise<void> | undefined;
  return () =>
    (next ??= reading.then(() => {
      next = undefined;
      return (reading = read());
    }));
}
