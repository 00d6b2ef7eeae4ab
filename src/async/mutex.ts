/** Work that holds a mutex. It may call `release` to let the next in line begin before it has finished itself. */
type Work<Result> = (release: () => void) => Promise<Result>;

/** Runs work one piece at a time, in the order given. */
export class Mutex {
  readonly #waiting: (() => void)[] = [];
  readonly #onFree: (() => void) | undefined;
  #held = false;

  constructor(onFree?: () => void) {
    this.#onFree = onFree;
  }

  take<Result>(work: Work<Result>): Promise<Result> {
    if (this.#held) return new Promise<void>((begin) => this.#waiting.push(begin)).then(() => this.#hold(work));
    this.#held = true;
    return this.#hold(work);
  }

  async #hold<Result>(work: Work<Result>): Promise<Result> {
    let released = false;
    const release = () => {
      if (released) return;
      released = true;
      const next = this.#waiting.shift();
      if (next) return next();
      this.#held = false;
      this.#onFree?.();
    };
    try {
      return await work(release);
    } finally {
      release();
    }
  }
}

/** A mutex for each key. Keys never wait for each other. */
export class KeyedMutex {
  readonly #held = new Map<string, Mutex>();

  take<Result>(key: string, work: Work<Result>): Promise<Result> {
    if (!this.#held.has(key)) this.#held.set(key, new Mutex(() => this.#held.delete(key)));
    return this.#held.get(key)!.take(work);
  }
}
